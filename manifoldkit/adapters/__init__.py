"""Bridges to Pymanopt, and to libraries of automatic differentiation."""

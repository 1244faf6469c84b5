"""Whole tasks in one call, each composed of a criterion, a manifold and the solver."""

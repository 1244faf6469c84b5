"""Equalities and inequalities on any manifold, by an augmented Lagrangian."""

from manifoldkit.constraints.constraint import ArrayConstraint, Equality, Inequality

__all__ = ["ArrayConstraint", "Equality", "Inequality"]

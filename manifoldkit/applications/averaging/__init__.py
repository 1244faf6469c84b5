"""Means of points on manifolds."""

from manifoldkit.applications.averaging.karcher_variance import KarcherVariance
from manifoldkit.applications.averaging.mean import karcher_mean

__all__ = ["KarcherVariance", "karcher_mean"]

"""Numerical checks of criteria and manifolds, which name the likely cause of a fault."""

from manifoldkit.checks.of_criteria import check_criterion
from manifoldkit.checks.of_manifolds import check_manifold
from manifoldkit.checks.report import Finding, Report

__all__ = ["Finding", "Report", "check_criterion", "check_manifold"]

"""Sums of squares, and the stepper that makes use of their form."""

from manifoldkit.least_squares.levenberg_marquardt import LevenbergMarquardtStepper
from manifoldkit.least_squares.residuals import from_residuals

__all__ = ["LevenbergMarquardtStepper", "from_residuals"]

"""How to get to the next point."""

from manifoldkit.steppers.gradient import ConjugateGradient, SteepestDirection
from manifoldkit.steppers.lbfgs import LBFGS
from manifoldkit.steppers.line_steppers import GeodesicStepper, RetractionStepper
from manifoldkit.steppers.stepper import Direction, Move, Stepper
from manifoldkit.steppers.trust_region import TrustRegionStepper

__all__ = [
    "LBFGS",
    "ConjugateGradient",
    "Direction",
    "GeodesicStepper",
    "Move",
    "RetractionStepper",
    "SteepestDirection",
    "Stepper",
    "TrustRegionStepper",
]

"""How far to go."""

from manifoldkit.linesearch.backtracking import Backtracking, BarzilaiBorwein
from manifoldkit.linesearch.fixed import FixedStep
from manifoldkit.linesearch.line import Line
from manifoldkit.linesearch.periodic import PeriodicGeodesicSearch
from manifoldkit.linesearch.rule import StepsizeRule
from manifoldkit.linesearch.scheduled import ScheduledStep
from manifoldkit.linesearch.wolfe import Wolfe

__all__ = [
    "Backtracking",
    "BarzilaiBorwein",
    "FixedStep",
    "Line",
    "PeriodicGeodesicSearch",
    "ScheduledStep",
    "StepsizeRule",
    "Wolfe",
]

"""Running the parts: batches, starts, the loop, and when it ends."""

from manifoldkit.solver.options import SolverOptions, merged, solver_options
from manifoldkit.solver.progress import Progress
from manifoldkit.solver.solving import Solver, maximize, minimize
from manifoldkit.solver.stopping import (
    GradientTolerance,
    MaxIterations,
    MaxTime,
    StoppingRule,
    StopWhen,
    ValueChange,
)

__all__ = [
    "GradientTolerance",
    "MaxIterations",
    "MaxTime",
    "Progress",
    "Solver",
    "SolverOptions",
    "StopWhen",
    "StoppingRule",
    "ValueChange",
    "maximize",
    "merged",
    "minimize",
    "solver_options",
]

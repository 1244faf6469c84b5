"""Running the core's solver on a matrix of factors."""

from collections.abc import Callable

from manifoldkit.criteria import Criterion
from manifoldkit.manifolds import Manifold
from manifoldkit.recovery.vectors import Array
from manifoldkit.result import Result
from manifoldkit.solver.progress import Progress
from manifoldkit.solver.solving import Solver
from manifoldkit.solver.stopping import GradientTolerance, MaxIterations, StopWhen
from manifoldkit.steppers import LBFGS, RetractionStepper, Stepper

_STEPPER = RetractionStepper(direction=LBFGS(memory=5), finish=False)


def fit_factors(
    criterion: Criterion,
    manifold: Manifold,
    start: Array,
    done: Callable[[Progress], object],
    steps: int,
    stepper: Stepper | None = None,
) -> Result:
    """Minimise until `done`, which the caller's own test decides, or for `steps`."""
    stopping = StopWhen(done) | MaxIterations(steps) | GradientTolerance(absolute=0)
    return Solver(stepper or _STEPPER, stopping).minimize(criterion, manifold, start)

"""Running the core's solver on a matrix of factors."""

from collections.abc import Callable

import numpy as np

from manifoldkit.criteria import Criterion
from manifoldkit.manifolds import (
    ComplexEuclidean,
    ComplexHypersphere,
    Euclidean,
    Manifold,
    RealHypersphere,
)
from manifoldkit.recovery.vectors import Array
from manifoldkit.result import Status
from manifoldkit.solver.progress import Progress
from manifoldkit.solver.solving import Solver
from manifoldkit.solver.stopping import GradientTolerance, MaxIterations, StopWhen
from manifoldkit.steppers import LBFGS, RetractionStepper

_STEPPER = RetractionStepper(direction=LBFGS(memory=5))


def fit_factors(
    criterion: Criterion,
    start: Array,
    alpha: float | None,
    done: Callable[[Progress], bool],
    steps: int,
) -> tuple[Array, bool]:
    """Minimise on the hypersphere tr(xᴴx) = α, or without constraint if α is None.

    Returns the factors, and whether all the `steps` were taken before it was `done`.
    """
    manifold: Manifold
    if alpha is None:
        flat = ComplexEuclidean if np.iscomplexobj(start) else Euclidean
        manifold = flat(*start.shape)
    else:
        sphere = ComplexHypersphere if np.iscomplexobj(start) else RealHypersphere
        manifold = sphere(start.shape[0], start.shape[1], alpha)
    stopping = StopWhen(done) | MaxIterations(steps) | GradientTolerance(absolute=0)
    result = Solver(_STEPPER, stopping).minimize(criterion, manifold, start)
    return result.x, result.status is Status.MAX_ITERATIONS

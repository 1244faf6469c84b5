"""The mean of points on a hypersphere."""

from typing import Any, Unpack

from manifoldkit._support import validators
from manifoldkit.applications.averaging.karcher_variance import KarcherVariance
from manifoldkit.arrays import Array, is_complex
from manifoldkit.manifolds import twin
from manifoldkit.manifolds.hypersphere import (
    Hypersphere,
    RealHypersphere,
)
from manifoldkit.result import Result
from manifoldkit.solver import SolverOptions, solver_options
from manifoldkit.solver.solving import minimize


@solver_options()
def karcher_mean(
    points: Array,
    weights: Array | None = None,
    sphere: Any = None,
    *,
    x0: Array | None = None,
    **options: Unpack[SolverOptions],
) -> Result:
    """Find the point of a hypersphere with the least Σ wᵢ d(x, pᵢ)².

    Args:
        points: Real or complex, `(..., m, *sphere.shape)`. Only directions count.
        weights: Numbers of at least 0, `(..., m)`; equal by default. A point of weight
            0 is ignored even if it is NaN.
        sphere: By default the unit sphere of vectors. Give one to average matrices, or
            for another radius.
        x0: The start; by default the direction of the Euclidean mean.
        **options: Those of `minimize`.

    Returns:
        A result whose `x` is the mean, and whose `value` is the weighted mean of the
        squared distances to it.
    """
    if sphere is not None:
        validators.check_part("sphere", sphere, Hypersphere)
    matrices = sphere is not None and sphere.p is not None
    criterion = KarcherVariance(points, weights, matrices)
    if sphere is None:
        sphere = twin(RealHypersphere, is_complex(criterion.centre))(*criterion.shape)
    return minimize(criterion, sphere, x0, **options)

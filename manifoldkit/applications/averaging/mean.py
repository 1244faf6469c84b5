"""The mean of points on a manifold."""

from typing import ClassVar, Unpack

from manifoldkit._support import validators
from manifoldkit.applications.averaging.covariance_variance import CovarianceVariance
from manifoldkit.applications.averaging.geodesic_variance import GeodesicVariance
from manifoldkit.applications.averaging.karcher_variance import KarcherVariance
from manifoldkit.applications.averaging.point_sets import with_weights
from manifoldkit.arrays import Array, detached, is_complex, tree_map
from manifoldkit.manifolds import (
    ComplexHypersphere,
    HermitianPositiveDefinite,
    Manifold,
    PositiveDefinite,
    RealHypersphere,
    twin,
)
from manifoldkit.manifolds.points import as_ambient, batch_shape
from manifoldkit.result import Result
from manifoldkit.solver import SolverOptions, merged, minimize, solver_options
from manifoldkit.steppers import RetractionStepper, SteepestDirection


class _NewtonDirection(SteepestDirection):
    """The preconditioned gradient, where the preconditioner is the inverse Hessian."""

    unit_step: ClassVar[bool] = True


_NEWTON = RetractionStepper(_NewtonDirection(), finish=True)


@solver_options()
def karcher_mean(
    points: Array,
    weights: Array | None = None,
    manifold: Manifold | None = None,
    *,
    sphere: Manifold | None = None,
    x0: Array | None = None,
    **options: Unpack[SolverOptions],
) -> Result:
    """Find the point of a manifold with the least Σ wᵢ d(x, pᵢ)².

    Args:
        points: `(..., m, *manifold.shape)`. They are brought onto the manifold, so on a
            sphere only their directions count.
        weights: Numbers of at least 0, `(..., m)`; equal by default. A point of weight
            0 is ignored even if it is NaN.
        manifold: Any with a `log`; by default the unit sphere of vectors.
        sphere: Another name for `manifold`.
        x0: The start; by default one near the mean.
        **options: Those of `minimize`.

    Returns:
        A result whose `x` is the mean, and whose `value` is the weighted mean of the
        squared distances to it.

    Raises:
        ValueError: A shape is wrong, or a single set has unusable points or weights. In
            a batch, that set gets the status `BAD_DATA` instead.
        TypeError: The manifold has no `log`.
    """
    if manifold is not None and sphere is not None:
        raise TypeError("give either manifold or sphere, not both")
    if (manifold := manifold or sphere) is None:
        variance = KarcherVariance(points, weights)
        unit = twin(RealHypersphere, is_complex(variance.centre))(*variance.shape)
        return minimize(variance, unit, x0, **options)
    validators.check_part("manifold", manifold, Manifold)
    # Closed forms serve only the built-in classes, since a subclass may have its own log.
    if type(manifold) in (RealHypersphere, ComplexHypersphere):
        variance = KarcherVariance(points, weights, len(manifold.shape) == 2)
        return minimize(variance, manifold, x0, **options)
    points = tree_map(detached, as_ambient(manifold, points, "points"))
    if (batch := batch_shape(manifold, points))[-1:] in ((), (0,)):
        raise ValueError(
            f"points must hold at least one point of {manifold}, along the axis before "
            "a point's own"
        )
    points, weights = with_weights(points, weights, batch)
    if type(manifold) in (PositiveDefinite, HermitianPositiveDefinite):
        options = merged(options, stepper=_NEWTON)
        return minimize(CovarianceVariance(points, weights), manifold, x0, **options)
    return minimize(
        GeodesicVariance(points, weights, manifold), manifold, x0, **options
    )

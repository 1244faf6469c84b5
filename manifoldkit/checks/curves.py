"""Checks of a manifold's optional operations: geodesics, distances and Hessians."""

import math

import numpy as np

from manifoldkit.arrays import Array, spread, tree_map
from manifoldkit.checks.numerics import dense, gap
from manifoldkit.checks.report import DERIVATIVE, Checklist, Measurement
from manifoldkit.checks.tangents import Site
from manifoldkit.manifolds.traits import traits_of

CURVES = Checklist()


def _geodesic(site: Site, t: float) -> tuple[Array, Array]:
    return site.manifold.geodesic(site.x, site.v, site.model[()] + t)


def _separation(site: Site, a: Array, b: Array) -> float:
    """Measure how far two points are from one; on a quotient their arrays may differ."""
    try:
        distance = site.manifold.distance(a, b) / site.manifold.length_scale(a)
    except NotImplementedError:
        distance = math.inf
    return min(gap(a, b), distance)


@CURVES.add(
    "geodesic",
    "geodesic must leave x with the velocity v, stay on the manifold and keep its "
    "speed, also for v = 0",
)
def _geodesic_flow(site: Site) -> float:
    manifold, x, v, one = site.manifold, site.x, site.v, site.model[()] + 1
    (y, w), (z, _) = _geodesic(site, 1), _geodesic(site, 2)
    return max(
        gap(_geodesic(site, 0), (x, v)),
        gap(manifold.geodesic(x, 0 * v, one), (x, 0 * v)),
        gap(manifold.nearest_point(z), z),
        site.off_tangent(y, w),
        gap(manifold.norm(y, w), manifold.norm(x, v)),
        gap(manifold.geodesic(y, w, one)[0], z),
        gap(manifold.exp(x, 2 * v), z),
    )


@CURVES.add(
    "geodesic velocity",
    "the velocity of geodesic is not the derivative of its point, or the curve bends",
    DERIVATIVE,
)
def _geodesic_velocity(site: Site) -> float | Measurement:
    y, w = _geodesic(site, 1)
    velocity = site.slope_error(lambda t: _geodesic(site, 1 + t)[0], w, 0.0)
    if not traits_of(site.manifold).embedded:
        return velocity
    bending = site.slope_error(
        lambda t: site.manifold.project(y, _geodesic(site, 1 + t)[1]), 0 * w, w
    )
    return max(velocity, bending, key=lambda measurement: measurement.error)


@CURVES.add("period", "the geodesic is not back at its start after one period")
def _period(site: Site) -> float:
    period = site.manifold.period(site.x, site.v)
    if site.manifold.norm(site.x, site.v) == 0:
        raise NotImplementedError
    if not period > 0:
        return math.inf
    return _separation(site, _geodesic(site, period)[0], site.x)


@CURVES.add("logarithm", "log does not undo exp, for a near, a far or an equal point")
def _logarithm(site: Site) -> float:
    manifold, x, v = site.manifold, site.x, site.v
    far = manifold.exp(x, 8 * site.u)
    return max(
        gap(manifold.log(x, manifold.exp(x, v)), v, x),
        gap(manifold.log(x, x), 0 * v, x),
        _separation(site, manifold.exp(x, manifold.log(x, far)), far),
    )


@CURVES.add("distance", "distance is not symmetric, or not the length of a geodesic")
def _distance(site: Site) -> float:
    manifold, x, v = site.manifold, site.x, site.v
    distance, floor = manifold.distance(x, site.y), manifold.length_scale(x)
    errors = [gap(manifold.distance(site.y, x), distance, floor)]
    try:
        found = manifold.distance(x, manifold.exp(x, v))
    except NotImplementedError:
        return errors[0]
    return max(*errors, gap(found, manifold.norm(x, v), floor))


@CURVES.add(
    "short distances",
    "distance loses its digits between near points, as arccos does; use the chord",
    power=0.1,
)
def _short_distances(site: Site) -> float:
    manifold, x = site.manifold, site.x
    step = site.epsilon**0.55 / site.short
    length = step * manifold.norm(x, site.v)
    floor = site.epsilon**0.55 * manifold.length_scale(x)
    return max(
        gap(manifold.distance(x, manifold.retract(x, step * site.v)), length, floor),
        gap(manifold.distance(x, x), 0 * length, floor),
    )


@CURVES.add(
    "Hessian conversion",
    "convert_hessian must be tangent and self-adjoint, and give the second derivative "
    "along geodesics; its curvature term may be missing or wrong",
    DERIVATIVE,
)
def _hessian_conversion(site: Site) -> float | Measurement:
    manifold, x, u, v = site.manifold, site.x, site.u, site.v

    # The test function is Re⟨a, x⟩ + ½⟨x, weigh(x)⟩. Weights on rows keep the second
    # term well defined on quotients, where only it has a self-adjoint Hessian.
    def weigh(y: Array, w: Array = None) -> Array:
        return tree_map(_weigh_rows, dense(y, w))

    def second_derivative(gradient: Array, a: Array, b: Array) -> Array:
        image = manifold.convert_hessian(x, gradient, weigh(x, b), b)
        return manifold.inner(x, a, image)

    a = site.ambient()
    image = manifold.convert_hessian(x, a + weigh(x), weigh(x, v), v)
    floor = manifold.norm(x, v) * manifold.norm(x, manifold.convert_gradient(x, a))
    error = max(
        site.off_tangent(x, image, v),
        gap(
            second_derivative(weigh(x), u, v), second_derivative(weigh(x), v, u), floor
        ),
    )

    def slope(t: float) -> Array:
        if traits_of(manifold).embedded:
            y, w = manifold.retract(x, t * v), v
        else:
            y, w = _geodesic(site, t)
        return manifold.inner(y, manifold.convert_gradient(y, a + weigh(y)), w)

    try:
        measured = site.slope_error(slope, manifold.inner(x, v, image), 0.1 * floor)
    except NotImplementedError:
        return error
    return measured._replace(error=max(error, measured.error))


def _weigh_rows(w: np.ndarray) -> np.ndarray:
    weights = np.linspace(1, 2, len(w), dtype=w.real.dtype)
    return spread(weights, w) * w

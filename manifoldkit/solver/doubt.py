"""Cheap evidence on whether a small gradient marks an optimum."""

from functools import reduce
from typing import NamedTuple

from manifoldkit.arrays import (
    Array,
    ambient_norm,
    any_true,
    filled,
    larger,
    namespace,
    ratio,
    scale,
    select,
    smaller,
)
from manifoldkit.manifolds.points import dimension_of
from manifoldkit.manifolds.traits import embed
from manifoldkit.problem import Point, Problem, on_rows, stated_rounding
from manifoldkit.steppers.packing import packing_for
from manifoldkit.steppers.preconditioning import precondition, refresh

# A spread of curvature from which a gradient's size says little about the error.
WIDE_SPREAD = 1e4


class Previous(NamedTuple):
    """What is kept of the point one step earlier."""

    x: Array
    value: Array
    gradient: Array


def last_curvature(problem: Problem, point: Point, previous: Previous) -> Array:
    """Return the curvature of a parabola that the last step led to the bottom of."""
    fall = abs(previous.value - point.value)
    return ratio(2 * fall, _distance(problem, previous.x, point) ** 2)


def far_flatter(
    problem: Problem, point: Point, previous: Previous, stiffness: Array
) -> Array:
    """Tell where the last step met a curvature far below `stiffness`."""
    rounding = problem.epsilon * (
        abs(point.value) + problem.gradient_scale * problem.length
    )
    fall = abs(previous.value - point.value) + rounding
    return (
        stiffness * _distance(problem, previous.x, point) ** 2 > 2 * WIDE_SPREAD * fall
    )


def assess(
    problem: Problem,
    point: Point,
    previous: Previous,
    start: Array,
    stiffness: Array,
    asked: Array,
    tolerance: float,
) -> tuple[Array, Array]:
    """Tell which of the points `asked` are beyond doubt, and which may soon be.

    The gradient must be too small to change the value much within the point's length,
    and the curvature met so far must place the optimum near.
    """
    x, value, _, norm, *_ = point
    length, size = problem.manifold.length_scale(x), abs(value)
    stride = _distance(problem, previous.x, point)
    fall = abs(previous.value - value)
    # A value that is small beside the curvature hints at terms that cancel stiff ones.
    stiff = stiffness * smaller(length, problem.length) ** 2 > 100 * size
    slope = norm * length
    if not problem.traits.embedded:
        slope = larger(ambient_slope(problem, point), slope)
    level = slope <= tolerance * select(stiff, size, 100 * size)
    if any_true(exact := size <= 10 * fall):
        # The value of an exact fit is no measure, as it falls along with the gradient.
        # There the distance that it leaves must be nothing beside the point's length,
        # and beside its journey.
        rest = tolerance**1.5 * smaller(length, _distance(problem, start, point))
        level = level | (exact & (stride**2 * size <= rest**2 * fall))
    # The last step's curvature is 2·fall/distance².
    fall = fall + 4 * problem.epsilon * size
    near = norm * stride**2 <= 2 * tolerance**0.5 * length * fall
    likely = asked & level & near
    here = problem._replace(length=length)
    # A point that is on its way to the origin never comes to rest beside its length.
    hopeful = (asked ^ likely) & (length > tolerance**0.5 * problem.length)
    return on_rows(
        likely, _hides_no_slope, likely, here, point, previous, tolerance
    ), hopeful


def ambient_slope(problem: Problem, point: Point) -> Array:
    """Return the value's linear change as the entries move downhill by their own size.

    Near a manifold's edge its metric makes any slope look small, but not this one.
    """
    x, norm, ndim = point.x, point.gradient_norm, point.value.ndim
    if not problem.traits.ambient_tangents:
        return filled(norm, 0)
    heading = scale(ratio(filled(norm, 1), norm), point.gradient)
    speed = ambient_norm(embed(problem.manifold, x, heading), ndim)
    return norm * ratio(ambient_norm(x, ndim), speed)


def _distance(problem: Problem, x: Array, point: Point) -> Array:
    """Return about how far `x` is from the point, in the manifold's metric."""
    if problem.traits.embedded:
        return problem.manifold.norm(point.x, point.x - x)
    ndim = point.value.ndim
    return _relative_distance(x, point.x, ndim) * problem.manifold.length_scale(point.x)


def _relative_distance(x: Array, y: Array, ndim: int) -> Array:
    """Return ‖y − x‖/‖y‖, or its largest value among the parts of a tuple."""
    if isinstance(y, tuple):
        parts = zip(x, y, strict=True)
        return reduce(larger, (_relative_distance(a, b, ndim) for a, b in parts))
    return ratio(ambient_norm(y - x, ndim), ambient_norm(y, ndim))


def _hides_no_slope(
    problem: Problem, point: Point, previous: Previous, tolerance: float
) -> Array:
    """Tell where Newton's step is short along the gradient less its stiffest part.

    That part lies along the gradient's last change.
    """
    manifold, x, gradient = problem.manifold, point.x, point.gradient
    change = gradient - manifold.transport(previous.x, x, previous.gradient)

    def across(v: Array) -> Array:
        weight = ratio(manifold.inner(x, v, change), manifold.inner(x, change, change))
        v = v - scale(weight, change) if dimension_of(manifold) > 1 else v
        return manifold.project(x, v)

    rest = across(gradient)
    left = manifold.norm(x, rest)
    resolved = left < problem.epsilon**0.75 * point.gradient_norm
    if problem.traits.flat and any_true(resolved):
        # A plateau leaves no rest either, so another direction must show curvature.
        other = across(x)
        other = scale(ratio(point.gradient_norm, manifold.norm(x, other)), other)
        rest, resolved = select(resolved, other, rest), filled(resolved, False)
        left = manifold.norm(x, rest)
    curvature = manifold.inner(x, rest, problem.hessian(point, rest))
    return resolved | (left**3 <= tolerance**0.5 * problem.length * curvature)


def keeps_symmetry(problem: Problem, start: Array, point: Point) -> Array:
    """Tell where a start had zeros or equal entries, and the point still has.

    Steps never break a symmetry of the start, and so may end at a saddle.
    """
    exact = 16 * problem.epsilon
    # Rounding loosens a tie as it goes, but among many entries some are close by chance.
    close = 1e-6 if dimension_of(problem.manifold) <= 300 else 0.0
    tied = _has_ties(problem, point.x, point.value.ndim, max(close, exact))
    return (
        tied & _has_ties(problem, start, tied.ndim, exact) if any_true(tied) else tied
    )


def _has_ties(problem: Problem, x: Array, ndim: int, gap: float) -> Array:
    xp, packing = namespace(x), packing_for(x, ndim)
    sizes = xp.sort(abs(packing.pack(x)), axis=-1)
    tied = sizes[..., :-1] >= (1 - gap) * sizes[..., 1:]
    zero = sizes[..., 0] == 0
    if not (any_true(tied) or any_true(zero)):
        return zero
    ties = xp.count_nonzero(tied, axis=-1) + xp.astype(zero, xp.int64)
    # A symmetric matrix, for one, has ties that take no freedom from it.
    spare = (
        0 if problem.traits.embedded else packing.size - dimension_of(problem.manifold)
    )
    return ties > spare


def gain_is_rounding(problem: Problem, point: Point, asked: Array) -> Array:
    """Tell where a preconditioned step promises less than the stated rounding."""
    rounding = stated_rounding(problem, point)
    # A value that is nearly all rounding proves nothing.
    legible = rounding < 0.02 * problem.gradient_scale * problem.length
    asked = asked & (rounding > 0) & legible
    return on_rows(asked, _promises_less, asked, problem, point, 0.1 * rounding)


def _promises_less(problem: Problem, point: Point, gain: Array) -> Array:
    step = precondition(problem, point, point.gradient, refresh(problem, point, None))
    return abs(problem.manifold.inner(point.x, point.gradient, step)) < gain

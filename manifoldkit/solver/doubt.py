"""Cheap evidence on whether a small gradient marks an optimum."""

from functools import reduce
from typing import NamedTuple

from manifoldkit.arrays import (
    Array,
    all_true,
    ambient_norm,
    any_true,
    filled,
    larger,
    namespace,
    put,
    ratio,
    rows_where,
    scale,
    select,
    take,
)
from manifoldkit.manifolds.points import dimension_of
from manifoldkit.problem import Point, Problem, problems_at, stated_rounding
from manifoldkit.steppers.packing import packing_for
from manifoldkit.steppers.preconditioning import apply, refresh


class Previous(NamedTuple):
    """What is kept of the point one step earlier."""

    x: Array
    value: Array


def widened(
    seen: tuple[Array, Array], problem: Problem, point: Point, previous: Previous
) -> tuple[Array, Array]:
    """Return the range of the curvatures `seen`, with that along the last step."""
    fall = previous.value - point.value
    step = _relative_distance(previous.x, point.x, fall.ndim)
    curvature = fall / (step * problem.manifold.length_scale(point.x)) ** 2
    visible, (least, greatest) = fall > problem.noise(point), seen
    return (
        select(visible & (curvature < least), curvature, least),
        select(visible & (curvature > greatest), curvature, greatest),
    )


def assess(
    problem: Problem,
    point: Point,
    previous: Previous,
    start: Array,
    asked: Array,
    tolerance: float,
) -> tuple[Array, Array]:
    """Tell which of the points `asked` are beyond doubt, and which may soon be.

    The gradient must be too small to change the value much within the point's length,
    and the curvature met so far must place the optimum near.
    """
    (x, value, _, norm, *_), ndim = point, asked.ndim
    length, size = problem.manifold.length_scale(x), abs(value)
    stride = _relative_distance(previous.x, x, ndim)
    fall = abs(previous.value - value)
    level = norm * length <= 10 * tolerance * size
    if any_true(exact := ~level & (size <= 10 * fall)):
        # The value of an exact fit is no measure, as it falls along with the gradient.
        # There the point must have come to rest, beside its length and its journey.
        rest = tolerance**1.25
        at_rest = (stride <= rest) & (
            stride <= rest * _relative_distance(start, x, ndim)
        )
        level = level | (exact & at_rest)
    # The last step's curvature is 2·fall/distance².
    fall = fall + 4 * problem.epsilon * size
    near = norm * length * stride**2 <= 2 * tolerance**0.5 * fall
    # A point that is on its way to the origin never comes to rest beside its length.
    shrunk = length <= tolerance**0.5 * problem.length
    likely = asked & level & near
    hopeful = asked & ~(likely | shrunk)
    if not any_true(likely):
        return likely, hopeful
    problem = problem._replace(length=length)
    if all_true(likely):
        return _hides_no_slope(problem, point, tolerance), hopeful
    rows = rows_where(likely)
    sure = _hides_no_slope(problems_at(problem, rows), take(point, rows), tolerance)
    return put(likely, likely, sure), hopeful


def _relative_distance(x: Array, y: Array, ndim: int) -> Array:
    """Return ‖y − x‖/‖y‖, or its largest value among the parts of a tuple."""
    if isinstance(y, tuple):
        parts = zip(x, y, strict=True)
        return reduce(larger, (_relative_distance(a, b, ndim) for a, b in parts))
    return ratio(ambient_norm(y - x, ndim), ambient_norm(y, ndim))


def _hides_no_slope(problem: Problem, point: Point, tolerance: float) -> Array:
    """Tell where Newton's step is short along the gradient, and along what it conceals.

    That is the second direction of conjugate gradients, from which the stiffest part
    of the gradient is gone.
    """
    inner, x, gradient = problem.manifold.inner, point.x, point.gradient
    reach, size = tolerance**0.5 * problem.length, point.gradient_norm**2
    product = problem.hessian(point, gradient)
    t = size / inner(x, gradient, product)
    rest = gradient - scale(t, product)
    left = inner(x, rest, rest)
    heading = rest + scale(left / size, gradient)
    curvature = inner(x, heading, problem.hessian(point, heading))
    short = left * problem.manifold.norm(x, heading) <= reach * curvature
    return (t > 0) & (t * point.gradient_norm <= reach) & short


def keeps_symmetry(problem: Problem, start: Array, point: Point) -> Array:
    """Tell where a start had zeros or equal entries, and the point still has.

    Steps never break a symmetry of the start, and so may end at a saddle.
    """
    tied = _has_ties(problem, start, point.value.ndim)
    return tied & _has_ties(problem, point.x, tied.ndim) if any_true(tied) else tied


def _has_ties(problem: Problem, x: Array, ndim: int) -> Array:
    xp, packing = namespace(x), packing_for(x, ndim)
    sizes = xp.sort(abs(packing.pack(x)), axis=-1)
    distinct = sizes[..., :-1] < (1 - 16 * problem.epsilon) * sizes[..., 1:]
    count = xp.count_nonzero(distinct, axis=-1) if ndim else xp.count_nonzero(distinct)
    # A symmetric matrix, for one, has ties that take no freedom from it.
    usual = packing.size if problem.traits.embedded else dimension_of(problem.manifold)
    return select(sizes[..., 0] > 0, count + 1, count) < usual


def gain_is_rounding(problem: Problem, point: Point, asked: Array) -> Array:
    """Tell where a preconditioned step promises less than the stated rounding."""
    rounding = stated_rounding(problem, point)
    # A value that is nearly all rounding proves nothing.
    legible = rounding < 0.02 * problem.gradient_scale * problem.length
    asked = asked & (rounding > 0) & legible
    if not (problem.hooks.precondition and any_true(asked)):
        return filled(asked, False)
    if asked.ndim:
        rows = rows_where(asked)
        problem, (point, rounding) = (
            problems_at(problem, rows),
            take((point, rounding), rows),
        )
    x, gradient = point.x, point.gradient
    step = apply(problem, x, gradient, refresh(problem, point, None))
    lost = abs(problem.manifold.inner(x, gradient, step)) < 0.1 * rounding
    return put(asked, asked, lost) if asked.ndim else lost

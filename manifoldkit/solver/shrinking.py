"""Fitting the size of a random matrix of fixed rank to data in any units."""

from manifoldkit.arrays import Array, any_true, filled, select
from manifoldkit.manifolds.factors import Factors
from manifoldkit.problem import Problem, follow

# A start serves if it is at most this many times too large.
STRIDE = 100
MOST_STRIDES = 30


def shrunk(problem: Problem, x: Array) -> Array:
    """Shrink random `Factors` until the gradient is the data's, and no longer their own.

    From too large a start a fit does not recover, since what the data do not see of it
    never shrinks. Too small a one costs a few steps.
    """
    if not isinstance(x, Factors):
        return x
    start = point = problem.evaluate(x)
    going, t = filled(start.value, 1) > 0, filled(start.value, 1 - 1 / STRIDE)
    for _ in range(MOST_STRIDES):
        inwards = problem.manifold.project(point.x, _negated(point.x))
        end = follow(problem, point, inwards, t)[0]
        going = going & (STRIDE**0.5 * end.gradient_norm < point.gradient_norm)
        if not any_true(going):
            break
        point = select(going, end, point)
    # A gradient that vanishes at zero tells of no size.
    return select(~going & (point.value < start.value), point.x, x)


def _negated(x: Factors) -> tuple[Array, Array]:
    u, s, vh = x
    return -u * s[..., None, :], vh

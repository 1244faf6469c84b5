"""An honest attempt to find a better point, with second-order steps."""

from typing import NamedTuple

import numpy as np

from manifoldkit.arrays import (
    Array,
    any_true,
    convert_like,
    filled,
    finite,
    is_complex,
    larger,
    select,
    smaller,
    tree_map,
)
from manifoldkit.manifolds.manifold import gaussian
from manifoldkit.manifolds.points import count_entries, dimension_of
from manifoldkit.problem import Point, Problem, stated_rounding
from manifoldkit.solver.descent import descend, polish, straight_step
from manifoldkit.solver.doubt import ambient_slope
from manifoldkit.solver.models import DenseModel, KrylovModel
from manifoldkit.solver.plateaus import at_a_kink, explore, ran_off
from manifoldkit.solver.scales import stated_scale

# Up to this dimension the whole Hessian is measured, if its rows fit in memory.
DENSE_DIMENSION, DENSE_ENTRIES = 300, 1_000_000


class Attempt(NamedTuple):
    """The point that was found, or else the old one.

    Attributes:
        improved: It is better.
        settled: No point near it is better.
        radius: How far the next attempt should trust its model.
    """

    point: Point
    improved: Array
    settled: Array
    radius: Array


def attempt(
    problem: Problem,
    point: Point,
    start: Array,
    radius: Array,
    tolerance: float,
    wander: bool = True,
) -> Attempt:
    """Try to do better than `point`, at which a run from `start` has arrived."""
    manifold, dimension = problem.manifold, dimension_of(problem.manifold)
    if dimension == 0:
        return Attempt(point, radius < 0, radius > 0, radius)
    length = manifold.length_scale(point.x)
    shrunk = (length > 0) & (length <= tolerance**0.5 * problem.length)
    # The origin has no size, and that of a far start would step over all near it.
    guess = smaller(problem.length, filled(length, 1))
    problem = problem._replace(length=select(length > 0, length, guess))
    noise = _measured_noise(problem, point)
    dense = dimension <= min(
        DENSE_DIMENSION, DENSE_ENTRIES / count_entries(manifold.shape)
    )
    negligible = 16 * noise + tolerance**1.3 * abs(point.value)
    given = problem, point, noise
    model = DenseModel(*given) if dense else KrylovModel(*given, negligible)
    slope = point.gradient_norm * problem.length

    _, share, promise = model.step(filled(radius, 1))
    level = promise <= negligible
    trying = ~(level & (share <= 10 * tolerance))
    best, improved, radius = descend(model, trying, radius, tolerance)
    rest = filled(level, False)
    if isinstance(model, DenseModel) and any_true(improved):
        best, rest = polish(model, best, improved, radius, tolerance)
        rest = rest & (share < 1e-2) & model.rises_everywhere(negligible)
    # Products that rounding has blurred may promise what no step can gain.
    if (stated := stated_scale(problem, point)) is not None:
        level = level | (~improved & (point.gradient_norm < tolerance**0.5 * stated))
    elif not dense:
        known = problem.gradient_scale  # A stationary start has left it at 0.
        small = (point.gradient_norm < tolerance**0.5 * known) | (known == 0)
        level = level | (
            ~improved & small & (slope < 100 * tolerance * abs(point.value))
        )
    if not (problem.traits.embedded or problem.traits.flat):
        # Towards an edge the slope and the curvature vanish together, in the metric only.
        steep = ambient_slope(problem, point) > 1e3 * larger(slope, negligible)
        level = level & ~(steep & ((promise > 1e-3 * slope) | (slope < noise)))
        # There rounding may also swamp the value while the slope is as at the start.
        unabated = point.gradient_norm > 0.1 * problem.gradient_scale
        level = level & ~(unabated & (noise > 1e-3 * slope))
        if any_true(~rest):
            straight = straight_step(problem, best)
            lower = ~rest & (straight.value < best.value - 16 * noise)
            best, improved = select(lower, straight, best), improved | lower
    if any_true(shrunk) and problem.traits.flat:
        # Relative gains go on for ever on the way to an optimum at the origin.
        origin = problem.evaluate(0 * point.x)
        arrived = shrunk & (origin.value <= best.value) & finite(origin.gradient_norm)
        best, improved = select(arrived, origin, best), improved | arrived
    settled = level & ~improved
    if any_true(settled):

        def retry(there: Point) -> Point:
            return attempt(
                problem, there, start, filled(noise, 0.5), tolerance, False
            ).point

        beyond = explore(model, start, negligible, settled, retry if wander else None)
        lower = beyond.value < best.value
        best, improved = select(lower, beyond, best), improved | lower
    settled = settled & ~improved
    if any_true(sloped := settled & (slope > negligible)):
        settled = settled & ~(sloped & at_a_kink(model))
    if problem.traits.flat and any_true(settled):
        settled = settled & ~ran_off(problem, point, start, negligible)
    # A share of the origin's guessed size means nothing at the next point.
    radius = select(length > 0, radius, filled(radius, 0.5))
    return Attempt(best, improved, settled | rest, radius)


def _measured_noise(problem: Problem, point: Point) -> Array:
    """Return the rounding in the value, by moving each entry by its own last digits."""
    rng, noise = np.random.default_rng(0), 2 * problem.epsilon * abs(point.value)
    ndim = noise.ndim

    def jiggled(x: Array) -> Array:
        digits = 4 * problem.epsilon * gaussian(rng, x.shape[ndim:], is_complex(x))
        return x + abs(x) * convert_like(digits, x)

    for _ in range(3):
        change = abs(problem.evaluate(tree_map(jiggled, point.x)).value - point.value)
        noise = larger(change, noise)
    return noise + stated_rounding(problem, point) if problem.hooks.rounding else noise

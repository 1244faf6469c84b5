"""An honest attempt to find a better point, with second-order steps."""

from typing import NamedTuple

import numpy as np

from manifoldkit.arrays import (
    Array,
    ambient_norm,
    any_true,
    convert_like,
    filled,
    finite,
    is_complex,
    larger,
    namespace,
    ratio,
    scale,
    select,
    smaller,
    spread,
    tree_map,
)
from manifoldkit.criteria.answers import alike
from manifoldkit.manifolds.manifold import gaussian
from manifoldkit.manifolds.points import count_entries, dimension_of
from manifoldkit.problem import Point, Problem, follow, gradient_change, stated_rounding
from manifoldkit.solver.models import DenseModel, KrylovModel, Step

# Up to this dimension the whole Hessian is measured, if its rows fit in memory.
DENSE_DIMENSION, DENSE_ENTRIES = 300, 1_000_000
# The shares of its size by which a point is moved where the model shows no curvature.
LADDER = 1.0, 0.99, 0.9, 0.7, 0.4, 0.1, 1e-2, 1e-3


class Attempt(NamedTuple):
    """The point that was found, or else the old one.

    Attributes:
        improved: It is better.
        settled: None was found, and the model agrees that there is none.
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
    problem = problem._replace(length=select(length > 0, length, problem.length))
    noise = _measured_noise(problem, point)
    dense = dimension <= min(
        DENSE_DIMENSION, DENSE_ENTRIES / count_entries(manifold.shape)
    )
    model = (DenseModel if dense else KrylovModel)(problem, point, noise)

    negligible = 16 * noise + tolerance**1.3 * abs(point.value)
    _, share, promise = model.step(filled(radius, 1))
    level = promise <= negligible
    trying = ~(level & (share <= 10 * tolerance))
    best, improved, radius = _descend(model, trying, radius, tolerance)
    if not (problem.traits.embedded or problem.traits.flat) and any_true(~level):
        straight = _straight_step(problem, best)
        lower = ~level & (straight.value < best.value - 16 * noise)
        best, improved = select(lower, straight, best), improved | lower
    if any_true(shrunk) and problem.traits.flat:
        # Relative gains go on for ever on the way to an optimum at the origin.
        origin = problem.evaluate(0 * point.x)
        arrived = shrunk & (origin.value <= best.value) & finite(origin.gradient_norm)
        best, improved = select(arrived, origin, best), improved | arrived
    settled = level & ~improved
    if any_true(settled):
        beyond = _explore(
            model, start, negligible, settled, tolerance if wander else None
        )
        lower = beyond.value < best.value
        best, improved = select(lower, beyond, best), improved | lower
    settled = settled & ~improved
    if any_true(
        sloped := settled & (point.gradient_norm * problem.length > negligible)
    ):
        settled = settled & ~(sloped & _at_a_kink(model))
    if problem.traits.flat and any_true(settled):
        settled = settled & ~_ran_off(problem, point, start, negligible)
    return Attempt(best, improved, settled, radius)


def _descend(
    model: DenseModel | KrylovModel, trying: Array, radius: Array, tolerance: float
) -> tuple[Point, Array, Array]:
    """Take the model's step, within a radius that shrinks until the step is borne out."""
    problem, point, noise = model.problem, model.point, model.noise
    best, improved = point, filled(trying, False)
    while any_true(trying):
        v, share, promise = model.step(radius)
        end, _ = follow(problem, point, v, filled(radius, 1))
        if isinstance(model, DenseModel):
            end, v = _corrected(model, radius, Step(v, share, promise), end, trying)
        gain = point.value - end.value
        better = (gain > 2 * noise) & (gain > 1e-3 * promise)
        if any_true(hidden := trying & ~better & (abs(gain) <= 16 * noise)):
            # Where the gain drowns in rounding, a much flatter slope is the proof.
            far = problem.manifold.norm(point.x, v) > 10 * tolerance * problem.length
            better = better | (hidden & far & model.much_flatter(end))
        better = better & trying & _sound(end)
        if any_true(longer := better & (gain > 1.1 * promise) & (promise > 16 * noise)):
            end = _extended(problem, point, v, end, longer)
        best, improved = select(better, end, best), improved | better
        kept = select(gain > 0.25 * promise, radius, smaller(share, radius) / 2)
        kept = select(gain > 0.75 * promise, larger(3 * share, radius), kept)
        kept = select(promise > 16 * noise, kept, radius)
        radius = select(
            better, kept, select(trying, smaller(share, radius) / 4, radius)
        )
        trying = trying & ~better & (promise > 2 * noise) & (radius > problem.epsilon)
    return (
        best,
        improved,
        select(improved, smaller(radius, filled(radius, 3)), filled(radius, 0.5)),
    )


def _straight_step(problem: Problem, point: Point) -> Point:
    """Return the best of a few steps along the Euclidean gradient, or else `point`.

    A metric of its own can hold a run at the manifold's edge, where it makes every
    step inward look long.
    """
    x, gradient, ndim, best = point.x, point.euclidean_gradient, point.value.ndim, point
    if problem.hooks.riemannian or not alike(gradient, x):
        return best
    reach = ratio(ambient_norm(x, ndim), ambient_norm(gradient, ndim))
    downhill = scale(-reach * problem.factor / abs(problem.factor), gradient)
    for share in (1.0, 0.2, 0.02):
        end = problem.evaluate(problem.manifold.nearest_point(x + share * downhill))
        best = select(_sound(end) & (end.value < best.value), end, best)
    return best


def _extended(
    problem: Problem, point: Point, v: Array, end: Point, going: Array
) -> Point:
    """Go further along a step that gained more than promised, while that pays."""
    for t in (2, 4, 16, 256, 65536):
        further, _ = follow(problem, point, v, filled(point.value, t))
        gained, more = point.value - end.value, end.value - further.value
        going = going & _sound(further) & (more > 0.1 * gained)
        if not any_true(going):
            break
        end = select(going, further, end)
    return end


def _at_a_kink(model: DenseModel | KrylovModel) -> Array:
    """Tell where the gradient jumps, which makes a model promise nothing."""
    problem, v = model.problem, model.steepest()
    t = filled(model.noise, 4 * problem.epsilon**0.5)
    near, far = (_gradient_moves(problem, model.point, v, k * t) for k in (1, 16))
    return far < 4 * near


def _gradient_moves(problem: Problem, point: Point, v: Array, t: Array) -> Array:
    end, _ = follow(problem, point, v, t)
    return problem.manifold.norm(point.x, gradient_change(problem, point, end))


def _ran_off(problem: Problem, point: Point, start: Array, negligible: Array) -> Array:
    """Tell where entries have grown vastly, and could as well be twice as large.

    The value then only levels off on the way to infinity.
    """
    ndim = negligible.ndim
    vast = 1e4 * larger(ambient_norm(start, ndim), filled(negligible, 1))

    def grown(x: Array) -> Array:
        return namespace(x).where(abs(x) > spread(vast, x), x, 0.0)

    more = tree_map(grown, point.x)
    if not any_true(some := ambient_norm(more, ndim) > 0):
        return some
    return some & (
        problem.evaluate(point.x + more).value <= point.value + 1e3 * negligible
    )


def _sound(point: Point) -> Array:
    return finite(point.value + point.gradient_norm)


def _corrected(
    model: DenseModel, radius: Array, step: Step, end: Point, going: Array
) -> tuple[Point, Array]:
    """Bend a step that gained too little along the valley that it has left."""
    problem, point, v = model.problem, model.point, step.v
    going = going & (step.promise > 16 * model.noise)
    for _ in range(4):
        going = going & (point.value - end.value < 0.75 * step.promise)
        if not any_true(going):
            break
        bent = v + model.correction(end, radius)
        other, _ = follow(problem, point, bent, filled(radius, 1))
        going = going & _sound(other) & (other.value < end.value)
        end, v = select(going, (other, bent), (end, v))
    return end, v


def _explore(
    model: DenseModel | KrylovModel,
    start: Array,
    negligible: Array,
    asked: Array,
    tolerance: float | None,
) -> Point:
    """Look for a lower point where the model is no guide: on saddles and plateaus."""
    problem, point, noise = model.problem, model.point, model.noise
    best, ways = point, list(model.unsure_directions(negligible, asked))

    def consider(end: Point, among: Array) -> Point:
        lower = among & _sound(end) & (end.value < best.value - 16 * noise)
        return select(lower, end, best)

    if ways and problem.traits.flat and isinstance(model, DenseModel):
        v, flat = ways[0]
        for share in (2, -2) if tolerance is not None else ():
            # Further along a level valley, its walls may turn into a way down.
            end, _ = follow(problem, point, v, filled(noise, share))
            if any_true(level := flat & (end.value <= point.value + 1e3 * negligible)):
                there = select(level, end, point), start, filled(noise, 0.5)
                best = consider(attempt(problem, *there, tolerance, False).point, level)
        # The edge of a plateau lies between the point and the start.
        back = model.idle_part(problem.manifold.log(point.x, start))
        if any_true(lost := asked & (ambient_norm(back, asked.ndim) > 0)):
            ways.append((back, lost))
    if problem.traits.flat:
        # Beside a far optimum, the point's own length is lost in the value's rounding.
        norm = point.gradient_norm
        moves = _gradient_moves(
            problem, point, -point.gradient, ratio(problem.length, norm)
        )
        if any_true(steady := asked & (moves < 0.1 * norm)):
            ways.append((scale(abs(point.value) / norm / norm, point.gradient), steady))
    for v, unsure in ways:
        for share in (sign * rung for rung in LADDER for sign in (1, -1)):
            best = consider(follow(problem, point, v, filled(noise, share))[0], unsure)
    return best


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

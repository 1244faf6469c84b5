"""Where a quadratic model is no guide: saddles, plateaus, kinks and infinity."""

import math
from collections.abc import Callable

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
    spread,
    tree_map,
)
from manifoldkit.problem import (
    Point,
    Problem,
    follow,
    gradient_change,
    is_sound,
)
from manifoldkit.solver.models import DenseModel, LocalModel

# The shares of its size by which a point is moved where the model shows no curvature.
LADDER = 1.0, 0.99, 0.9, 0.7, 0.4, 0.1, 1e-2, 1e-3


def explore(
    model: LocalModel,
    start: Array,
    negligible: Array,
    asked: Array,
    retry: Callable[[Point], Point] | None,
) -> Point:
    """Look for a lower point where the model shows no clear rise.

    `retry` makes an attempt from another point.
    """
    problem, point, noise = model.problem, model.point, model.noise
    # A start at which the value is exactly 0 has no rounding to tell a rise by.
    blind = (negligible == 0) & (ambient_norm(point.x - start, asked.ndim) == 0)
    least_rise = select(blind, filled(noise, math.inf), negligible)
    best, ways = point, list(model.unsure_directions(least_rise, asked))

    def consider(end: Point, among: Array) -> Point:
        lower = among & is_sound(end) & (end.value < best.value - 16 * noise)
        return select(lower, end, best)

    def unimproved(among: Array) -> Array:
        return among & (best.value >= point.value - negligible)

    def search(v: Array, among: Array) -> None:
        nonlocal best
        if any_true(among := unimproved(among)):
            for share in (sign * rung for rung in LADDER for sign in (1, -1)):
                end, _ = follow(problem, point, v, filled(noise, share))
                best = consider(end, among)

    if ways and problem.traits.flat and isinstance(model, DenseModel):
        # A plateau has an edge on the way to the start. Others may lead far astray.
        back = model.idle_part(problem.manifold.log(point.x, start))
        search(back, asked & (ambient_norm(back, asked.ndim) > 0))
        v, flat = ways[0]
        for reach in (2, -2) if retry else ():
            # Further along a level valley, its walls may turn into a way down.
            end, _ = follow(problem, point, v, filled(noise, reach))
            level = unimproved(flat) & (end.value <= point.value + 1e3 * negligible)
            if retry and any_true(level):
                best = consider(retry(select(level, end, point)), level)
    if problem.traits.flat:
        # Beside a far optimum, the point's own length is lost in the value's rounding.
        norm = point.gradient_norm
        moves = _gradient_moves(
            problem, point, -point.gradient, ratio(problem.length, norm)
        )
        if any_true(steady := asked & (moves < 0.1 * norm)):
            ways.append((scale(abs(point.value) / norm / norm, point.gradient), steady))
    for v, among in ways:
        search(v, among)
    return best


def at_a_kink(model: LocalModel) -> Array:
    """Tell where the gradient jumps, which makes a model promise nothing."""
    problem, v = model.problem, model.steepest()
    t = filled(model.noise, 4 * problem.epsilon**0.5)
    near, far = (_gradient_moves(problem, model.point, v, k * t) for k in (1, 16))
    return far < 4 * near


def ran_off(problem: Problem, point: Point, start: Array, negligible: Array) -> Array:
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


def _gradient_moves(problem: Problem, point: Point, v: Array, t: Array) -> Array:
    end, _ = follow(problem, point, v, t)
    return problem.manifold.norm(point.x, gradient_change(problem, point, end))

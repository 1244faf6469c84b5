"""How much each constraint changes over the point's size, which frees it from units."""

from typing import Any, NamedTuple

import numpy as np

from manifoldkit._support.batching import replace
from manifoldkit.arrays import (
    Array,
    any_true,
    convert_like,
    filled,
    finite,
    larger,
    namespace,
    ratio,
    scale,
    select,
)
from manifoldkit.criteria.array_function import evened, row_packing
from manifoldkit.manifolds.points import dimension_of
from manifoldkit.problem import Point, Problem
from manifoldkit.solver.models import entry_units
from manifoldkit.solver.scales import calibrated

# Random directions, enough to put a slope within a small factor.
PROBES = 4
# A point or an entry that heads for zero is measured by this share of the start.
LEAST_SIZE = 1e-3


class Floors(NamedTuple):
    """The least sizes by which the point, and in a flat space each entry, is measured."""

    length: Array
    entries: Array | None


class Balance(NamedTuple):
    """The change of the criterion, and of each constraint, over the point's size."""

    reach: Array
    slopes: Array


def floors_at(problem: Problem, start: Point, tolerance: float) -> Floors:
    """Return the floors of a run from `start`."""
    length = problem.manifold.length_scale(start.x)
    length = select(length > 0, length, filled(length, 1))
    # In single precision, a smaller share would put the tolerance below rounding.
    length = length * min(max(LEAST_SIZE, 100 * problem.epsilon / tolerance), 1)
    if not problem.traits.flat:
        return Floors(length, None)
    xp, sizes = namespace(length), _entry_sizes(start)
    small = (length / sizes.shape[-1] ** 0.5)[..., None]
    return Floors(length, xp.where(sizes > 0, xp.minimum(sizes, small), small))


def balance_at(problem: Problem, x: Array) -> Balance:
    """Measure the criterion and the constraints near `x`."""
    problem = problem._replace(criterion=replace(problem.criterion, penalties=None))
    point = problem.evaluate(x)
    problem = calibrated(problem, point)
    reach, tangents = (
        problem.gradient_scale * problem.length,
        random_tangents(problem, point),
    )
    if problem.traits.flat:
        reach, tangents = _in_entry_units(problem, point, reach, tangents)
    reach = select(reach > 0, reach, filled(reach, 1))
    # A long step also feels a constraint that is level here.
    changes = _changes(problem, point, tangents, 0.1)
    slopes = evened(changes * dimension_of(problem.manifold) ** 0.5, 8)
    return Balance(reach, slopes)


def _in_entry_units(
    problem: Problem, point: Point, reach: Array, tangents: list[Array]
) -> tuple[Array, list[Array]]:
    """Stretch the probes along the entries to which the criterion is far less sensitive.

    One penalty for all would be a wall to those.
    """
    manifold, x = problem.manifold, point.x
    xp, packing = namespace(x), row_packing(x, point.value.ndim)
    units = entry_units(problem, point, packing)
    if not any_true(uneven := xp.max(units, axis=-1) > 1):
        return reach, tangents
    weights = units / xp.mean(units**2, axis=-1, keepdims=True) ** 0.5
    stretched = [packing.unpack(weights * packing.pack(v)) for v in tangents]
    bend = sum(abs(manifold.inner(x, v, problem.hessian(point, v))) for v in stretched)
    slope = xp.linalg.vector_norm(weights * packing.pack(point.gradient), axis=-1)
    own = larger(bend / PROBES, slope * problem.length)
    reach, chosen = select(uneven, (own, tuple(stretched)), (reach, tuple(tangents)))
    return reach, list(chosen)


def constraint_units(problem: Problem, point: Point, floors: Floors) -> Array:
    """Return each constraint's change over the point's size; if flat, each entry's."""
    if floors.entries is None:
        tangents = random_tangents(problem, point)
    else:
        sizes = namespace(point.x).maximum(_entry_sizes(point), floors.entries)
        packing = row_packing(point.x, point.value.ndim)
        tangents = [packing.unpack(sizes * row) for row in _rows(sizes)]
    return _changes(problem, point, tangents, problem.epsilon**0.25)


def random_tangents(problem: Problem, point: Point) -> list[Array]:
    """Return fixed random tangents of the problem's `length`."""
    manifold, x = problem.manifold, point.x
    packing = row_packing(point.gradient, point.value.ndim)
    rows = _rows(packing.pack(point.gradient))
    tangents = [manifold.project(x, packing.unpack(row)) for row in rows]
    return [scale(ratio(problem.length, manifold.norm(x, v)), v) for v in tangents]


def _rows(model: Array) -> list[Array]:
    rows = np.random.default_rng(0).standard_normal((PROBES, model.shape[-1]))
    return [namespace(model).zeros_like(model) + convert_like(r, model) for r in rows]


def _entry_sizes(point: Point) -> Array:
    return abs(row_packing(point.x, point.value.ndim).pack(point.x))


def _changes(problem: Problem, point: Point, tangents: list, share: float) -> Array:
    """Return each constraint's typical change along tangents, from a `share` of each."""
    lagrangian: Any = problem.criterion
    xp, squares = namespace(point.x), 0.0
    for v in tangents:
        row = lagrangian.row(problem.manifold.retract(point.x, share * v))
        change = (row - point.shared.row) / share
        squares = squares + xp.where(finite(change), change, 0.0) ** 2
    return (squares / len(tangents)) ** 0.5

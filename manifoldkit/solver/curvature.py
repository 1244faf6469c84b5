"""The whole Hessian of a small problem, measured so that every scale in it is resolved.

Tangents are rows of real numbers here. The Hessian is differenced along a basis, each
member with a step of its own, and scaled to a unit diagonal. Its flat eigenvectors,
whose curvature drowns in the errors of the others', are then differenced again.
A criterion's own Hessian is not used, so that no verdict rests on it.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from manifoldkit._support import linalg
from manifoldkit._support.batching import data_of, parts_of
from manifoldkit._support.overrides import is_built_in
from manifoldkit.arrays import (
    Array,
    Tree,
    any_true,
    convert_like,
    finite,
    leaves,
    matvec,
    namespace,
    scale,
    tree_map,
)
from manifoldkit.manifolds.points import dimension_of
from manifoldkit.manifolds.traits import embed
from manifoldkit.problem import Point, Problem, follow, gradient_change
from manifoldkit.steppers.packing import Packing, inner_products, packing_for

# A criterion's work on many directions at once may be its data's size for each.
MOST_ENTRIES_AT_ONCE = 10_000_000


class Curvature(NamedTuple):
    """The Hessian's eigenvectors in a basis that gives it a unit diagonal.

    Attributes:
        packing: The map between tangents and rows.
        directions: The eigenvectors, as rows.
        eigenvalues: The curvature along each.
        shares: How much of its own size each member of the basis moves along each.
        idle: The members of the basis on which the gradient does not depend.
        concave: A row of the point's size with negative curvature, or else zeros.
    """

    packing: Packing
    directions: Array
    eigenvalues: Array
    shares: Array
    idle: Array
    concave: Array


def measure_curvature(problem: Problem, point: Point, noise: Array) -> Curvature:
    """Return the Hessian at `point`, whose value has the rounding `noise`."""
    xp, share = namespace(noise), 2 * problem.epsilon**0.5
    site = _Site(problem, point, packing_for(point.gradient, noise.ndim))
    rows, sizes = site.basis()
    hessian, steps = site.adapted_responses(rows, share * sizes, noise[..., None])
    sizes = xp.maximum(sizes, steps / share)
    idle = abs(linalg.diagonal(hessian)) * sizes**2 <= 1e6 * noise[..., None]
    mix, flat = linalg.identity_like(hessian) + 0 * hessian, None
    concave = 0 * sizes
    for passes_left in (2, 1, 0):
        # A curvature counts only if it changes the value visibly over the point's size.
        spans = xp.linalg.vector_norm(mix / sizes[..., None, :], axis=-1)
        diagonal = abs(linalg.diagonal(hessian)) + noise[..., None] * spans**2
        units = xp.where(diagonal > 0, diagonal**-0.5, 1 / spans)
        quality = steps / units if flat is None else xp.astype(flat, units.dtype)
        hessian = _symmetric(hessian * units[..., None] * units[..., None, :], quality)
        eigenvalues, turn = linalg.eigh(xp.where(finite(hessian), hessian, 0.0))
        mix = turn.mT @ (units[..., None] * mix)
        flat = abs(eigenvalues) < 100 * share * abs(eigenvalues[..., -1:])
        # The first is kept, as a later pass may blend it with a level direction.
        found = (eigenvalues[..., :1] < 0) & ~flat[..., :1]
        found = found & xp.all(concave == 0, axis=-1, keepdims=True)
        span = xp.linalg.vector_norm(mix[..., 0, :] / sizes, axis=-1, keepdims=True)
        concave = xp.where(found, mix[..., 0, :] / span, concave)
        if not (passes_left and any_true(flat)):
            break
        hessian = eigenvalues[..., None] * linalg.identity_like(hessian)
        # A flat direction needs a longer step to show above rounding.
        longer = share**-0.4 * xp.min(steps[..., None, :] / abs(mix), axis=-1)
        again, _ = site.adapted_responses(mix @ rows, longer, noise[..., None], flat)
        hessian = xp.where(flat[..., None], again, hessian)
    shares = mix / sizes[..., None, :]
    concave = matvec(rows.mT, concave)
    return Curvature(site.packing, mix @ rows, eigenvalues, shares, idle, concave)


def _symmetric(hessian: Array, quality: Array) -> Array:
    """Take each entry mostly from the better of the two rows that hold it."""
    weights = quality[..., None] ** 2 + 1e-30
    weighted = weights * hessian
    return (weighted + weighted.mT) / (weights + weights.mT)


@lru_cache(maxsize=8)
def _fixed_rows(count: int, entries: int) -> np.ndarray:
    return np.random.default_rng(entries).standard_normal((count, entries))


class _Site(NamedTuple):
    """An evaluated point, at which many directions are tried."""

    problem: Problem
    point: Point
    packing: Packing

    def basis(self) -> tuple[Array, Array]:
        """Return rows that span the tangents, and the point's size along each."""
        (problem, point, packing), xp = self, namespace(self.point.value)
        manifold, entries, length = (
            problem.manifold,
            packing.size,
            problem.length[..., None],
        )
        count = min(dimension_of(manifold), entries)
        # Entries may have units of their own, so they are mixed only to save work. Random
        # rows need some to spare, or they would all but miss a direction.
        drawn = count + count // 4 + 2
        seeds = np.eye(entries) if drawn >= entries else _fixed_rows(drawn, entries)
        seeds = convert_like(seeds, length) + 0 * length[..., None]
        if problem.traits.flat:
            ones = packing.unpack(xp.ones_like(seeds[..., 0, :]))
            sizes = abs(
                packing.pack(point.x) / packing.pack(embed(manifold, point.x, ones))
            )
            return seeds, xp.where(sizes > 0, sizes, length)

        def tangent(_: Problem, at: Point, row: Array) -> tuple[Array]:
            return (packing.pack(manifold.project(at.x, packing.unpack(row))),)

        (rows,) = self._each(tangent, seeds)
        squares, turn = (part[..., -count:] for part in linalg.eigh(rows @ rows.mT))
        # A manifold that states no dimension may have fewer than its entries.
        real = squares > 1e3 * problem.epsilon * squares[..., -1:]
        rows = xp.where(real, squares**-0.5, 0.0)[..., None] * (turn.mT @ rows)
        if problem.traits.plain_tangents:
            return rows, length + 0 * squares
        (norms,) = self._each(
            lambda _, at, row: (manifold.norm(at.x, packing.unpack(row)),), rows
        )
        return rows, length / xp.where(real, norms, 1.0)

    def responses(
        self, rows: Array, steps: Array, wanted: Array | None = None
    ) -> tuple[Array, Array]:
        """Return the Hessian in the basis `rows`, and the value a step along each.

        Only the `wanted` rows of either have a meaning.
        """
        packing, xp = self.packing, namespace(rows)

        def respond(problem: Problem, at: Point, row: Array, step: Array) -> Tree:
            v = packing.unpack(row)
            end, _ = follow(problem, at, v, step)
            change = scale(1 / step, gradient_change(problem, at, end))
            return packing.pack(change), end.value

        if wanted is None:
            products, values = self._each(respond, rows, steps)
        else:
            wanted = xp.any(wanted, axis=0) if wanted.ndim > 1 else wanted
            places = xp.nonzero(wanted)[0]
            some = xp.take(rows, places, axis=-2), xp.take(steps, places, axis=-1)
            products, values = self._each(respond, *some)
            back = xp.clip(
                xp.cumulative_sum(xp.astype(wanted, places.dtype)) - 1, 0, None
            )
            products, values = (
                xp.take(products, back, axis=-2),
                xp.take(values, back, axis=-1),
            )
        if self.problem.traits.plain_tangents:
            return products @ rows.mT, values
        columns = [
            self._slopes(rows, products[..., j, :]) for j in range(rows.shape[-2])
        ]
        return xp.stack(columns, axis=-2), values

    def adapted_responses(
        self, rows: Array, steps: Array, noise: Array, wanted: Array | None = None
    ) -> tuple[Array, Array]:
        """Return the Hessian, and its steps: above rounding, and below any feature."""
        (problem, point, packing), xp = self, namespace(rows)
        slopes, root = (
            self._slopes(rows, packing.pack(point.gradient)),
            problem.epsilon**0.5,
        )
        shortest = 200 * root * steps
        longest = xp.maximum(steps, 2 * root * problem.length[..., None])
        hessian, values = self.responses(rows, steps, wanted)
        for _ in range(3):
            bend = linalg.diagonal(hessian) * steps**2
            misfit = abs(values - point.value[..., None] - steps * slopes - bend / 2)
            allowed = 1e-3 * abs(bend) + 8 * (noise + xp.sqrt(abs(bend) * noise))
            coarse = ~(misfit <= allowed) & (steps > shortest)
            faint = (abs(bend) < 1e-6 * noise) & (steps < longest) & ~coarse
            wrong = coarse | faint if wanted is None else coarse & wanted
            if not any_true(wrong):
                break
            steps = xp.where(faint, xp.minimum(1e4 * steps, longest), steps)
            steps = xp.where(coarse, xp.maximum(1e-2 * steps, shortest), steps)
            longest = xp.where(coarse, steps, longest)
            again, there = self.responses(rows, steps, wrong)
            hessian = xp.where(wrong[..., None], again, hessian)
            values = xp.where(wrong, there, values)
        return xp.where(finite(hessian), hessian, 0.0), steps

    def _slopes(self, rows: Array, v: Array) -> Array:
        return inner_products(self.problem, self.point.x, self.packing, rows, v)

    def _each(
        self, function: Callable[..., Tree], rows: Array, *numbers: Array
    ) -> Tree:
        """Call `function(problem, point, row, *number)` on all rows, if safe at once."""
        (problem, point, _), xp, count = self, namespace(rows), rows.shape[-2]
        if rows.ndim == 2 and _takes_batches(problem, point, count):
            wide = tree_map(lambda a: xp.broadcast_to(a, (count, *a.shape)), point)
            if tally := problem.tally:
                many = xp.broadcast_to(tally.rows, (count,))
                problem = problem._replace(tally=tally._replace(rows=many))
            return function(problem, wide, rows, *numbers)
        answers = [
            function(
                problem,
                point,
                rows[..., j, :],
                *(n[..., j] if n.ndim > 1 else n[j] for n in numbers),
            )
            for j in range(count)
        ]
        return tuple(
            xp.stack(part, axis=rows.ndim - 2) for part in zip(*answers, strict=True)
        )


def _takes_batches(problem: Problem, point: Point, count: int) -> bool:
    """Tell whether the parts are built in: a user's may be written for one point only."""
    parts = (*parts_of(problem.criterion), *parts_of(problem.manifold))
    arrays = [array for array, _ in data_of(problem.criterion)] + leaves(point.shared)
    entries = sum(math.prod(getattr(array, "shape", ())) for array in arrays)
    return count * entries <= MOST_ENTRIES_AT_ONCE and all(
        is_built_in(type(p)) for p in parts
    )

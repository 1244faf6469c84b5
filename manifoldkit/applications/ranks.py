"""Batches whose problems are solved in subspaces of different dimensions."""

import math
from collections.abc import Callable
from typing import TypeVar

import attrs
import numpy as np

from manifoldkit._support.batching import flatten_batch, flattened, sliced
from manifoldkit.applications.whitening import Whitening
from manifoldkit.arrays import (
    Array,
    Shape,
    convert_like,
    is_complex,
    namespace,
    take,
    to_numpy,
)
from manifoldkit.result import History, Result

Kind = TypeVar("Kind", bound=Whitening)


def solve_at_own_rank(
    criterion: Kind, solve: Callable[[Kind], Result], least: int
) -> Result:
    """Solve each problem as if it were alone; those of a rank below `least` fail."""
    n, ranks = criterion.dimension, to_numpy(criterion.rank)
    sizes = np.where(ranks >= least, ranks, n)
    if np.all(sizes == n):
        return solve(criterion)
    return solve_within(criterion, solve, np.eye(n), sizes)


def solve_within(
    criterion: Kind,
    solve: Callable[[Kind], Result],
    basis: np.ndarray,
    sizes: np.ndarray,
    earlier: Result | None = None,
) -> Result:
    """Solve each problem in the span of the first `sizes` columns of its unitary `basis`.

    A problem of the size 0 keeps its `earlier` result. The points come back in the
    coordinates of `criterion`.
    """

    def within(part: Kind, columns: np.ndarray) -> Result:
        if columns.shape[-1] == part.dimension:
            return solve(part)
        frame = convert_like(columns, part.whitener, is_complex(part.whitener))
        result = solve(part.within(frame))
        frame, x = convert_like(frame, result.x), result.x
        vectors = x.ndim == result.value.ndim + 1
        x = (frame @ x[..., None])[..., 0] if vectors else frame @ x
        return attrs.evolve(result, x=x)

    batch, device = sizes.shape, criterion.whitener.device
    if earlier is not None and not sizes.any():
        return earlier
    if not batch:
        return within(criterion, basis[:, :sizes])
    flat, basis = flattened(criterion, batch), flatten_batch(basis, 2, batch)
    parts = [] if earlier is None else [(np.arange(sizes.size), earlier)]
    for size in np.unique(sizes[sizes > 0]):
        rows = np.flatnonzero(sizes == size)
        part = sliced(flat, namespace(flat.whitener).asarray(rows, device=device))
        parts.append((rows, within(part, basis[rows, :, :size])))
    return _latest(parts, batch)


def _latest(parts: list[tuple[np.ndarray, Result]], batch: Shape) -> Result:
    """Join the results of some rows of a batch, of which later ones replace earlier."""
    places, results = np.empty(math.prod(batch), int), [result for _, result in parts]
    first = 0
    for rows, _ in parts:
        places[rows], first = first + np.arange(len(rows)), first + len(rows)

    def joined(arrays: list[Array]) -> Array:
        xp, core = namespace(arrays[0]), arrays[0].shape[results[0].value.ndim :]
        whole = xp.concat([xp.reshape(array, (-1, *core)) for array in arrays])
        chosen = take(whole, xp.asarray(places, device=whole.device))
        return xp.reshape(chosen, (*batch, *core))

    fields = {
        name: joined([getattr(result, name) for result in results])
        for name in _PER_PROBLEM
    }
    if tables := [np.stack(r.history) for r in results if r.history is not None]:
        steps = np.arange(max(table.shape[1] for table in tables))
        padded = [table.take(steps, axis=1, mode="clip") for table in tables]
        whole = joined([np.moveaxis(table, (0, 1), (-2, -1)) for table in padded])
        fields["history"] = History(*np.moveaxis(whole, (-2, -1), (0, 1)))
    return attrs.evolve(results[0], seconds=sum(r.seconds for r in results), **fields)


_PER_PROBLEM = (
    "x",
    "value",
    "gradient_norm",
    "iterations",
    "evaluations",
    "status",
    "converged",
)

"""A batch of problems, and how it is cut into blocks."""

import hashlib
import json
import math
import mmap
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from manifoldkit.arrays import as_floating, is_sparse

# How many numbers are copied at once where no solver sets the pace.
COPY_NUMBERS = 2**16


class Data(NamedTuple):
    """An argument of the solver: batch axes, which broadcast, and `core_ndim` more."""

    array: Any
    core_ndim: int

    @property
    def batch(self) -> tuple[int, ...]:
        return self.array.shape[: self.array.ndim - self.core_ndim]

    @property
    def core(self) -> tuple[int, ...]:
        return self.array.shape[len(self.batch) :]

    def take(self, rows: np.ndarray, batch: tuple[int, ...]) -> Any:
        """Copy out the problems at `rows` of a flattened batch. Shared data stay whole."""
        array = self.array
        if self.batch:
            array = np.broadcast_to(array, batch + self.core)[
                np.unravel_index(rows, batch)
            ]
            _release_pages(self.array)
        return array if is_sparse(array) else as_floating(array, "the data")

    def pieces(self) -> Iterator[np.ndarray]:
        """Yield all the numbers, a few problems at a time."""
        if is_sparse(self.array):
            yield from (self.array.data, self.array.indices, self.array.indptr)
            return
        for rows in split(np.arange(math.prod(self.batch)), COPY_NUMBERS, self.core):
            yield self.take(rows, self.batch)


class Job(NamedTuple):
    """A batch of problems and the function that solves them.

    Attributes:
        solve: Takes the arrays of `data` and `n_jobs`, and returns fields by name.
        data: The arguments that may differ from problem to problem.
        options: The command's options that shape the results, by their names.
        block_numbers: How many numbers of one array are about a second's work.
        shapes: The fields to keep, each with its shape for one problem.
        reported: The small fields, which stay in memory. The rest only go to a file.
        band: A batch axis along which problems must be solved together. It is the
            second axis of each block.
        constants: Fields that are not given for each problem.
    """

    solve: Callable[..., Mapping[str, Any]]
    data: tuple[Data, ...]
    options: dict[str, Any]
    block_numbers: int
    shapes: dict[str, tuple[int, ...]]
    reported: tuple[str, ...]
    band: int | None = None
    constants: Mapping[str, np.ndarray] = {}

    @property
    def batch(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*(data.batch for data in self.data))

    def blocks(self, pending: np.ndarray, scale: float) -> list[np.ndarray]:
        """Cut the problems that the flat mask `pending` marks into blocks of rows."""
        core = max((data.core for data in self.data), key=math.prod)
        rows: np.ndarray
        if self.band is None or not pending.size:
            rows = np.flatnonzero(pending)
        else:
            rows = np.moveaxis(
                np.arange(pending.size).reshape(self.batch), self.band, -1
            )
            rows = rows.reshape(-1, rows.shape[-1])
            rows = rows[pending[rows].any(axis=-1)]
        return split(rows, int(self.block_numbers * scale), core + rows.shape[1:])

    def record(self) -> dict[str, Any]:
        """Return what a later run must share with this one to resume it."""
        digest = hashlib.sha256()
        for data in self.data:
            digest.update(repr(tuple(map(int, data.array.shape))).encode())
            for piece in data.pieces():
                digest.update(piece.tobytes())
        return json.loads(json.dumps(self.options | {"inputs": digest.hexdigest()}))


def split(rows: np.ndarray, numbers: int, core: tuple[int, ...]) -> list[np.ndarray]:
    """Cut rows of `core` numbers each into blocks of about `numbers`.

    No rows give one empty block, from which the fields of an empty batch get their types.
    """
    size = max(1, numbers // max(1, math.prod(core)))
    return [rows[start : start + size] for start in range(0, max(len(rows), 1), size)]


def _release_pages(array: Any) -> None:
    """Unmap what was read of a memory-mapped file, or it counts as our memory."""
    while isinstance(array, np.ndarray):
        array = array.base
    if isinstance(array, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        array.madvise(mmap.MADV_DONTNEED)

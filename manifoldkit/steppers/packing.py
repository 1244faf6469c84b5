"""Tangents as rows of real numbers, so that many can be stacked in one matrix."""

import itertools
import math
import sys

import numpy as np

from manifoldkit.arrays import (
    Array,
    Components,
    Tree,
    assign,
    is_complex,
    matvec,
    namespace,
)
from manifoldkit.problem import Problem


class _VectorPacking:
    """Real vectors are rows already."""

    def __init__(self, model: Array) -> None:
        self.size: int = model.shape[-1]

    def pack(self, v: Array) -> Array:
        return v

    unpack = pack


class _ArrayPacking:
    def __init__(self, model: Array, batch_ndim: int) -> None:
        self._xp, self._ndim = namespace(model), model.ndim - batch_ndim
        self._dtype, self._complex = model.dtype, is_complex(model)
        # A matrix that is stored by columns is read by columns, which copies nothing.
        self._by_columns = self._xp is np and self._ndim == 2 and model.flags.fnc
        self._shape = tuple(
            (model.mT if self._by_columns else model).shape[batch_ndim:]
        )
        self._real = model.real.dtype if self._xp is np else None
        self.size = math.prod(self._shape) * (2 if self._complex else 1)

    def pack(self, v: Array) -> Array:
        xp, batch = self._xp, v.shape[: v.ndim - self._ndim]
        if xp is np:
            row = (v.mT if self._by_columns else v).ravel()
            if self._complex:
                row = row.astype(self._dtype, copy=False).view(self._real)
            return row.reshape(*batch, self.size) if batch else row
        if self._complex:
            v = xp.stack([xp.real(v), xp.imag(v)], axis=-1)
        return xp.reshape(v, (*batch, self.size))

    def unpack(self, row: Array) -> Array:
        xp, shape = self._xp, row.shape[:-1] + self._shape
        if xp is np:
            if self._complex:
                row = np.ascontiguousarray(row, self._real).view(self._dtype)
            v = row.reshape(shape)
            return v.mT if self._by_columns else v
        if self._complex:
            row = xp.astype(row[..., ::2], self._dtype) + 1j * row[..., 1::2]
        return xp.reshape(row, shape)


class _TuplePacking:
    def __init__(self, model: Tree, batch_ndim: int) -> None:
        self._xp = namespace(model)
        self._parts = [packing_for(part, batch_ndim) for part in model]
        edges = [0, *itertools.accumulate(part.size for part in self._parts)]
        self._places = [(..., slice(*ends)) for ends in itertools.pairwise(edges)]
        self.size: int = edges[-1]

    def pack(self, v: Tree) -> Array:
        rows = [part.pack(u) for part, u in zip(self._parts, v, strict=True)]
        return self._xp.concat(rows, axis=-1)

    def unpack(self, row: Array) -> Tree:
        places = zip(self._parts, self._places, strict=True)
        return Components([part.unpack(row[place]) for part, place in places])


Packing = _VectorPacking | _ArrayPacking | _TuplePacking


def packing_for(model: Tree, batch_ndim: int) -> Packing:
    """Return the map from tangents like `model` to rows of the shape (*batch, size).

    The product of two rows is Re tr(uᴴv). Both `pack` and `unpack` may return views.
    """
    if isinstance(model, tuple):
        return _TuplePacking(model, batch_ndim)
    if model.ndim == batch_ndim + 1 and not is_complex(model):
        return _VectorPacking(model)
    return _ArrayPacking(model, batch_ndim)


def rows_in_use(
    problem: Problem, rows: Array, count: int, skipped: int | None = None
) -> list[int | slice]:
    """Return indices of the rows in use, each to as many as the manifold takes at once."""
    count = min(count, rows.shape[-2])
    if problem.traits.broadcasts and rows.ndim == 2 and count > 1:
        return [slice(count)]
    return [i for i in range(count) if i != skipped]


def inner_products(
    problem: Problem,
    x: Array,
    packing: Packing,
    rows: Array,
    v: Array,
    count: int = sys.maxsize,
) -> Array:
    """Return the inner products at `x` of packed tangents: each of `rows` with `v`."""
    if problem.traits.plain_tangents:
        return matvec(rows, v)
    products, v = namespace(v).zeros_like(rows[..., 0]), packing.unpack(v)
    for i in rows_in_use(problem, rows, count):
        product = problem.manifold.inner(x, packing.unpack(rows[..., i, :]), v)
        products = assign(products, (..., i), product)
    return products

"""Measurements of a matrix X = L·Rᴴ that is given by its factors."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from manifoldkit.recovery.linear_maps import LinearMap
from manifoldkit.recovery.model import Iterate
from manifoldkit.recovery.orthogonal_rows import OrthogonalRows
from manifoldkit.recovery.results import product_entries
from manifoldkit.recovery.vectors import Array, Products

# Above these shares of known entries, a dense product beats visiting each entry. The
# work arrays then hold a few times the data, never more.
_DENSE_ADJOINT_SHARE = 0.1
_DENSE_PRODUCT_SHARE = 0.03
_BLOCK_ENTRIES = 2**16


class FactorProducts(NamedTuple):
    """(L, R) ↦ A(L·Rᴴ) and w ↦ A*(w), which is a dense or a sparse matrix."""

    apply: Callable[[Array, Array], Array]
    adjoint: Callable[[Array], Any]


class Measurements(ABC):
    """A linear map from matrices to vectors.

    Attributes:
        map: The operator, or None if it only picks entries.
        flat: The products with X flattened row by row.
        curvature: About ‖A(X)‖² / ‖X‖² for an X confined to one row or one column:
            a number, or a column with an entry for each row and then each column.
        mean_curvature: Its mean.
    """

    shape: tuple[int, int]
    count: int
    dtype: np.dtype
    flat: Products
    map: LinearMap | None = None
    curvature: Any = 1.0
    mean_curvature: float = 1.0

    @abstractmethod
    def apply(self, left: Array, right: Array) -> Array:
        """Return A(left · rightᴴ)."""

    @abstractmethod
    def adjoint(self, w: Array) -> Any:
        """Return A*(w)."""

    def near(self, point: Iterate, w: Array, back: Any) -> FactorProducts:
        """Return the quickest products for use near `point` and A*(w) = back."""
        return FactorProducts(self.apply, self.adjoint)

    def orthogonal(self) -> OrthogonalRows | None:
        """Return the operator itself, if its rows are orthogonal."""
        return self.map.orthogonal if self.map else OrthogonalRows(self.flat, 1.0)


class MappedMatrix(Measurements):
    """A(X) = operator · X.ravel()."""

    map: LinearMap

    def __init__(self, linear_map: LinearMap, shape: tuple[int, int]) -> None:
        self.map, self.shape = linear_map, shape
        self.count, self.dtype = linear_map.shape[0], linear_map.dtype
        self.flat = Products(linear_map.apply, linear_map.adjoint)

    def apply(self, left: Array, right: Array) -> Array:
        return self.map.apply((left @ right.conj().T).ravel())

    def adjoint(self, w: Array) -> Array:
        return self.map.adjoint(w).reshape(self.shape)

    def near(self, point: Iterate, w: Array, back: Any) -> FactorProducts:
        x = point.dense().ravel()
        apply, adjoint = self.map.near(x, point.image, w, back.ravel())
        return FactorProducts(
            lambda left, right: apply((left @ right.conj().T).ravel()),
            lambda w: adjoint(w).reshape(self.shape),
        )


class KnownEntries(Measurements):
    """A(X) = X.ravel()[places], for rising places."""

    def __init__(
        self,
        shape: tuple[int, int],
        places: Array,
        dtype: np.dtype,
        hermitian: bool = False,
    ) -> None:
        self.shape, self.places, self.count, self.dtype = (
            shape,
            places,
            places.size,
            dtype,
        )
        height, width = shape
        self.rows, self.columns = np.divmod(places, width)
        self.in_row = np.bincount(self.rows, minlength=height)
        self.in_column = np.bincount(self.columns, minlength=width)
        self.starts = np.concatenate([[0], self.in_row.cumsum()])
        self.flat = Products(lambda x: x.take(self.places), self._scattered)
        self.share = self.count / (height * width)
        shares = (
            np.maximum(self.in_row, 1) / width,
            np.maximum(self.in_column, 1) / height,
        )
        if hermitian:
            shares = ((shares[0] + shares[1]) / 2,) * 2
        self.curvature = np.concatenate(shares)[:, None]
        self.mean_curvature = float(self.curvature.mean())

    def apply(self, left: Array, right: Array) -> Array:
        if self.share < _DENSE_PRODUCT_SHARE:
            return product_entries(left, right, self.rows, self.columns)
        height, width = self.shape
        step, transposed = _BLOCK_ENTRIES // width + 1, right.conj().T
        if step >= height:
            return (left @ transposed).take(self.places)
        entries = np.empty(self.count, self.dtype)
        for top in range(0, height, step):
            piece = slice(self.starts[top], self.starts[min(top + step, height)])
            block = left[top : top + step] @ transposed
            entries[piece] = block.take(self.places[piece] - top * width)
        return entries

    def adjoint(self, w: Array) -> Any:
        if self.share < _DENSE_ADJOINT_SHARE:
            return scipy.sparse.csr_array((w, self.columns, self.starts), self.shape)
        return self._scattered(w).reshape(self.shape)

    def _scattered(self, w: Array) -> Array:
        x = np.zeros(self.shape[0] * self.shape[1], self.dtype)
        x[self.places] = w
        return x

"""Dense, sparse and matrix-free measurement operators behind one face."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator, lsqr

from manifoldkit._support.conversion import number_array
from manifoldkit.recovery.orthogonal_rows import OrthogonalRows
from manifoldkit.recovery.vectors import (
    Array,
    Products,
    gaussian,
    inner,
    length,
    magnitude,
)

# A product with a matrix larger than this waits on memory, not on arithmetic.
_CACHE_BYTES = 2**22
# The largest operators whose decomposition is worth its memory and time.
_DENSE_ENTRIES = 1e7
_DENSE_WORK = 1e10
# Rows whose lengths differ by more than this are rescaled. The probes that measure the
# rows of a `LinearOperator` err by less.
_UNEVEN, _PROBES = 10, 32
# A row or a singular value this far below the largest is rounding.
_ROUNDING = 1e-13


def products(matrix: Any, factor: float = 1.0) -> Products:
    """Return the products with `factor` times the matrix, which is not copied."""
    if isinstance(matrix, LinearOperator):
        return Products(
            lambda x: _finite(matrix.matvec(x), x.dtype) * factor,
            lambda w: _finite(matrix.rmatvec(w), w.dtype) * factor,
        )
    transpose = matrix.T
    return Products(
        lambda x: (matrix @ x) * factor,
        lambda w: (transpose @ w.conj()).conj() * factor,
    )


def _finite(product: Array, dtype: np.dtype) -> Array:
    if not np.isfinite(product).all():
        raise ValueError("operator returned NaN or infinity")
    if np.iscomplexobj(product) and dtype.kind != "c":
        raise TypeError("operator returned complex values, but its dtype is real")
    return np.asarray(product, dtype)


class LinearMap:
    """An operator divided by `gain`, which leaves its columns of about unit length."""

    def __init__(
        self, operator: Any, dtype: np.dtype, single: bool, hermitian: bool = False
    ) -> None:
        """With `hermitian`, the operator is tried on Hermitian matrices alone."""
        self.shape: tuple[int, int] = operator.shape
        self.dtype, self.single, self.hermitian = dtype, single, hermitian
        self.matrix_free = isinstance(operator, LinearOperator)
        if scipy.sparse.issparse(operator):
            operator = scipy.sparse.csc_array(operator, dtype=dtype)
        elif not self.matrix_free:
            order: Any = "F" if operator.flags.f_contiguous else "C"
            operator = np.asarray(operator, dtype, order)
        self.matrix = operator
        self.gain = self._probe()
        self.apply, self.adjoint = products(operator, 1 / self.gain)

    def _probe(self) -> float:
        """Return the gain on a random vector, which also reveals a faulty operator."""
        rng = np.random.default_rng(0)
        w, x = gaussian(rng, self.shape[:1], self.dtype), self._unknown(rng)
        apply, adjoint = products(self.matrix)
        with np.errstate(invalid="ignore", over="ignore"):
            image = apply(x)
        size = magnitude(image)
        if not np.isfinite(size):
            raise ValueError("operator contains NaN or infinity")
        if self.matrix_free and size > 0:
            try:
                back = adjoint(w)
            except NotImplementedError:
                raise TypeError("operator needs rmatvec, its adjoint") from None
            # A wrong adjoint would make the certificate a false one.
            mismatch = abs(complex(np.vdot(w, image)) - complex(np.vdot(back, x)))
            if mismatch > (1e-3 if self.single else 1e-6) * size:
                raise ValueError(
                    "operator.rmatvec is not the conjugate transpose of its matvec, "
                    "or the operator is not linear"
                )
        return size / length(x) or 1.0

    def _unknown(self, rng: np.random.Generator) -> Array:
        x = gaussian(rng, self.shape[1:], self.dtype)
        if self.hermitian:
            square = x.reshape(math.isqrt(x.size), -1)
            return (square + square.conj().T).ravel()
        return x

    def balanced(self) -> "tuple[LinearMap, Array | None]":
        """Return the map with rows of like length, and what they were divided by."""
        lengths = self._row_lengths()
        longest = lengths.max()
        lengths = np.where(lengths > _ROUNDING * longest, lengths, longest)
        if not _UNEVEN * lengths.min() < longest < np.inf:
            return self, None
        units = lengths / longest
        inverse = scipy.sparse.diags_array(1 / units)
        scaled = (
            aslinearoperator(inverse) if self.matrix_free else inverse
        ) @ self.matrix
        return LinearMap(scaled, self.dtype, self.single, self.hermitian), units

    def _row_lengths(self) -> Array:
        if isinstance(self.matrix, np.ndarray):
            with np.errstate(all="ignore"):
                return np.sqrt(np.vecdot(self.matrix, self.matrix).real)
        if not self.matrix_free:
            return np.sqrt((abs(self.matrix / self.gain) ** 2).sum(axis=1))
        if self.orthogonal:
            return np.atleast_1d(self.orthogonal.gains)
        rng = np.random.default_rng(0)
        images = (self.apply(self._unknown(rng)) for _ in range(_PROBES))
        return np.sqrt(sum(np.abs(image) ** 2 for image in images))

    @cached_property
    def orthogonal(self) -> OrthogonalRows | None:
        """The operator itself, if its rows are orthogonal."""
        own = Products(self.apply, self.adjoint)
        return OrthogonalRows.detected(own, self.shape[0], self.dtype, self.single)

    def columns(self, chosen: Array) -> tuple[Products, Array]:
        """Return the products with some columns of a matrix, and their squared norms."""
        if isinstance(self.matrix, np.ndarray):
            part = self.matrix.take(chosen, axis=1)
            part /= self.gain
            return products(part), np.einsum("ij,ij->j", part, part.conj()).real
        part = self.matrix[:, chosen] / self.gain
        return products(part), (abs(part) ** 2).sum(axis=0)

    @cached_property
    def singular(self) -> OrthogonalRows | None:
        """The singular value decomposition, unless the operator is too large for it."""
        rows, columns = self.shape
        side = min(rows, columns)
        if rows * columns > _DENSE_ENTRIES or rows * columns * side > _DENSE_WORK:
            return None
        units = np.eye(side, dtype=self.dtype)
        if not self.matrix_free:
            matrix = number_array(self.matrix, "operator", ndim=2) / self.gain
        elif rows < columns:
            matrix = np.array([self.adjoint(unit) for unit in units]).conj()
        else:
            matrix = np.array([self.apply(unit) for unit in units]).T
        basis, gains, right = np.linalg.svd(matrix, full_matrices=False)
        kept = gains > _ROUNDING * gains[0]
        right = right[kept]
        return OrthogonalRows(products(right), gains[kept], basis[:, kept], right)

    def closest_image(self, y: Array, within: float) -> Array | None:
        """Return y's projection on the range, if that is surely further than `within`."""
        if rows := self.orthogonal or self.singular:
            image = rows.measurements(rows.coordinates(y))
        else:
            system = LinearOperator(
                self.shape, self.apply, self.adjoint, dtype=self.dtype
            )
            x, stop = lsqr(system, y, 0, 1e-13, within / 2, 0, 2000)[:2]
            # LSQR's other reasons to stop prove nothing about the least residual.
            image = self.apply(x.astype(self.dtype)) if stop in (0, 2, 5) else y
        return image if length(y - image) > within else None

    def near(self, x: Array, image: Array, w: Array, back: Array) -> Products:
        """Return products that are quick and accurate near A·x = image, Aᴴw = back.

        Only the differences from x and w go through a single-precision copy of a large
        matrix, so that the error shrinks with the steps.
        """
        if not isinstance(self.matrix, np.ndarray) or self.matrix.nbytes < _CACHE_BYTES:
            return Products(self.apply, self.adjoint)
        rough, single = products(self._single), self._single.dtype
        along = w / inner(w, w)

        def apply(moved: Array) -> Array:
            step = moved - x
            change = rough.apply(step.astype(single)).astype(self.dtype)
            # The part along w decides the value, and is known exactly.
            return image + change + (inner(back, step) - inner(w, change)) * along

        def adjoint(moved: Array) -> Array:
            share = inner(along, moved)
            return share * back + rough.adjoint((moved - share * w).astype(single))

        return Products(apply, adjoint)

    @cached_property
    def _single(self) -> Array:
        copy = np.empty_like(self.matrix, "F" if self.dtype.kind == "c" else "f")
        return np.multiply(self.matrix, 1 / self.gain, out=copy, casting="same_kind")

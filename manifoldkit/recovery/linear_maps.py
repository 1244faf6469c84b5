"""Dense, sparse and matrix-free measurement operators behind one face."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator, lsqr

from manifoldkit._support.conversion import finite_array, number_array
from manifoldkit.recovery.vectors import (
    Array,
    gaussian,
    in_double,
    inner,
    is_single,
    length,
    magnitude,
    result_dtype,
)

# A product with a matrix larger than this waits on memory, not on arithmetic.
_CACHE_BYTES = 2**22
# The largest operators whose decomposition is worth its memory and time.
_DENSE_ENTRIES = 1e7
_DENSE_WORK = 1e10


class Singular(NamedTuple):
    """A = basis · diag(gains) · right, without the gains that are zero."""

    basis: Array
    gains: Array
    right: Array


class Products(NamedTuple):
    """x ↦ A·x and w ↦ Aᴴ·w."""

    apply: Callable[[Array], Array]
    adjoint: Callable[[Array], Array]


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

    def __init__(self, operator: Any, dtype: np.dtype, single: bool) -> None:
        self.shape: tuple[int, int] = operator.shape
        self.dtype = dtype
        self.matrix_free = isinstance(operator, LinearOperator)
        if scipy.sparse.issparse(operator):
            operator = scipy.sparse.csc_array(operator, dtype=dtype)
        elif not self.matrix_free:
            order: Any = "F" if operator.flags.f_contiguous else "C"
            operator = np.asarray(operator, dtype, order)
        self.matrix = operator
        self.gain = self._probe(1e-3 if single else 1e-6)
        self.apply, self.adjoint = products(operator, 1 / self.gain)

    def _probe(self, tolerance: float) -> float:
        """Return the gain on a random vector, which also reveals a faulty operator."""
        rng = np.random.default_rng(0)
        w, x = (gaussian(rng, (size,), self.dtype) for size in self.shape)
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
            if (
                abs(complex(np.vdot(w, image)) - complex(np.vdot(back, x)))
                > tolerance * size
            ):
                raise ValueError(
                    "operator.rmatvec is not the conjugate transpose of its matvec, "
                    "or the operator is not linear"
                )
        return size / length(x) or 1.0

    def columns(self, chosen: Array) -> tuple[Products, Array]:
        """Return the products with some columns of a matrix, and their squared norms."""
        if isinstance(self.matrix, np.ndarray):
            part = self.matrix.take(chosen, axis=1)
            part /= self.gain
            return products(part), np.einsum("ij,ij->j", part, part.conj()).real
        part = self.matrix[:, chosen] / self.gain
        return products(part), (abs(part) ** 2).sum(axis=0)

    @cached_property
    def singular(self) -> Singular | None:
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
        kept = gains > 1e-13 * gains[0]
        return Singular(basis[:, kept], gains[kept], right[kept])

    def closest_image(self, y: Array, within: float) -> Array | None:
        """Return y's projection on the range, if that is surely further than `within`."""
        if self.singular is not None:
            image = self.singular.basis @ (self.singular.basis.conj().T @ y)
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


def checked_problem(operator: Any, y: Any) -> tuple[LinearMap, Array, np.dtype, bool]:
    """Check an operator and its measurements, and convert both to double precision.

    Also return the type of the answer, and whether the data has single precision.
    """
    if hasattr(operator, "matvec"):
        operator = aslinearoperator(operator)
    elif not scipy.sparse.issparse(operator):
        operator = number_array(operator, "operator", ndim=2)
    y = finite_array(y, "y", ndim=1)
    if y.size == 0:
        raise ValueError("y is empty")
    if operator.shape[:-1] != y.shape or operator.shape[-1] == 0:
        raise ValueError(
            f"operator must have one row for each of the {y.size} entries of y, and a "
            f"column for each unknown; got shape {operator.shape}"
        )
    dtypes = np.dtype(operator.dtype), y.dtype
    dtype, single = result_dtype(*dtypes), is_single(*dtypes)
    work = in_double(dtype)
    return LinearMap(operator, work, single), y.astype(work), dtype, single

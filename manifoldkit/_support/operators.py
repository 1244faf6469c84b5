"""Hermitian matrices in any storage: dense, SciPy sparse, or a `LinearOperator`."""

import itertools
import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from manifoldkit._support.linalg import hermitian_part, or_identity
from manifoldkit._support.soundness import normalize_hermitian, require
from manifoldkit.arrays import (
    Array,
    adjoint,
    all_true,
    as_floating,
    epsilon,
    finite,
    has_double,
    is_array,
    is_complex,
    is_sparse,
    matmul,
    namespace,
    real_inner,
)
from manifoldkit.result import Status

# Up to this size a dense copy is cheap, and allows exact checks and factorisations.
DENSE_LIMIT = 1500
# The most entries in the band of a matrix that is still factorised.
BAND_LIMIT = 5_000_000
# The most diagonals that are read from an operator, at one product each.
MOST_DIAGONALS = 65
# From this many entries a dense matrix outgrows the cache, and each pass over it counts.
UNCACHED = 100_000


def as_matrix(matrix: Any, name: str, dense_limit: int = DENSE_LIMIT) -> Any:
    """Return square matrices as a floating array, a CSR array or a `LinearOperator`.

    Sparse matrices and operators of up to `dense_limit` rows become dense.

    Raises:
        ValueError: The matrices are not square. The message calls them `name`.
    """
    # Whoever holds one of these has imported its module, so there is no need to.
    sparse = sys.modules.get("scipy.sparse")
    linalg = sys.modules.get("scipy.sparse.linalg")
    from_scipy = sparse is not None and sparse.issparse(matrix)
    is_operator = linalg is not None and isinstance(matrix, linalg.LinearOperator)
    if not (from_scipy or is_operator):
        matrix = as_floating(matrix, name)
    shape = tuple(matrix.shape)
    if len(shape) < 2 or shape[-1] != shape[-2] or shape[-1] == 0:
        raise ValueError(f"{name} must be square, of shape (..., n, n), not {shape}")
    if is_array(matrix):
        return matrix
    dtype = model_of(matrix).dtype
    if shape[-1] <= dense_limit:
        return as_floating(
            matrix if from_scipy else matrix @ np.eye(shape[-1], dtype=dtype), name
        )
    return sparse.csr_array(matrix, dtype=dtype) if sparse and from_scipy else matrix


def model_of(matrix: Any) -> Array:
    """Return an array in the library, precision and field of a matrix."""
    if is_array(matrix):
        return matrix
    return as_floating(np.zeros(1, matrix.dtype), "a matrix")


def in_double(matrix: Any) -> Any:
    """Return an array or a sparse matrix in double precision, and all else as it is."""
    if not (is_array(matrix) or is_sparse(matrix)):
        return matrix
    xp = namespace(model := model_of(matrix))
    double = xp.complex128 if is_complex(model) else xp.float64
    if is_array(matrix):
        return xp.astype(matrix, double, copy=False) if has_double(matrix) else matrix
    return matrix.astype(double, copy=False)


def multiply(matrix: Any, x: Array) -> Array:
    """Return Mx for a Hermitian result of `as_matrix`, and x of shape (..., n, p)."""
    if x.ndim == 2 and _is_uncached(matrix):
        # BLAS is faster with the thin factor on the left.
        return adjoint(adjoint(x) @ matrix)
    if is_array(matrix):
        return matmul(matrix, x)
    if x.ndim == 2:
        return matrix @ x
    columns = np.moveaxis(x, -2, 0)
    product = matrix @ columns.reshape(len(columns), -1)
    return np.moveaxis(product.reshape(columns.shape), 0, -2)


def _is_uncached(matrix: Any) -> bool:
    return type(matrix) is np.ndarray and matrix.ndim == 2 and matrix.size > UNCACHED


def probes(n: int, count: int, seed: int = 0) -> np.ndarray:
    """Return fixed columns without a pattern, and with entries of the size 1."""
    return np.random.default_rng([seed, n]).uniform(-2, 2, (n, count))


@np.errstate(all="ignore")
def checked_hermitian(matrix: Any, name: str) -> tuple[Any, Array]:
    """Return the Hermitian parts, I for those that are unusable, and which are usable.

    Raises:
        ValueError: A single matrix is not finite, or not Hermitian to five digits.
    """
    whole = is_array(matrix) and not _is_uncached(matrix)
    if whole:
        part = hermitian_part(matrix)
        size, skew = real_inner(part, part), matrix - part
        # Most matrices are plainly sound, and need no scaling to show it.
        eps = epsilon(size)
        sound = (size > eps**2) & (real_inner(skew, skew) / size < eps**1.5)
        if all_true(sound := sound & finite(size)):
            return part, sound
    sample = matrix if whole else _sketch(matrix)
    not_finite, skewed = Status.A_NOT_FINITE, Status.A_NOT_HERMITIAN
    part, peak, _, faults = normalize_hermitian(sample, not_finite, skewed)
    require(
        faults != int(not_finite), f"{name} is not finite: it holds NaN or infinity"
    )
    sound = require(faults == 0, f"{name} is not Hermitian")
    if whole:
        return or_identity(sound, hermitian_part(matrix)), sound
    stored = is_array(matrix) or is_sparse(matrix)
    if stored and abs(sample / peak - part).max() > 1e3 * epsilon(sample):
        matrix = (matrix + matrix.conj().T) * 0.5
    return matrix, sound


def _sketch(matrix: Any) -> np.ndarray:
    """Return a tiny matrix that is about as far from Hermitian as a large one is."""
    z = probes(matrix.shape[0], 4).astype(model_of(matrix).real.dtype, copy=False)
    gram = z.T @ (matrix @ z)
    # The diagonal holds the trace, which would hide the rest.
    return gram * (1 - np.eye(4, dtype=z.dtype))


def banded_copy(matrix: Any) -> Any:
    """Return a `LinearOperator` of few diagonals as a CSR array, and all else as it is.

    Columns that share no row are read together by one product. The diagonals are
    guessed from the middle column, and a random product confirms the copy.
    """
    from scipy import sparse

    if is_array(matrix) or sparse.issparse(matrix):
        return matrix
    n, dtype = matrix.shape[0], model_of(matrix).dtype
    rows, probe = np.arange(n), probes(n, 1)[:, 0].astype(dtype)
    # Unlike n/2, this column is off the edges of a grid.
    middle = int(0.5618 * n)
    seen = np.flatnonzero(matrix @ (rows == middle).astype(dtype)) - middle
    seen = np.union1d(seen, [0, *-seen[:MOST_DIAGONALS]])
    widest = np.arange(MOST_DIAGONALS) - MOST_DIAGONALS // 2
    for offsets in (seen, widest) if np.isin(seen, widest).all() else (seen,):
        if len(offsets) > min(MOST_DIAGONALS, BAND_LIMIT // n):
            break
        periods = itertools.count(len(offsets))
        period = next(k for k in periods if len(set(offsets % k)) == len(offsets))
        images = [matrix @ (rows % period == k).astype(dtype) for k in range(period)]
        diagonals = np.stack(images)[rows % period, (rows + offsets[:, None]) % n]
        copy = sparse.dia_array((diagonals, -offsets), (n, n), dtype).tocsr()
        with np.errstate(all="ignore"):
            error, size = abs(copy @ probe - matrix @ probe), abs(copy) @ abs(probe)
        if np.all(error <= 100 * np.finfo(dtype).eps * size):
            return copy
    return matrix


def narrow_order(*matrices: Any) -> tuple[np.ndarray, int]:
    """Return an order of the rows in which the band is narrow, and its width."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    pattern = sum(map(abs, matrices[1:]), abs(matrices[0])).tocsr()
    pattern.eliminate_zeros()
    n, (rows, columns) = pattern.shape[0], pattern.tocoo().coords
    order, width = np.arange(n), 1 + int(abs(rows - columns).max(initial=0))
    if n * width > pattern.nnz:
        reordered = reverse_cuthill_mckee(pattern, symmetric_mode=True)
        place = _inverted(reordered)
        narrower = 1 + int(abs(place[rows] - place[columns]).max(initial=0))
        if narrower < width:
            return reordered, narrower
    return order, width


def _inverted(order: np.ndarray) -> np.ndarray:
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    return place


class Band(NamedTuple):
    """A shared order of the rows in which some sparse Hermitian matrices are banded.

    Attributes:
        order: The permutation of the rows and columns.
        matrices: Each one's lower band, with the diagonal as row 0. They have one
            shape, so linear combinations of them are bands too.
    """

    order: np.ndarray
    matrices: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, *matrices: Any) -> "Band | None":
        """Return the common band, or None for operators and for a band too wide."""
        if not all(is_sparse(matrix) for matrix in matrices):
            return None
        order, width = narrow_order(*matrices)
        if len(order) * width > BAND_LIMIT:
            return None
        return cls.in_order(matrices, order, width)

    @classmethod
    def in_order(cls, matrices: tuple, order: np.ndarray, width: int) -> "Band":
        """Return the band that `narrow_order` found."""
        n, place, bands = len(order), _inverted(order), []
        for matrix in matrices:
            entries = matrix.tocoo()
            columns = place[entries.col].astype(int, copy=False)
            depth = place[entries.row] - columns
            # Stored zeros may lie outside the band.
            kept = (depth >= 0) & (depth < width)
            band = np.zeros(n * width, matrix.dtype)
            np.add.at(band, (columns * width + depth)[kept], entries.data[kept])
            bands.append(band.reshape(n, width).T)
        return cls(order, tuple(bands))

    @staticmethod
    def cholesky(band: np.ndarray, shift: float = 0.0) -> np.ndarray | None:
        """Factorise a band plus `shift` times I; None unless it is positive definite."""
        from scipy.linalg import cholesky_banded

        shifted = np.array(band, order="F")
        shifted[0] += shift
        try:
            return cholesky_banded(shifted, True, lower=True, check_finite=False)
        except np.linalg.LinAlgError:
            return None

    def solve(self, factor: np.ndarray, v: np.ndarray) -> np.ndarray:
        """Solve with a result of `cholesky`, for `v` of shape (n, p), not permuted."""
        from scipy.linalg import cho_solve_banded

        solution = np.empty_like(v)
        solution[self.order] = cho_solve_banded(
            (factor, True), v[self.order], check_finite=False
        )
        return solution


def least_definite(
    factorise: Callable[[float], Any], guess: float, bisections: int
) -> float:
    """Return a number just above the least s > 0 for which `factorise(s)` is not None."""
    low, high = guess * 1e-20, guess * 1e20
    for _ in range(7 + bisections):
        middle = math.sqrt(low) * math.sqrt(high)
        low, high = (middle, high) if factorise(middle) is None else (low, middle)
    return high

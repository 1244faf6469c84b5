"""Hermitian matrices too large to hold densely: SciPy sparse matrices and operators."""

import sys
from typing import Any, NamedTuple

import numpy as np

from manifoldkit.arrays import Array, as_floating, is_array

# Up to this size a dense copy is cheap, and allows exact checks and factorisations.
DENSE_LIMIT = 1500
# The most entries in the band of a matrix that is still factorised.
BAND_LIMIT = 5_000_000


def as_matrix(matrix: Any, name: str, dense_limit: int = DENSE_LIMIT) -> Any:
    """Return square matrices as a floating array, a CSR array or a `LinearOperator`.

    Sparse matrices and operators of up to `dense_limit` rows become dense.

    Raises:
        ValueError: The matrices are not square. The message calls them `name`.
    """
    # Whoever holds one of these has imported its module, so there is no need to.
    sparse = sys.modules.get("scipy.sparse")
    linalg = sys.modules.get("scipy.sparse.linalg")
    is_sparse = sparse is not None and sparse.issparse(matrix)
    is_operator = linalg is not None and isinstance(matrix, linalg.LinearOperator)
    if not (is_sparse or is_operator):
        matrix = as_floating(matrix, name)
    shape = tuple(matrix.shape)
    if len(shape) < 2 or shape[-1] != shape[-2] or shape[-1] == 0:
        raise ValueError(f"{name} must be square, of shape (..., n, n), not {shape}")
    if is_array(matrix):
        return matrix
    dtype = as_floating(np.zeros(1, matrix.dtype), name).dtype
    if shape[-1] <= dense_limit:
        return as_floating(
            matrix if is_sparse else matrix @ np.eye(shape[-1], dtype=dtype), name
        )
    return sparse.csr_array(matrix, dtype=dtype) if sparse and is_sparse else matrix


def multiply(matrix: Any, x: Array) -> Array:
    """Return `matrix @ x` for any result of `as_matrix` and x of shape (..., n, p)."""
    if x.ndim == 2 or is_array(matrix):
        return matrix @ x
    columns = np.moveaxis(x, -2, 0)
    product = matrix @ columns.reshape(len(columns), -1)
    return np.moveaxis(product.reshape(columns.shape), 0, -2)


def asymmetry(matrix: Any) -> float:
    """Estimate ‖M − Mᴴ‖ / ‖M‖ from products alone; NaN unless M is finite."""
    probes = np.random.default_rng(0).standard_normal((matrix.shape[0], 4))
    with np.errstate(all="ignore"):
        images = matrix @ probes
        images = images / (np.max(np.abs(images)) or 1.0)
        gram = probes.T @ images
        skew = np.linalg.norm(gram - gram.conj().T)
        return float(skew / (2 * np.linalg.norm(images) or 1.0))


def banded_copy(matrix: Any) -> Any:
    """Return a `LinearOperator` as a CSR array if it is banded, and all else as it is.

    Columns further apart than the band is wide share no row, so one product reads them
    all. A random product confirms the copy.
    """
    from scipy import sparse

    if is_array(matrix) or sparse.issparse(matrix):
        return matrix
    n = matrix.shape[0]
    rows, widest = np.arange(n), min(BAND_LIMIT // n - 1, 32)
    dtype = as_floating(np.zeros(1, matrix.dtype), "the operator").dtype
    middle = np.flatnonzero(matrix @ (rows == n // 2).astype(dtype))
    seen = int(np.max(abs(middle - n // 2), initial=0))
    probe = np.random.default_rng(0).standard_normal(n).astype(dtype)
    for reach in sorted({seen, widest}) if seen <= widest else ():
        period, copy = 2 * reach + 1, sparse.csr_array((n, n), dtype=dtype)
        for first in range(period):
            entries = (matrix @ (rows % period == first).astype(dtype)).astype(dtype)
            columns = rows + (first - rows + reach) % period - reach
            kept = (entries != 0) & (columns >= 0) & (columns < n)
            copy += sparse.csr_array(
                (entries[kept], (rows[kept], columns[kept])), (n, n)
            )
        with np.errstate(all="ignore"):
            error, size = abs(copy @ probe - matrix @ probe), abs(copy) @ abs(probe)
        if np.all(error <= 100 * np.finfo(dtype).eps * size):
            return copy
    return matrix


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
        from scipy import sparse
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        if not all(map(sparse.issparse, matrices)):
            return None
        pattern = sparse.csr_array(sum(abs(m) + abs(m).T for m in matrices))
        n, (rows, columns) = pattern.shape[0], pattern.tocoo().coords

        def width(order: np.ndarray) -> int:
            place = np.argsort(order)
            return 1 + int(np.max(place[rows] - place[columns], initial=0))

        reordered = reverse_cuthill_mckee(pattern, symmetric_mode=True)
        order = min(np.arange(n), reordered, key=width)
        if n * width(order) > BAND_LIMIT:
            return None
        bands = []
        for matrix in matrices:
            lower = sparse.tril(matrix[order][:, order], format="coo")
            # Stored zeros are not in the pattern, and may lie outside the band.
            lower.eliminate_zeros()
            bands.append(np.zeros((width(order), n), matrix.dtype))
            np.add.at(bands[-1], (lower.row - lower.col, lower.col), lower.data)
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

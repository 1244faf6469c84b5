"""The spectral norm of G = A*(w), and its singular vectors outside the current frame.

In bases that begin with the singular vectors U and V of X, G has four blocks. Near the
optimum the singular values of the first block cluster at the very top, where Lanczos
iterations would underestimate them. So three blocks are measured exactly through thin
products, and only the last, which has no such cluster, iteratively when it is large.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from manifoldkit.recovery.vectors import Array, gaussian

# Up to this many rows or columns, a dense Gram matrix is quicker than Lanczos.
_DENSE_SIDE = 400
# So it is if more than one in this many eigenvectors are wanted.
_LANCZOS_SHARE = 20
# Below this share of the level, nothing needs to be known exactly.
_NEAR = 0.99


class Spectrum(NamedTuple):
    """What `examine` finds.

    Attributes:
        norm: A bound on ‖G‖₂ that is tight at the optimum.
        diagonal: Re diag(UᴴGV).
        left, values, right: Leading singular triplets of (I − UUᴴ)·G·(I − VVᴴ).
    """

    norm: float
    diagonal: Array
    left: Array
    values: Array
    right: Array


def adjoint_product(matrix: Any, vectors: Array) -> Array:
    """Return matrixᴴ · vectors without conjugating the matrix."""
    return (matrix.T @ vectors.conj()).conj()


def hermitian_product(matrix: Any, vectors: Array) -> Array:
    """Return the Hermitian part of the matrix times the vectors."""
    return (matrix @ vectors + adjoint_product(matrix, vectors)) / 2


def examine(
    matrix: Any, u: Array, v: Array, level: float, count: int, proof: bool
) -> Spectrum:
    """Bound ‖matrix‖₂, and find up to `count` singular triplets outside (u, v).

    Triplets below `level` may be left out. Without `proof` the norm of a large matrix
    is only an estimate.
    """
    if matrix.shape[0] < matrix.shape[1]:
        turned = examine(matrix.T, v.conj(), u.conj(), level, count, proof)
        return turned._replace(left=turned.right.conj(), right=turned.left.conj())
    forward, backward = matrix @ v, adjoint_product(matrix, u)
    core = u.conj().T @ forward
    transpose = matrix.T

    def gram_times(vector: Array) -> Array:
        image = (transpose @ (matrix @ vector).conj()).conj()
        return image - backward @ (vector.conj() @ backward).conj()

    def gram() -> Array:
        return _dense(matrix.conj().T @ matrix) - backward @ backward.conj().T

    top, right = _leading(gram, gram_times, v, (_NEAR * level) ** 2, count, proof)
    # The Frobenius norm is a bound whatever went wrong.
    tail = math.sqrt(_energy(matrix) if top is None else top)
    thin = core, backward - v @ core.conj().T, forward - u @ core
    squares = np.linalg.eigvalsh([block.conj().T @ block for block in thin])
    a, b, c = np.sqrt(squares.max(axis=1, initial=0)).tolist()
    # The norm of the 2 × 2 matrix of the blocks' norms.
    norm = (math.hypot(a + tail, b - c) + math.hypot(a - tail, b + c)) / 2
    left = _outside(u, matrix @ right)
    values = np.linalg.norm(left, axis=0)
    left /= np.maximum(values, 1e-300)
    return Spectrum(norm, core.diagonal().real, left, values, right)


def examine_hermitian(
    matrix: Any, v: Array, level: float, count: int, proof: bool
) -> Spectrum:
    """Do as `examine`, for the greatest eigenvalues of the matrix's Hermitian part."""
    matrix = (matrix + matrix.conj().T) / 2
    forward = matrix @ v
    core = v.conj().T @ forward
    top, vectors = _leading(
        lambda: _dense(matrix), matrix.dot, v, _NEAR * level, count, proof
    )
    tail = math.sqrt(_energy(matrix)) if top is None else top
    beside = forward - v @ core
    a, b = np.linalg.eigvalsh([core, beside.conj().T @ beside]).max(axis=1, initial=0)
    # The greatest eigenvalue of the 2 × 2 matrix of the blocks' bounds.
    greatest = (a + tail) / 2 + math.sqrt((a - tail) ** 2 / 4 + b)
    values = np.vecdot(vectors.T, (matrix @ vectors).T).real
    return Spectrum(float(greatest), core.diagonal().real, vectors, values, vectors)


def _leading(
    dense: Callable[[], Array],
    times: Callable[[Array], Array],
    v: Array,
    ceiling: float,
    count: int,
    proof: bool,
) -> tuple[float | None, Array]:
    """Examine a Hermitian matrix, given whole or by its product, outside the span of v.

    Returns:
        A bound on its eigenvalues, or None if Lanczos iterations failed; and up to
        `count` leading eigenvectors, unless all eigenvalues are below the `ceiling`.
    """
    side, none = len(v), v[:, :0]
    count = min(count, side - v.shape[1])
    if count == 0:
        return 0.0, none
    margin = 0.0
    if side <= _DENSE_SIDE or _LANCZOS_SHARE * count > side:
        matrix = _outside(v, _outside(v, dense()).conj().T)
        # A Cholesky factor proves that nothing is near the level, at a tenth of the cost.
        potrf = scipy.linalg.get_lapack_funcs("potrf", (matrix,))
        if potrf(ceiling * np.eye(side) - matrix, clean=False)[1] == 0:
            return ceiling, none
        values, vectors = scipy.linalg.eigh(
            matrix, subset_by_index=(side - count, side - 1), check_finite=False
        )
    else:
        margin = 1e-9 if proof else 0.0
        start = gaussian(np.random.default_rng(0), (side,), v.dtype)
        operator = LinearOperator(
            (side, side), lambda x: _outside(v, times(_outside(v, x))), dtype=v.dtype
        )
        try:
            values, vectors = eigsh(
                operator,
                1 if proof else count,
                which="LA",
                v0=start,
                tol=margin or 1e-2,
                maxiter=500,
            )
        except ArpackError:
            return None, none
    return float(values.max(initial=0)) * (1 + margin), vectors[:, values > 0]


def _outside(basis: Array, vectors: Array) -> Array:
    return vectors - basis @ (basis.conj().T @ vectors)


def _dense(matrix: Any) -> Array:
    return matrix.toarray() if scipy.sparse.issparse(matrix) else matrix


def _energy(matrix: Any) -> float:
    return float((abs(matrix) ** 2).sum())

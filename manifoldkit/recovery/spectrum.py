"""The spectral norm of G = A*(w), and its singular vectors outside the current frame.

In bases that begin with the singular vectors U and V of X, G has four blocks. Near the
optimum the singular values of the first block cluster at the very top, where Lanczos
iterations would underestimate them. So three blocks are measured exactly through thin
products, and only the last, which has no such cluster, iteratively when it is large.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from manifoldkit.recovery.vectors import Array, gaussian

# Up to this many rows or columns, a dense Gram matrix is quicker than Lanczos.
_DENSE_SIDE = 400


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
    side = matrix.shape[1]
    count = min(count, side - v.shape[1])
    if count == 0:
        tail, right = 0.0, v[:, :0]
    elif side <= _DENSE_SIDE or 4 * count > side:
        tail, right = _tail_by_gram(matrix, backward, v, level, count)
    else:
        tail, right = _tail_by_lanczos(matrix, backward, v, count, proof)

    thin = core, backward - v @ core.conj().T, forward - u @ core
    squares = np.linalg.eigvalsh([block.conj().T @ block for block in thin])
    a, b, c = np.sqrt(squares.max(axis=1, initial=0)).tolist()
    # The norm of the 2 × 2 matrix of the blocks' norms.
    norm = (math.hypot(a + tail, b - c) + math.hypot(a - tail, b + c)) / 2
    left = _outside(u, matrix @ right)
    values = np.linalg.norm(left, axis=0)
    left /= np.maximum(values, 1e-300)
    return Spectrum(norm, core.diagonal().real, left, values, right)


def _outside(basis: Array, vectors: Array) -> Array:
    return vectors - basis @ (basis.conj().T @ vectors)


def _tail_by_gram(
    matrix: Any, backward: Array, v: Array, level: float, count: int
) -> tuple[float, Array]:
    """Return a bound on the last block's norm, and its leading right vectors."""
    gram = matrix.conj().T @ matrix
    if scipy.sparse.issparse(gram):
        gram = gram.toarray()
    gram = _outside(v, _outside(v, gram - backward @ backward.conj().T).conj().T)
    side = len(gram)
    # A Cholesky factor proves that nothing is near the level, at a tenth of the cost.
    ceiling = 0.99 * level
    potrf = scipy.linalg.get_lapack_funcs("potrf", (gram,))
    if potrf(ceiling**2 * np.eye(side) - gram, clean=False)[1] == 0:
        return ceiling, v[:, :0]
    values, vectors = scipy.linalg.eigh(
        gram, subset_by_index=(side - count, side - 1), check_finite=False
    )
    return float(np.sqrt(values.max(initial=0))), vectors


def _tail_by_lanczos(
    matrix: Any, backward: Array, v: Array, count: int, proof: bool
) -> tuple[float, Array]:
    """The same, with the top Ritz value raised by its tolerance."""
    transpose, side = matrix.T, matrix.shape[1]

    def gram(vector: Array) -> Array:
        vector = _outside(v, vector)
        image = (transpose @ (matrix @ vector).conj()).conj()
        return _outside(v, image - backward @ (vector.conj() @ backward).conj())

    tolerance = 1e-9 if proof else 1e-2
    start = gaussian(np.random.default_rng(0), (side,), v.dtype)
    operator = LinearOperator((side, side), gram, dtype=v.dtype)
    try:
        values, vectors = eigsh(
            operator, 1 if proof else count, v0=start, tol=tolerance, maxiter=500
        )
    except ArpackError:
        # The Frobenius norm is a bound whatever went wrong.
        return float(np.sqrt(max(_energy(matrix) - _energy(backward), 0))), v[:, :0]
    return float(np.sqrt(np.abs(values).max() * (1 + proof * tolerance))), vectors


def _energy(matrix: Any) -> float:
    return float((abs(matrix) ** 2).sum())

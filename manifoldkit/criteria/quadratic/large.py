"""Checks and starts for single matrices that are too large to decompose."""

from typing import Any

import attrs
import numpy as np

from manifoldkit._support.operators import asymmetry, multiply
from manifoldkit._support.soundness import ROUNDING
from manifoldkit.arrays import Array, adjoint, is_array
from manifoldkit.criteria.quadratic.dense import decompose
from manifoldkit.manifolds.manifold import gaussian

# The most columns, and the most entries, of a Krylov basis.
KRYLOV_COLUMNS = 480
KRYLOV_ENTRIES = 12_000_000


def checked(matrix: Any, name: str) -> Any:
    """Return the Hermitian part, which is a copy only where it differs from `matrix`."""
    skew = asymmetry(matrix)
    if not np.isfinite(skew):
        raise ValueError(f"{name} must be finite, without NaN")
    if skew > ROUNDING:
        raise ValueError(f"{name} is not Hermitian")
    stored = is_array(matrix) or hasattr(matrix, "nnz")
    if stored and skew > 10 * np.finfo(matrix.dtype).eps:
        return (matrix + matrix.conj().T) * 0.5
    return matrix


def check_range(images: np.ndarray, name: str) -> None:
    """Refuse a matrix with these products, if their squares are out of range.

    Residuals would then have the length 0 or infinity, however good the point.
    """
    size, least = float(abs(images).max()), float(np.finfo(images.dtype).tiny) ** 0.45
    if size and not least < size < 1 / least:
        raise ValueError(
            f"{name} has a size of about {size:.0e}, whose square {images.dtype} cannot "
            "hold: scale it, or use extreme_eigenpairs, which does"
        )


def apply(matrix: Any, x: Array) -> Array:
    """Return Ax for Hermitian A. BLAS is faster with a thin factor on the left."""
    if type(matrix) is np.ndarray and x.ndim == matrix.ndim == 2 and matrix.size > 1e5:
        return adjoint(adjoint(x) @ matrix)
    return multiply(matrix, x)


def krylov_start(
    matrix: Any, p: int, top: bool, dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return p Ritz pairs of a block Krylov space, outermost first, and if they are good.

    The space grows until they are, or until it is too large to be worth growing.
    """
    n, aim = matrix.shape[0], max(4e-8, 30 * np.finfo(dtype).eps)
    rounds = max(1, min(KRYLOV_COLUMNS, KRYLOV_ENTRIES // n, 2 * n // 3) // p)
    basis = np.empty((n, rounds * p), dtype, order="F")
    projected = np.zeros((rounds * p,) * 2, dtype)
    block, check, last = random_block(n, p, dtype), 8, (0, 1.0)
    for done in range(1, rounds + 1):
        size = done * p
        space, new = basis[:, :size], slice(size - p, size)
        recent = slice(max(0, size - 2 * p), size)
        space[:, new] = _orthonormal(block, space[:, :-p])
        block = apply(matrix, space[:, new])
        coefficients = _coefficients(space[:, recent], block)
        projected[new, recent] = adjoint(coefficients)
        block = block - _combination(space[:, recent], coefficients)
        if done in (check, rounds):
            values, vectors = outermost(np.linalg.eigh(projected[:size, :size]), top)
            residuals = np.linalg.norm(block @ vectors[new, :p], axis=0)
            spread = abs(values[0] - values[-1])
            scales = np.minimum(np.sqrt(abs(values[:p])) * spread**0.5, spread)
            error = float(np.max(residuals / (scales + np.finfo(dtype).tiny)))
            if not error > aim:
                break
            # Look again when the pace so far, which only quickens, should nearly do.
            pace = max(np.log(last[1] / error) / (done - last[0]), 1e-9)
            wait = min(0.85 * np.log(error / aim) / pace, 0.5 * done)
            check, last = done + 1 + int(wait), (done, error)
    return values[:p], space @ vectors[:, :p], not error > aim**0.7


def _orthonormal(block: np.ndarray, old: np.ndarray) -> np.ndarray:
    """Return orthonormal columns beyond `old` that span `block`, even if it is zero."""
    for _ in range(3):
        block = np.asfortranarray(np.linalg.qr(block)[0])
        overlap = _coefficients(old, block)
        block -= _combination(old, overlap)
        if np.vdot(overlap, overlap).real < np.finfo(block.dtype).eps:
            break
    return block


@attrs.define(eq=False)
class Postponed:
    """The decomposition of a dense matrix, put off until doing without has cost as much."""

    matrix: np.ndarray
    pairs: Any = (None, None)
    _steps: int = 0

    def now(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the eigenvalues and the eigenvectors."""
        if self.pairs[0] is None:
            self.pairs = decompose(self.matrix, None)
        return self.pairs

    def once_it_pays(self) -> tuple[Any, Any]:
        """Count a step, and return them if they are known or due; else None twice."""
        self._steps += 1
        return self.now() if self._steps > len(self.matrix) // 8 else self.pairs


def random_block(n: int, width: int, dtype: np.dtype) -> np.ndarray:
    """Return at most n fixed Gaussian columns."""
    return gaussian(0, (n, min(width, n)), dtype.kind == "c").astype(dtype)


def _coefficients(space: np.ndarray, block: np.ndarray) -> np.ndarray:
    """Return spaceᴴ block, without a conjugated copy of the space."""
    return adjoint(adjoint(block) @ space)


def _combination(space: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Return space @ coefficients, stored by columns as the space is."""
    return (coefficients.T @ space.T).T


def outermost(pairs: Any, top: bool) -> tuple[np.ndarray, np.ndarray]:
    """Reorder ascending eigenpairs to begin at the top, or leave them."""
    values, vectors = pairs
    return (values[::-1], vectors[:, ::-1]) if top else (values, vectors)

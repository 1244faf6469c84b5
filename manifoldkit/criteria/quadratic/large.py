"""Starts and preconditioners for single pencils that are too large to decompose."""

from typing import Any, NamedTuple

import attrs
import numpy as np

from manifoldkit.arrays import Array, adjoint, is_array
from manifoldkit.criteria.quadratic.dense import ROUNDING, decompose
from manifoldkit.linalg import hermitian_part
from manifoldkit.manifolds.base import gaussian
from manifoldkit.operators import Band, asymmetry, multiply

# Columns beyond the p that are wanted, which show how wide the gap after them is.
GUARDS = 3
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
            values, vectors = _outermost(np.linalg.eigh(projected[:size, :size]), top)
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


class Resolvent(NamedTuple):
    """The positive definite ±(σB − A)⁻¹, for σ just beyond one end of the spectrum.

    Attributes:
        operator: It, as a `LinearOperator`.
        shift: σ.
        values: Estimates of the eigenvalues at that end, outermost first.
        vectors: Their eigenvectors.
    """

    operator: Any
    shift: float
    values: np.ndarray
    vectors: np.ndarray


@attrs.define(eq=False)
class Resolvents:
    """Finds the resolvents of a banded pencil, each only once it is asked for."""

    matrix: Any
    metric: Any
    # L, with LLᴴ = B.
    root: Any
    band: Band
    p: int
    dtype: np.dtype
    _found: dict[bool, Resolvent] = attrs.Factory(dict)

    @classmethod
    def of(cls, matrix: Any, metric: Any, p: int, dtype: Any) -> "Resolvents | None":
        """Return None unless the pencil is sparse, with a narrow band in some order."""
        from scipy import sparse

        if metric is None:
            metric = sparse.eye_array(matrix.shape[0], format="csr")
        band = Band.of(matrix, metric)
        if band is None:
            return None
        factor = Band.cholesky(band.matrices[1])
        if factor is None:
            raise ValueError("metric is not positive definite")
        root = sparse.dia_array((factor, -np.arange(len(factor))), matrix.shape).tocsr()
        return cls(matrix, metric, root[np.argsort(band.order)], band, p, dtype)

    def at(self, top: bool) -> Resolvent:
        """Return the resolvent of the largest eigenvalues, or of the smallest."""
        if top not in self._found:
            self._found[top] = self._find(top)
        return self._found[top]

    def _find(self, top: bool) -> Resolvent:
        from scipy.sparse.linalg import LinearOperator, aslinearoperator

        sign, n = 1 if top else -1, self.matrix.shape[0]
        double = np.result_type(self.dtype, float)
        edge, factor = self._edge(sign)
        block = random_block(n, self.p + GUARDS, double)
        for _ in range(3):
            block = np.linalg.qr(self.band.solve(factor, self.metric @ block))[0]
        inner = self._ritz(block, top)[0][-1]
        # At the edge itself, the outermost eigenvector would drown out all the others.
        shift = edge + sign * abs(edge - inner) / (4 * block.shape[1])
        factor = self._factorise(shift, sign)

        def solve(v: np.ndarray) -> np.ndarray:
            return self.band.solve(factor, v)

        resolvent = LinearOperator((n, n), solve, matmat=solve, dtype=double)
        root = aslinearoperator(self.root)
        block = krylov_start(root.H @ resolvent @ root, self.p, True, double)[1]
        block = np.linalg.qr(solve(root @ block))[0]
        values, turn = self._ritz(block, top)
        return Resolvent(
            resolvent, float(shift), values, (block @ turn).astype(self.dtype)
        )

    def _ritz(self, block: np.ndarray, top: bool) -> tuple[np.ndarray, np.ndarray]:
        grams = (_coefficients(block, m @ block) for m in (self.matrix, self.metric))
        return _outermost(decompose(*map(hermitian_part, grams)), top)

    def _edge(self, sign: int) -> tuple[float, Array]:
        """Bisect for the nearest σ at which ±(σB − A) can be factorised."""
        a, b = self.band.matrices
        quotients = a[0].real / b[0].real
        inside = sign * float(np.max(sign * quotients))
        step = float(abs(a).max() / b[0].real.max()) or 1.0
        precision = 1e-12 * step
        while (factor := self._factorise(inside + sign * step, sign)) is None:
            step *= 4
        while step > max(precision, 1e-12 * abs(inside)):
            step /= 2
            nearer = self._factorise(inside + sign * step, sign)
            if nearer is None:
                inside += sign * step
            else:
                factor = nearer
        return inside + sign * step, factor

    def _factorise(self, shift: float, sign: int) -> Array:
        """Return the Cholesky factor of ±(σB − A), or None if σ is not beyond the end."""
        a, b = self.band.matrices
        return Band.cholesky(np.float64(sign * shift) * b - sign * a)


def random_block(n: int, width: int, dtype: np.dtype) -> np.ndarray:
    """Return at most n fixed Gaussian columns."""
    return gaussian(0, (n, min(width, n)), dtype.kind == "c").astype(dtype)


def _coefficients(space: np.ndarray, block: np.ndarray) -> np.ndarray:
    """Return spaceᴴ block, without a conjugated copy of the space."""
    return adjoint(adjoint(block) @ space)


def _combination(space: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Return space @ coefficients, stored by columns as the space is."""
    return (coefficients.T @ space.T).T


def _outermost(pairs: Any, top: bool) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = pairs
    return (values[::-1], vectors[:, ::-1]) if top else (values, vectors)

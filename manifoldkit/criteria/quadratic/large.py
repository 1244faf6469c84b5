"""Starts and preconditioners for single pencils that are too large to decompose."""

from typing import Any, NamedTuple

import attrs
import numpy as np

from manifoldkit.arrays import adjoint, is_array
from manifoldkit.criteria.quadratic.dense import ROUNDING, decompose
from manifoldkit.linalg import hermitian_part
from manifoldkit.manifolds.base import gaussian
from manifoldkit.operators import Band, asymmetry

# Columns beyond the p that are wanted, which widen the gap that sets the pace.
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


def krylov_start(
    matrix: Any, p: int, top: bool, dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return p Ritz pairs of a block Krylov space, outermost first, and if they are good.

    The space grows until they are, or until it is too large to be worth growing.
    """
    n, width = matrix.shape[0], p + GUARDS
    rounds = max(1, min(KRYLOV_COLUMNS, KRYLOV_ENTRIES // n, n // 2) // width)
    basis = np.empty((n, rounds * width), dtype, order="F")
    projected = np.zeros((rounds * width,) * 2, dtype)
    block, check = random_block(n, width, dtype), 4
    aim = max(1e-8, 30 * np.finfo(dtype).eps)
    for done in range(1, rounds + 1):
        size = done * width
        space, new = basis[:, :size], slice(size - width, size)
        old = space[:, :-width]
        # Orthogonalising once more keeps the basis sound where the space has run dry.
        block = np.linalg.qr(block)[0]
        block = space[:, new] = np.linalg.qr(block - old @ _coefficients(old, block))[0]
        block = np.asarray(matrix @ block)
        coefficients = _coefficients(space, block)
        projected[new, :size] = adjoint(coefficients)
        block = block - space @ coefficients
        if done in (check, rounds):
            values, vectors = _outermost(np.linalg.eigh(projected[:size, :size]), top)
            residuals = np.linalg.norm(block @ vectors[new, :p], axis=0)
            spread = abs(values[0] - values[-1])
            scales = np.minimum(np.sqrt(abs(values[:p])) * spread**0.5, spread)
            if np.all(residuals <= aim * scales):
                break
            check = done + max(2, done // 3)
    good = bool(np.all(residuals <= aim**0.7 * scales))
    return values[:p], space @ vectors[:, :p], good


class Resolvent(NamedTuple):
    """The positive definite ±(σB − A)⁻¹, for σ just beyond one end of the spectrum.

    Attributes:
        operator: It, as a `LinearOperator`.
        shift: σ.
        values: Rough eigenvalues at that end, outermost first.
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
        if Band.cholesky(band.matrices[1]) is None:
            raise ValueError("metric is not positive definite")
        return cls(matrix, metric, band, p, dtype)

    def at(self, top: bool) -> Resolvent:
        """Return the resolvent of the largest eigenvalues, or of the smallest."""
        if top not in self._found:
            self._found[top] = self._find(top)
        return self._found[top]

    def _find(self, top: bool) -> Resolvent:
        from scipy.sparse.linalg import LinearOperator

        sign, n = 1 if top else -1, self.matrix.shape[0]
        double = np.result_type(self.dtype, float)
        edge, factor = self._edge(sign)
        block = random_block(n, self.p + GUARDS, double)
        for _ in range(6):
            block = np.linalg.qr(self.band.solve(factor, self.metric @ block))[0]
        grams = (_coefficients(block, m @ block) for m in (self.matrix, self.metric))
        values, turn = _outermost(decompose(*map(hermitian_part, grams)), top)
        # At the edge itself, the outermost eigenvector would drown out all the others.
        shift = edge + sign * abs(edge - values[-1]) / len(values)
        factor = self._factorise(shift, sign)

        def solve(v: np.ndarray) -> np.ndarray:
            return self.band.solve(factor, v)

        return Resolvent(
            LinearOperator((n, n), solve, matmat=solve, dtype=self.dtype),
            float(shift),
            values[: self.p],
            (block @ turn[:, : self.p]).astype(self.dtype),
        )

    def _edge(self, sign: int) -> tuple[float, np.ndarray]:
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

    def _factorise(self, shift: float, sign: int) -> np.ndarray | None:
        a, b = self.band.matrices
        return Band.cholesky(np.float64(sign * shift) * b - sign * a)


def random_block(n: int, width: int, dtype: np.dtype) -> np.ndarray:
    """Return at most n fixed Gaussian columns."""
    return gaussian(0, (n, min(width, n)), dtype.kind == "c").astype(dtype)


def _coefficients(space: np.ndarray, block: np.ndarray) -> np.ndarray:
    """Return spaceᴴ block, without a conjugated copy of the space."""
    return adjoint(adjoint(block) @ space)


def _outermost(pairs: Any, top: bool) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = pairs
    return (values[::-1], vectors[:, ::-1]) if top else (values, vectors)

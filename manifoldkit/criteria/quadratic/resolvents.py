"""Shift and invert, for sparse pencils with a narrow band."""

from typing import Any, NamedTuple

import attrs
import numpy as np

from manifoldkit._support.linalg import hermitian_part
from manifoldkit._support.operators import Band
from manifoldkit.arrays import Array, adjoint
from manifoldkit.criteria.quadratic.dense import decompose
from manifoldkit.criteria.quadratic.large import krylov_start, outermost, random_block

# Columns beyond the p that are wanted, which show how wide the gap after them is.
GUARDS = 3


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
        grams = (adjoint(block) @ (m @ block) for m in (self.matrix, self.metric))
        return outermost(decompose(*map(hermitian_part, grams)), top)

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

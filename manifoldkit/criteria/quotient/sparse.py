"""The quotient of one large pair of sparse matrices or linear operators."""

import math
from typing import Any, ClassVar, NamedTuple, Self

import attrs
import numpy as np

from manifoldkit._support.linalg import hermitian_part, orthonormal_basis
from manifoldkit._support.operators import (
    Band,
    banded_copy,
    checked_hermitian,
    least_definite,
    multiply,
)
from manifoldkit._support.soundness import ROUNDING
from manifoldkit.arrays import Array, Tree, adjoint, epsilon
from manifoldkit.criteria.quotient.formulas import BoundQuotient
from manifoldkit.criteria.quotient.spectra import decompose
from manifoldkit.manifolds.manifold import Manifold, gaussian
from manifoldkit.result import Status


class SparsePair(NamedTuple):
    """A and B, checked as far as their storage allows, with their band if it is narrow."""

    A: Any
    B: Any
    band: Band | None
    norms: tuple[float, float]

    @classmethod
    def check(cls, A: Any, B: Any) -> Self:
        """Return the pair, or raise a ValueError that names what is wrong with it."""
        A, B = (
            checked_hermitian(banded_copy(matrix), name)[0]
            for name, matrix in (("A", A), ("B", B))
        )
        probe = gaussian(0, (A.shape[0], 1), False)
        norms = [float(abs(m @ probe).max()) for m in (A, B)]
        band = Band.of(A, B)
        if band and band.cholesky(band.matrices[0]) is None:
            raise ValueError(Status.A_NOT_POSITIVE_DEFINITE.message)
        if (
            band
            and norms[1]
            and band.cholesky(band.matrices[1], ROUNDING * norms[1]) is None
        ):
            raise ValueError(Status.B_NOT_POSITIVE_SEMIDEFINITE.message)
        return cls(A, B, band, (norms[0], norms[1]))


@attrs.frozen(eq=False)
class _Factors:
    """One preconditioner for all the starts of a batch, so it is not a sliced tuple."""

    band: Band
    turn: np.ndarray
    columns: list[np.ndarray | None]

    def apply(self, v: np.ndarray) -> np.ndarray:
        image = v @ self.turn
        for j, factor in enumerate(self.columns):
            if factor is not None:
                image[..., j] = self.band.solve(factor, image[..., j].T).T
        return image @ (0.5 * adjoint(self.turn))


@attrs.frozen(eq=False, kw_only=True, slots=False)
class SparseQuotient(BoundQuotient):
    """What a large sparse `DeterminantQuotient` becomes once bound to a manifold."""

    pair: SparsePair
    dtype: np.dtype

    preconditioner_lifetime: ClassVar[int] = 5

    def products(self, x: Array) -> tuple[Array, Array]:
        return multiply(self.pair.A, x), multiply(self.pair.B, x)

    def withheld(self) -> tuple[str, ...]:
        return () if self.pair.band else ("precondition",)

    def rounding(self, x: Array, shared: Tree = None) -> Array:
        error = self.log_rounding(x, shared, self.pair.norms)
        # Less is within the solver's own allowance, and not worth a preconditioner.
        error = error * (error > 1e3 * self.beta * self.p * epsilon(x))
        return error if self.log else error * self.value(x)

    def upper_bound(self, manifold: Manifold) -> Array:
        """Return infinity: a finite bound needs all of A's eigenvectors."""
        return np.finfo(self.dtype).dtype.type(np.inf)

    def start(self, manifold: Manifold, maximize: bool) -> Array:
        """Take the dense start within a small subspace of promising directions."""
        shape = self.pair.A.shape[0], self.p + 2
        block = gaussian(0, shape, manifold.is_complex).astype(self.dtype)
        blocks = (
            self._band_blocks(block) if self.pair.band else self._power_blocks(block)
        )
        basis = orthonormal_basis(np.concatenate(blocks, axis=1))
        del blocks
        a, b = (hermitian_part(adjoint(basis) @ (m @ basis)) for m in self.pair[:2])
        spectra = decompose(a, b, self.beta)
        if fault := int(spectra.faults_at(self.p)):
            raise ValueError(Status(fault).message)
        best = orthonormal_basis(spectra.basis @ spectra.directions[:, : self.p])
        return manifold.nearest_point((basis @ best).astype(self.dtype))

    def _power_blocks(self, block: np.ndarray) -> list[np.ndarray]:
        blocks = [block]
        for _ in range(3):
            blocks.append(orthonormal_basis(self.pair.B @ blocks[-1]))
        return blocks

    def _band_blocks(self, block: np.ndarray) -> list[np.ndarray]:
        """Return the leading eigenvectors of B against tangents of A^(1/β).

        The tangent at t is A/(βt) + (1 − 1/β)I. Taking t across A's spectrum finds the
        best directions at each scale of A, among which the maxima lie.
        """
        band, (top, b_norm) = self._band, self.pair.norms
        a, b = band.matrices
        bottom = 1 / least_definite(lambda s: band.cholesky(a, -1 / s), 1 / top, 4)
        count = 1 if self.beta == 1 else min(6, 1 + int(math.log(top / bottom, 4)))
        blocks = []
        for t in np.geomspace(bottom, max(top, bottom), 2 * count + 1)[1::2]:
            slope, level = float(1 / (self.beta * t)), 1 - 1 / self.beta

            def shifted(s: float, slope: float = slope, level: float = level) -> Any:
                return band.cholesky(s * slope * a - b, s * level)

            factor = shifted(least_definite(shifted, b_norm or 1.0, 30))
            y = block
            for _ in range(5):
                # This scales by λ/(s − λ), which parts close and far eigenvalues alike.
                y = orthonormal_basis(band.solve(factor, self.pair.B @ y))
            blocks.append(y)
        return blocks

    def preconditioner(self, x: Array, shared: Tree = None) -> Tree:
        """Factorise each column's Hessian A/w + (β − 1)I − βB/g, made definite."""
        band = self._band
        x = x if x.ndim == 2 else x[0]
        _, gradient, (_, grams, inverses) = self.evaluate_log(x)
        w, turn = np.linalg.eigh(grams[0])
        weights = self.beta * np.diagonal(adjoint(turn) @ inverses[1] @ turn).real
        level = (self.beta - 1) / self.width
        residuals = np.linalg.norm((gradient - 2 * level * x) @ turn, axis=0)
        columns = []
        for wj, weight, residual in zip(w, weights, residuals, strict=True):
            hessian = band.matrices[0] / wj - weight * band.matrices[1]
            least = max(
                min(residual / math.sqrt(self.width), 1 / self.width), 1e3 * epsilon(x)
            )
            shifts = least * 3.0 ** np.arange(40)
            factors = (band.cholesky(hessian, level + shift) for shift in shifts)
            columns.append(next((f for f in factors if f is not None), None))
        return _Factors(band, turn, columns)

    @property
    def _band(self) -> Band:
        assert self.pair.band is not None
        return self.pair.band

"""Least-squares fits of X = x·J·xᴴ to Y = Σ AᵢXAᵢᴴ, with J a diagonal of signs.

In coordinates where Σ AᵢᴴAᵢ = I, tr Y = tr X. So the factors of a positive semidefinite X
lie on the hypersphere α = tr Y.
"""

from typing import NamedTuple

import attrs
import numpy as np

from manifoldkit._support.batching import batched
from manifoldkit._support.seeds import start_generator
from manifoldkit.arrays import Tree, adjoint, real_inner
from manifoldkit.criteria import Criterion, Evaluation
from manifoldkit.manifolds import Euclidean, RealHypersphere, twin
from manifoldkit.recovery.algebraic import (
    Estimate,
    Tolerances,
    by_magnitude,
    least_seen,
)
from manifoldkit.recovery.expanders import measure_factors
from manifoldkit.recovery.fitting import fit_factors
from manifoldkit.recovery.model import Iterate
from manifoldkit.recovery.vectors import Array, gaussian
from manifoldkit.recovery.watch import Watch
from manifoldkit.result import Result, Status
from manifoldkit.solver.progress import Progress

# Fits that run as one batch, in case some end in local minima.
_STARTS = 3
# A column that fits only noise gains about four times the noise of each parameter.
_SIGNIFICANT = 6


@attrs.frozen(eq=False)
class ExpanderMisfit(Criterion):
    """‖Σ AᵢxJxᴴAᵢᴴ − Y‖² / 2 for ‖Y‖ ≤ 1 and Σ AᵢᴴAᵢ = I.

    Attributes:
        stacked: The operators with their rows interleaved, of shape (m·d, n).
        accuracy: The relative gradient at which to stop.
    """

    stacked: Array
    y: Array
    signs: Array = batched(core_ndim=1)
    accuracy: float = 1e-7

    def evaluate(self, x: Array) -> Evaluation:
        rows = (*x.shape[:-2], len(self.y), -1)
        images = self.stacked @ x
        signed = (images * self.signs[..., None, :]).reshape(rows)
        error = signed @ adjoint(images.reshape(rows)) - self.y
        pulled = (error @ signed).reshape(images.shape)
        value = real_inner(error, error) / 2
        return Evaluation(value, 2 * (self.stacked.T @ pulled.conj()).conj(), value)

    def preconditioner(self, x: Array, shared: Tree = None) -> Tree:
        # The misfit's share keeps a vanishing column from taking huge steps.
        m, d = len(self.y), len(self.stacked) // len(self.y)
        damping = np.multiply.outer(
            2 * np.sqrt(shared / m) + 1e-15, np.eye(x.shape[-1])
        )
        return np.linalg.inv((3 / d) * (adjoint(x) @ x) + damping)

    def precondition(self, x: Array, v: Array, preconditioner: Tree) -> Array:
        return v @ preconditioner

    def gradient_scale(self, x: Array, value: Array) -> Array:
        return np.sqrt(2 * value) + 1e-3

    def solved(self, progress: Progress) -> Array:
        """Tell whether any misfit has vanished, or each gradient relative to its own."""
        misfit = np.sqrt(2 * progress.value)
        exact = max(self.accuracy**2.3, 1e-14)
        return (misfit <= exact).any() | (
            progress.gradient_norm <= self.accuracy * misfit
        )


class Fit(NamedTuple):
    estimate: Estimate
    misfit: float
    status: Status


class Fitter:
    """Fits of one measurement Y of unit norm, at any rank."""

    def __init__(
        self, operators: Array, y: Array, psd: bool, exact: float, watch: Watch
    ) -> None:
        d, m, n = operators.shape
        # Directions that no operator sees are left out, and so stay zero.
        u, gains, vh = np.linalg.svd(operators.reshape(-1, n), full_matrices=False)
        seen = gains > 1e-13 * gains[0]
        self.operators = u[:, seen].reshape(d, m, -1)
        self.unwhiten = vh[seen].conj().T / gains[seen]
        self.y, self.spectrum = y, by_magnitude(y)
        self.psd, self.exact, self.watch = psd, exact, watch
        trace = float(np.trace(y).real)
        self.alpha = trace if psd and trace > 0 else None
        self.rng = start_generator(0)

    def at_rank(self, rank: int) -> Fit:
        """Fit with two spare columns, which avoid local minima; then cut and polish."""
        rank = min(rank, self.operators.shape[2])
        basis = self._subspace(rank)
        leading = self.spectrum.values[: len(self.operators) * rank]
        negative = 0 if self.psd else round(rank * np.mean(leading < 0)) + 1
        signs = np.where(np.arange(rank + 2) < negative, -1.0, 1.0)
        x = gaussian(self.rng, (_STARTS, basis.shape[1], rank + 2), self.y.dtype)
        x *= 0.1 / np.sqrt(x[0].size)
        rough = self._descend(basis, x, signs, 1e-2, 150).x
        cuts = [Estimate.of(x, np.diag(signs)).where(slice(rank)) for x in rough]
        x = basis @ np.array([cut.vectors * np.abs(cut.values) ** 0.5 for cut in cuts])
        signs = np.where([self.psd | (cut.values >= 0) for cut in cuts], 1.0, -1.0)
        result = self._descend(None, x, signs, 1e-7, 2000)
        best = np.nanargmin(result.value)
        status = result.status[best]
        return Fit(
            Estimate.of(result.x[best], np.diag(signs[best])),
            (2 * result.value[best]) ** 0.5,
            Status.CONVERGED if status is Status.STOPPED else status,
        )

    def at_best_rank(self, tolerances: Tolerances) -> Fit:
        """Raise the rank from a guess, while each column explains more than noise."""
        rank, patience = self._guess_rank(tolerances)
        best = last = self.at_rank(rank)
        misses = 0
        while last.misfit > self.exact and misses < patience and not self.watch.status:
            rank += 1
            before, after = self._freedom(rank - 1), self._freedom(rank)
            if not 0 < after < before:
                break
            fit = self.at_rank(rank)
            gain = (last.misfit**2 - fit.misfit**2) / (before - after)
            if gain > _SIGNIFICANT * fit.misfit**2 / after:
                best, misses = fit, 0
            else:
                misses += 1
            last = fit
        return best

    def original(self, estimate: Estimate) -> Estimate:
        """Return an estimate in the user's coordinates."""
        return Estimate.of(self.unwhiten @ estimate.vectors, np.diag(estimate.values))

    def _freedom(self, rank: int) -> int:
        """Count the real numbers in Y, less those in a matrix of this rank."""
        _, m, n = self.operators.shape
        rank = min(rank, n)
        if np.iscomplexobj(self.y):
            return m * m - rank * (2 * n - rank)
        return (m * (m + 1) - rank * (2 * n - rank + 1)) // 2

    def _guess_rank(self, tolerances: Tolerances) -> tuple[int, int]:
        """Return the rank that Y's spectrum suggests, and how many more to try."""
        d, m, _ = self.operators.shape
        visible = self.spectrum.significant(
            tolerances.eigenvalue, psd=False
        ).values.size
        if visible < m:
            return -(-visible // d), 1
        sizes = np.abs(self.spectrum.values)
        ends = np.arange(d, m - 2, d)
        drops = sizes[ends - 1] / sizes[ends]
        if drops.max(initial=0) > 3:
            return int(drops.argmax()) + 1, 1
        return 1, 4

    def _subspace(self, rank: int) -> Array:
        """Return the directions that the algebraic method would leave open to X."""
        d, m, n = self.operators.shape
        count = max(n - d * (m - d * rank), rank) + 2
        if count >= n:
            return np.eye(n, dtype=self.y.dtype)
        null = self.spectrum.vectors[:, d * rank :]
        return least_seen(self.operators, null, count).vectors

    def _descend(
        self, basis: Array | None, x: Array, signs: Array, accuracy: float, steps: int
    ) -> Result:
        """Fit each of a batch of factors, which are coordinates in `basis`, if any."""
        operators = self.operators if basis is None else self.operators @ basis
        stacked = operators.transpose(1, 0, 2).reshape(-1, operators.shape[2])
        misfit = ExpanderMisfit(stacked, self.y, signs, accuracy)
        kind, size = (RealHypersphere, [self.alpha]) if self.alpha else (Euclidean, [])
        manifold = twin(kind, np.iscomplexobj(x))(*x.shape[1:], *size)

        def leader(progress: Progress) -> Iterate:
            best = np.argmin(progress.value)
            factor = progress.x[best] if basis is None else basis @ progress.x[best]
            own = signs if signs.ndim == 1 else signs[progress.index[best]]
            vectors, values = self.original(Estimate(factor, own))
            image = measure_factors(self.operators, factor, own).ravel()
            return Iterate(values, image, (vectors, vectors))

        def done(progress: Progress) -> Array:
            return self.watch.step(lambda: leader(progress)) | misfit.solved(progress)

        return fit_factors(misfit, manifold, x, done, steps)

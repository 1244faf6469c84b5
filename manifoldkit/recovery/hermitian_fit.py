"""Least-squares fits of X = x·J·xᴴ to Y = Σ AᵢXAᵢᴴ, with J a diagonal of signs.

In coordinates where Σ AᵢᴴAᵢ = I, tr Y = tr X. So the factors of a positive semidefinite X
lie on the hypersphere α = tr Y.
"""

from typing import NamedTuple

import attrs
import numpy as np

from manifoldkit.arrays import Tree
from manifoldkit.criteria import Criterion, Evaluation
from manifoldkit.recovery.algebraic import (
    Estimate,
    Tolerances,
    by_magnitude,
    least_seen,
)
from manifoldkit.recovery.fitting import fit_factors
from manifoldkit.recovery.vectors import Array, gaussian, length
from manifoldkit.solver.progress import Progress

_ATTEMPTS = 4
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
    signs: Array
    accuracy: float

    def evaluate(self, x: Array) -> Evaluation:
        m, width = len(self.y), x.shape[1]
        images = self.stacked @ x
        signed = (images * self.signs).reshape(m, -1)
        error = signed @ images.reshape(m, -1).conj().T - self.y
        pulled = (error @ signed).reshape(-1, width)
        value = np.vdot(error, error).real / 2
        return Evaluation(value, 2 * (self.stacked.T @ pulled.conj()).conj(), value)

    def preconditioner(self, x: Array, shared: Tree = None) -> Tree:
        # The misfit's share keeps a vanishing column from taking huge steps.
        m, d = len(self.y), len(self.stacked) // len(self.y)
        damping = 2 * np.sqrt(shared / m) + 1e-15
        return np.linalg.inv((3 / d) * (x.conj().T @ x) + damping * np.eye(x.shape[1]))

    def precondition(self, x: Array, v: Array, preconditioner: Tree) -> Array:
        return v @ preconditioner

    def gradient_scale(self, x: Array, value: Array) -> Array:
        return np.sqrt(2 * value) + 1e-3

    def solved(self, progress: Progress) -> bool:
        """Tell whether the misfit has vanished, or its gradient relative to it."""
        misfit = np.sqrt(2 * progress.value)
        exact = max(self.accuracy**2.3, 1e-14)
        return misfit <= exact or progress.gradient_norm <= self.accuracy * misfit


class Fit(NamedTuple):
    estimate: Estimate
    misfit: float


class Fitter:
    """Fits of one measurement Y of unit norm, at any rank."""

    def __init__(self, operators: Array, y: Array, psd: bool, exact: float) -> None:
        d, m, n = operators.shape
        # Directions that no operator sees are left out, and so stay zero.
        u, gains, vh = np.linalg.svd(operators.reshape(-1, n), full_matrices=False)
        seen = gains > 1e-13 * gains[0]
        self.operators = u[:, seen].reshape(d, m, -1)
        self.unwhiten = vh[seen].conj().T / gains[seen]
        self.y, self.spectrum = y, by_magnitude(y)
        self.psd, self.exact = psd, exact
        trace = float(np.trace(y).real)
        self.alpha = trace if psd and trace > 0 else None
        self.rng = np.random.default_rng(0)

    def at_rank(self, rank: int) -> Fit:
        """Fit from fresh starts until one is exact, or two agree."""
        rank = min(rank, self.operators.shape[2])
        basis = self._subspace(rank)
        best = self._attempt(basis, rank)
        for _ in range(_ATTEMPTS - 1):
            if best.misfit <= self.exact:
                break
            other = self._attempt(basis, rank)
            agree = abs(other.misfit - best.misfit) <= 1e-3 * best.misfit
            best = min(best, other, key=lambda fit: fit.misfit)
            if agree:
                break
        return best

    def at_best_rank(self, tolerances: Tolerances) -> Fit:
        """Raise the rank from a guess, while each column explains more than noise."""
        rank, patience = self._guess_rank(tolerances)
        best = last = self.at_rank(rank)
        misses = 0
        while last.misfit > self.exact and misses < patience:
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

    def original(self, fit: Fit) -> Estimate:
        """Return a fit in the user's coordinates."""
        vectors, values = fit.estimate
        return Estimate.of(self.unwhiten @ vectors, np.diag(values))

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

    def _attempt(self, basis: Array, rank: int) -> Fit:
        """Fit with two spare columns, which avoid local minima; then cut and polish."""
        leading = self.spectrum.values[: len(self.operators) * rank]
        negative = 0 if self.psd else round(rank * np.mean(leading < 0)) + 1
        signs = np.where(np.arange(rank + 2) < negative, -1.0, 1.0)
        x = gaussian(self.rng, (basis.shape[1], rank + 2), self.y.dtype)
        x *= 0.1 / length(x)
        rough = self._descend(self.operators @ basis, x, signs, 1e-2, 150)
        vectors, values = rough.estimate.where(slice(rank))
        x = basis @ vectors * np.sqrt(np.abs(values))
        signs = np.where(self.psd | (values >= 0), 1.0, -1.0)
        return self._descend(self.operators, x, signs, 1e-7, 2000)

    def _descend(
        self, operators: Array, x: Array, signs: Array, accuracy: float, steps: int
    ) -> Fit:
        stacked = operators.transpose(1, 0, 2).reshape(-1, operators.shape[2])
        misfit = ExpanderMisfit(stacked, self.y, signs, accuracy)
        x, _ = fit_factors(misfit, x, self.alpha, misfit.solved, steps)
        return Fit(Estimate.of(x, np.diag(signs)), float(np.sqrt(2 * misfit.value(x))))

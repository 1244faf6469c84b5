"""Least-squares fits of X = x·J·xᴴ to Y = Σ AᵢXAᵢᴴ, with J a diagonal of signs.

In coordinates where Σ AᵢᴴAᵢ = I, tr Y = tr X. So the factors of a positive semidefinite X
lie on the hypersphere α = tr Y.
"""

from typing import NamedTuple

import attrs
import numpy as np

from manifoldkit._support.seeds import start_generator
from manifoldkit._support.validators import check_count, check_part
from manifoldkit.arrays import Tree
from manifoldkit.criteria import Criterion, Evaluation
from manifoldkit.manifolds import Euclidean, RealHypersphere, twin
from manifoldkit.recovery.algebraic import (
    Estimate,
    Tolerances,
    by_magnitude,
    least_seen,
)
from manifoldkit.recovery.choices import HermitianOptions
from manifoldkit.recovery.expanders import measure_factors
from manifoldkit.recovery.fitting import fit_factors
from manifoldkit.recovery.model import Iterate
from manifoldkit.recovery.vectors import Array, gaussian, inner, length
from manifoldkit.recovery.watch import Watch
from manifoldkit.result import Status
from manifoldkit.solver.progress import Progress
from manifoldkit.solver.starts import MOST_STARTS
from manifoldkit.steppers import Stepper

# Misfits this close come from the same minimum.
_SAME = 1e-3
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
    accuracy: float = 1e-7

    def evaluate(self, x: Array) -> Evaluation:
        images = self.stacked @ x
        signed = (images * self.signs).reshape(len(self.y), -1)
        error = signed @ images.reshape(signed.shape).conj().T - self.y
        pulled = (error @ signed).reshape(images.shape)
        value = np.float64(inner(error, error) / 2)
        return Evaluation(value, 2 * (self.stacked.T @ pulled.conj()).conj(), value)

    def preconditioner(self, x: Array, shared: Tree = None) -> Tree:
        # The misfit's share keeps a vanishing column from taking huge steps.
        m, d = len(self.y), len(self.stacked) // len(self.y)
        damping = (2 * np.sqrt(shared / m) + 1e-15) * np.eye(x.shape[1])
        return np.linalg.inv((3 / d) * (x.conj().T @ x) + damping)

    def precondition(self, x: Array, v: Array, preconditioner: Tree) -> Array:
        return v @ preconditioner

    def gradient_scale(self, x: Array, value: Array) -> Array:
        return np.sqrt(2 * value) + 1e-3

    def solved(self, progress: Progress) -> bool:
        """Tell whether the misfit has vanished, or the gradient relative to it."""
        misfit = np.sqrt(2 * progress.value)
        exact = max(self.accuracy**2.3, 1e-14)
        return misfit <= exact or progress.gradient_norm <= self.accuracy * misfit


class Search(NamedTuple):
    """The user's choices of how to fit."""

    stepper: Stepper | None
    starts: int
    rng: np.random.Generator

    @classmethod
    def of(cls, options: HermitianOptions) -> "Search":
        if (stepper := options.get("stepper")) is not None:
            check_part("stepper", stepper, Stepper)
        starts = check_count("starts", options["starts"], most=MOST_STARTS)
        return cls(stepper, starts, start_generator(options.get("rng", 0)))


class Fit(NamedTuple):
    estimate: Estimate
    misfit: float
    status: Status


class Fitter:
    """Fits of one measurement Y of unit norm, at any rank."""

    def __init__(
        self,
        operators: Array,
        y: Array,
        psd: bool,
        tolerances: Tolerances,
        watch: Watch,
        search: Search,
    ) -> None:
        d, m, n = operators.shape
        # Directions that no operator sees are left out, and so stay zero.
        u, gains, vh = np.linalg.svd(operators.reshape(-1, n), full_matrices=False)
        seen = gains > 1e-13 * gains[0]
        self.operators = u[:, seen].reshape(d, m, -1)
        self.unwhiten = vh[seen].conj().T / gains[seen]
        self.y, self.spectrum = y, by_magnitude(y)
        self.psd, self.tolerances, self.watch, self.search = (
            psd,
            tolerances,
            watch,
            search,
        )
        trace = float(np.trace(y).real)
        self.alpha = trace if psd and trace > 0 else None

    def answer(self, rank: int | None) -> tuple[Estimate, Status]:
        """Return the fit in the user's coordinates, at this rank or else the best."""
        fit = self._at_best_rank() if rank is None else self._at_rank(rank)
        estimate = self._original(fit.estimate)
        status = Status.CONVERGED if fit.status is Status.STOPPED else fit.status
        return (
            estimate.significant(self.tolerances.eigenvalue, self.psd),
            self.watch.status or status,
        )

    def _at_rank(self, rank: int) -> Fit:
        rank = min(rank, self.operators.shape[2])
        basis, starts = self._subspace(rank), self.search.starts
        best, votes = self._attempt(basis, rank), 1
        for _ in range(starts - 1):
            if self._final(best) or votes >= max(starts / 2, 2):
                break
            fit = self._attempt(basis, rank)
            if abs(fit.misfit - best.misfit) <= _SAME * best.misfit:
                votes += 1
            elif fit.misfit < best.misfit:
                votes = 1
            best = min(best, fit, key=lambda fit: fit.misfit)
        return best

    def _final(self, fit: Fit) -> bool:
        return fit.misfit <= self.tolerances.residual or self.watch.status is not None

    def _attempt(self, basis: Array, rank: int) -> Fit:
        """Fit with two spare columns, which avoid local minima; then cut and polish."""
        leading = self.spectrum.values[: len(self.operators) * rank]
        negative = 0 if self.psd else round(rank * np.mean(leading < 0)) + 1
        signs = np.where(np.arange(rank + 2) < negative, -1.0, 1.0)
        x = gaussian(self.search.rng, (basis.shape[1], rank + 2), self.y.dtype)
        rough = self._descend(basis, x * (0.1 / length(x)), signs, 1e-2, 150)
        vectors, values = rough.estimate.where(slice(rank))
        x = basis @ vectors * np.abs(values) ** 0.5
        signs = np.where(self.psd | (values >= 0), 1.0, -1.0)
        return self._descend(None, x, signs, 1e-7, 2000)

    def _at_best_rank(self) -> Fit:
        """Raise the rank from a guess, while each column explains more than noise."""
        rank, patience = self._guess_rank()
        best = last = self._at_rank(rank)
        misses = 0
        while misses < patience and not self._final(last):
            rank += 1
            before, after = self._freedom(rank - 1), self._freedom(rank)
            if not 0 < after < before:
                break
            fit = self._at_rank(rank)
            gain = (last.misfit**2 - fit.misfit**2) / (before - after)
            if gain > _SIGNIFICANT * fit.misfit**2 / after:
                best, misses = fit, 0
            else:
                misses += 1
            last = fit
        return best

    def _original(self, estimate: Estimate) -> Estimate:
        return Estimate.of(self.unwhiten @ estimate.vectors, np.diag(estimate.values))

    def _freedom(self, rank: int) -> int:
        """Count the real numbers in Y, less those in a matrix of this rank."""
        _, m, n = self.operators.shape
        rank = min(rank, n)
        if np.iscomplexobj(self.y):
            return m * m - rank * (2 * n - rank)
        return (m * (m + 1) - rank * (2 * n - rank + 1)) // 2

    def _guess_rank(self) -> tuple[int, int]:
        """Return the rank that Y's spectrum suggests, and how many more to try."""
        d, m, _ = self.operators.shape
        visible = len(
            self.spectrum.significant(self.tolerances.eigenvalue, False).values
        )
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
    ) -> Fit:
        """Fit factors, which are coordinates in `basis`, if any."""
        operators = self.operators if basis is None else self.operators @ basis
        stacked = operators.transpose(1, 0, 2).reshape(-1, operators.shape[2])
        misfit = ExpanderMisfit(stacked, self.y, signs, accuracy)
        kind, size = (RealHypersphere, [self.alpha]) if self.alpha else (Euclidean, [])
        manifold = twin(kind, np.iscomplexobj(x))(*x.shape, *size)

        def reached(progress: Progress) -> Iterate:
            factor = progress.x if basis is None else basis @ progress.x
            vectors, values = self._original(Estimate(factor, signs))
            image = measure_factors(self.operators, factor, signs).ravel()
            return Iterate(values, image, (vectors, vectors))

        def done(progress: Progress) -> bool:
            return self.watch.step(lambda: reached(progress)) or misfit.solved(progress)

        result = fit_factors(misfit, manifold, x, done, steps, self.search.stepper)
        estimate = Estimate.of(result.x, np.diag(signs))
        return Fit(estimate, (2 * result.value) ** 0.5, result.status)

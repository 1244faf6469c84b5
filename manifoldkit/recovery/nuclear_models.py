"""The nuclear norm, of any matrix or of a positive semidefinite one."""

from typing import Any, NamedTuple

import numpy as np

from manifoldkit.manifolds import RealHypersphere, twin
from manifoldkit.recovery.factored import FactoredFit, SemidefiniteFit
from manifoldkit.recovery.fitting import fit_factors
from manifoldkit.recovery.measurements import Measurements
from manifoldkit.recovery.model import (
    Candidate,
    Frame,
    Iterate,
    Model,
    Shrunk,
    Step,
    Survey,
)
from manifoldkit.recovery.orthogonal_rows import OrthogonalRows
from manifoldkit.recovery.proximal import descend
from manifoldkit.recovery.spectrum import Spectrum, examine, examine_hermitian
from manifoldkit.recovery.subproblem import Subproblem
from manifoldkit.recovery.vectors import Array, inner, length
from manifoldkit.solver import Progress

_MOST_STEPS = 300
# Up to this many rows or columns, a decomposition costs less than a step on factors.
_SMALL_SIDE = 24
# From this share of the full rank on, factors save less than splitting gains.
_HIGH_RANK = 1 / 8
# With this many free numbers for each measurement, steps on factors are ill conditioned.
_CROWDED = 0.9
# Above this ratio of its gains, an operator is better inverted than iterated on.
_ILL_CONDITIONED = 30
# A Gram matrix resolves singular values down to this share of the matrix to 1e-9.
_GRAM_RANGE = 3e-4


class Findings(NamedTuple):
    """A*(w) = back, its spectrum, and the level that the spectrum should not pass."""

    w: Array
    back: Any
    spectrum: Spectrum
    level: float


class NuclearModel(Model):
    """The nuclear norm, whose dual is the spectral norm."""

    fit: type[FactoredFit] = FactoredFit

    def __init__(self, measurements: Measurements, noisy: bool) -> None:
        self.measurements, self.shape = measurements, measurements.shape
        self.map, self.noisy = measurements.map, noisy
        self.shrink_work = max(self.shape) * min(self.shape) ** 2

    def zero(self) -> Iterate:
        dtype = self.measurements.dtype
        frame = tuple(np.zeros((size, 0), dtype) for size in self.shape)
        return Iterate(np.zeros(0), np.zeros(self.measurements.count, dtype), frame)

    def survey(self, point: Iterate, w: Array, level: float, proof: bool) -> Survey:
        if not self._factored(point):
            return Survey(self._dual_norm(w), None)
        back = self.measurements.adjoint(w)
        count = max(6, point.values.size)
        spectrum = self._examine(back, point.frame, level, count, proof)
        return Survey(spectrum.norm, Findings(w, back, spectrum, level))

    def improve(
        self,
        point: Iterate,
        survey: Survey,
        problem: Subproblem,
        accuracy: float,
        step: Step,
    ) -> tuple[Iterate, bool]:
        measurements = self.measurements
        if not self._factored(point):
            return descend(
                measurements.flat,
                self.shrink,
                measurements.mean_curvature,
                point,
                problem,
                accuracy,
                lambda reached: step(lambda: reached),
            )
        w, back, spectrum, level = survey.findings
        if point.values.size == 0:
            level = min(
                problem.best_multiple(point.image, 0).level, 0.9 * spectrum.norm
            )
        # The singular pairs of X, then those that might join them.
        outside = np.concatenate([spectrum.left, spectrum.right])
        pairs = np.concatenate([np.concatenate(point.frame), outside], axis=1)
        pulls = np.concatenate([spectrum.diagonal, spectrum.values])
        x = self._resized(point.values, pairs, pulls - level)
        if x.size == 0:
            return point, False
        fit = self.fit(
            measurements.near(point, w, back),
            measurements,
            problem,
            accuracy,
            soft=pairs / np.sqrt(2),
            bends=np.maximum(1 - pulls / level, 0),
        )

        def settled(factors: Array) -> Iterate:
            point = self._balanced(*np.split(factors, self.shape[:1]))
            best = problem.best_multiple(point.image, point.norm)
            return point.times(best.scale) if best.scale else self.zero()

        def done(progress: Progress) -> bool:
            return progress.iteration > 0 and (
                step(lambda: settled(progress.x)) or fit.solved(progress)
            )

        # A rough fit is not worth many steps, for the rank is about to change.
        steps = min(round(1 / accuracy), _MOST_STEPS)
        sphere = twin(RealHypersphere, np.iscomplexobj(x))(*x.shape, inner(x, x))
        result = fit_factors(fit, sphere, x, done, steps)
        return settled(result.x), result.iterations == _MOST_STEPS

    def shrink(self, z: Array, threshold: Any) -> Shrunk:
        values, (left, right) = self._above(z.reshape(self.shape), threshold)
        values = values - threshold
        return Shrunk(((left * values) @ right.conj().T).ravel(), values, (left, right))

    def candidate(self, shrunk: Shrunk, w: Array) -> Candidate:
        image = self.measurements.flat.apply(shrunk.x)
        point = Iterate(shrunk.values, image, shrunk.frame)
        return Candidate(point, w, self._dual_norm(w))

    def freedom(self, point: Iterate) -> int:
        return point.values.size * (sum(self.shape) - point.values.size)

    def rows_for_splitting(self, point: Iterate, stuck: bool) -> OrthogonalRows | None:
        crowded = (
            point.values.size >= _HIGH_RANK * min(self.shape)
            and self.freedom(point) >= _CROWDED * self.measurements.count
        )
        if not (stuck and self.map):
            return self.measurements.orthogonal() if crowded else None
        rows = self.map.orthogonal or self.map.singular
        if rows is None or crowded:
            return rows
        gains = np.atleast_1d(rows.gains)
        return rows if gains.max() > _ILL_CONDITIONED * gains.min() else None

    def _factored(self, point: Iterate) -> bool:
        """Tell whether to step on factors, rather than decompose X at each step."""
        side = min(self.shape)
        # Exact data need a small μ, where only preconditioned steps on factors are quick.
        return not self.noisy or side > max(_SMALL_SIDE, 3 * point.values.size)

    def _examine(
        self, back: Any, frame: Frame, level: float, count: int, proof: bool
    ) -> Spectrum:
        return examine(back, frame[0], frame[1], level, count, proof)

    def _dual_norm(self, w: Array) -> float:
        back = self.measurements.flat.adjoint(w).reshape(self.shape)
        tall = back if self.shape[0] >= self.shape[1] else back.T
        return float(np.linalg.eigvalsh(tall.conj().T @ tall)[-1]) ** 0.5

    def _above(self, matrix: Array, threshold: float) -> tuple[Array, Frame]:
        """Return the singular values above the threshold, and their vectors."""
        if matrix.shape[0] < matrix.shape[1]:
            values, frame = self._above(matrix.conj().T, threshold)
            return values, frame[::-1]
        if threshold < _GRAM_RANGE * length(matrix):
            u, values, vh = np.linalg.svd(matrix, full_matrices=False)
            kept = values > threshold
            return values[kept], (u[:, kept], vh[kept].conj().T)
        squares, right = _eigenpairs_above(matrix.conj().T @ matrix, threshold**2)
        values = np.sqrt(squares)
        return values, (matrix @ (right / values), right)

    def _resized(self, values: Array, pairs: Array, pulls: Array) -> Array:
        """Return [L; R] with the columns that a proximal gradient step would leave."""
        sizes = pulls / self.measurements.mean_curvature
        kept = sizes > 0
        kept[: values.size] = values + sizes[: values.size] > 0
        kept[: min(values.size, 1)] = True
        sizes[: values.size] = values
        return pairs[:, kept] * np.sqrt(sizes[kept])

    def _balanced(self, left: Array, right: Array) -> Iterate:
        """Return the singular value decomposition of L·Rᴴ."""
        first, second = np.linalg.qr(left), np.linalg.qr(right)
        u, values, vh = np.linalg.svd(first.R @ second.R.conj().T)
        return self._measured(values, first.Q @ u, second.Q @ vh.conj().T)

    def _measured(self, values: Array, left: Array, right: Array) -> Iterate:
        rank = np.count_nonzero(values > 1e-13 * values[0])
        values, left, right = values[:rank], left[:, :rank], right[:, :rank]
        image = self.measurements.apply(left * values, right)
        return Iterate(values, image, (left, right))


class TraceModel(NuclearModel):
    """The trace of a positive semidefinite matrix, with the top eigenvalue as its dual."""

    fit, confined = SemidefiniteFit, True

    def freedom(self, point: Iterate) -> int:
        return super().freedom(point) // 2

    def _examine(
        self, back: Any, frame: Frame, level: float, count: int, proof: bool
    ) -> Spectrum:
        return examine_hermitian(back, frame[0], level, count, proof)

    def _dual_norm(self, w: Array) -> float:
        back = self.measurements.flat.adjoint(w).reshape(self.shape)
        return max(float(np.linalg.eigvalsh(back + back.conj().T)[-1]) / 2, 0)

    def _above(self, matrix: Array, threshold: float) -> tuple[Array, Frame]:
        values, vectors = _eigenpairs_above((matrix + matrix.conj().T) / 2, threshold)
        return values, (vectors, vectors)

    def _balanced(self, left: Array, right: Array) -> Iterate:
        vectors, roots, _ = np.linalg.svd(left, full_matrices=False)
        return self._measured(roots**2, vectors, vectors)


def _eigenpairs_above(matrix: Array, threshold: float) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(matrix)
    kept = np.flatnonzero(values > threshold)[::-1]
    return values[kept], vectors[:, kept]

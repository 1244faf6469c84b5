"""Nuclear-norm minimisation: factored fits, and the choice of the rank between them."""

from typing import Any, NamedTuple

import numpy as np

from manifoldkit._support.conversion import dense_array
from manifoldkit._support.validators import check_count
from manifoldkit.manifolds import RealHypersphere, twin
from manifoldkit.recovery.factored import FactoredFit
from manifoldkit.recovery.fitting import fit_factors
from manifoldkit.recovery.linear_maps import LinearMap, checked_problem
from manifoldkit.recovery.measurements import MappedMatrix, Measurements
from manifoldkit.recovery.multipliers import (
    Candidate,
    Constraint,
    Iterate,
    Model,
    Survey,
    minimize_norm,
)
from manifoldkit.recovery.results import MatrixRecovery
from manifoldkit.recovery.spectrum import Spectrum, examine
from manifoldkit.recovery.subproblem import Subproblem
from manifoldkit.recovery.vectors import Array, inner, length, narrowed

_MOST_STEPS = 300


def minimize_nuclear_norm(
    operator: Any,
    y: Any,
    shape: tuple[int, int],
    epsilon: float = 0,
    *,
    tol: float | None = None,
) -> MatrixRecovery:
    """Minimise ‖X‖_* subject to ‖operator · X.ravel() − y‖ ≤ epsilon, real or complex.

    Args:
        operator: An array, sparse matrix or `LinearOperator` of shape
            (p, rows · columns), which acts on X flattened row by row.
        y: The p measurements.
        shape: The rows and columns of X.
        epsilon: The bound on the norm of the noise.
        tol: The relative duality gap, and the residual allowed above epsilon relative
            to ‖y‖. By default 1e-6, or 1e-4 for single-precision data.

    Returns:
        The factors of X, which is `.certified` if both tolerances are met. The rank is
        found automatically.
    """
    if dense_array(shape, "shape").shape != (2,):
        raise ValueError(f"shape must be (rows, columns); got {shape!r}")
    rows, columns = (check_count("each entry of shape", size) for size in shape)
    linear_map, y, dtype, single = checked_problem(operator, y)
    if linear_map.shape[1] != rows * columns:
        raise ValueError(
            f"operator has {linear_map.shape[1]} columns, but a matrix of shape "
            f"{(rows, columns)} has {rows * columns} entries"
        )
    measurements = MappedMatrix(linear_map, (rows, columns))
    return recover_matrix(measurements, y, epsilon, tol, dtype, single)


def recover_matrix(
    measurements: Measurements,
    y: Array,
    epsilon: float,
    tol: float | None,
    dtype: np.dtype,
    single: bool,
) -> MatrixRecovery:
    """Solve a checked problem, and return its factors in the type `dtype`."""
    point, report = minimize_norm(NuclearModel(measurements), y, epsilon, tol, single)
    left, right = (vectors.astype(dtype, copy=False) for vectors in point.frame)
    values = narrowed(point.values, dtype)
    return MatrixRecovery(left=left, values=values, right=right, **report)


class Findings(NamedTuple):
    """A*(w) = back, its spectrum, and the level that the spectrum should not pass."""

    w: Array
    back: Any
    spectrum: Spectrum
    level: float


class NuclearModel(Model):
    """The nuclear norm, whose dual is the spectral norm."""

    def __init__(self, measurements: Measurements) -> None:
        self.measurements = measurements
        self.map = measurements.map

    def zero(self) -> Iterate:
        dtype = self.measurements.dtype
        frame = [np.zeros((size, 0), dtype) for size in self.measurements.shape]
        return Iterate(np.zeros(0), np.zeros(self.measurements.count, dtype), frame)

    def survey(self, point: Iterate, w: Array, level: float, proof: bool) -> Survey:
        back = self.measurements.adjoint(w)
        count = max(6, point.values.size)
        spectrum = examine(back, point.frame[0], point.frame[1], level, count, proof)
        return Survey(spectrum.norm, Findings(w, back, spectrum, level))

    def improve(
        self, point: Iterate, survey: Survey, problem: Subproblem, accuracy: float
    ) -> tuple[Iterate, bool]:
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
        fit = FactoredFit(
            self.measurements.near(point, w, back),
            self.measurements,
            problem,
            accuracy,
            soft=pairs / np.sqrt(2),
            bends=np.maximum(1 - pulls / level, 0),
        )
        sphere = twin(RealHypersphere, np.iscomplexobj(x))(*x.shape, inner(x, x))
        result = fit_factors(fit, sphere, x, fit.solved, _MOST_STEPS)
        point, exhausted = self._balanced(result.x), result.iterations == _MOST_STEPS
        best = problem.best_multiple(point.image, point.norm)
        return point.times(best.scale) if best.scale else self.zero(), exhausted

    def rescue(self, constraint: Constraint) -> Candidate | None:
        """Solve an equality again with orthonormal rows, which leave it the same."""
        if constraint.epsilon > 0 or not (self.map and self.map.singular):
            return None
        basis, gains, right = self.map.singular
        if gains.size == 0 or gains[0] < 2 * gains[-1]:
            return None
        rows = LinearMap(right, right.dtype, single=False)
        model = NuclearModel(MappedMatrix(rows, self.measurements.shape))
        y = (basis.conj().T @ constraint.y) / gains
        tol = max(0.5 * constraint.tol / max(gains[0] * length(y), 1), 1e-12)
        point, report = minimize_norm(model, y, 0, tol, single=False)
        point, w = (
            self._measured(point.values, point.frame),
            basis @ (report["dual"] / gains),
        )
        return Candidate(point, w, self.survey(point, w, 1.0, proof=True).dual_norm)

    def _resized(self, values: Array, pairs: Array, pulls: Array) -> Array:
        """Return [L; R] with the columns that a proximal gradient step would leave."""
        sizes = pulls / self.measurements.mean_curvature
        kept = sizes > 0
        kept[: values.size] = values + sizes[: values.size] > 0
        kept[: min(values.size, 1)] = True
        sizes[: values.size] = values
        return pairs[:, kept] * np.sqrt(sizes[kept])

    def _balanced(self, x: Array) -> Iterate:
        """Return the singular value decomposition of L·Rᴴ."""
        left, right = map(np.linalg.qr, np.split(x, self.measurements.shape[:1]))
        u, values, vh = np.linalg.svd(left.R @ right.R.conj().T)
        kept = values > 1e-13 * values[0]
        frame = left.Q @ u[:, kept], right.Q @ vh[kept].conj().T
        return self._measured(values[kept], frame)

    def _measured(self, values: Array, frame: tuple[Array, Array]) -> Iterate:
        return Iterate(
            values, self.measurements.apply(frame[0] * values, frame[1]), frame
        )

"""ℓ1 minimisation."""

from typing import Any, Unpack

import numpy as np

from manifoldkit.recovery.barrier import follow_central_path
from manifoldkit.recovery.certificate import Constraint
from manifoldkit.recovery.choices import RecoveryOptions, recovery_options
from manifoldkit.recovery.least_norm import minimize_norm
from manifoldkit.recovery.linear_maps import LinearMap
from manifoldkit.recovery.measured import checked_problem
from manifoldkit.recovery.model import Candidate, Iterate, Model, Shrunk, Step, Survey
from manifoldkit.recovery.orthogonal_rows import OrthogonalRows
from manifoldkit.recovery.proximal import descend
from manifoldkit.recovery.results import VectorRecovery
from manifoldkit.recovery.subproblem import Subproblem
from manifoldkit.recovery.vectors import Array, Products, narrowed
from manifoldkit.recovery.watch import Watch

# The barrier method is dense: it takes about 50 steps of rows² · columns operations.
_BARRIER_WORK = 2e9
# With more nonzeros than this for each measurement, gradient steps are ill conditioned.
_CROWDED = 0.3


@recovery_options(RecoveryOptions)
def minimize_l1(
    operator: Any,
    y: Any,
    epsilon: float = 0,
    *,
    tol: float | None = None,
    **options: Unpack[RecoveryOptions],
) -> VectorRecovery:
    """Minimise ‖x‖₁ subject to ‖operator · x − y‖ ≤ epsilon, real or complex.

    Args:
        operator: An array, sparse matrix or `LinearOperator` of shape (p, n).
        y: The p measurements.
        epsilon: The bound on the norm of the noise.
        tol: The relative accuracy to certify, as for `minimize_nuclear_norm`.
        **options: The solver's options, likewise.

    Returns:
        The vector `.x`, which is `.certified` if it is within `tol` of the optimum.
    """
    watch = Watch(options)
    linear_map, data = checked_problem(operator, y, epsilon)
    point, report = minimize_norm(L1Model(linear_map), data, epsilon, tol, watch)
    return VectorRecovery(x=narrowed(point.values, data.dtype), **report)


class L1Model(Model):
    """The ℓ1 norm, whose dual is the largest magnitude."""

    map: LinearMap

    def __init__(self, linear_map: LinearMap) -> None:
        self.map = linear_map

    def zero(self) -> Iterate:
        image, values = (np.zeros(size, self.map.dtype) for size in self.map.shape)
        return Iterate(values, image)

    def survey(self, point: Iterate, w: Array, level: float, proof: bool) -> Survey:
        correlations = np.abs(self.map.adjoint(w))
        return Survey(float(correlations.max()), correlations)

    def improve(
        self,
        point: Iterate,
        survey: Survey,
        problem: Subproblem,
        accuracy: float,
        step: Step,
    ) -> tuple[Iterate, bool]:
        chosen: Array | slice = slice(None)
        columns, energies = Products(self.map.apply, self.map.adjoint), np.array(1.0)
        if not self.map.matrix_free:
            # The support, and the columns most likely to join it.
            support = point.values != 0
            count = min(support.size, 2 * np.count_nonzero(support) + 64)
            urgency = np.where(support, np.inf, survey.findings)
            chosen = np.sort(np.argpartition(urgency, -count)[-count:])
            columns, energies = self.map.columns(chosen)

        def whole(part: Iterate) -> Iterate:
            values = np.zeros_like(point.values)
            values[chosen] = part.values
            return Iterate(values, part.image)

        part, exhausted = descend(
            columns,
            self.shrink,
            np.maximum(energies, 1e-24),
            Iterate(point.values[chosen], point.image),
            problem,
            accuracy,
            lambda part: step(lambda: whole(part)),
        )
        return whole(part), exhausted

    def shrink(self, z: Array, threshold: Any) -> Shrunk:
        if z.dtype.kind == "c":
            x = z * (1 - threshold / np.maximum(np.abs(z), threshold))
        else:
            x = z - z.clip(-threshold, threshold)
        return Shrunk(x, x)

    def candidate(self, shrunk: Shrunk, w: Array) -> Candidate:
        point = Iterate(shrunk.x, self.map.apply(shrunk.x))
        return Candidate(point, w, self.survey(point, w, 0.0, True).dual_norm)

    def freedom(self, point: Iterate) -> int:
        return int(np.count_nonzero(point.values))

    def rows_for_splitting(self, point: Iterate, stuck: bool) -> OrthogonalRows | None:
        crowded = self.freedom(point) > _CROWDED * self.map.shape[0]
        return self.map.orthogonal if crowded else None

    def last_resort(self, constraint: Constraint, step: Step) -> list[Candidate]:
        rows, columns = self.map.shape
        if rows * columns * min(rows, columns) > _BARRIER_WORK or not self.map.singular:
            return []

        def stop(x: Array) -> bool:
            return step(lambda: Iterate(x, self.map.apply(x)))

        x, w = follow_central_path(self.map.singular, constraint, stop)
        return [self.candidate(Shrunk(x, x), w)]

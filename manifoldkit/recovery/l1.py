"""ℓ1 minimisation: accelerated proximal gradient steps on a working set of columns."""

from typing import Any

import numpy as np

from manifoldkit.recovery.barrier import follow_central_path
from manifoldkit.recovery.linear_maps import LinearMap, Products, checked_problem
from manifoldkit.recovery.multipliers import (
    Candidate,
    Constraint,
    Iterate,
    Model,
    Survey,
    minimize_norm,
)
from manifoldkit.recovery.results import VectorRecovery
from manifoldkit.recovery.subproblem import Subproblem
from manifoldkit.recovery.vectors import Array, inner, narrowed

_MOST_STEPS = 500
# The barrier method is dense: it takes about 50 steps of rows² · columns operations.
_BARRIER_WORK = 2e9


def minimize_l1(
    operator: Any, y: Any, epsilon: float = 0, *, tol: float | None = None
) -> VectorRecovery:
    """Minimise ‖x‖₁ subject to ‖operator · x − y‖ ≤ epsilon, real or complex.

    Args:
        operator: An array, sparse matrix or `LinearOperator` of shape (p, n).
        y: The p measurements.
        epsilon: The bound on the norm of the noise.
        tol: The relative duality gap, and the residual allowed above epsilon relative
            to ‖y‖. By default 1e-6, or 1e-4 for single-precision data.

    Returns:
        The vector `.x`, which is `.certified` if both tolerances are met.
    """
    linear_map, y, dtype, single = checked_problem(operator, y)
    point, report = minimize_norm(L1Model(linear_map), y, epsilon, tol, single)
    return VectorRecovery(x=narrowed(point.values, dtype), **report)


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
        self, point: Iterate, survey: Survey, problem: Subproblem, accuracy: float
    ) -> tuple[Iterate, bool]:
        if self.map.matrix_free:
            whole = Products(self.map.apply, self.map.adjoint)
            return _descend(whole, np.ones(1), point, problem, accuracy)
        # The support, and the columns most likely to join it.
        support = point.values != 0
        count = min(support.size, 2 * np.count_nonzero(support) + 64)
        urgency = np.where(support, np.inf, survey.findings)
        chosen = np.sort(np.argpartition(urgency, -count)[-count:])
        columns, energies = self.map.columns(chosen)
        part = Iterate(point.values[chosen], point.image)
        energies = np.maximum(energies, 1e-24)
        part, exhausted = _descend(columns, energies, part, problem, accuracy)
        values = np.zeros_like(point.values)
        values[chosen] = part.values
        return Iterate(values, part.image), exhausted

    def rescue(self, constraint: Constraint) -> Candidate | None:
        rows, columns = self.map.shape
        if rows * columns * min(rows, columns) > _BARRIER_WORK or not self.map.singular:
            return None
        x, w = follow_central_path(self.map.singular, constraint)
        point = Iterate(x, self.map.apply(x))
        return Candidate(point, w, self.survey(point, w, 1.0, proof=True).dual_norm)


def _descend(
    columns: Products,
    energies: Array,
    point: Iterate,
    problem: Subproblem,
    accuracy: float,
) -> tuple[Iterate, bool]:
    """Take FISTA steps with restarts, each followed by the best rescaling."""
    best = problem.best_multiple(point.image, point.norm)
    point = ahead = point.times(best.scale)
    t, run = 0.5, 0
    for _ in range(_MOST_STEPS):
        pull = columns.adjoint(problem.target - ahead.image)
        t *= 1.1
        while True:
            steps = t / energies
            values = _shrink(ahead.values + steps * pull, steps * best.level)
            trial = Iterate(values, columns.apply(values))
            move, image_move = values - ahead.values, trial.image - ahead.image
            weighted = energies * move
            room, curvature = inner(move, weighted), inner(image_move, image_move)
            # The allowance covers rounding in the difference of the images.
            if t * (curvature - 1e-30) <= room or room == 0:
                break
            t = min(0.7 * t, room / curvature)
        error = np.abs(weighted).max() / (t * best.level)
        best = problem.best_multiple(trial.image, trial.norm)
        trial = trial.times(best.scale)
        if error <= accuracy:
            return trial, False
        progress = trial.values - point.values
        run = 0 if inner(weighted, progress) < 0 else run + 1
        momentum = run / (run + 3)
        ahead = Iterate(
            trial.values + momentum * progress,
            trial.image + momentum * (trial.image - point.image),
        )
        point = trial
    return point, True


def _shrink(values: Array, thresholds: Array) -> Array:
    return values * (1 - thresholds / np.maximum(np.abs(values), thresholds))

"""The method of multipliers for min ‖x‖ subject to ‖A(x) − y‖ ≤ ε.

It suits answers that are sparse or of low rank. This module chooses the subproblems,
and a `Model` solves them.
"""

from collections.abc import Iterator

import numpy as np

from manifoldkit.recovery.certificate import Constraint
from manifoldkit.recovery.model import Candidate, Model, Step
from manifoldkit.recovery.subproblem import Subproblem
from manifoldkit.recovery.vectors import Array, inner, length

_MOST_ROUNDS = 200
# Give up after this many rounds without progress.
_PATIENCE = 30
# Looser tolerances take the steps that this one takes, and merely end sooner.
_LOOSEST_AIM = 1e-6
# The level swings wildly from step to step unless μ / level and the squared cosine
# between the residual and the image add up to this.
_LEAST_MU = 0.3
# A multiplier creeps if its moves have this cosine, and shrink at a rate in this range.
_ALIGNED, _CREEPING, _SLOWEST = 0.9, 0.25, 0.75
# How many times the way to its limit it then leaps.
_OVERSHOOT = 3


def multiplier_rounds(
    model: Model, constraint: Constraint, step: Step
) -> Iterator[Candidate]:
    """Solve ever closer subproblems: lower μ, and shift y by μ times the multiplier."""
    y, epsilon = constraint.y, constraint.epsilon
    aim = min(constraint.tol, _LOOSEST_AIM)
    point = model.zero()
    survey = model.survey(point, y, 0.0, proof=False)
    peak = survey.dual_norm
    if peak <= 1e-14:
        yield Candidate(point, y, np.inf, stuck=True)
        return
    mu, floor = 0.25 * peak * (1 - epsilon), 0.01 * peak
    multiplier = last = np.zeros_like(y)
    accuracy, excesses, misses = 0.1, [np.inf], [np.inf] * 4
    defects: list[float] = []
    for count in range(_MOST_ROUNDS):
        problem = Subproblem(y + mu * multiplier, epsilon, mu)
        point, exhausted = model.improve(point, survey, problem, accuracy, step)
        _, _, w, level = problem.best_multiple(point.image, point.norm)
        offered = constraint.tightened(point)
        excesses.append(abs(length(y - point.image) - epsilon))
        missed = constraint.excess(offered)
        # Once the large measurements fit, the small ones tell the progress.
        misses.append(excesses[-1] if excesses[-1] > aim else missed)
        # The level is what the dual norm will be if the point is right.
        hope = max(missed, constraint.gap(offered, constraint.bound(w, level)))
        survey = model.survey(point, w, level, proof=hope <= aim)
        dual_norm, proven = survey.dual_norm, hope <= aim
        if not proven and constraint.proves(offered, constraint.bound(w, dual_norm)):
            # Apart from the survey that guides the steps, which `tol` must not change.
            dual_norm = model.survey(point, w, level, proof=True).dual_norm
            proven = True
        stuck = exhausted or misses[-1] > max(0.5 * max(misses[-5:-1]), aim)
        # If a cone holds no solution, the multiplier grows and proves it; give it time.
        early = model.confined and count < _PATIENCE and not exhausted
        yield Candidate(offered, w, dual_norm, proven, stuck and not early)

        violation = survey.dual_norm / level - 1
        change = length(w - level * multiplier) / length(w)
        defects.append(max(missed, abs(violation), change * mu / level))
        if min(defects[-_PATIENCE:]) > 0.7 * min(defects[:-_PATIENCE], default=np.inf):
            return
        # Where only the dual vector is lacking, the accuracy must keep rising.
        ceiling = max(0.2 * accuracy, 0.05 * aim) if hope <= aim else 0.1
        accuracy = 0.05 * max(change * mu / level, violation)
        accuracy = min(ceiling, max(accuracy, 0.6 * aim))
        # Far from dual feasibility, the full shift would overshoot.
        moved = w / max(level, survey.dual_norm / 1.5) - multiplier
        leap = _leap(moved, last) if violation < 0.1 else 0.0
        multiplier = multiplier + (1 + leap) * moved
        last = 0 * moved if leap else moved
        if violation < 0.5:  # otherwise the rank or the support must grow first
            if mu < 0.8 * level:  # ε holds the level up now
                cosine = inner(w, point.image) / (length(w) * length(point.image) or 1)
                mu = max(0.05 * mu, max(_LEAST_MU - cosine**2, 1e-9) * level)
            elif mu > floor:
                mu = max(0.1 * mu, floor)
            elif exhausted and excesses[-1] < max(aim, 1e-3 * violation):
                mu = min(2 * mu, floor)  # the dual side lags, and a small μ hampers it
            elif excesses[-1] > 0.5 * excesses[-2] and hope > aim:
                mu = max(0.5 * mu, 1e-12 * peak)


def _leap(moved: Array, last: Array) -> float:
    """Return how many more such moves a creeping multiplier should make at once.

    It creeps towards the edge of the optimal ones, where spare columns of x die slowly.
    A leap past that limit lands inside, and they die at once.
    """
    overlap = inner(moved, last)
    if overlap <= _ALIGNED * length(moved) * length(last):
        return 0.0
    rate = min(overlap / inner(last, last), _SLOWEST)
    return _OVERSHOOT * rate / (1 - rate) if rate > _CREEPING else 0.0

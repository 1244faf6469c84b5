"""The method of multipliers for min ‖x‖ subject to ‖A(x) − y‖ ≤ ε, and its certificate.

The norm is the nuclear or the ℓ1 norm; a `Model` knows which. Every vector w bounds the
minimum from below by D(w) = (⟨y, w⟩ − ε‖w‖) / ‖A*(w)‖°, where ‖·‖° is the dual norm.
This module chooses the subproblems and judges the gap; it takes no steps itself.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import attrs
import numpy as np

from manifoldkit._support.validators import check_between
from manifoldkit.recovery.linear_maps import LinearMap
from manifoldkit.recovery.subproblem import Subproblem
from manifoldkit.recovery.vectors import Array, inner, length, magnitude, rescaled
from manifoldkit.result import Status

_MOST_ROUNDS = 200
# Give up after this many rounds without progress.
_PATIENCE = 30


class Iterate(NamedTuple):
    """A point x, with A(x) and ‖x‖.

    Attributes:
        values: The entries of a vector, or the singular values of a matrix.
        image: A(x).
        frame: The left and right singular vectors of a matrix.
    """

    values: Array
    image: Array
    frame: Any = None

    @property
    def norm(self) -> float:
        return float(np.abs(self.values).sum())

    def times(self, scale: float) -> "Iterate":
        return Iterate(scale * self.values, scale * self.image, self.frame)


class Survey(NamedTuple):
    """‖A*(w)‖°, and what the model learnt from A*(w) about where to go next."""

    dual_norm: float
    findings: Any


class Candidate(NamedTuple):
    """A point with a dual vector w, for which `dual_norm` is at least ‖A*(w)‖°."""

    point: Iterate
    w: Array
    dual_norm: float
    stuck: bool = False


@attrs.frozen(eq=False)
class Constraint:
    """‖A(x) − y‖ ≤ ε with y of unit length, to the relative tolerance `tol`."""

    y: Array
    epsilon: float
    tol: float

    def excess(self, point: Iterate) -> float:
        return length(self.y - point.image) - self.epsilon

    def bound(self, w: Array, dual_norm: float) -> float:
        """Return D(w), or the trivial bound zero if that is better."""
        worth = inner(self.y, w) - self.epsilon * length(w)
        return worth / dual_norm if worth > 0 and dual_norm > 0 else 0.0

    def proves(self, point: Iterate, bound: float) -> bool:
        # A norm below the bound shows that the small excess is buying too much.
        gap = abs(point.norm - bound)
        return gap <= self.tol * point.norm and self.excess(point) <= self.tol


class Model(ABC):
    """A norm, and the measurements of its points.

    Attributes:
        map: The operator, or None if it only picks entries.
    """

    map: LinearMap | None

    @abstractmethod
    def zero(self) -> Iterate:
        """Return the point zero."""

    @abstractmethod
    def survey(self, point: Iterate, w: Array, level: float, proof: bool) -> Survey:
        """Examine A*(w). Only with `proof` must the dual norm be an upper bound."""

    @abstractmethod
    def improve(
        self, point: Iterate, survey: Survey, problem: Subproblem, accuracy: float
    ) -> tuple[Iterate, bool]:
        """Solve the subproblem until the subgradient is right to `accuracy`.

        Also tell whether the iterations ran out first.
        """

    def rescue(self, constraint: Constraint) -> Candidate | None:
        """Solve by a slow but sure method, if the model has one."""
        return None


def _candidates(model: Model, constraint: Constraint) -> Iterator[Candidate]:
    """Solve ever closer subproblems: lower μ, and shift y by μ times the multiplier."""
    y, epsilon, tol = constraint.y, constraint.epsilon, constraint.tol
    point = model.zero()
    survey = model.survey(point, y, 0.0, proof=False)
    peak = survey.dual_norm
    if peak <= 1e-14:
        yield Candidate(point, y, np.inf, stuck=True)
        return
    mu, floor = 0.25 * peak * (1 - epsilon), 0.01 * peak
    multiplier = np.zeros_like(y)
    accuracy, excesses = 0.1, [np.inf] * 4
    defects: list[float] = []
    for _ in range(_MOST_ROUNDS):
        problem = Subproblem(y + mu * multiplier, epsilon, mu)
        point, exhausted = model.improve(point, survey, problem, accuracy)
        _, _, w, level = problem.best_multiple(point.image, point.norm)
        # The level is what the dual norm will be if the point is right.
        hopeful = constraint.proves(point, constraint.bound(w, level))
        survey = model.survey(point, w, level, proof=hopeful)
        excesses.append(abs(constraint.excess(point)))
        stuck = exhausted or excesses[-1] > max(0.5 * excesses[-5], tol)
        yield Candidate(point, w, survey.dual_norm if hopeful else np.inf, stuck)

        violation = survey.dual_norm / level - 1
        change = length(w - level * multiplier) / length(w)
        defects.append(max(excesses[-1], abs(violation), change * mu / level))
        if min(defects[-_PATIENCE:]) > 0.7 * min(defects[:-_PATIENCE], default=np.inf):
            return
        # Where only the dual vector is lacking, the accuracy must keep rising.
        ceiling = max(0.2 * accuracy, 0.05 * tol) if hopeful else 0.1
        accuracy = 0.05 * max(change * mu / level, violation)
        accuracy = min(ceiling, max(accuracy, 0.6 * tol))
        # Far from dual feasibility, the full shift would overshoot.
        multiplier = w / max(level, survey.dual_norm / 1.5)
        if violation < 0.5:  # otherwise the rank or the support must grow first
            if mu < 0.8 * level:  # ε holds the level up now, so μ may vanish
                mu = max(0.05 * mu, 1e-9 * level)
            elif mu > floor:
                mu = max(0.1 * mu, floor)
            elif exhausted and excesses[-1] < max(tol, 1e-3 * violation):
                mu = min(2 * mu, floor)  # the dual side lags, and a small μ hampers it
            elif excesses[-1] > 0.5 * excesses[-2] and not hopeful:
                mu = max(0.5 * mu, 1e-12 * peak)


def minimize_norm(
    model: Model, y: Array, epsilon: float, tol: float | None, single: bool
) -> tuple[Iterate, dict[str, Any]]:
    """Return the answer in the user's units, and the fields that say what is proven."""
    epsilon = check_between("epsilon", epsilon, 0, np.inf)
    if tol is None:
        tol = 1e-4 if single else 1e-6
    tol = check_between("tol", tol, 1e-6 if single else 1e-12, 0.1)
    size = magnitude(y)
    if size <= epsilon:
        point, dual, bound, certified = model.zero(), np.zeros_like(y), 0.0, True
        reason = "epsilon is at least ‖y‖, so zero meets the constraint"
    else:
        constraint = Constraint(y / size, epsilon / size, tol)
        point, dual, bound, reason = _settle(model, constraint)
        certified = constraint.proves(point, bound)
    gain = model.map.gain if model.map else 1.0
    scale = size / gain
    values = rescaled(point.values, scale)
    short = Status.INFEASIBLE if reason.startswith("no x") else Status.STALLED
    report = {
        "certified": certified,
        "status": Status.CONVERGED if certified else short,
        "reason": reason,
        "residual": magnitude(y - size * point.image),
        "value": scale * point.norm,
        "lower_bound": scale * bound,
        "dual": dual / gain,
    }
    return Iterate(values, size * point.image, point.frame), report


def _settle(model: Model, constraint: Constraint) -> tuple[Iterate, Array, float, str]:
    """Return the last point, its dual vector, the bound from that, and the verdict."""
    y, epsilon, tol = constraint.y, constraint.epsilon, constraint.tol
    examined, proven = False, f"the duality gap is at most {tol:g}"
    for candidate in _candidates(model, constraint):
        found = [candidate]
        if candidate.stuck and not examined:
            examined = True
            # An equality may be missed by the rounding of its data.
            within = epsilon + (1e-13 if epsilon else tol)
            closest = model.map.closest_image(y, within) if model.map else None
            if closest is not None:
                return _closest_fit(model, constraint, closest)
            found += filter(None, [model.rescue(constraint)])
        for point, w, dual_norm, _ in found:
            if constraint.proves(point, bound := constraint.bound(w, dual_norm)):
                return point, w / dual_norm, bound, proven
    point, w = candidate[:2]
    dual_norm = model.survey(point, w, 0.0, proof=True).dual_norm or np.inf
    bound = constraint.bound(w, dual_norm)
    stopped = (
        f"stopped at a duality gap of {1 - bound / (point.norm or 1):.1e}, with a "
        f"residual {max(constraint.excess(point), 0):.1e}·‖y‖ above epsilon"
    )
    reason = proven if constraint.proves(point, bound) else stopped
    return point, w / dual_norm, bound, reason


def _closest_fit(
    model: Model, constraint: Constraint, closest: Array
) -> tuple[Iterate, Array, float, str]:
    """Answer inconsistent measurements with the least x among the closest fits."""
    point, size = model.zero(), length(closest)
    if size > constraint.tol:
        consistent = Constraint(closest / size, 0.0, constraint.tol)
        point = _settle(model, consistent)[0].times(size)
    reason = (
        "no x meets the constraint: the measurements are inconsistent, and the least "
        f"residual is {length(constraint.y - closest):.4g}·‖y‖, which is above epsilon; "
        "x is a least-squares fit instead"
    )
    return point, np.zeros_like(closest), 0.0, reason

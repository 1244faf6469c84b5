"""Minimising ‖x‖ subject to ‖A(x) − y‖ ≤ ε: the choice of method, and the verdict."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from manifoldkit._support.validators import check_between
from manifoldkit.recovery.certificate import Constraint
from manifoldkit.recovery.measured import Measured
from manifoldkit.recovery.model import Candidate, Iterate, Model
from manifoldkit.recovery.multipliers import multiplier_rounds
from manifoldkit.recovery.splitting import splitting_steps
from manifoldkit.recovery.vectors import (
    Array,
    length,
    magnitude,
    rescaled,
)
from manifoldkit.recovery.watch import Watch
from manifoldkit.result import Status

# An answer with this share of a free number for each measurement merely interpolates.
_SATURATED = 0.9
# If all that fits is this many times larger than a fit that is stuck, nothing does.
_OUT_OF_REACH = 30


class Ruling(NamedTuple):
    """A point, and a dual vector of unit dual norm with its bound."""

    point: Iterate
    dual: Array
    bound: float
    status: Status


def minimize_norm(
    model: Model, data: Measured, epsilon: float, tol: float | None, watch: Watch
) -> tuple[Iterate, dict[str, Any]]:
    """Return the answer in the user's units, and the fields that say what is proven."""
    y, _, single, units = data
    epsilon = check_between("epsilon", epsilon, 0, np.inf)
    if tol is None:
        tol = 1e-4 if single else 1e-6
    tol = check_between("tol", tol, 1e-6 if single else 1e-12, 0.1)
    size, gain = magnitude(y), model.map.gain if model.map else 1.0
    watch.follow(y, gain, units)
    watch.step_work = model.shrink_work
    if size <= epsilon:
        verdict = Ruling(model.zero(), np.zeros_like(y), 0.0, Status.CONVERGED)
        reason = "epsilon is at least ‖y‖, so zero meets the constraint"
    else:
        constraint = Constraint(y / size, epsilon / size, tol, single, units)
        verdict = _settle(model, constraint, watch)
        reason = _reason(verdict, constraint, watch)
    point, scale = verdict.point, size / gain
    report = {
        "certified": verdict.status is Status.CONVERGED,
        "status": verdict.status,
        "reason": reason,
        "history": watch.history(),
        "residual": watch.residual(size * point.image),
        "value": scale * point.norm,
        "lower_bound": scale * verdict.bound,
        "dual": verdict.dual / gain / watch.units,
    }
    return point._replace(values=rescaled(point.values, scale)), report


def _reason(verdict: Ruling, constraint: Constraint, watch: Watch) -> str:
    if verdict.status is Status.CONVERGED:
        return f"the duality gap is at most {constraint.tol:g}"
    if verdict.status is Status.INFEASIBLE and verdict.bound > 0:
        return (
            "no positive semidefinite matrix of a plausible size meets the constraint, "
            "as lower_bound shows; x is a close fit, and epsilon must exceed its residual"
        )
    if verdict.status is Status.INFEASIBLE:
        fitted = magnitude(watch.y) * verdict.point.image
        residual = watch.residual(fitted) / watch.residual(0 * fitted)
        return (
            "no x meets the constraint: the measurements are inconsistent, and the least "
            f"residual is {residual:.4g}·‖y‖, which is above epsilon; x is a "
            "least-squares fit instead"
        )
    ending = "stalled" if verdict.status is Status.STALLED else verdict.status
    reason = (
        f"{ending} at a duality gap of {constraint.gap(verdict.point, verdict.bound):.1e}"
        f", with a measurement off by {constraint.excess(verdict.point):.1e} of its scale"
    )
    if watch.saturated:
        reason += (
            "; x has as many free numbers as there are measurements, so the data are "
            "not sparse or of low rank to within epsilon: raise epsilon, or tol"
        )
    return reason


class _Record:
    """The best point and the best dual vector so far."""

    def __init__(self, model: Model, constraint: Constraint) -> None:
        self.model, self.constraint, self.point = model, constraint, model.zero()
        self.dual = Candidate(self.point, np.zeros_like(constraint.y), np.inf)

    def add(self, found: Candidate) -> Ruling | None:
        """Keep what is better in a candidate, and return a verdict if it is certified."""
        if (
            self._bound(found) > self._bound(self.dual)
            or found.proven > self.dual.proven
        ):
            self.dual = found
        for dual in (found,) if found is self.dual else (found, self.dual):
            if dual.proven and self._proves(dual, found.point):
                return self._verdict(found.point, dual, Status.CONVERGED)
        if self.point.norm == 0 or self._cost(found.point) <= self._cost(self.point):
            self.point = found.point
        return None

    def verdict(self, status: Status) -> Ruling:
        """Return the best point, with a bound that is proven."""
        dual = self.dual
        if not dual.proven:
            survey = self.model.survey(dual.point, dual.w, 0.0, proof=True)
            dual = dual._replace(dual_norm=survey.dual_norm or np.inf)
        certified = self._proves(dual, self.point)
        return self._verdict(
            self.point, dual, Status.CONVERGED if certified else status
        )

    def refutation(self, found: Candidate) -> Ruling | None:
        """Return a verdict if a candidate shows that nothing in the model's cone fits."""
        point, w, reach = found.point, found.w, _OUT_OF_REACH * found.point.norm
        if not (found.stuck or self._bound(found) > reach > 0):
            return None
        top = self.model.survey(point, w, 0.0, proof=True).dual_norm
        dual = Candidate(point, w, max(top, 1e-12 * length(w)))
        absurd = self._bound(dual) > reach
        return self._verdict(point, dual, Status.INFEASIBLE) if absurd else None

    def _bound(self, dual: Candidate) -> float:
        return self.constraint.bound(dual.w, dual.dual_norm)

    def _proves(self, dual: Candidate, point: Iterate) -> bool:
        return self.constraint.proves(point, self._bound(dual))

    def _verdict(self, point: Iterate, dual: Candidate, status: Status) -> Ruling:
        return Ruling(point, dual.w / dual.dual_norm, self._bound(dual), status)

    def _cost(self, point: Iterate) -> float:
        """Return the norm, plus twice the dual vector's price for the excess residual."""
        residual, epsilon = self.constraint.y - point.image, self.constraint.epsilon
        excess = 1 - epsilon / max(length(residual), epsilon, 1e-300)
        price = float(np.abs(self.dual.w) @ np.abs(residual)) / self.dual.dual_norm
        return point.norm + 2 * excess * price


def _settle(model: Model, constraint: Constraint, watch: Watch) -> Ruling:
    """Return the first candidate that is certified, or else the best."""
    y, record, examined = constraint.y, _Record(model, constraint), False
    stopped = watch.step(model.zero)
    for found in () if stopped else _candidates(model, constraint, watch):
        if verdict := record.add(found):
            return verdict
        watch.saturated = model.freedom(found.point) >= _SATURATED * y.size
        if watch.status:
            break
        if model.confined and (verdict := record.refutation(found)):
            return verdict
        if found.stuck and model.map and not examined:
            examined = True
            # An equality may be missed by the rounding of its data.
            within = constraint.epsilon + (
                1e-13 if constraint.epsilon else constraint.tol
            )
            if (closest := model.map.closest_image(y, within)) is not None:
                return _closest_fit(model, constraint, closest, watch)
    return record.verdict(watch.status or Status.STALLED)


def _candidates(
    model: Model, constraint: Constraint, watch: Watch
) -> Iterator[Candidate]:
    """Use the method of multipliers, and the methods that may do better.

    Splitting is tried as soon as it looks quicker, and again when the multipliers stick.
    """
    split_when_stuck: set[bool] = set()
    rescued = False
    for found in multiplier_rounds(model, constraint, watch.step):
        yield found
        if found.stuck not in split_when_stuck and (
            rows := model.rows_for_splitting(found.point, found.stuck)
        ):
            split_when_stuck = {False, found.stuck}
            yield from splitting_steps(model, rows, constraint, found, watch.step)
        if found.stuck and not rescued:
            rescued = True
            yield from model.last_resort(constraint, watch.step)


def _closest_fit(
    model: Model, constraint: Constraint, closest: Array, watch: Watch
) -> Ruling:
    """Answer inconsistent measurements with the least x among the closest fits."""
    point, size = model.zero(), length(closest)
    if size > constraint.tol:
        consistent = Constraint(closest / size, 0.0, constraint.tol, constraint.single)
        watch.factor *= size
        point = _settle(model, consistent, watch).point.times(size)
    return Ruling(point, np.zeros_like(closest), 0.0, Status.INFEASIBLE)

"""The method of multipliers: rounds of the solver's loop, with updates between them.

Rounds are rough until a point is feasible. The next is judged like any solve, and the
point has converged if it is still feasible after that.
"""

from functools import partial
from typing import Any, NamedTuple

from manifoldkit._support.batching import replace
from manifoldkit.arrays import (
    Array,
    ambient_norm,
    any_true,
    epsilon,
    filled,
    finite,
    larger,
    namespace,
    real_inner,
    scale,
    select,
)
from manifoldkit.constraints.lagrangian import RowLayout
from manifoldkit.constraints.round_rule import Audience, RoundRule
from manifoldkit.constraints.sensitivity import (
    Balance,
    Floors,
    balance_at,
    constraint_units,
    floors_at,
    random_tangents,
)
from manifoldkit.problem import Point, Problem, on_rows
from manifoldkit.result import Status
from manifoldkit.solver.loop import Loop
from manifoldkit.solver.outcomes import Outcome
from manifoldkit.solver.stopping import relative_tolerance

# Penalties rise tenfold unless a round cuts the violation to the first share, and a
# hundredfold if it leaves more than the second.
GOOD_SHARE, POOR_SHARE = 0.5, 0.95
# A round is undone if it leads further from the constraints than this share of the
# point, since there the criterion may outweigh any penalty.
LEEWAY = 0.5
# Penalties of this many times the criterion's range leave only the violation to minimise.
OVERWHELMING = 1e6
# Where the violation has a local minimum, so many far points are tried.
RESTARTS = 4
# Each round cuts the violation or raises the penalties, so no sound run needs as many.
MOST_ROUNDS = 200
_RUNNING = -1
_BUDGETS = Status.MAX_ITERATIONS, Status.MAX_TIME, Status.STOPPED


class _Standing(NamedTuple):
    """Each problem's state between rounds.

    Attributes:
        outcome: The last point that was accepted. Its multipliers are one row.
        nearest: The least of the local minima of the violation that were met.
        slack: How far the outcome is from meeting each constraint.
        boosts: How many times each penalty exceeds that of the balance.
        judged: The next round runs until the solver's own test of convergence.
        place: The problem's position in the run.
    """

    outcome: Outcome
    nearest: Outcome
    slack: Array
    boosts: Array
    judged: Array
    restarts: Array
    place: Array
    balance: Balance
    floors: Floors

    @property
    def penalties(self) -> Array:
        return self.boosts * self.balance.penalties


class ConstrainedLoop(Loop):
    """Runs the loop on a `Lagrangian` until its points are feasible and stationary."""

    def run(
        self,
        problem: Problem,
        x: Array,
        index: Array,
        faults: Array,
        chosen: bool = False,
        rival: Array = None,
        finished: list[tuple[Array, Outcome]] | None = None,
    ) -> Outcome:
        criterion: Any = problem.criterion
        layout = RowLayout(criterion.constraints, x)
        criterion = replace(criterion, layout=layout)
        problem = problem._replace(criterion=criterion, epsilon=epsilon(x))
        audience = Audience(self.callbacks, index, self.history)
        point, zero = problem.evaluate(x), filled(faults, 0)
        scales = (
            balance_at(problem, x),
            floors_at(problem, point, self._tolerance(problem)),
        )
        first, slack = _fresh(problem, point, zero)
        unmet = first._replace(violation=filled(first.violation, float("inf")))
        given = filled(slack, 1), zero < 0, zero, _places(zero), *scales
        now = _Standing(first, unmet, slack, *given)
        now = self._round(audience, True, problem, now, faults)
        for _ in range(MOST_ROUNDS):
            if not any_true(running := now.outcome.status == _RUNNING):
                break
            for rough, turn in ((True, ~now.judged), (False, now.judged)):
                play = partial(self._round, audience, rough)
                now = on_rows(running & turn, play, now, problem, now, zero)
        status = now.outcome.status
        return now.outcome._replace(
            status=select(status == _RUNNING, zero + int(Status.INFEASIBLE), status),
            history=audience.history(),
            multipliers=tuple(layout.packing.unpack(now.outcome.multipliers)),
        )

    def _tolerance(self, problem: Problem) -> float:
        """Return the distance from the constraints that may remain, beside the point."""
        own, usual = (
            relative_tolerance(r, problem.epsilon) for r in (self.stopping, None)
        )
        return max(0.1 * (own or usual), 8 * problem.epsilon)

    def _round(
        self,
        audience: Audience,
        rough: bool,
        problem: Problem,
        now: _Standing,
        faults: Array,
    ) -> _Standing:
        """Minimise the Lagrangian, then update its multipliers and penalties."""
        old = now.outcome
        changes = {"multipliers": old.multipliers, "penalties": now.penalties}
        problem = problem._replace(criterion=replace(problem.criterion, **changes))
        rule = RoundRule(self.stopping, audience, now.place, old.iterations, rough)
        loop = self._replace(stopping=rule, callbacks=(rule.show,), history=False)
        found = Loop.run(loop, problem, old.x, _places(faults), faults, not rough)
        point = problem.evaluate(select(finite(found.value), found.x, old.x))
        length = larger(problem.manifold.length_scale(point.x), now.floors.length)
        problem, gain = (
            problem._replace(length=length),
            abs(rule.first_value - found.value),
        )
        now, stuck = _updated(
            problem, point, found, gain, now, self._tolerance(problem)
        )
        moved = ambient_norm(now.outcome.x - old.x, faults.ndim) > 0.1 * ambient_norm(
            old.x, faults.ndim
        )
        moved = moved & (length > now.floors.length) & (now.outcome.status == _RUNNING)
        now = now._replace(
            balance=on_rows(moved, balance_at, now.balance, problem, now.outcome.x)
        )
        if rough or not any_true(stuck):
            return now
        return select(stuck, _restarted(problem, point, now), now)


def _updated(
    problem: Problem,
    point: Point,
    found: Outcome,
    gain: Array,
    now: _Standing,
    tolerance: float,
) -> tuple[_Standing, Array]:
    """Return the standing after a round, and tell who cannot get nearer to feasible."""
    lagrangian: Any = problem.criterion
    xp, old, (objective, row) = namespace(point.x), now.outcome, point.shared
    slack, blank = lagrangian.slack(row), 0 * found.value  # NaN if it has failed.
    new = found._replace(
        value=objective + blank,
        violation=xp.max(abs(lagrangian.excess(row)), axis=-1) + blank,
        multipliers=lagrangian.estimates(row) + blank[..., None],
    )
    units = xp.maximum(constraint_units(problem, point, now.floors), abs(slack))
    gaps, earlier = (
        xp.where(units > 0, abs(s) / units, 0.0) for s in (slack, now.slack)
    )
    gap, before = (real_inner(a, a, 1) ** 0.5 for a in (gaps, earlier))
    widest = xp.max(gaps, axis=-1)
    feasible, runaway = widest <= tolerance, found.status == int(Status.UNBOUNDED)
    ended = ~finite(blank) | (feasible & (runaway | now.judged))
    for status in _BUDGETS:
        ended = ended | (found.status == int(status))
    going = ~(feasible | ended)
    undone = going & (runaway | ((widest > LEEWAY) & (gap > 1.01 * before)))
    # A round that gains far more than the last update explains has yet to settle.
    settled = gain <= 10 * real_inner(
        now.slack, now.penalties * now.slack, 1
    ) + 100 * problem.epsilon * abs(found.value)
    poor = undone | (going & settled & (gap > POOR_SHARE * before))

    worst = gaps > 0.01 * widest[..., None]
    raised = (poor | (going & settled & (gap > GOOD_SHARE * before)))[..., None] & worst
    growth = select(poor & ~undone, filled(gap, 100), filled(gap, 10))
    pressure = real_inner(slack, now.penalties * slack, 1)
    span = now.balance.reach + abs(new.value - old.value)
    stuck = poor & ~runaway & (pressure > OVERWHELMING * span)
    outcome = select(undone & ~stuck, old, new)._replace(
        iterations=old.iterations + found.iterations,
        status=select(ended, found.status, filled(found.status, _RUNNING)),
    )
    now = now._replace(
        outcome=outcome,
        slack=select(undone & ~stuck, now.slack, slack),
        boosts=xp.where(raised, scale(growth, now.boosts), now.boosts),
        judged=feasible | stuck,
    )
    return now, stuck


def _restarted(problem: Problem, point: Point, now: _Standing) -> _Standing:
    """Leave a local minimum of the violation for a far point, or give up."""
    steps, restarts = now.outcome.iterations, now.restarts
    nearer = now.outcome.violation < now.nearest.violation
    nearest = select(nearer, now.outcome, now.nearest)._replace(
        iterations=steps, status=filled(steps, int(Status.INFEASIBLE))
    )
    tangents = random_tangents(problem, point)
    v = tangents[0]
    for i in range(RESTARTS):
        v = select(restarts == i, 3 * (-1) ** i * tangents[i // 2], v)
    far = problem.evaluate(problem.manifold.retract(point.x, v))
    outcome, slack = _fresh(problem, far, steps)
    again = (restarts < RESTARTS) & finite(far.value + far.gradient_norm)
    return now._replace(
        outcome=select(again, outcome, nearest),
        nearest=nearest,
        slack=slack,
        boosts=filled(slack, 100),
        judged=filled(again, False),
        restarts=restarts + 1,
    )


def _fresh(problem: Problem, point: Point, steps: Array) -> tuple[Outcome, Array]:
    """Return a start as an outcome without multipliers, and its slack."""
    lagrangian: Any = problem.criterion
    xp, excess = namespace(point.x), lagrangian.excess(point.shared.row)
    given = point.shared.objective, point.gradient_norm, steps, filled(steps, _RUNNING)
    violation, multipliers = xp.max(abs(excess), axis=-1), xp.zeros_like(excess)
    return Outcome(
        point.x, *given, violation=violation, multipliers=multipliers
    ), excess


def _places(model: Array) -> Array:
    xp = namespace(model)
    return xp.arange(model.shape[0], device=model.device) if model.ndim else 0 * model

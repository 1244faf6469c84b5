"""What the method of multipliers keeps between its rounds, and how that changes."""

import math
from typing import Any, NamedTuple

from manifoldkit.arrays import (
    Array,
    epsilon,
    filled,
    finite,
    namespace,
    real_inner,
    scale,
    select,
    smaller,
)
from manifoldkit.constraints.sensitivity import (
    Balance,
    Floors,
    balance_at,
    constraint_units,
    floors_at,
    random_tangents,
)
from manifoldkit.problem import Point, Problem
from manifoldkit.result import Status
from manifoldkit.solver.outcomes import Outcome

# At first a penalty's curvature is this many times the criterion's.
STIFFNESS = 10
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
RUNNING = -1
_BUDGETS = Status.MAX_ITERATIONS, Status.MAX_TIME, Status.STOPPED


class Standing(NamedTuple):
    """Each problem's state between rounds.

    Attributes:
        outcome: The last point that was accepted. Its multipliers are one row.
        nearest: The least of the local minima of the violation that were met.
        slack: How far the outcome is from meeting each constraint.
        boosts: The factor by which each penalty has been raised.
        judged: The next round runs until the solver's own test of convergence.
    """

    outcome: Outcome
    nearest: Outcome
    slack: Array
    boosts: Array
    judged: Array
    restarts: Array
    balance: Balance
    floors: Floors

    @property
    def penalties(self) -> Array:
        """Each constraint's ρ."""
        reach, slopes = self.balance
        return scale(STIFFNESS * reach, self.boosts / slopes**2)

    @property
    def held(self) -> Array:
        """The inequalities whose multipliers have settled above 0.

        A judged round treats them as equalities, as the end of a stiff penalty would pass
        for a kink.
        """
        return self.outcome.multipliers > 10 * self.penalties * abs(self.slack)

    @property
    def blur(self) -> Array:
        """The error that the slack leaves in the value, as far as it is below rounding.

        Without it, an exact fit on the constraints' edge would be refined for ever.
        """
        gap = real_inner(abs(self.outcome.multipliers), abs(self.slack), 1)
        return smaller(gap, epsilon(gap) ** 1.5 * self.balance.reach)


def first_standing(
    problem: Problem, x: Array, zero: Array, tolerance: float
) -> Standing:
    """Return the standing at the starts `x`; `zero` is a count for each problem."""
    point = problem.evaluate(x)
    outcome, slack = _fresh(problem, point, zero)
    return Standing(
        outcome=outcome,
        nearest=outcome._replace(violation=filled(outcome.violation, math.inf)),
        slack=slack,
        boosts=filled(slack, 1),
        judged=zero < 0,
        restarts=zero,
        balance=balance_at(problem, x),
        floors=floors_at(problem, point, tolerance),
    )


def after_round(
    problem: Problem,
    now: Standing,
    found: Outcome,
    point: Point,
    gain: Array,
    tolerance: float,
) -> tuple[Standing, Array]:
    """Return the next standing, and tell who cannot get any nearer to the constraints.

    The round has `found` the evaluated `point`, and changed the Lagrangian by `gain`.
    """
    lagrangian: Any = problem.criterion
    xp, old, (objective, row) = namespace(point.x), now.outcome, point.shared
    slack, blank = lagrangian.slack(row), 0 * found.value  # NaN if it has failed.
    new = found._replace(
        value=objective + blank,
        violation=xp.max(abs(lagrangian.excess(row)), axis=-1) + blank,
        multipliers=lagrangian.estimates(row) + blank[..., None],
    )
    units = xp.maximum(constraint_units(problem, point, now.floors), abs(slack))
    widest = xp.max(xp.where(units > 0, abs(slack) / units, 0.0), axis=-1)
    pressure, before = _pressure(now, slack), _pressure(now, now.slack)
    left, distances = (pressure / before) ** 0.5, slack / now.balance.slopes
    remote = (widest > LEEWAY) & (real_inner(distances, distances, 1) > LEEWAY**2)

    feasible, runaway = widest <= tolerance, found.status == int(Status.UNBOUNDED)
    released = xp.any(now.held & (new.multipliers == 0), axis=-1)
    ended = ~finite(blank) | (feasible & (runaway | (now.judged & ~released)))
    for status in _BUDGETS:
        ended = ended | (found.status == int(status))
    going = ~(feasible | ended)
    strayed = going & (runaway | (remote & (left > 1.01)))
    # While a round gains far more than the last update explains, the point is still on
    # its way, and the violation says nothing about the penalties.
    explained = 10 * before + 100 * problem.epsilon * abs(found.value)
    slow = going & ~strayed & (gain <= explained) & (left > GOOD_SHARE)
    poor = slow & (left > POOR_SHARE)
    span = now.balance.reach + abs(new.value - old.value)
    stuck = (poor | (strayed & ~runaway)) & (pressure > OVERWHELMING * span)

    raised = (strayed | slow)[..., None] & (slack != 0)
    growth = select(poor, filled(left, 100), filled(left, 10))
    outcome, slack = select(strayed & ~stuck, (old, now.slack), (new, slack))
    outcome = outcome._replace(
        iterations=old.iterations + found.iterations,
        status=select(ended, found.status, filled(found.status, RUNNING)),
    )
    boosts = xp.where(raised, scale(growth, now.boosts), now.boosts)
    changes = {"outcome": outcome, "slack": slack, "boosts": boosts}
    return now._replace(judged=feasible | stuck, **changes), stuck


def restarted(problem: Problem, now: Standing, point: Point) -> Standing:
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


def _pressure(now: Standing, slack: Array) -> Array:
    return real_inner(slack, now.penalties * slack, 1)


def _fresh(problem: Problem, point: Point, steps: Array) -> tuple[Outcome, Array]:
    """Return a start as an outcome without multipliers, and its slack."""
    lagrangian: Any = problem.criterion
    xp, excess = namespace(point.x), lagrangian.excess(point.shared.row)
    given = point.shared.objective, point.gradient_norm, steps, filled(steps, RUNNING)
    violation, multipliers = xp.max(abs(excess), axis=-1), xp.zeros_like(excess)
    return Outcome(
        point.x, *given, violation=violation, multipliers=multipliers
    ), excess

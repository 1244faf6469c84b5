"""The method of multipliers: rounds of the solver's loop, with updates between them.

Rounds are rough until a point is feasible. The next is judged like any solve, and the
point has converged if it is still feasible after that.
"""

from functools import partial
from typing import Any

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
    select,
)
from manifoldkit.constraints.lagrangian import RowLayout
from manifoldkit.constraints.round_rule import Audience, RoundRule
from manifoldkit.constraints.sensitivity import balance_at
from manifoldkit.constraints.standing import (
    RUNNING,
    Standing,
    after_round,
    first_standing,
    restarted,
)
from manifoldkit.problem import Problem, on_rows
from manifoldkit.result import Status
from manifoldkit.solver.loop import Loop
from manifoldkit.solver.outcomes import Outcome
from manifoldkit.solver.stopping import relative_tolerance

# Rounds cut the violation or raise the penalties, so no sound run needs as many.
MOST_ROUNDS = 200
# After a move of this share of the point, the penalties are balanced anew.
FAR_MOVE = 0.1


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
        zero, places = filled(faults, 0), _places(faults)
        now = first_standing(problem, x, zero, self._tolerance(problem))
        now = self._round(audience, True, problem, now, places, faults)
        for _ in range(MOST_ROUNDS):
            if not any_true(running := now.outcome.status == RUNNING):
                break
            for rough, turn in ((True, ~now.judged), (False, now.judged)):
                play = partial(self._round, audience, rough)
                now = on_rows(running & turn, play, now, problem, now, places, zero)
        status = now.outcome.status
        return now.outcome._replace(
            status=select(status == RUNNING, zero + int(Status.INFEASIBLE), status),
            history=audience.history(),
            multipliers=tuple(layout.packing.unpack(now.outcome.multipliers)),
        )

    def _tolerance(self, problem: Problem) -> float:
        """Return the distance from the constraints that may remain, beside the point."""
        own = relative_tolerance(self.stopping, problem.epsilon)
        tolerance = own or relative_tolerance(None, problem.epsilon)
        return max(0.1 * tolerance, 8 * problem.epsilon)

    def _round(
        self,
        audience: Audience,
        rough: bool,
        problem: Problem,
        now: Standing,
        places: Array,
        faults: Array,
    ) -> Standing:
        """Minimise the Lagrangian, then update its multipliers and penalties."""
        old, ndim = now.outcome, faults.ndim
        changes = {"multipliers": old.multipliers, "penalties": now.penalties}
        problem = problem._replace(criterion=replace(problem.criterion, **changes))
        rule = RoundRule(self.stopping, audience, places, old.iterations, rough)
        loop = self._replace(stopping=rule, callbacks=(rule.show,), history=False)
        changes = {"held": None if rough else now.held, "blur": now.blur}
        smooth = problem._replace(criterion=replace(problem.criterion, **changes))
        found = Loop.run(loop, smooth, old.x, _places(faults), faults, not rough)

        point = problem.evaluate(select(finite(found.value), found.x, old.x))
        length = larger(problem.manifold.length_scale(point.x), now.floors.length)
        problem = problem._replace(length=length)
        gain, tolerance = abs(rule.first_value - found.value), self._tolerance(problem)
        now, stuck = after_round(problem, now, found, point, gain, tolerance)
        if not rough and any_true(stuck):
            now = select(stuck, restarted(problem, now, point), now)

        x, running = now.outcome.x, now.outcome.status == RUNNING
        far = ambient_norm(x - old.x, ndim) > FAR_MOVE * ambient_norm(old.x, ndim)
        far = far | (gain > FAR_MOVE * now.balance.reach)
        stale = running & far & (length > now.floors.length)
        return now._replace(balance=on_rows(stale, balance_at, now.balance, problem, x))


def _places(model: Array) -> Array:
    xp = namespace(model)
    return xp.arange(model.shape[0], device=model.device) if model.ndim else 0 * model

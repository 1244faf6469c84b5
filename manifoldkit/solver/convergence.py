"""What "converged" means: no point nearby is better.

A small gradient only nominates a point, since it cannot see a slope behind a stiffer
direction. Where there is any doubt, the judge tries to do better with second-order
steps, and the point has converged once such an attempt fails. The same steps take over
from a stepper that stalls or crawls.
"""

import math
from functools import cache
from typing import Any, NamedTuple, Self

from manifoldkit.arrays import (
    Array,
    all_true,
    ambient_norm,
    any_true,
    filled,
    larger,
    namespace,
    select,
    smaller,
)
from manifoldkit.manifolds.points import dimension_of
from manifoldkit.problem import Point, Problem, on_rows
from manifoldkit.result import Status
from manifoldkit.solver import doubt
from manifoldkit.solver.scales import stated_scale
from manifoldkit.solver.stopping import StoppingRule, relative_tolerance
from manifoldkit.steppers.stepper import Stepper

# Attempts take over after about as many steps as they will cost themselves.
USUAL_STEPS, STEPS_A_DIMENSION = 40, 10
# A stepper with a model of its own gets so many times those, as its steps are as good.
MODELLED_PATIENCE = 3
# Up to this dimension, a few whole Hessians cost less than the hundreds of steps that
# an ill-conditioned problem would need.
SMALL_DIMENSION = 100
# Second-order steps that gain less than this share in as many again will never arrive.
CREEP = 1e-2
# In place of a date for attempts: the last one has led to a point that it vouches for.
ARRIVED = -1


class Verdict(NamedTuple):
    """The judge's findings on each problem; None where there are none on any.

    Attributes:
        converged: No point nearby is better.
        ended: The status code of a problem that cannot go on, else 0.
        improved: An attempt has succeeded, and stands for the next step.
        better: The points that the attempts found, and the current ones for the rest.
    """

    converged: Array
    ended: Array | None = None
    improved: Array | None = None
    better: Point | None = None


class Judge(NamedTuple):
    """What is kept about each problem from one iteration to the next.

    Attributes:
        tolerance: The relative tolerance; 0 if the rule has only an absolute one.
        finishes: Attempts may take over from the stepper.
        chosen: The starts are neither random nor the criterion's own.
        cheap: Attempts cost little enough to be made for ill-conditioning alone.
        start: The starts.
        faults: The status code of each problem that must not run, else 0.
        due: The iteration from which attempts replace the stepper's steps.
        radius: How far the next attempt trusts its model, relative to the point.
        stiffness: The curvature along the first step, and infinity once a far flatter
            one was met. None if the criterion states its scale.
        mark: The value and the gradient norm when the iterations last doubled.
    """

    tolerance: float
    finishes: bool
    chosen: bool
    cheap: bool
    start: Array
    faults: Array
    due: Array
    radius: Array
    stiffness: Array | None
    mark: tuple[Array, Array]

    @classmethod
    def at_start(
        cls,
        problem: Problem,
        point: Point,
        stepper: Stepper,
        stopping: StoppingRule,
        chosen: bool,
        faults: Array,
    ) -> Self:
        """Return the judge of a run that begins at `point`."""
        value, dimension = point.value, dimension_of(problem.manifold)
        due = (
            USUAL_STEPS + STEPS_A_DIMENSION * dimension if stepper.finish else math.inf
        )
        measured = stated_scale(problem, point) is None
        modelled = stepper._remaining(None) is not None
        return cls(
            tolerance=relative_tolerance(stopping, problem.epsilon),
            finishes=stepper.finish,
            chosen=chosen,
            cheap=measured and dimension <= SMALL_DIMENSION and not modelled,
            start=point.x,
            faults=faults,
            due=filled(value, MODELLED_PATIENCE * due if modelled else due),
            radius=filled(value, 0.5),
            stiffness=filled(value, 0) if measured else None,
            mark=(value, point.gradient_norm),
        )

    def examine(
        self,
        problem: Problem,
        point: Point,
        previous: Any,
        stalled: Array,
        remaining: Array | None,
        iteration: int,
    ) -> tuple[Self, Verdict]:
        """Judge the points, and make an attempt on those that call for one.

        `remaining` is what the stepper's own model has left, which outranks the gradient.
        """
        stated, norm = stated_scale(problem, point), point.gradient_norm
        vouched = not (stated is None and remaining is None)
        if not self.tolerance:
            small = filled(stalled, False)
        elif remaining is not None:
            small = remaining < self.tolerance
        elif stated is None:
            small = norm <= self.tolerance * problem.gradient_scale
        else:
            small = norm < self.tolerance * stated
        if problem.hooks.rounding and problem.hooks.precondition:
            small = small | doubt.gain_is_rounding(problem, point, ~small)
        alarm = small | stalled | (self.due <= iteration)
        flatter = None
        sampled = self.cheap and (1 < iteration < 16 or iteration % 4 == 2)
        # A far flatter direction can only hold a gradient that is far smaller.
        if sampled and any_true(low := norm < 1e-2 * problem.gradient_scale):
            flatter = low & doubt.far_flatter(problem, point, previous, self.stiffness)
            alarm = alarm | flatter
        reviewed = iteration % 8 == 0 or iteration == 1
        if not (reviewed or any_true(alarm)):
            return self, Verdict(small)

        judge, ended = self, None
        if iteration == 0 and any_true(self.faults != 0):
            ended, small = self.faults, small & (self.faults == 0)
        if iteration == 1 and self.stiffness is not None:
            judge = self._replace(
                stiffness=doubt.last_curvature(problem, point, previous)
            )
        if flatter is not None and any_true(flatter):
            judge = self._after_flat_step(flatter, small)
        if iteration >= 8 and iteration.bit_count() == 1:
            judge, idle = judge._after_doubling(problem, point, stalled, iteration)
            stalled = idle if remaining is None else stalled
        converged = small
        if (not vouched or self.chosen) and any_true(small):
            judge, converged = judge._confirm(
                problem, point, previous, small, vouched, iteration
            )
        if self.tolerance:
            converged = converged | (judge.due == ARRIVED)
        asked = select(
            converged, filled(small, False), stalled | (judge.due <= iteration)
        )
        asked = asked & (norm >= 0)  # An estimate waits for an exact point.
        watched = (reviewed and iteration > 8) or (iteration and any_true(asked))
        if watched and any_true(runaway := self._unbounded(problem, point)):
            ended = _code(runaway, Status.UNBOUNDED, filled(self.faults, 0))
            converged, asked = converged & ~runaway, asked & ~runaway
        if iteration.bit_count() == 1 and any_true(asked):
            creeping = asked & self._creeps(problem, point, iteration)
            if any_true(creeping):
                ended = filled(self.faults, 0) if ended is None else ended
                ended, asked = _code(creeping, Status.STALLED, ended), asked & ~creeping
        if not any_true(asked):
            return judge, Verdict(converged, ended)
        return judge._attempt(problem, point, asked, Verdict(converged, ended))

    def _attempt(
        self, problem: Problem, point: Point, asked: Array, verdict: Verdict
    ) -> tuple[Self, Verdict]:
        """Add to a verdict what comes of attempts on the problems `asked`."""
        converged, ended, *_ = verdict
        ended = filled(self.faults, 0) if ended is None else ended
        if not (self.finishes or self.tolerance):
            return self, Verdict(converged, _code(asked, Status.STALLED, ended))
        # Most solves make no attempt, and need not import it.
        from manifoldkit.solver.attempt import Attempt, attempt

        nowhere = filled(asked, False)
        untried = Attempt(point, nowhere, nowhere, self.radius)
        given = point, self.start, self.radius, self.tolerance
        found = on_rows(asked, attempt, untried, problem, *given)
        improved = found.improved
        if not self.finishes:
            # Such a stepper is helped only to what it would have claimed itself.
            nearly = point.gradient_norm < self.tolerance**0.5 * problem.gradient_scale
            improved = improved & (nearly | (self.due < math.inf))
        if self.tolerance:
            converged = converged | (found.settled & ~found.improved)
        ended = _code(asked & ~improved, Status.STALLED, ended)
        due = select(improved, filled(self.due, 0), self.due)
        due = select(improved & found.settled, filled(due, ARRIVED), due)
        judge = self._replace(due=due, radius=found.radius)
        if not any_true(improved):
            return judge, Verdict(converged, ended)
        return judge, Verdict(converged, ended, improved, found.point)

    def _after_flat_step(self, flatter: Array, small: Array) -> Self:
        """Call in attempts: now, or for a stepper that runs as it is, when it is done."""
        called = flatter if self.finishes else flatter & small
        return self._replace(
            stiffness=select(flatter, filled(self.due, math.inf), self.stiffness),
            due=select(called & (self.due > 0), filled(self.due, 0), self.due),
        )

    def _confirm(
        self,
        problem: Problem,
        point: Point,
        previous: doubt.Previous | None,
        small: Array,
        vouched: bool,
        iteration: int,
    ) -> tuple[Self, Array]:
        """Tell which small gradients are beyond doubt, and set a date for the others."""
        if previous is None:
            sure, hopeful = filled(small, False), filled(small, False)
        elif vouched:
            sure, hopeful = small, filled(small, False)
        else:
            sure, hopeful = doubt.assess(
                problem,
                point,
                previous,
                self.start,
                self.stiffness,
                small & (self.due > 0),
                self.tolerance,
            )
        if self.chosen and any_true(sure):
            sure = sure & ~doubt.keeps_symmetry(problem, self.start, point)
        if all_true(sure):
            return self, sure
        now, later = filled(self.due, iteration), filled(self.due, 2 * iteration + 3)
        due = select(
            small & ~sure, smaller(select(hopeful, later, now), self.due), self.due
        )
        return self._replace(due=due), sure

    def _after_doubling(
        self, problem: Problem, point: Point, stalled: Array, iteration: int
    ) -> tuple[Self, Array]:
        """Act on what the later half of the steps has gained."""
        (old_value, old_norm), norm, due = self.mark, point.gradient_norm, self.due
        if iteration > 8 and any_true(slow := norm > 0.1 * old_norm):
            # Steps that only wander in rounding are as good as none.
            level = abs(point.value - old_value) <= problem.noise(point)
            stalled = stalled | (level & (norm > 0.9 * old_norm) & (due > 0))
            explored = 2 * iteration >= dimension_of(problem.manifold)
            if self.cheap and self.finishes and explored:
                # A gradient that is small, yet does not fall, lies in a narrow valley.
                narrow = slow & (due > 0) & (norm < 1e-2 * problem.gradient_scale)
                due = select(narrow, filled(due, 0), due)
        return self._replace(mark=(point.value, norm), due=due), stalled

    def _creeps(self, problem: Problem, point: Point, iteration: int) -> Array:
        """Tell where attempts, for half of all steps, have only crept along an edge."""
        usual = USUAL_STEPS + STEPS_A_DIMENSION * dimension_of(problem.manifold)
        if problem.traits.embedded or iteration < 2 * usual or not self.finishes:
            return filled(self.due < 0, False)
        return self.mark[0] - point.value < CREEP * abs(point.value)

    def _unbounded(self, problem: Problem, point: Point) -> Array:
        """Tell where falling values have led beyond any change of units."""
        ndim, value = point.value.ndim, point.value
        beyond = _beyond_units(namespace(value), value.dtype)
        size = larger(ambient_norm(self.start, ndim), filled(value, 1))
        # At a stationary start whose value is 0, nothing tells the value's unit.
        unit = larger(problem.gradient_scale * problem.length, abs(self.mark[0]))
        far = ambient_norm(point.x, ndim) / beyond > size
        deep = (unit > 0) & ((self.mark[0] - value) / beyond / beyond > unit)
        return (far & (value < self.mark[0])) | deep


@cache
def _beyond_units(xp: Any, dtype: Any) -> float:
    """Return a factor too large to be a change of units: 9e46, or 3e15 in single."""
    numbers = xp.finfo(dtype)
    return min(float(numbers.eps) ** -3, float(numbers.max) ** 0.4)


def _code(mask: Array, status: Status, codes: Array) -> Array:
    return select(mask, filled(codes, int(status)), codes)

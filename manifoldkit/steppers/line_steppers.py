"""Steppers that pick a direction, then search the curve along it."""

import math
from typing import ClassVar, NamedTuple

import attrs

from manifoldkit._support import validators
from manifoldkit.arrays import (
    Array,
    Tree,
    all_true,
    filled,
    finite,
    scale,
    select,
    smaller,
)
from manifoldkit.linesearch import Line, StepsizeRule, Wolfe
from manifoldkit.linesearch.line import Ray
from manifoldkit.problem import Point, Problem
from manifoldkit.steppers.lbfgs import LBFGS
from manifoldkit.steppers.stepper import Direction, Move, Stepper


class _Memory(NamedTuple):
    direction: Tree = None
    stepsize: Tree = None
    # The last step times its slope, from which the next first trial is guessed.
    gain: Array = None
    failed: Array = None


@attrs.frozen(eq=False)
class LineStepper(Stepper):
    """A direction and a step-size rule, joined by a curve that subclasses choose.

    `finish` is on by default for L-BFGS with Wolfe steps. Other pairs are mostly chosen
    to be studied or compared, so they run as they are.
    """

    direction: Direction = attrs.field(
        factory=LBFGS, validator=validators.part(Direction)
    )
    stepsize: StepsizeRule = attrs.field(
        factory=Wolfe, validator=validators.part(StepsizeRule)
    )

    finish: bool = attrs.field(kw_only=True)

    follows_geodesics: ClassVar[bool]

    @finish.default
    def _is_the_usual_pair(self) -> bool:
        return type(self.direction) is LBFGS and type(self.stepsize) is Wolfe

    def step(
        self, problem: Problem, point: Point, memory: Tree
    ) -> tuple[Point, Tree, Array]:
        memory = memory or _Memory()
        direction, learned = self.direction.choose(problem, point, memory.direction)
        ray, line = self._line(problem, point, direction, memory.gain)
        t, remembered = self.stepsize.choose(line, memory.stepsize)
        if not hasattr(t, "ndim") or t.ndim < line.value.ndim:
            t = t * filled(line.value, 1)
        end, velocity, slope = ray.reach(t)
        moved = (t > line.least_step) & finite(end.value + slope)
        if all_true(moved):
            failed = stalled = filled(moved, False)
        else:
            # A direction starts afresh after a failure, so only a second one is final.
            failed = ~moved
            stalled = failed & (moved if memory.failed is None else memory.failed)
            stay = point, scale(filled(t, 0), point.gradient), filled(t, 0)
            end, velocity, t = select(moved, (end, velocity, t), stay)
        learned = self.direction.learn(problem, Move(point, end, t, velocity), learned)
        return end, _Memory(learned, remembered, t * line.slope, failed), stalled

    def _line(
        self, problem: Problem, point: Point, direction: Array, gain: Array
    ) -> tuple[Ray, Line]:
        slope = problem.manifold.inner(point.x, point.gradient, direction)
        most = 0 if self.stepsize.searches else math.inf
        descends = (slope < most) & (slope > -math.inf)
        if not all_true(descends):
            steepest = scale(problem.length / problem.gradient_scale, -point.gradient)
            direction = select(descends, direction, steepest)
            slope = problem.manifold.inner(point.x, point.gradient, direction)
        speed, guess = problem.manifold.norm(point.x, direction), filled(slope, 1)
        if not self.direction.unit_step:
            share = smaller(point.gradient_norm / problem.gradient_scale, 0.5 * guess)
            guess = share * problem.length / speed
            guess = guess if gain is None else select(gain < 0, gain / slope, guess)
        ray = Ray(problem, point, direction, self.follows_geodesics)
        return ray, Line(ray, slope, speed, guess, self.direction.accuracy)


class GeodesicStepper(LineStepper):
    """Step along geodesics, with any `direction` (L-BFGS) and `stepsize` (Wolfe)."""

    follows_geodesics = True


class RetractionStepper(LineStepper):
    """Step along retractions, with any `direction` (L-BFGS) and `stepsize` (Wolfe)."""

    follows_geodesics = False

"""Steppers that pick a direction, then search the curve along it."""

import math
from typing import ClassVar, NamedTuple

import attrs

from manifoldkit import validators
from manifoldkit.arrays import (
    Array,
    Tree,
    all_true,
    filled,
    finite,
    larger,
    scale,
    select,
    smaller,
)
from manifoldkit.linesearch import Line, StepsizeRule, Wolfe
from manifoldkit.problem import Point, Problem
from manifoldkit.steppers.base import Direction, Move, Stepper
from manifoldkit.steppers.lbfgs import LBFGS


class _Memory(NamedTuple):
    direction: Tree = None
    stepsize: Tree = None
    # The last step times its slope, from which the next first trial is guessed.
    gain: Array = None
    failed: Array = None
    noise: Array = None


@attrs.frozen(eq=False)
class LineStepper(Stepper):
    """A direction and a step-size rule, joined by a curve that subclasses choose."""

    direction: Direction = attrs.field(
        factory=LBFGS, validator=validators.part(Direction)
    )
    stepsize: StepsizeRule = attrs.field(
        factory=Wolfe, validator=validators.part(StepsizeRule)
    )

    follows_geodesics: ClassVar[bool]

    def step(
        self, problem: Problem, point: Point, memory: Tree
    ) -> tuple[Point, Tree, Array]:
        memory = memory or _Memory()
        direction, learned = self.direction.choose(problem, point, memory.direction)
        line = self._line(problem, point, direction, memory.gain)
        if memory.noise is not None:
            line.noise = larger(line.noise, memory.noise)
        t, remembered = self.stepsize.choose(line, memory.stepsize)
        if not hasattr(t, "ndim") or t.ndim < line.value.ndim:
            t = t * filled(line.value, 1)
        end, velocity, slope = line.reach(t)
        moved = (t > line.least_step) & finite(end.value + slope)
        noise = memory.noise
        if all_true(moved):
            failed = stalled = filled(moved, False)
        else:
            # A direction starts afresh after a failure, so only a second one is final.
            failed = ~moved
            stalled = failed & (moved if memory.failed is None else memory.failed)
            stay = point, scale(filled(t, 0), point.gradient), filled(t, 0)
            end, velocity, t = select(moved, (end, velocity, t), stay)
            # Rounding may have hidden the decrease, so trust the slopes more from now on.
            noise = filled(t, 0) if noise is None else noise
            noise = select(moved, noise, problem.worst_noise(point))
        learned = self.direction.learn(problem, Move(point, end, t, velocity), learned)
        return end, _Memory(learned, remembered, t * line.slope, failed, noise), stalled

    def _line(
        self, problem: Problem, point: Point, direction: Array, gain: Array
    ) -> Line:
        slope = problem.manifold.inner(point.x, point.gradient, direction)
        descends = (slope < 0) & (slope > -math.inf)
        if not all_true(descends):
            steepest = scale(problem.length / problem.gradient_scale, -point.gradient)
            direction = select(descends, direction, steepest)
            slope = problem.manifold.inner(point.x, point.gradient, direction)
        accuracy = self.direction.accuracy
        t = filled(slope, 1)
        line = Line(
            problem, point, direction, slope, t, accuracy, self.follows_geodesics
        )
        if not self.direction.unit_step:
            share = smaller(
                point.gradient_norm / problem.gradient_scale, filled(t, 0.5)
            )
            t = share * problem.length / line.speed
            line.initial_step = t if gain is None else select(gain < 0, gain / slope, t)
        return line


class GeodesicStepper(LineStepper):
    """Step along geodesics, with any `direction` (L-BFGS) and `stepsize` (Wolfe)."""

    follows_geodesics = True


class RetractionStepper(LineStepper):
    """Step along retractions, with any `direction` (L-BFGS) and `stepsize` (Wolfe)."""

    follows_geodesics = False

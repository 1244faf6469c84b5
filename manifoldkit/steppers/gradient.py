"""Directions made of the gradient and at most the last direction."""

from typing import ClassVar

import attrs

from manifoldkit.arrays import (
    Array,
    Tree,
    filled,
    larger,
    ratio,
    scale,
    select,
    smaller,
)
from manifoldkit.problem import Point, Problem
from manifoldkit.steppers.preconditioning import precondition, refresh
from manifoldkit.steppers.stepper import Direction, Move


@attrs.frozen(eq=False)
class SteepestDirection(Direction):
    """Follow the gradient.

    Attributes:
        preconditioned: Use the criterion's preconditioner, if it offers one.
    """

    preconditioned: bool = True

    def choose(
        self, problem: Problem, point: Point, memory: Tree
    ) -> tuple[Array, Tree]:
        preconditioner = (
            refresh(problem, point, memory) if self.preconditioned else None
        )
        return -precondition(
            problem, point, point.gradient, preconditioner
        ), preconditioner


@attrs.frozen(eq=False)
class ConjugateGradient(Direction):
    """Conjugate gradients, with the lesser of the Hestenes–Stiefel and Dai–Yuan weights.

    Attributes:
        preconditioned: Use the criterion's preconditioner, if it offers one.
    """

    preconditioned: bool = True

    accuracy: ClassVar[float] = 0.1

    def choose(
        self, problem: Problem, point: Point, memory: Tree
    ) -> tuple[Array, Tree]:
        preconditioner, last = memory or (None, None)
        if self.preconditioned:
            preconditioner = refresh(problem, point, preconditioner)
        uphill = precondition(problem, point, point.gradient, preconditioner)
        if last is None:
            return -uphill, (preconditioner, None)
        inner, x, gradient = problem.manifold.inner, point.x, point.gradient
        previous, change = last
        steepest_slope = inner(x, uphill, gradient)
        weight = smaller(inner(x, uphill, change), steepest_slope)
        weight = larger(ratio(weight, inner(x, previous, change)), filled(weight, 0))
        # After a rough search the last direction can cancel the descent: restart.
        descends = weight * inner(x, previous, gradient) < 0.9 * steepest_slope
        weight = select(descends, weight, filled(weight, 0))
        return scale(weight, previous) - uphill, (preconditioner, None)

    def learn(self, problem: Problem, move: Move, memory: Tree) -> Tree:
        manifold, start, end = problem.manifold, move.start, move.end
        change = end.gradient - manifold.transport(start.x, end.x, start.gradient)
        previous = (
            manifold.project(end.x, move.velocity)
            if problem.traits.embedded
            else move.velocity
        )
        moved = select(move.t > 0, filled(move.t, 1), filled(move.t, 0))
        return memory[0], (scale(moved, previous), change)

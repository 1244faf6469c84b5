"""Directions made of the gradient and at most the last direction."""

from typing import ClassVar, NamedTuple

import attrs

from manifoldkit._support.validators import check_choice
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


class _LastStep(NamedTuple):
    """The direction d and the gradient's change y, carried to the new point.

    `size` is ⟨g, Pg⟩ and `descent` is −⟨g, d⟩, both at the point that was left.
    """

    size: Array
    descent: Array
    direction: Array = None
    change: Array = None


BETAS = (
    "hybrid",
    "fletcher-reeves",
    "polak-ribiere",
    "hestenes-stiefel",
    "dai-yuan",
    "hager-zhang",
    "liu-storey",
)


@attrs.frozen(eq=False)
class ConjugateGradient(Direction):
    """Conjugate gradients: the new direction is −g + βd.

    A negative β is replaced by 0, except in Hager and Zhang's rule, and so is one that
    would cancel the descent.

    Attributes:
        preconditioned: Use the criterion's preconditioner, if it offers one.
        beta: With y the gradient's change and g₀ the last gradient, "fletcher-reeves" is
            ‖g‖²/‖g₀‖², "polak-ribiere" ⟨g, y⟩/‖g₀‖², "hestenes-stiefel" ⟨g, y⟩/⟨d, y⟩,
            "dai-yuan" ‖g‖²/⟨d, y⟩, "liu-storey" −⟨g, y⟩/⟨d, g₀⟩, and "hager-zhang"
            ⟨g, y − 2d‖y‖²/⟨d, y⟩⟩/⟨d, y⟩. "hybrid" is the lesser of "hestenes-stiefel"
            and "dai-yuan".
    """

    preconditioned: bool = True
    beta: str = attrs.field(
        default="hybrid",
        kw_only=True,
        validator=lambda _, field, value: check_choice(field.name, value, BETAS),
    )

    accuracy: ClassVar[float] = 0.1

    def choose(
        self, problem: Problem, point: Point, memory: Tree
    ) -> tuple[Array, Tree]:
        preconditioner, last = memory or (None, None)
        if self.preconditioned:
            preconditioner = refresh(problem, point, preconditioner)
        inner, x, gradient = problem.manifold.inner, point.x, point.gradient
        uphill = precondition(problem, point, gradient, preconditioner)
        size = inner(x, uphill, gradient)
        if last is None:
            return -uphill, (preconditioner, _LastStep(size, size))
        slope = inner(x, last.direction, gradient)
        curvature, turn = (
            inner(x, last.direction, last.change),
            inner(x, uphill, last.change),
        )
        if self.beta == "hager-zhang":
            image = precondition(problem, point, last.change, preconditioner)
            excess = 2 * slope * ratio(inner(x, image, last.change), curvature)
            weight = ratio(turn - excess, curvature)
        else:
            weight = ratio(*self._fraction(size, turn, curvature, last))
            weight = larger(weight, filled(weight, 0))
        # After a rough search the last direction can cancel the descent: restart.
        descends = (weight * slope < 0.9 * size) & (curvature != 0)
        weight = select(descends, weight, filled(weight, 0))
        this = _LastStep(size, size - weight * slope)
        return scale(weight, last.direction) - uphill, (preconditioner, this)

    def _fraction(
        self, size: Array, turn: Array, curvature: Array, last: _LastStep
    ) -> tuple[Array, Array]:
        if self.beta == "hybrid":
            return smaller(turn, size), curvature
        return {
            "fletcher-reeves": (size, last.size),
            "polak-ribiere": (turn, last.size),
            "hestenes-stiefel": (turn, curvature),
            "dai-yuan": (size, curvature),
            "liu-storey": (turn, last.descent),
        }[self.beta]

    def learn(self, problem: Problem, move: Move, memory: Tree) -> Tree:
        manifold, start, end = problem.manifold, move.start, move.end
        change = end.gradient - manifold.transport(start.x, end.x, start.gradient)
        previous = (
            manifold.project(end.x, move.velocity)
            if problem.traits.embedded
            else move.velocity
        )
        moved = select(move.t > 0, filled(move.t, 1), filled(move.t, 0))
        preconditioner, last = memory
        return preconditioner, last._replace(
            direction=scale(moved, previous), change=change
        )

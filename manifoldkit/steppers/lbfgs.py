"""The default direction."""

from typing import ClassVar, NamedTuple

import attrs

from manifoldkit import validators
from manifoldkit.arrays import Array, Tree, all_true, filled, scale, select, stretch
from manifoldkit.criteria.base import Criterion
from manifoldkit.problem import Point, Problem
from manifoldkit.steppers.base import Direction, Move
from manifoldkit.steppers.preconditioning import Preconditioner, refresh, retain


class _Memory(NamedTuple):
    # Newest first: a step, the gradient's change, and 1 / their product (0 if unusable).
    pairs: tuple[tuple[Array, Array, Array], ...]
    gain: Array
    preconditioner: Preconditioner | None


@attrs.frozen(eq=False)
class LBFGS(Direction):
    """Limited-memory BFGS, by the two-loop recursion.

    Attributes:
        memory: The number of past steps from which the curvature is estimated. By
            default 4, or as many as the criterion's preconditioner leaves use for.
        preconditioned: Start from the criterion's preconditioner, if it offers one.
    """

    memory: int | None = attrs.field(
        default=None, validator=attrs.validators.optional(validators.count())
    )
    preconditioned: bool = True

    unit_step: ClassVar[bool] = True
    accuracy: ClassVar[float] = 0.9

    def choose(
        self, problem: Problem, point: Point, memory: Tree
    ) -> tuple[Array, Tree]:
        pairs, gain, preconditioner = memory or ((), None, None)
        if self.preconditioned:
            preconditioner = refresh(problem, point, preconditioner)
        inner, x = problem.manifold.inner, point.x
        # `v` is changed in place, which on large points is up to three times quicker.
        v = -point.gradient
        weights = []
        for step, change, reciprocal in pairs:
            weights.append(reciprocal * inner(x, step, v))
            v -= scale(weights[-1], change)
        if preconditioner is not None:
            v = 1.0 * problem.criterion.precondition(x, v, preconditioner.arrays)
        else:
            if gain is None:
                gain = problem.length / problem.gradient_scale
            v = scale(gain, v)
        for step, change, reciprocal in reversed(pairs):
            v += scale(weights.pop() - reciprocal * inner(x, change, v), step)
        # The oldest pair goes now, so that it takes no memory during the search.
        kept = _Memory(
            pairs[: self._length(problem) - 1], gain, retain(problem, preconditioner)
        )
        return problem.manifold.project(x, v), kept

    def learn(self, problem: Problem, move: Move, memory: Tree) -> Tree:
        pairs, gain, preconditioner = memory
        manifold, x, y = problem.manifold, move.start.x, move.end.x
        gradient = move.start.gradient
        if not manifold.embedded:
            gradient = manifold.transport(x, y, gradient)
            pairs = tuple(
                (manifold.transport(x, y, s), manifold.transport(x, y, c), reciprocal)
                for s, c, reciprocal in pairs
            )
        step, change = stretch(move.t, move.velocity), move.end.gradient - gradient
        curvature = manifold.inner(y, step, change)
        convex, moved, zero = curvature > 0, move.t > 0, filled(curvature, 0)
        if not all_true(moved):
            pairs = tuple((s, c, select(moved, r, zero)) for s, c, r in pairs)
        if preconditioner is None:
            gain = select(convex, curvature / manifold.inner(y, change, change), gain)
        pair = step, change, select(convex, 1 / curvature, zero)
        return _Memory((pair, *pairs), gain, preconditioner)

    def _length(self, problem: Problem) -> int:
        advised = problem.criterion if self.preconditioned else Criterion
        return self.memory or advised.curvature_memory

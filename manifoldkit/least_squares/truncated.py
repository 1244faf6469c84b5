"""Gauss–Newton steps on large points, from products with the Jacobian alone."""

from typing import Any

import attrs

from manifoldkit._support.batching import nested
from manifoldkit.arrays import Array, Tree, all_true, filled
from manifoldkit.criteria.answers import alike
from manifoldkit.criteria.array_function import row_packing
from manifoldkit.criteria.criterion import Criterion, Evaluation
from manifoldkit.manifolds.traits import embed
from manifoldkit.problem import Point, Problem
from manifoldkit.steppers.preconditioning import precondition
from manifoldkit.steppers.trust_region import TrustRegionStepper


def is_linearizable(problem: Problem, point: Point) -> bool:
    """Tell whether the sum is minimised, and J can multiply what tangents stand for."""
    x, v = point.x, point.gradient
    minimised = all_true(filled(point.value, 1) * problem.factor > 0)
    return minimised and alike(v, x) and alike(embed(problem.manifold, x, v), x)


def truncated_step(
    problem: Problem, point: Point, memory: Tree
) -> tuple[Point, Tree, Array]:
    """Take a trust-region step with 2JᴴJ for the Euclidean Hessian."""
    hooks = problem.hooks._replace(hessian=True)
    problem = problem._replace(criterion=_Linearized(problem.criterion), hooks=hooks)
    if not hooks.precondition:
        return TrustRegionStepper().step(problem, point, memory)
    # In a flat space each entry may have its own unit, so only the value is a measure.
    problem = problem._replace(gradient_scale=point.value / problem.length)
    memory = memory or (4 * point.value, None)
    end, memory, stalled = TrustRegionStepper().step(problem, point, memory)
    uphill = precondition(problem, end, end.gradient, memory[1])
    promise = problem.manifold.inner(end.x, end.gradient, uphill)
    level = (promise <= 100 * problem.epsilon * end.value) | (end.value >= point.value)
    return end, memory, stalled | level


@attrs.frozen(eq=False, slots=False)
class _Linearized(Criterion):
    """A sum of squares with 2JᴴJ for its Hessian."""

    whole: Any = nested()

    def evaluate(self, x: Array) -> Evaluation:
        return self.whole.evaluate(x)

    def hessian(self, x: Array, v: Array, shared: Tree = None) -> Array:
        row = self.whole.images(x, shared, [v])[..., 0]
        image = row_packing(shared.residuals, row.ndim - 1).unpack(2 * row)
        return self.whole.pull_back(x, shared, image)

    def preconditioner(self, x: Array, shared: Tree = None) -> Tree:
        return self.whole.preconditioner(x, shared)

    def precondition(self, x: Array, v: Array, preconditioner: Tree) -> Array:
        return self.whole.precondition(x, v, preconditioner)

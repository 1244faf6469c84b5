"""The stepper that uses second derivatives."""

import attrs

from manifoldkit._support import validators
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
from manifoldkit.linesearch.bracket import find_flat_point
from manifoldkit.linesearch.line import Line, Ray
from manifoldkit.problem import Point, Problem
from manifoldkit.steppers.preconditioning import refresh
from manifoldkit.steppers.stepper import Stepper
from manifoldkit.steppers.truncated_cg import Proposal, Quadratic, minimize_quadratic


@attrs.frozen(eq=False)
class TrustRegionStepper(Stepper):
    """Minimise a quadratic model within a radius, by truncated conjugate gradients.

    This is the method of Absil, Baker and Gallivan (2007). Without a Hessian from the
    criterion, gradients are differenced. A step that the value does not bear out is
    searched along instead of thrown away, so every iteration moves.

    Attributes:
        initial_radius: The first step's greatest length, as a share of the manifold's
            `length_scale`.
        max_inner_iterations: The most Hessian products in one step.
        preconditioned: Use the criterion's preconditioner, if it offers one. It then
            shapes the region too.
        finish: Where it stalls or crawls, go on with a model that resolves every scale.
    """

    initial_radius: float = attrs.field(default=0.5, validator=validators.number())
    max_inner_iterations: int = attrs.field(default=500, validator=validators.count())
    preconditioned: bool = True
    finish: bool = attrs.field(default=True, kw_only=True)

    def step(
        self, problem: Problem, point: Point, memory: Tree
    ) -> tuple[Point, Tree, Array]:
        limit, preconditioner = memory or (None, None)
        if self.preconditioned:
            preconditioner = refresh(problem, point, preconditioner)
        proposal, limit = self._propose(
            Quadratic(problem, point, preconditioner), limit
        )
        slope = problem.manifold.inner(point.x, point.gradient, proposal.step)
        ray = Ray(problem, point, proposal.step)
        speed = problem.manifold.norm(point.x, proposal.step)
        line = Line(ray, slope, speed, filled(slope, 1), 0.9)
        t, agreement = _try(line, proposal.decrease)
        end, _, slope = ray.reach(t)
        moved = (t > line.least_step) & finite(end.value + slope)
        # Sizes are squares: these factors double, keep and halve a radius.
        size = t * t * proposal.size
        limit = select(agreement > 0.75, larger(4 * size, limit), limit)
        limit = select(agreement > 0.25, limit, select(t == 1, size / 4, size))
        return select(moved, end, point), (limit, preconditioner), ~moved

    def _propose(self, model: Quadratic, limit: Array | None) -> tuple[Proposal, Array]:
        problem, point, *_ = model
        manifold, x, gradient = problem.manifold, point.x, point.gradient
        if problem.traits.embedded:
            # No Hessian product could remove a normal part that rounding has left.
            gradient = manifold.project(x, gradient)
        uphill = model.precondition(gradient)
        size = manifold.inner(x, gradient, uphill)
        if limit is None:
            radius = self.initial_radius * problem.length
            limit = size * (radius / manifold.norm(x, uphill)) ** 2
        # A share that falls with the gradient gives superlinear convergence.
        share = (point.gradient_norm / problem.gradient_scale) ** 0.5
        share = smaller(share, filled(share, 0.1))
        proposal = minimize_quadratic(
            model, gradient, uphill, limit, share, self.max_inner_iterations
        )
        descends = manifold.inner(x, gradient, proposal.step) < 0
        if not all_true(descends):
            # Only a faulty Hessian leads uphill; the gradient is still to be trusted.
            t = (limit / size) ** 0.5
            steepest = Proposal(scale(t, -uphill), limit, t * size)
            proposal = select(descends, proposal, steepest)
        return proposal, limit


def _try(line: Line, predicted: Array) -> tuple[Array, Array]:
    """Return the share of the step to take, and the actual over the predicted decrease."""
    t = line.initial_step
    value, slope = line(t)
    actual = line.value - value
    # Where the change drowns in rounding, the mean slope measures it instead.
    actual = select(abs(actual) > line.noise, actual, -0.5 * (line.slope + slope))
    agreement = actual / predicted
    accepted = (agreement > 0.1) & line.improves(t, value, slope, 0.0)
    if all_true(accepted):
        return t, agreement

    def search(t: Array) -> tuple[Array, Array]:
        value, slope = line(t)
        return value, select(accepted, filled(slope, 0), slope)

    found = find_flat_point(line, search, t, decrease=1e-4, flatness=0.9, max_trials=40)
    return found, select(accepted, agreement, filled(agreement, 0))

"""The trust-region subproblem, by the conjugate gradients of Steihaug and Toint."""

from typing import NamedTuple

from manifoldkit.arrays import (
    Array,
    filled,
    finite,
    namespace,
    put,
    rows_where,
    scale,
    select,
    take,
)
from manifoldkit.problem import Point, Problem, problems_at
from manifoldkit.steppers.packing import Packing
from manifoldkit.steppers.preconditioning import Preconditioner, precondition


class Quadratic(NamedTuple):
    """The quadratic ⟨g, v⟩ + ⟨v, Hv⟩/2 at a point, and its preconditioner P.

    The *size* of a step v is ⟨v, P⁻¹v⟩, which has the units of the value.
    """

    problem: Problem
    point: Point
    preconditioner: Preconditioner | None
    diagonal: tuple[Packing, Array] | None = None

    def precondition(self, v: Array) -> Array:
        """Apply P: the criterion's, or the packed `diagonal`, or a multiple of I."""
        problem = self.problem
        if self.diagonal is not None:
            packing, diagonal = self.diagonal
            return packing.unpack(diagonal * packing.pack(v))
        if self.preconditioner is None:
            return scale(problem.length / problem.gradient_scale, v)
        return precondition(problem, self.point, v, self.preconditioner)

    def take(self, rows: Array) -> "Quadratic":
        """Return the problems of a flat batch at `rows`."""
        return Quadratic(problems_at(self.problem, rows), *take(self[1:], rows))


class Proposal(NamedTuple):
    """A step, its size, and the decrease of the model along it."""

    step: Array
    size: Array
    decrease: Array


class _State(NamedTuple):
    proposal: Proposal
    residual: Array
    direction: Array
    # ⟨r, Pr⟩, ⟨direction, P⁻¹ direction⟩ and ⟨step, P⁻¹ direction⟩.
    residual_size: Array
    direction_size: Array
    overlap: Array


def minimize_quadratic(
    model: Quadratic,
    gradient: Array,
    uphill: Array,
    limit: Array,
    share: Array,
    steps: int,
) -> Proposal:
    """Lower the model by a step whose size is at most `limit`.

    `uphill` is the preconditioned `gradient`. The search ends at the limit, after
    `steps` Hessian products, or once only `share` of the gradient is left.
    """
    size = model.problem.manifold.inner(model.point.x, gradient, uphill)
    zero = filled(size, 0)
    start = Proposal(scale(zero, gradient), zero, zero)
    state = _State(start, gradient, -uphill, size, size, zero)
    return _iterate(model, state, limit, share**2 * size, steps)


def _iterate(
    model: Quadratic, state: _State, limit: Array, target: Array, steps: int
) -> Proposal:
    xp, running = namespace(target), state.residual_size > target
    for left in range(steps, 0, -1):
        total = running.shape[0] if running.ndim else 1
        count = int(xp.count_nonzero(running) if running.ndim else running)
        if count == 0:
            break
        if 2 * count <= total:
            rows = rows_where(running)
            part, limit, target = take((state, limit, target), rows)
            rest = _iterate(model.take(rows), part, limit, target, left)
            return put(state.proposal, running, rest)
        advanced, inside = _advance(model, state, limit)
        state = advanced if count == total else select(running, advanced, state)
        running = running & inside & (state.residual_size > target)
    return state.proposal


def _advance(model: Quadratic, state: _State, limit: Array) -> tuple[_State, Array]:
    """Take one step of conjugate gradients, and tell who stays inside the region."""
    inner, x = model.problem.manifold.inner, model.point.x
    (step, size, decrease), residual, direction, previous, reach, overlap = state
    product = model.problem.hessian(model.point, direction)
    curvature = inner(x, direction, product)
    # Where differences leave the criterion's domain, the model is taken as linear.
    curvature = select(finite(curvature), curvature, filled(curvature, 0))
    lean, room = overlap / reach, abs(limit - size) / reach
    to_edge = room / (lean + (lean * lean + room) ** 0.5)
    inside = curvature * to_edge > previous
    t = select(inside, previous / curvature, to_edge)
    proposal = Proposal(
        step + scale(t, direction),
        select(inside, size + t * (2 * overlap + t * reach), limit),
        decrease + t * (previous - 0.5 * t * curvature),
    )
    residual = residual + scale(t, product)
    uphill = model.precondition(residual)
    current = inner(x, residual, uphill)
    weight = current / previous
    direction = scale(weight, direction) - uphill
    sizes = current, current + weight * weight * reach, weight * (overlap + t * reach)
    return _State(proposal, residual, direction, *sizes), inside

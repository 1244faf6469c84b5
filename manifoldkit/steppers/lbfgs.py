"""The default direction."""

from typing import ClassVar, NamedTuple

import attrs
import numpy as np

from manifoldkit._support import validators
from manifoldkit.arrays import (
    Array,
    Tree,
    all_true,
    assign,
    filled,
    matvec,
    namespace,
    scale,
    select,
    stretch,
)
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.problem import Point, Problem
from manifoldkit.steppers.packing import (
    Packing,
    inner_products,
    packing_for,
    rows_in_use,
)
from manifoldkit.steppers.preconditioning import apply, refresh, retain
from manifoldkit.steppers.stepper import Direction, Move

# On points of more real numbers than these, a memory longer than 4, or than 8, costs
# the time that it saves.
SMALL_POINT, TINY_POINT = 8192, 1024
# A memory longer than this gets its room only as the steps come.
FIRST_ROOM = 24
_ALL, _DOT = slice(None), np.ndarray.dot


class _Pairs(NamedTuple):
    """The last steps, and the gradient's changes over them.

    A new pair overwrites the oldest in place, so R is triangular only in order of age.
    """

    packing: Packing
    steps: Array  # S
    changes: Array  # Y
    curvatures: Array  # The diagonal of D.
    inverse: Array  # R⁻¹, whose row and column are 0 for an unusable pair.
    slopes: Array  # S times the gradient at the last choice of a direction.


@attrs.frozen(eq=False)
class LBFGS(Direction):
    """Limited-memory BFGS, in the compact form of Byrd, Nocedal and Schnabel (1994).

    With past steps as the rows of S and the gradient's changes as those of Y, the
    inverse Hessian is VᵀH₀V + SᵀR⁻ᵀDR⁻¹S. Here V = I − YᵀR⁻¹S, and R and D are the
    upper triangle and the diagonal of SYᵀ.

    Attributes:
        memory: The number of past steps from which the curvature is estimated. By
            default up to 14, but 4 on large points or where tangents need transports,
            and with a preconditioner as many as the criterion advises, until a solve
            runs long.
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
        manifold, x = problem.manifold, point.x
        if memory is None:
            gain = problem.length / problem.gradient_scale
            initial = refresh(problem, point, None) if self.preconditioned else None
            if initial is None:
                v = scale(-gain, point.gradient)
            else:
                v = -apply(problem, x, point.gradient, initial)
            v = manifold.project(x, v)
            return v, (None, 0, gain, retain(problem, initial), v)

        pairs, count, gain, initial, reciprocal = memory
        packing, steps, changes, curvatures, inverse, last_slopes = pairs
        gradient = packing.pack(point.gradient)
        times = _DOT if type(steps) is np.ndarray and steps.ndim == 2 else matvec
        slopes = inner_products(problem, x, packing, steps, gradient, count)
        newest = (count - 1) % slopes.shape[-1]
        if count > 1:
            # R's new column Sy is the change of the slopes, and costs no pass over S.
            inverse = assign(inverse, (..., newest, _ALL), 0)
            column = scale(reciprocal, times(inverse, last_slopes - slopes))
            inverse = assign(inverse, (..., newest), column)
        inverse = assign(inverse, (..., newest, newest), reciprocal)
        pairs = _Pairs(packing, steps, changes, curvatures, inverse, slopes)

        weights = times(inverse, slopes)
        v = times(changes.mT, weights)
        v -= gradient
        initial = initial and refresh(problem, point, initial)
        if initial is None:
            v = scale(gain, v)
        else:
            v = packing.pack(apply(problem, x, packing.unpack(v), initial))
            initial = retain(problem, initial)
        weights *= curvatures
        weights += inner_products(problem, x, packing, changes, v, count)
        v = packing.unpack(v - times(steps.mT, times(inverse.mT, weights)))
        v = manifold.project(x, v)
        return v, (pairs, count, gain, initial, v)

    def learn(self, problem: Problem, move: Move, memory: Tree) -> Tree:
        pairs, count, gain, initial, heading = memory
        if initial and not (self.memory or problem.hooks.curvature_memory):
            return None
        manifold, (start, end, t, velocity) = problem.manifold, move
        if pairs is None or FIRST_ROOM <= count == pairs.slopes.shape[-1]:
            pairs = self._with_room(problem, end, pairs, initial is not None)
        elif initial is not None and self.memory is None and _runs_long(pairs, count):
            pairs = LBFGS(8)._with_room(problem, end, pairs, True)
        packing, steps, changes, curvatures, inverse, slopes = pairs
        length, gradient, y = curvatures.shape[-1], start.gradient, end.x
        newest = count % length
        if not problem.traits.plain_tangents:
            gradient = manifold.transport(start.x, y, gradient)
            for i in rows_in_use(problem, steps, count, newest):
                steps = _carried(manifold, move, packing, steps, i)
                changes = _carried(manifold, move, packing, changes, i)
        elif not problem.traits.embedded:
            # The gradients are compared without a transport, and so must the step be.
            velocity = heading
        step, change = stretch(t, velocity), end.gradient - gradient
        curvature = manifold.inner(y, step, change)
        curvatures = assign(curvatures, (..., newest), curvature)
        steps = assign(steps, (..., newest, _ALL), packing.pack(step))
        changes = assign(changes, (..., newest, _ALL), packing.pack(change))
        convex, reciprocal = curvature > 0, 1 / curvature
        if initial is None:
            gain = select(convex, curvature / manifold.inner(y, change, change), gain)
            if not all_true(convex):
                # Without curvature to go by, the step that the search found is the guess.
                gain = select(convex | (t <= 1), gain, t * gain)
        if not all_true(convex):
            reciprocal = select(convex, reciprocal, filled(reciprocal, 0))
            inverse = select(t > 0, inverse, filled(inverse, 0))
        pairs = _Pairs(packing, steps, changes, curvatures, inverse, slopes)
        return pairs, count + 1, gain, initial, reciprocal

    def _with_room(
        self, problem: Problem, point: Point, old: _Pairs | None, preconditioned: bool
    ) -> _Pairs:
        """Return arrays with as many rows as are needed for now, which hold `old`."""
        model = point.gradient_norm
        packing = old.packing if old else packing_for(point.gradient, model.ndim)
        usual = (
            problem.hooks.curvature_memory
            if preconditioned
            else _plain_memory(problem, packing)
        )
        room = max(2 * old.slopes.shape[-1] if old else 0, FIRST_ROOM)
        length = min(self.memory or usual, room)
        zeros, shape = namespace(model).zeros, (*model.shape, length)
        rows = (packing.size,), (packing.size,), (), (length,), ()
        dtype, device = model.dtype, model.device
        arrays = [zeros(shape + row, dtype=dtype, device=device) for row in rows]
        if old:
            parts = zip(arrays, old[1:], strict=True)
            arrays = [assign(a, tuple(map(slice, b.shape)), b) for a, b in parts]
        return _Pairs(packing, *arrays)


def _plain_memory(problem: Problem, packing: Packing) -> int:
    """Return the most pairs that cost little beside the rest of a step."""
    if not problem.traits.plain_tangents or packing.size > SMALL_POINT:
        return 4
    return min(14, packing.size + 2) if packing.size <= TINY_POINT else 8


def _runs_long(pairs: _Pairs, count: int) -> bool:
    """Tell whether a short memory should grow to 8, as its preconditioner falls short.

    At 17 times its length the pairs are in order of age, and the next row is a new one.
    """
    length = pairs.slopes.shape[-1]
    return count == 17 * length and length < 8 and pairs.packing.size <= SMALL_POINT


def _carried(
    manifold: Manifold, move: Move, packing: Packing, rows: Array, i: int | slice
) -> Array:
    """Return packed tangents with those at `i` transported along `move`."""
    v = manifold.transport(move.start.x, move.end.x, packing.unpack(rows[..., i, :]))
    return assign(rows, (..., i, _ALL), packing.pack(v))

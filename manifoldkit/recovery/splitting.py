"""Douglas–Rachford splitting, for answers that are not very sparse or of low rank.

A step shrinks z to x, and projects 2x − z on the constraint. The projection is exact
and cheap if the operator has orthogonal rows, as samples of a Fourier or cosine
transform, or of the entries themselves, have. At the fixed point, z = x + t·A*(w).
"""

import itertools
import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from manifoldkit.recovery.acceleration import Anderson, Halpern
from manifoldkit.recovery.certificate import Constraint
from manifoldkit.recovery.model import Candidate, Iterate, Model, Shrunk, Step
from manifoldkit.recovery.orthogonal_rows import OrthogonalRows
from manifoldkit.recovery.vectors import Array, length

# The threshold t over the typical nonzero value. Near it, x and w settle equally fast.
_THRESHOLD = 1.1
# Below 2, where the steps would no longer contract.
_RELAXATION = 1.8
# Steps between reviews of the pace. They grow by half each time.
_FIRST_REVIEW = 4
# Slower than halving in this many steps, averaging is the quicker way on.
_SLOW_HALVING = 40
# Averaging halves the defect as the steps double; give up after far more than that.
_PATIENCE, _LEAST_STEPS = 8, 2000


def splitting_steps(
    model: Model,
    rows: OrthogonalRows,
    constraint: Constraint,
    start: Candidate,
    step: Step,
) -> Iterator[Candidate]:
    """Go on from `start`, and offer a candidate whenever it may be certified."""
    apply, adjoint = rows.products
    y, epsilon, lift = rows.reduced(constraint.y, constraint.epsilon)
    u = rows.gains * rows.coordinates(start.w) / (start.dual_norm or np.inf)
    pace = _Pace(start.point, adjoint(u))
    due, due_size, lag, best, best_step = 0, 0.0, 1.0, math.inf, 0

    def measured(shrunk: Shrunk) -> Iterate:
        image = rows.measurements(rows.gains * apply(shrunk.x))
        return Iterate(shrunk.values, image, shrunk.frame)

    for count in itertools.count(1):
        shrunk = model.shrink(pace.z, pace.t)
        removed = pace.z - shrunk.x
        u = _projection(y, apply(shrunk.x - removed), rows.gains, epsilon)
        back = adjoint(u)
        move = back - removed
        size = length(move)
        if step(partial(measured, shrunk)) or count >= due or size <= due_size:
            point, w, dual_norm, *_ = model.candidate(shrunk, lift(u / rows.gains))
            point = constraint.tightened(point)
            # On a curved constraint the gap may close while x is still √tol off.
            settled = epsilon == 0 or size <= constraint.tol * length(pace.z)
            yield Candidate(point, w, dual_norm, proven=settled)

            gap = max(constraint.gap(point, constraint.bound(w, dual_norm)), 1e-16)
            lag = constraint.excess(point) / gap
            defect = gap * max(lag, 1)
            if defect < 0.5 * best:
                best, best_step = defect, count
            if count > max(_PATIENCE * best_step, _LEAST_STEPS) or size == 0:
                return
            if pace.slow and not model.rows_for_splitting(point, start.stuck):
                return
            # The defect falls with the move, which tells when to look again.
            due_size = size * min(max(1.5 * constraint.tol / defect, 0.01), 0.8)
            due = count + 20 + count // 20
        pace.advance(count, shrunk, back, move, size, lag)


class _Pace:
    """The point z and the threshold t, and how they go on."""

    def __init__(self, start: Iterate, back: Array) -> None:
        self.t = _threshold(start.values, 1 / math.sqrt(back.size))
        self.z = start.dense().ravel() + self.t * back
        # Anderson's overhead is that of a whole step on vectors, but not on matrices.
        self.anderson = Anderson(self.z) if start.frame else None
        self.halpern: Halpern | None = None
        self.review, self.reviewed, self.reviewed_size = _FIRST_REVIEW, 0, math.inf
        self.balance = 1.0

    @property
    def slow(self) -> bool:
        return self.halpern is not None

    def advance(
        self,
        count: int,
        shrunk: Shrunk,
        back: Array,
        move: Array,
        size: float,
        lag: float,
    ) -> None:
        """Take a step. The `lag` is the constraint's excess over the gap."""
        if self.halpern and self.halpern.due(size, count):
            # Where the constraint lags, a smaller t favours it.
            self.balance = min(self.balance / min(max(lag**0.25, 0.5), 2), 1)
            self._restart(shrunk, back, move, slow=True)
        elif self.halpern:
            self.z = self.halpern.next(self.z + 2 * move)
        elif count == self.review and (review := self._review(count, shrunk, size)):
            self._restart(shrunk, back, move, slow=review == "slow")
        elif self.anderson:
            self.z = self.anderson.next(self.z, move)
        else:
            self.z = self.z + _RELAXATION * move

    def _review(self, count: int, shrunk: Shrunk, size: float) -> str | None:
        """Return the reason for a restart, if there is one."""
        halvings = (count - self.reviewed) / _SLOW_HALVING
        slow = halvings > 1 and size > self.reviewed_size * 0.5**halvings
        self.review, self.reviewed, self.reviewed_size = count * 3 // 2 + 2, count, size
        if slow:
            return "slow"
        return (
            None if 0.7 < _threshold(shrunk.values, 0) / self.t < 1.4 else "threshold"
        )

    def _restart(self, shrunk: Shrunk, back: Array, move: Array, slow: bool) -> None:
        t = self.balance * _threshold(shrunk.values, 0.5 * self.t)
        self.z, self.t = shrunk.x + move + (t / self.t) * back, t
        self.halpern = Halpern(self.z) if slow else None
        self.anderson = Anderson(self.z) if self.anderson and not slow else None


def _threshold(values: Array, otherwise: float) -> float:
    """Average the roots, so that a dominant value does not decide."""
    count = np.count_nonzero(values)
    if count == 0:
        return otherwise
    return _THRESHOLD * float(np.sqrt(np.abs(values)).sum() / count) ** 2


def _projection(y: Array, image: Array, gains: Array | float, epsilon: float) -> Array:
    """Return the least u with ‖y − gains · (image + u)‖ ≤ ε."""
    residual = y - gains * image
    size = length(residual)
    if size <= epsilon:
        return np.zeros_like(residual)
    if epsilon == 0 or isinstance(gains, float):
        return residual * ((1 - epsilon / size) / gains)
    # What is left is residual / (1 + ν·gains²). One over its length is concave in ν, so
    # Newton's steps approach ε from one side.
    squares, energies, nu = gains**2, np.abs(residual) ** 2, 0.0
    for _ in range(100):
        damping = 1 / (1 + nu * squares)
        left = energies * damping**2
        size = math.sqrt(left.sum())
        if size <= epsilon * (1 + 1e-14):
            break
        nu += (size / epsilon - 1) * size**2 / (left @ (squares * damping))
    return residual * (nu * gains * damping)

"""A change of units, for criteria whose squared gradients would underflow or overflow."""

from functools import cache
from typing import Any, Self

import attrs

from manifoldkit.arrays import (
    Array,
    Tree,
    all_true,
    filled,
    finite,
    larger,
    namespace,
    scale,
    select,
    take,
)
from manifoldkit.criteria.base import Criterion, Evaluation, Restriction
from manifoldkit.problem import Point, Problem


def evaluate_start(problem: Problem, x: Array) -> tuple[Problem, Point]:
    """Evaluate the starts, in other units for the problems that need them."""
    point = problem.evaluate(x)
    norm = point.gradient_norm
    xp = namespace(norm)
    limit = _safe_limit(xp, norm.dtype)
    safe = (norm < limit) & (norm > 1 / limit)
    if all_true(safe):
        return problem, point
    peak = _peak(point.euclidean_gradient, norm.ndim)
    # A power of two changes no digit. A large gradient goes only as far down as it must,
    # since it has yet to fall.
    unit = 2.0 ** xp.round(xp.log2(select(peak > 1, peak / limit, peak * limit**0.5)))
    safe = safe | ~finite(peak) | (peak == 0) | ((peak < limit) & (peak > 1 / limit))
    if all_true(safe):
        return problem, point
    unit = select(safe, filled(unit, 1), unit)
    problem = problem._replace(criterion=_Rescaled(problem.criterion, unit), unit=unit)
    return problem, problem.evaluate(x)


@cache
def _safe_limit(xp: Any, dtype: Any) -> float:
    return float(xp.finfo(dtype).max) ** 0.25


def _peak(tree: Tree, batch_ndim: int) -> Array:
    if isinstance(tree, tuple):
        first, *others = (_peak(part, batch_ndim) for part in tree)
        for other in others:
            first = larger(first, other)
        return first
    return namespace(tree).max(abs(tree), axis=tuple(range(batch_ndim, tree.ndim)))


@attrs.frozen(eq=False)
class _Rescaled(Criterion):
    """A bound criterion over each problem's `unit`, with all that the loop asks of it."""

    inner: Criterion
    unit: Array

    riemannian = property(lambda self: self.inner.riemannian)
    curvature_memory = property(lambda self: self.inner.curvature_memory)
    preconditioner_lifetime = property(lambda self: self.inner.preconditioner_lifetime)

    def offers(self, method: str) -> bool:
        return super().offers(method) and self.inner.offers(method)

    def take(self, rows: Array) -> Self:
        return type(self)(self.inner.take(rows), take(self.unit, rows))

    def decode(self, x: Array) -> Array:
        return self.inner.decode(x)

    def evaluate(self, x: Array) -> Evaluation:
        value, gradient, shared = self.inner.evaluate(x)
        return Evaluation(value / self.unit, scale(1 / self.unit, gradient), shared)

    def hessian(self, x: Array, v: Array, shared: Tree = None) -> Array:
        return scale(1 / self.unit, self.inner.hessian(x, v, shared))

    def restrict(self, x: Array, u: Array, shared: Tree = None) -> Restriction:
        restriction = self.inner.restrict(x, u, shared)

        def along(angle: Array) -> tuple[Array, Array]:
            value, slope = restriction(angle)
            return value / self.unit, slope / self.unit

        return along

    def preconditioner(self, x: Array, shared: Tree = None) -> Tree:
        return self.inner.preconditioner(x, shared)

    def precondition(self, x: Array, v: Array, preconditioner: Tree) -> Array:
        return scale(self.unit, self.inner.precondition(x, v, preconditioner))

    def gradient_scale(self, x: Array, value: Array) -> Array | None:
        known = self.inner.gradient_scale(x, value * self.unit)
        return None if known is None else known / self.unit

    def rounding(self, x: Array, shared: Tree = None) -> Array:
        return self.inner.rounding(x, shared) / self.unit

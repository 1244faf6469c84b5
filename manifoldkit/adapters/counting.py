"""Stand-ins for a criterion and for a Pymanopt problem, which count every call."""

import math
from collections.abc import Callable
from typing import Any, Self

import attrs
import numpy as np
import pymanopt

from manifoldkit._support.batching import nested
from manifoldkit.adapters.imported_problem import has_hessian, is_users
from manifoldkit.adapters.runs import Curve
from manifoldkit.arrays import Array, Tree, to_numpy
from manifoldkit.criteria.criterion import Evaluation, Restriction
from manifoldkit.criteria.hooks import (
    Hooks,
    TunedCriterion,
    bind,
    hooks_of,
    prototype_of,
)
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.points import batch_shape


class CallCount:
    """The calls and the time of one run, and the values and gradient norms on its way."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.values = self.gradients = self.hessians = 0
        self._trace: list[tuple[int, float, Any, Any]] = []
        self._clock, self._started, self._norm = clock, clock(), math.nan

    def seconds(self) -> float:
        """Return the time that the run has taken so far."""
        return self._clock() - self._started

    def note(self, value: Any, points: int = 1) -> Any:
        """Count the value of each of so many points, and return the values."""
        self.values += points
        self._record(self.seconds(), value)
        return value

    def note_norm(self, measure: Callable[[], Any]) -> None:
        """Trace the gradient norm of a new iterate, off the clock."""
        now = self.seconds()
        if not math.isnan(norm := measure()):
            self._norm = norm
            self._record(now, math.nan)
        self._started += self.seconds() - now

    def curve(self, maximize: bool) -> Curve:
        """Return the course of the run."""
        rows = [
            (calls, seconds, value.real, float(norm))
            for calls, seconds, values, norm in self._trace
            for value in to_numpy(values).flat
        ]
        calls, seconds, values, norms = np.reshape(rows, (-1, 4)).T
        best = (np.fmax if maximize else np.fmin).accumulate(values)
        return Curve(calls.astype(int), seconds, best, norms)

    def _record(self, seconds: float, value: Any) -> None:
        calls = self.values + self.gradients + self.hessians
        self._trace.append((calls, seconds, value, self._norm))


@attrs.define(eq=False, slots=False)
class CountedCriterion(TunedCriterion):
    """Passes everything on to a criterion of one problem, and counts each point."""

    _count: CallCount
    _criterion: Any = nested()
    _manifold: Any = None
    # False for a minibatch, whose values are estimates and have no place in a curve.
    _exact: bool = True

    def __attrs_post_init__(self) -> None:
        for name in set(dir(TunedCriterion)) - set(vars(CountedCriterion)):
            if name[0] != "_" and hasattr(self._criterion, name):
                setattr(self, name, getattr(self._criterion, name))

    @property
    def prototype(self) -> Array | None:
        return prototype_of(self._criterion)

    def hooks(self) -> Hooks:
        return hooks_of(self._criterion)

    def bind(self, manifold: Manifold) -> tuple["CountedCriterion", Manifold]:
        bound, manifold = bind(self._criterion, manifold)
        return CountedCriterion(self._count, bound, manifold), manifold

    def aimed(self, maximize: bool) -> Self:
        if not isinstance(self._criterion, TunedCriterion):
            return self
        return attrs.evolve(self, criterion=self._criterion.aimed(maximize))

    def evaluate(self, x: Array) -> Evaluation:
        evaluation, points = self._criterion.evaluate(x), self._points(x)
        self._count.gradients += points
        self._count.note(evaluation[0] if self._exact else math.nan, points)
        return evaluation

    def value(self, x: Array) -> Array:
        if not self.hooks().value:
            return self.evaluate(x)[0]
        return self._count.note(self._criterion.value(x), self._points(x))

    def hessian(self, x: Array, v: Array, shared: Tree = None) -> Array:
        self._count.hessians += self._points(x)
        return self._criterion.hessian(x, v, shared)

    def restrict(self, x: Array, u: Array, shared: Tree = None) -> Restriction:
        restriction = self._criterion.restrict(x, u, shared)

        def counted(angle: Array) -> tuple[Array, Array]:
            self._count.values += math.prod(np.shape(angle))
            return restriction(angle)

        return counted

    def minibatch(self, rows: np.ndarray) -> Self:
        return attrs.evolve(
            self, criterion=self._criterion.minibatch(rows), exact=False
        )

    def images(self, x: Array, shared: Any, vectors: list[Array]) -> Array:
        # Unless the Jacobian came whole, a product with it costs what a gradient does.
        self._count.gradients += len(vectors) * (shared.matrix is None)
        return self._criterion.images(x, shared, vectors)

    def pull_back(self, x: Array, shared: Any, w: Array) -> Array:
        self._count.gradients += shared.matrix is None
        return self._criterion.pull_back(x, shared, w)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_criterion"), name)

    def _points(self, x: Array) -> int:
        return math.prod(batch_shape(self._manifold, x))


class CountedProblem:
    """Has all that Pymanopt's optimisers read from a problem."""

    def __init__(self, problem: pymanopt.Problem, count: CallCount) -> None:
        self._problem, self._count = problem, count
        self.manifold, self.preconditioner = problem.manifold, problem.preconditioner

    def cost(self, x: Any) -> Any:
        return self._count.note(self._problem.cost(x))

    def riemannian_gradient(self, x: Any) -> Any:
        self._count.gradients += 1
        return self._problem.riemannian_gradient(x)

    def riemannian_hessian(self, x: Any, v: Any) -> Any:
        if not (self._count.hessians or has_hessian(self._problem)):
            raise NotImplementedError("the problem has no Hessian")
        hessian = self._problem.riemannian_hessian
        self._count.hessians += 1
        # To convert a Euclidean product, Pymanopt calls the gradient again.
        self._count.gradients += not is_users(hessian)
        return hessian(x, v)

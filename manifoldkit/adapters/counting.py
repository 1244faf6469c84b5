"""Stand-ins for a criterion and for a Pymanopt problem, which count every call."""

import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
import pymanopt

from manifoldkit._support.batching import nested
from manifoldkit.adapters.imported_problem import has_hessian, is_users
from manifoldkit.arrays import Array, Tree
from manifoldkit.criteria.criterion import Criterion, Evaluation, Restriction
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
    """The calls of one run, and for each value the calls and seconds that led to it."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.clock = clock
        self.values = self.gradients = self.hessians = 0
        self.trace: list[tuple[int, float, Any]] = []
        self.started = self.clock()

    def note(self, value: Any, points: int = 1) -> Any:
        """Count the value of each of so many points, and return the values."""
        self.values += points
        calls = self.values + self.gradients + self.hessians
        self.trace.append((calls, self.clock() - self.started, value))
        return value


@attrs.define(eq=False, slots=False)
class CountedCriterion(TunedCriterion):
    """Passes everything on to a criterion of one problem, and counts each point."""

    _criterion: Criterion = nested()
    _count: CallCount
    _manifold: Any = None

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
        return CountedCriterion(bound, self._count, manifold), manifold

    def evaluate(self, x: Array) -> Evaluation:
        evaluation, points = self._criterion.evaluate(x), self._points(x)
        self._count.gradients += points
        self._count.note(evaluation[0], points)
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

    def _points(self, x: Array) -> int:
        return math.prod(batch_shape(self._manifold, x))


class CountedProblem:
    """Has all that Pymanopt's optimisers read from a problem."""

    def __init__(self, problem: pymanopt.Problem, tally: CallCount) -> None:
        self._problem, self._tally = problem, tally
        self.manifold, self.preconditioner = problem.manifold, problem.preconditioner

    def cost(self, x: Any) -> Any:
        return self._tally.note(self._problem.cost(x))

    def riemannian_gradient(self, x: Any) -> Any:
        self._tally.gradients += 1
        return self._problem.riemannian_gradient(x)

    def riemannian_hessian(self, x: Any, v: Any) -> Any:
        if not (self._tally.hessians or has_hessian(self._problem)):
            raise NotImplementedError("the problem has no Hessian")
        hessian = self._problem.riemannian_hessian
        self._tally.hessians += 1
        # To convert a Euclidean product, Pymanopt calls the gradient again.
        self._tally.gradients += not is_users(hessian)
        return hessian(x, v)

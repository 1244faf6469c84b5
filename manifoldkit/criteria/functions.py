"""A criterion made of a user's plain functions."""

from collections.abc import Callable
from typing import Any

import attrs

from manifoldkit.arrays import Array, namespace
from manifoldkit.criteria.base import Criterion, Evaluation
from manifoldkit.manifolds.base import Manifold


@attrs.frozen(eq=False)
class FunctionCriterion(Criterion):
    """Made by `Criterion.from_functions`."""

    value_function: Callable[..., Any]
    gradient_function: Callable[..., Any]
    vectorized: bool = False
    point_ndim: int | None = None

    @classmethod
    def build(cls, value: Any, gradient: Any, *, vectorized: bool = False) -> Criterion:
        return cls(value, gradient, vectorized)

    def bind(self, manifold: Manifold) -> tuple[Criterion, Manifold]:
        return self.replace(point_ndim=len(manifold.shape)), manifold

    def evaluate(self, x: Array) -> Evaluation:
        if self.vectorized or self.point_ndim in (None, x.ndim):
            return Evaluation(self.value_function(x), self.gradient_function(x))
        xp = namespace(x)
        members = [self.evaluate(x[i, ...]) for i in range(x.shape[0])]
        return Evaluation(
            xp.stack([xp.asarray(m.value) for m in members]),
            xp.stack([xp.asarray(m.gradient) for m in members]),
        )

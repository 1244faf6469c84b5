"""A criterion with its constraints' penalties."""

from typing import Any, ClassVar, NamedTuple, Self

import attrs

from manifoldkit._support.batching import batched, nested, replace
from manifoldkit._support.overrides import is_built_in
from manifoldkit.arrays import (
    Array,
    Components,
    filled,
    is_complex,
    namespace,
    real_inner,
)
from manifoldkit.constraints.constraint import ArrayConstraint, Equality, Inequality
from manifoldkit.criteria.array_function import row_packing
from manifoldkit.criteria.criterion import Criterion, Evaluation
from manifoldkit.criteria.hooks import TunedCriterion, bind, hooks_of, prototype_of
from manifoldkit.manifolds.layout import has_parts
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.product import Product
from manifoldkit.problem import pose


class Terms(NamedTuple):
    """The criterion's own value, and all constraints' values as one real row."""

    objective: Array
    row: Array


class RowLayout:
    """Where each constraint lies in the row.

    Attributes:
        packing: The map between the constraints' arrays and the row.
        least: Each multiplier's lower bound: 0 for an inequality, else −∞.
    """

    def __init__(self, constraints: tuple[ArrayConstraint, ...], x: Array) -> None:
        xp, ndim = namespace(x), len(constraints[0].function.batch(x))
        values, bounds = _values(constraints, x), []
        for constraint, c in zip(constraints, values, strict=True):
            bounded = isinstance(constraint, Inequality)
            if bounded and is_complex(c):
                raise ValueError(
                    "an Inequality must be real, but its values are complex"
                )
            row = row_packing(c, ndim).pack(c)[(0,) * ndim + (slice(None),)]
            bounds.append(xp.full_like(row, 0 if bounded else -xp.inf))
        self.packing, self.least = row_packing(values, ndim), xp.concat(bounds)
        if not self.packing.size:
            raise ValueError("the constraints have no entries")


@attrs.frozen(eq=False, slots=False)
class Lagrangian(TunedCriterion):
    """f ± Σ s(λ + ρs/2), where s = h for an equality and max(g, −λ/ρ) for an inequality.

    This is the augmented Lagrangian of Powell, Hestenes and Rockafellar, which Liu and
    Boumal (2020) carried to manifolds. Until it has penalties ρ, it is just f.

    Attributes:
        sign: −1 if f is maximised.
        held: The inequalities that count as equalities.
        blur: A change of value that is too small to pursue.
        riemannian: The gradients of f and the constraints can be added only as tangents.
    """

    objective: Criterion = nested()
    constraints: tuple[ArrayConstraint, ...] = nested()
    sign: float = 1.0
    multipliers: Array = batched(core_ndim=1, default=None)
    penalties: Array = batched(core_ndim=1, default=None)
    held: Array = batched(core_ndim=1, default=None)
    blur: Array = batched(core_ndim=0, default=0.0)
    layout: Any = None
    manifold: Any = nested(default=None)
    riemannian: bool = False

    thread_safe: ClassVar[bool] = False

    @classmethod
    def of(cls, objective: Criterion, constraints: Any, maximize: bool) -> Self:
        """Check a user's constraints: one, or a list of them."""
        listed = constraints if isinstance(constraints, list | tuple) else [constraints]
        for constraint in listed:
            if not isinstance(constraint, Inequality | Equality):
                raise TypeError(
                    "each constraint must be an Inequality or an Equality, "
                    f"not {type(constraint).__name__}"
                )
        return cls(objective, tuple(listed), -1.0 if maximize else 1.0)

    def bind(self, manifold: Manifold) -> tuple[Criterion, Manifold]:
        objective, fitted = bind(self.objective, manifold)
        handed_over = type(objective) is not type(self.objective)
        if fitted is not manifold or (handed_over and is_built_in(type(objective))):
            # Its coordinates or its short cuts may be for the unconstrained optimum.
            objective = self.objective
        factored = has_parts(manifold.shape) and type(manifold) is not Product
        bound = replace(
            self,
            objective=objective,
            constraints=tuple(
                replace(c, function=c.function.bind(manifold)) for c in self.constraints
            ),
            manifold=manifold,
            riemannian=hooks_of(objective).riemannian or factored,
        )
        return bound, manifold

    def withheld(self) -> tuple[str, ...]:
        return () if hooks_of(self.objective).start else ("start",)

    def start(self, manifold: Manifold, maximize: bool) -> Array:
        return self.objective.start(manifold, maximize)

    def faults(self, manifold: Manifold) -> Array | None:
        return self.objective.faults(manifold)

    def rounding(self, x: Array, shared: Any = None) -> Array:
        return self.blur + filled(shared.objective, 0)

    @property
    def prototype(self) -> Array | None:
        return prototype_of(self.objective)

    def row(self, x: Array) -> Array:
        """Return the values of all constraints."""
        return self.layout.packing.pack(_values(self.constraints, x))

    def excess(self, row: Array) -> Array:
        """Return the part of each value that breaks its constraint."""
        return namespace(row).maximum(row, self._least)

    def slack(self, row: Array) -> Array:
        """Return s, which is 0 where a constraint holds and its multiplier fits it."""
        floor = self._least - self.multipliers / self.penalties
        return namespace(row).maximum(row, floor)

    def estimates(self, row: Array) -> Array:
        """Return the multipliers for which the plain Lagrangian has this gradient."""
        return self.excess(self.multipliers + self.penalties * row)

    @property
    def _least(self) -> Array:
        xp, least = namespace(self.layout.least), self.layout.least
        return least if self.held is None else xp.where(self.held, -xp.inf, least)

    def evaluate(self, x: Array) -> Evaluation:
        own = pose(self.objective, self.manifold).evaluate(x)
        row = self.layout and self.row(x)
        gradient = own.gradient if self.riemannian else own.euclidean_gradient
        terms = Terms(own.value, row)
        if self.penalties is None:
            return Evaluation(own.value, gradient, terms)
        weights = self.layout.packing.unpack(self.sign * self.estimates(row))
        for constraint, w in zip(self.constraints, weights, strict=True):
            pull = constraint.function.pull_back(x, w)
            if self.riemannian:
                pull = self.manifold.convert_gradient(x, pull)
            gradient = gradient + pull
        slack = self.slack(row)
        penalty = real_inner(slack, self.multipliers + 0.5 * self.penalties * slack, 1)
        return Evaluation(own.value + self.sign * penalty, gradient, terms)


def _values(constraints: tuple[ArrayConstraint, ...], x: Array) -> Components:
    return Components([constraint.function.values(x) for constraint in constraints])

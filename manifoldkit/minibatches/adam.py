"""The direction of Adam, on any manifold."""

import math
import operator
from typing import ClassVar

import attrs

from manifoldkit._support import validators
from manifoldkit.arrays import (
    Array,
    Components,
    Tree,
    filled,
    larger,
    namespace,
    ratio,
    scale,
    select,
    tree_map,
)
from manifoldkit.manifolds.balanced import BalancedProduct
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.power import Power
from manifoldkit.manifolds.product import Product
from manifoldkit.manifolds.traits import traits_of
from manifoldkit.problem import Point, Problem
from manifoldkit.steppers.stepper import Direction, Move

_SHARE = validators.number(0, 1, closed=True)


@attrs.frozen(eq=False)
class Adam(Direction):
    """The running mean of the gradient, over the root of that of its square.

    Each *part* of the point has a mean square of its own: each factor of a `Product` or
    `Power`, each entry of a flat space, and otherwise the whole point (Bécigneul and
    Ganea, 2019). So a step of t moves each part by at most about t, in any units of the
    criterion.

    Attributes:
        beta1: The share of the mean that a step keeps.
        beta2: The share of the mean square that a step keeps.
        relative: A step of t moves each part by t times its recent size instead.
    """

    beta1: float = attrs.field(default=0.9, validator=_SHARE)
    beta2: float = attrs.field(default=0.999, validator=_SHARE)
    relative: bool = attrs.field(default=False, kw_only=True)

    unit_step: ClassVar[bool] = True

    def choose(
        self, problem: Problem, point: Point, memory: Tree
    ) -> tuple[Array, Tree]:
        manifold, x, gradient = problem.manifold, point.x, point.gradient
        own = manifold.original if isinstance(manifold, BalancedProduct) else manifold
        squares = _squares(own, x, gradient)
        if memory is None:
            count, mean = 1, gradient
            sizes = tree_map(_or_one, _sizes(own, x)) if self.relative else None
        else:
            count, mean, old, sizes = memory
            count += 1
            # These weights leave no bias from the start.
            new1, new2 = ((1 - b) / (1 - b**count) for b in (self.beta1, self.beta2))
            mean = mean + new1 * (gradient - mean)
            squares = tree_map(lambda a, b: a + new2 * (b - a), old, squares)
        weights = tree_map(lambda a: ratio(filled(a, 1), a**0.5), squares)
        if self.relative:
            sizes = tree_map(_faded, sizes, _sizes(own, x))
            weights = tree_map(operator.mul, weights, sizes)
        v = -_weighted(weights, mean)
        if isinstance(manifold, BalancedProduct):
            v = manifold.over_units(v)
        return v, (count, mean, squares, sizes)

    def learn(self, problem: Problem, move: Move, memory: Tree) -> Tree:
        count, mean, *rest = memory
        return count, problem.manifold.transport(move.start.x, move.end.x, mean), *rest


def _squares(manifold: Manifold, x: Array, v: Array) -> Tree:
    """Return the squared length of each part of the tangent `v`."""
    if isinstance(manifold, Product):
        return Components(map(_squares, manifold.factors, x, v))
    if isinstance(manifold, Power):
        return _squares(manifold.base, x, v)
    return abs(v) ** 2 if traits_of(manifold).flat else manifold.inner(x, v, v)


def _sizes(manifold: Manifold, x: Array) -> Tree:
    """Return the size of each part of `x`; in a flat space, that of a typical entry."""
    if isinstance(manifold, Product):
        return Components(map(_sizes, manifold.factors, x))
    if isinstance(manifold, Power):
        return _sizes(manifold.base, x)
    length = manifold.length_scale(x)
    if not traits_of(manifold).flat:
        return length
    typical = length / math.prod(manifold.shape) ** 0.5
    return scale(typical, namespace(x).ones_like(abs(x)))


def _or_one(size: Array) -> Array:
    return select(size > 0, size, filled(size, 1))


def _faded(old: Array, size: Array) -> Array:
    # The size falls only slowly, so that a part can pass through zero.
    return larger(size, 0.99 * old)


def _weighted(weights: Tree, v: Array) -> Array:
    if isinstance(weights, tuple):
        return Components(map(_weighted, weights, v))
    return scale(weights, v)

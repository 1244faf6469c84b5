"""A criterion at the points where it is checked."""

import contextlib
from functools import cached_property

import attrs
import numpy as np

from manifoldkit._support.batching import batch_of
from manifoldkit.arrays import (
    Array,
    Shape,
    Tree,
    all_true,
    convert_like,
    copied,
    epsilon,
    filled,
    finite,
    ratio,
    scale,
    select,
    tree_map,
)
from manifoldkit.checks.numerics import (
    coordinates,
    gap,
    random_tangent,
    size,
)
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.points import batch_shape, drawn_on_each
from manifoldkit.problem import Point, Problem


def random_points(manifold: Manifold, rng: np.random.Generator, batch: Shape) -> Array:
    """Draw a point for each problem of a flat batch, which may have its own manifold."""
    shape = () if batch_of(manifold) else batch
    return drawn_on_each(manifold, lambda each: each.random_point(rng, shape))


@attrs.define(slots=False)
class Case:
    """A problem with one batch axis or none, and where to check it."""

    problem: Problem
    start: Array
    rng: np.random.Generator
    search: bool = False
    twin: "Case | None" = None

    @cached_property
    def point(self) -> Point:
        if self.search:
            # A criterion may refuse a first point that is outside its domain.
            with contextlib.suppress(ValueError):
                self.problem.evaluate(copied(self.start))
        point, manifold = self.problem.evaluate(self.start), self.problem.manifold
        for _ in range(30 * self.search):
            inside = finite(point.value + point.gradient_norm)
            if all_true(inside):
                break
            other = random_points(manifold, self.rng, tuple(inside.shape))
            x = select(inside, point.x, convert_like(other, point.x))
            point = self.problem.evaluate(x)
        # Copies, since a user's function may fill the same buffer at each call.
        return tree_map(lambda a: 1 * a, point._replace(shared=None))._replace(
            shared=point.shared
        )

    @cached_property
    def ndim(self) -> int:
        return len(batch_shape(self.problem.manifold, self.start))

    def rows(self, tree: Tree) -> np.ndarray:
        return coordinates(tree, self.ndim)

    def gap(self, found: Tree, expected: Tree, floor: Tree = 0.0) -> float:
        return gap(found, expected, floor, self.ndim)

    def tangent(self) -> Array:
        manifold, (x, value, _, slope, *_) = self.problem.manifold, self.point
        v = random_tangent(manifold, x, self.rng)
        # Near the origin of a flat space, a step as long as x is lost in rounding.
        length = manifold.norm(x, v)
        lost = (length < 1) & (slope * length < epsilon(x) ** 0.4 * abs(value))
        return select(lost, scale(ratio(filled(length, 1), length), v), v)

    def along(self, v: Array, t: float) -> Point:
        return self.problem.evaluate(self.problem.manifold.retract(self.point.x, t * v))

    def convert(self, gradient: Tree) -> Array:
        """Return one of the criterion's gradients as a tangent at the point."""
        if self.problem.hooks.riemannian:
            return self.problem.manifold.project(self.point.x, gradient)
        return self.problem.manifold.convert_gradient(self.point.x, gradient)

    def reach(self, point: Point) -> np.ndarray:
        """Return the size of the terms that make up each value."""
        gradient, x = self.rows(point.euclidean_gradient), self.rows(point.x)
        return size(gradient) * size(x)

    def require(self, method: str) -> None:
        if not getattr(self.problem.hooks, method):
            raise NotImplementedError

"""One of our manifolds, with Pymanopt's interface."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from pymanopt.manifolds.manifold import Manifold as PymanoptManifold

from manifoldkit import manifolds
from manifoldkit.adapters.conventions import as_tree, global_generator
from manifoldkit.arrays import Array, first_array, tree_map
from manifoldkit.checks.numerics import random_tangent
from manifoldkit.manifolds import Manifold, Product
from manifoldkit.manifolds.traits import working_form

# Pymanopt's typical distance on these is their diameter, π times our length scale.
_ROUND = (
    manifolds.RealHypersphere,
    manifolds.ComplexHypersphere,
    manifolds.Oblique,
    manifolds.ComplexOblique,
    manifolds.ComplexCircle,
    manifolds.SpecialOrthogonal,
    manifolds.Unitary,
)


class ExportedManifold(PymanoptManifold):
    """What `to_pymanopt` makes of a manifold, which it keeps as `original`."""

    def __init__(self, original: Manifold) -> None:
        self.original, self._form = original, working_form(original, False)
        super().__init__(repr(original), _dimension(original), _layout(original))

    @cached_property
    def typical_dist(self) -> float:
        if isinstance(self.original, manifolds.Euclidean | manifolds.ComplexEuclidean):
            return math.sqrt(self.dim)
        length = self._form.length_scale(
            self._form.random_point(np.random.default_rng(0))
        )
        return float(length) * (math.pi if isinstance(self.original, _ROUND) else 1)

    def inner_product(self, point: Array, a: Array, b: Array) -> np.floating:
        return self._form.inner(point, a, b)

    def norm(self, point: Array, tangent_vector: Array) -> np.floating:
        return self._form.norm(point, tangent_vector)

    def projection(self, point: Array, vector: Array) -> Array:
        return self._form.project(point, vector)

    to_tangent_space = projection

    def retraction(self, point: Array, tangent_vector: Array) -> Array:
        return self._form.retract(point, tangent_vector)

    def transport(self, point_a: Array, point_b: Array, tangent_vector: Array) -> Array:
        return self._form.transport(point_a, point_b, tangent_vector)

    def euclidean_to_riemannian_gradient(self, point: Array, gradient: Array) -> Array:
        return self._form.convert_gradient(point, gradient)

    def euclidean_to_riemannian_hessian(
        self, point: Array, gradient: Array, hessian: Array, tangent_vector: Array
    ) -> Array:
        return self._form.convert_hessian(point, gradient, hessian, tangent_vector)

    def exp(self, point: Array, tangent_vector: Array) -> Array:
        return self._form.exp(point, tangent_vector)

    def log(self, point_a: Array, point_b: Array) -> Array:
        return self._form.log(point_a, point_b)

    def dist(self, point_a: Array, point_b: Array) -> np.floating:
        return self._form.distance(point_a, point_b)

    def pair_mean(self, point_a: Array, point_b: Array) -> Array:
        return self.exp(point_a, 0.5 * self.log(point_a, point_b))

    def random_point(self) -> Array:
        return self._form.random_point(global_generator())

    def random_tangent_vector(self, point: Array) -> Array:
        v = random_tangent(self._form, as_tree(point), global_generator())
        return (1 / (self.norm(point, v) or 1)) * v

    def zero_vector(self, point: Array) -> Array:
        zero = tree_map(np.zeros_like, as_tree(point))
        return self._form.convert_gradient(point, zero)


def _dimension(manifold: Manifold) -> int:
    """Return the stated dimension, or else the trace of the projection."""
    if isinstance(manifold, Product):
        return sum(map(_dimension, manifold.factors))
    try:
        return manifold.dimension
    except NotImplementedError:
        x, trace = first_array(manifold.random_point(np.random.default_rng(0))), 0.0
    for unit in (1, 1j) if manifold.is_complex else (1,):
        for index in np.ndindex(x.shape):
            v = np.zeros_like(x)
            v[index] = unit
            trace += (manifold.project(x, v)[index] / unit).real
    return round(trace)


def _layout(manifold: Manifold) -> int:
    """Return the parts of a point, which Pymanopt passes to a cost one by one."""
    shape: Any = manifold.shape
    return len(shape) if shape and isinstance(shape[0], tuple) else 1

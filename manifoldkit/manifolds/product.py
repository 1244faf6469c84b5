"""Several manifolds side by side."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from manifoldkit._support import validators
from manifoldkit._support.batching import nested
from manifoldkit.arrays import (
    Array,
    Components,
    Seed,
    Shape,
)
from manifoldkit.manifolds.layout import check_parts, joined
from manifoldkit.manifolds.manifold import Manifold, root
from manifoldkit.manifolds.traits import (
    Curve,
    geodesic_curve,
    retraction_curve,
    shared_traits,
    working_form,
)


@attrs.frozen(slots=False, init=False, repr=False)
class Product(Manifold):
    """Tuples with one point from each factor, as in `Product(Stiefel(5, 2), Euclidean(2))`.

    Points and tangents are `Components`: tuples that add like vectors. All parts have
    the same batch axes, and `shape` is the tuple of the factors' shapes.
    """

    factors: tuple[Manifold, ...] = nested()

    def __init__(self, *factors: Any) -> None:
        if len(factors) == 1 and isinstance(factors[0], list | tuple):
            factors = tuple(factors[0])
        if not factors:
            raise TypeError("Product needs at least one manifold")
        for factor in factors:
            validators.check_part("each factor", factor, Manifold)
        object.__setattr__(self, "factors", factors)
        object.__setattr__(self, "_traits", shared_traits(factors))

    def __repr__(self) -> str:
        return f"Product({', '.join(map(repr, self.factors))})"

    @cached_property
    def shape(self) -> Any:
        return tuple(factor.shape for factor in self.factors)

    @cached_property
    def is_complex(self) -> bool:
        return any(factor.is_complex for factor in self.factors)

    @property
    def dimension(self) -> int:
        return sum(factor.dimension for factor in self.factors)

    def inner(self, x: Array, u: Array, v: Array) -> Array:
        first, *others = self._each("inner", x, u, v)
        return sum(others, first)

    def project(self, x: Array, v: Array) -> Array:
        return self._each("project", x, v)

    def retract(self, x: Array, v: Array) -> Array:
        return self._each("retract", x, v)

    def random_point(self, rng: Seed, batch: Shape = ()) -> Array:
        generator = np.random.default_rng(rng)
        return Components(m.random_point(generator, batch) for m in self.factors)

    def transport(self, x: Array, y: Array, v: Array) -> Array:
        return self._each("transport", x, y, v)

    def convert_gradient(self, x: Array, gradient: Array) -> Array:
        return self._each("convert_gradient", x, gradient)

    def convert_hessian(
        self, x: Array, gradient: Array, product: Array, v: Array
    ) -> Array:
        return self._each("convert_hessian", x, gradient, product, v)

    def _retraction_curve(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        y, velocity = _curves(map(retraction_curve, self.factors), x, v, t)
        if not self._traits.embedded:
            # Only on an embedded manifold may the velocity have a normal part.
            velocity = self.project(y, velocity)
        return y, velocity

    def geodesic(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        return _curves(map(geodesic_curve, self.factors), x, v, t)

    def period(self, x: Array, v: Array) -> Array:
        if len(self.factors) > 1:
            return super().period(x, v)
        return self._each("period", x, v)[0]

    def exp(self, x: Array, v: Array) -> Array:
        return self._each("exp", x, v)

    def log(self, x: Array, y: Array) -> Array:
        return self._each("log", x, y)

    def distance(self, x: Array, y: Array) -> Array:
        return _hypot(self._each("distance", x, y))

    def nearest_point(self, x: Array) -> Array:
        return self._each("nearest_point", x)

    def length_scale(self, x: Array) -> Array:
        return _hypot(self._each("length_scale", x))

    def _working_form(self, faster: bool) -> Manifold:
        return Product(*(working_form(factor, faster) for factor in self.factors))

    def _embed(self, x: Array, v: Array) -> Array:
        return self._each("_embed", x, v)

    def _mirror_images(self, x: Array) -> list[Array]:
        return [
            Components((*x[:i], image, *x[i + 1 :]))
            for i, images in enumerate(self._each("_mirror_images", x))
            for image in images
        ]

    def _as_ambient(self, x: Any, name: str = "x") -> Array:
        check_parts(self, x, len(self.factors), name)
        names = [f"part {i} of {name}" for i in range(len(x))]
        parts = self._each("_as_ambient", x, names)
        return joined(list(parts), list(self._each("_batch_shape", parts)), name)

    def _each(self, method: str, *arguments: Array) -> Components:
        rows = zip(self.factors, *arguments, strict=True)
        return Components(getattr(factor, method)(*row) for factor, *row in rows)


def _curves(
    curves: Iterable[Curve], x: Array, v: Array, t: Array
) -> tuple[Array, Array]:
    rows = zip(curves, x, v, strict=True)
    y, velocity = zip(*(curve(a, b, t) for curve, a, b in rows), strict=True)
    return Components(y), Components(velocity)


def _hypot(lengths: Components) -> Array:
    return root(sum(length**2 for length in lengths))

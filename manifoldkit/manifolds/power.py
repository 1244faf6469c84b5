"""Several points of one manifold as one."""

from functools import cached_property
from typing import Any

import attrs

from manifoldkit._support import validators
from manifoldkit.arrays import Array, Seed, Shape, namespace
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.product import Product
from manifoldkit.manifolds.traits import retraction_curve, shared_traits, working_form


@attrs.frozen(slots=False)
class Power(Manifold):
    """The product of `k` copies of a manifold, with points of shape `(k, *base.shape)`.

    Unlike in a batch, the k parts belong to one problem, with one value.
    """

    base: Manifold = attrs.field(validator=validators.part(Manifold))
    k: int = attrs.field(validator=validators.count())

    def __attrs_post_init__(self) -> None:
        if isinstance(self.base, Product):
            raise TypeError("base must not be a Product; take the power of each factor")
        object.__setattr__(self, "_traits", shared_traits([self.base]))

    @cached_property
    def shape(self) -> Shape:
        return (self.k, *self.base.shape)

    @cached_property
    def is_complex(self) -> bool:
        return self.base.is_complex

    @property
    def dimension(self) -> int:
        return self.k * self.base.dimension

    def inner(self, x: Array, u: Array, v: Array) -> Array:
        return _total(self.base.inner(x, u, v))

    def project(self, x: Array, v: Array) -> Array:
        return self.base.project(x, v)

    def retract(self, x: Array, v: Array) -> Array:
        return self.base.retract(x, v)

    def random_point(self, rng: Seed, batch: Shape = ()) -> Array:
        return self.base.random_point(rng, (*batch, self.k))

    def transport(self, x: Array, y: Array, v: Array) -> Array:
        return self.base.transport(x, y, v)

    def convert_gradient(self, x: Array, gradient: Array) -> Array:
        return self.base.convert_gradient(x, gradient)

    def convert_hessian(
        self, x: Array, gradient: Array, product: Array, v: Array
    ) -> Array:
        return self.base.convert_hessian(x, gradient, product, v)

    def _retraction_curve(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        return retraction_curve(self.base)(x, v, _for_all(t))

    def geodesic(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        return self.base.geodesic(x, v, _for_all(t))

    def log(self, x: Array, y: Array) -> Array:
        return self.base.log(x, y)

    def distance(self, x: Array, y: Array) -> Array:
        return _total(self.base.distance(x, y) ** 2) ** 0.5

    def nearest_point(self, x: Array) -> Array:
        return self.base.nearest_point(x)

    def length_scale(self, x: Array) -> Array:
        return _total(self.base.length_scale(x) ** 2) ** 0.5

    def _working_form(self) -> Manifold:
        return Power(working_form(self.base), self.k)

    def _embed(self, x: Array, v: Array) -> Array:
        return self.base._embed(x, v)


def _total(numbers: Array) -> Array:
    return namespace(numbers).sum(numbers, axis=-1)


def _for_all(t: Any) -> Any:
    return t[..., None] if getattr(t, "ndim", 0) else t

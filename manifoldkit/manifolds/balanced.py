"""A product whose factors' tangents are held in units of their own."""

from functools import cached_property
from typing import Any

import attrs

from manifoldkit._support.batching import batched, nested
from manifoldkit.arrays import Array, Components, Seed, Shape, namespace, scale
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.product import Product
from manifoldkit.manifolds.traits import retraction_curve, traits_of


@attrs.frozen(eq=False, slots=False, repr=False)
class BalancedProduct(Manifold):
    """The product on which the tangent v stands for (units[0]·v[0], units[1]·v[1], …).

    That weighs the factors' metrics, and leaves their geodesics as they are. The solver
    picks the units so that the user's choice of them changes nothing.
    """

    product: Product = nested()
    units: Array = batched(core_ndim=1)

    def __attrs_post_init__(self) -> None:
        traits = traits_of(self.product)._replace(embedded=False)
        object.__setattr__(self, "_traits", traits)

    def __repr__(self) -> str:
        return repr(self.product)

    @cached_property
    def shape(self) -> Any:
        return self.product.shape

    @cached_property
    def is_complex(self) -> bool:
        return self.product.is_complex

    @property
    def dimension(self) -> int:
        return self.product.dimension

    def inner(self, x: Array, u: Array, v: Array) -> Array:
        return self.product.inner(x, u, v)

    def project(self, x: Array, v: Array) -> Array:
        return self.product.project(x, v)

    def retract(self, x: Array, v: Array) -> Array:
        return self.product.retract(x, self.times_units(v))

    def random_point(self, rng: Seed, batch: Shape = ()) -> Array:
        return self.product.random_point(rng, batch)

    def transport(self, x: Array, y: Array, v: Array) -> Array:
        return self.product.transport(x, y, v)

    def convert_gradient(self, x: Array, gradient: Array) -> Array:
        return self.times_units(self.product.convert_gradient(x, gradient))

    def convert_hessian(
        self, x: Array, gradient: Array, product: Array, v: Array
    ) -> Array:
        v = self.times_units(v)
        return self.times_units(self.product.convert_hessian(x, gradient, product, v))

    def geodesic(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        y, velocity = self.product.geodesic(x, self.times_units(v), t)
        return y, self.over_units(velocity)

    def log(self, x: Array, y: Array) -> Array:
        return self.over_units(self.product.log(x, y))

    def nearest_point(self, x: Array) -> Array:
        return self.product.nearest_point(x)

    def length_scale(self, x: Array) -> Array:
        lengths = self.over_units(self.product._each("length_scale", x))
        return sum(length**2 for length in lengths) ** 0.5

    def times_units(self, v: Array) -> Components:
        """Return the product's own tangent for one of these."""
        return Components(map(scale, self._units, v))

    def over_units(self, v: Array) -> Components:
        """Undo `times_units`."""
        return Components(map(scale, self._reciprocals, v))

    @cached_property
    def _units(self) -> tuple[Array, ...]:
        return namespace(self.units).unstack(self.units, axis=-1)

    @cached_property
    def _reciprocals(self) -> tuple[Array, ...]:
        return tuple(1 / unit for unit in self._units)

    def _retraction_curve(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        y, velocity = retraction_curve(self.product)(x, self.times_units(v), t)
        return y, self.over_units(velocity)

    def _embed(self, x: Array, v: Array) -> Array:
        return self.product._embed(x, self.times_units(v))

    def _batch_shape(self, x: Array) -> Shape:
        return self.product._batch_shape(x)

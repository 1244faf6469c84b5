"""A product whose factors' tangents are held in units of their own."""

from functools import cached_property

import attrs

from manifoldkit._support.batching import batched
from manifoldkit.arrays import Array, Components, namespace, scale
from manifoldkit.manifolds.manifold import Manifold, Traits
from manifoldkit.manifolds.stand_in import StandIn
from manifoldkit.manifolds.traits import traits_of


@attrs.frozen(eq=False, slots=False, repr=False)
class BalancedProduct(StandIn):
    """The product on which the tangent v stands for (units[0]·v[0], units[1]·v[1], …).

    That weighs the factors' metrics, and leaves their geodesics as they are. The solver
    picks the units so that the user's choice of them changes nothing.
    """

    units: Array = batched(core_ndim=1)

    distance = Manifold.distance

    @cached_property
    def _traits(self) -> Traits:  # type: ignore[override]
        return traits_of(self.original)._replace(embedded=False)

    def project(self, x: Array, v: Array) -> Array:
        return self.original.project(x, v)

    def transport(self, x: Array, y: Array, v: Array) -> Array:
        return self.original.transport(x, y, v)

    def convert_gradient(self, x: Array, gradient: Array) -> Array:
        return self.times_units(self.original.convert_gradient(x, gradient))

    def convert_hessian(
        self, x: Array, gradient: Array, product: Array, v: Array
    ) -> Array:
        v = self.times_units(v)
        return self.times_units(self.original.convert_hessian(x, gradient, product, v))

    def length_scale(self, x: Array) -> Array:
        lengths = self.over_units(self.original._each("length_scale", x))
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

    def _held(self, x: Array, v: Array) -> Array:
        return self.over_units(v)

    def _released(self, x: Array, v: Array) -> Array:
        return self.times_units(v)

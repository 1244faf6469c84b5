"""Several points of one manifold as one."""

from functools import cached_property
from typing import Any

import attrs

from manifoldkit._support import validators
from manifoldkit._support.batching import map_data, nested
from manifoldkit.arrays import Array, Seed, Shape, namespace, real_inner, select
from manifoldkit.manifolds.layout import has_parts
from manifoldkit.manifolds.manifold import Manifold, root
from manifoldkit.manifolds.traits import (
    geodesic_curve,
    retraction_curve,
    shared_traits,
    working_form,
)

# Each mirror image costs a solve, so the time would grow with the square of k.
MOST_MIRRORED = 16


@attrs.frozen(slots=False)
class Power(Manifold):
    """The product of `k` copies of a manifold, with points of shape `(k, *base.shape)`.

    Unlike in a batch, the k parts belong to one problem, with one value.
    """

    base: Manifold = nested(validator=validators.part(Manifold))
    k: int = attrs.field(validator=validators.count())  # type: ignore[misc]

    def __attrs_post_init__(self) -> None:
        object.__setattr__(self, "_traits", shared_traits([self.base]))

    @cached_property
    def shape(self) -> Any:
        return _stacked(self.k, self.base.shape)

    @cached_property
    def is_complex(self) -> bool:
        return self.base.is_complex

    @property
    def dimension(self) -> int:
        return self.k * self.base.dimension

    def inner(self, x: Array, u: Array, v: Array) -> Array:
        if self._traits.plain_tangents and not isinstance(u, tuple):
            return real_inner(u, v, len(self.shape))
        return _total(self._copies.inner(x, u, v))

    def project(self, x: Array, v: Array) -> Array:
        return self._copies.project(x, v)

    def retract(self, x: Array, v: Array) -> Array:
        return self._copies.retract(x, v)

    def random_point(self, rng: Seed, batch: Shape = ()) -> Array:
        return self.base.random_point(rng, (*batch, self.k))

    def transport(self, x: Array, y: Array, v: Array) -> Array:
        return self._copies.transport(x, y, v)

    def convert_gradient(self, x: Array, gradient: Array) -> Array:
        return self._copies.convert_gradient(x, gradient)

    def convert_hessian(
        self, x: Array, gradient: Array, product: Array, v: Array
    ) -> Array:
        return self._copies.convert_hessian(x, gradient, product, v)

    def _retraction_curve(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        return retraction_curve(self._copies)(x, v, _for_all(t))

    def geodesic(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        return geodesic_curve(self._copies)(x, v, _for_all(t))

    def exp(self, x: Array, v: Array) -> Array:
        return self._copies.exp(x, v)

    def log(self, x: Array, y: Array) -> Array:
        return self._copies.log(x, y)

    def distance(self, x: Array, y: Array) -> Array:
        return root(_total(self._copies.distance(x, y) ** 2))

    def nearest_point(self, x: Array) -> Array:
        return self._copies.nearest_point(x)

    def length_scale(self, x: Array) -> Array:
        return _total(self._copies.length_scale(x) ** 2) ** 0.5

    @cached_property
    def _copies(self) -> Manifold:
        """The base, with an axis for the k copies after the batch axes of its data."""
        return map_data(
            self.base, lambda a, ndim: namespace(a).expand_dims(a, axis=-1 - ndim)
        )

    def _working_form(self, faster: bool) -> Manifold:
        return Power(working_form(self.base, faster), self.k)

    def _mirror_images(self, x: Array) -> list[Array]:
        if self.k > MOST_MIRRORED or not (images := self._copies._mirror_images(x)):
            return []
        xp, model = namespace(x), self._copies.length_scale(x)
        copy = xp.broadcast_to(xp.arange(self.k, device=model.device), model.shape)
        return [select(copy == i, y, x) for i in range(self.k) for y in images]

    def _embed(self, x: Array, v: Array) -> Array:
        return self._copies._embed(x, v)


def _stacked(k: int, shape: Any) -> Any:
    return tuple(_stacked(k, s) for s in shape) if has_parts(shape) else (k, *shape)


def _total(numbers: Array) -> Array:
    return namespace(numbers).sum(numbers, axis=-1)


def _for_all(t: Any) -> Any:
    return t[..., None] if getattr(t, "ndim", 0) else t

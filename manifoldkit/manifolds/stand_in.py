"""Forms of a manifold that hold its tangents in another way, for the solver's use."""

from functools import cached_property
from typing import Any

import attrs

from manifoldkit._support.batching import nested
from manifoldkit.arrays import Array, Components, Seed, Shape, real_inner, tree_map
from manifoldkit.manifolds.manifold import Manifold, Traits
from manifoldkit.manifolds.traits import geodesic_curve, retraction_curve, traits_of


def as_components(tree: Any) -> Any:
    """Return a tree with `Components`, which add like vectors, for its tuples."""
    if not isinstance(tree, tuple | list):
        return tree
    kind = type(tree) if isinstance(tree, Components) else Components
    return kind(map(as_components, tree))


def _like(x: Array, y: Array) -> Array:
    """Return the point `y` in the kinds of tuple that `x` has."""
    return tree_map(lambda _, part: part, x, y)


@attrs.frozen(eq=False, slots=False, repr=False)
class StandIn(Manifold):
    """All the methods of `original`, on tangents that add like vectors.

    A subclass holds tangents in other coordinates by writing `_held` and `_released`.
    """

    original: Any = nested()

    def __repr__(self) -> str:
        return repr(self.original)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "original":
            raise AttributeError(name)
        return getattr(self.original, name)

    @property
    def _traits(self) -> Traits:  # type: ignore[override]
        return traits_of(self.original)

    @cached_property
    def shape(self) -> Shape:
        return self.original.shape

    @cached_property
    def is_complex(self) -> bool:
        return self.original.is_complex

    @property
    def dimension(self) -> int:
        return self.original.dimension

    def inner(self, x: Array, u: Array, v: Array) -> Array:
        return self.original.inner(x, u, v)

    def norm(self, x: Array, v: Array) -> Array:
        return self.original.norm(x, v)

    def project(self, x: Array, v: Array) -> Array:
        return self._held(x, self.original.project(x, self._released(x, v)))

    def retract(self, x: Array, v: Array) -> Array:
        return _like(x, self.original.retract(x, self._released(x, v)))

    def random_point(self, rng: Seed, batch: Shape = ()) -> Array:
        return as_components(self.original.random_point(rng, batch))

    def transport(self, x: Array, y: Array, v: Array) -> Array:
        return self._held(y, self.original.transport(x, y, self._released(x, v)))

    def convert_gradient(self, x: Array, gradient: Array) -> Array:
        return self._held(x, self.original.convert_gradient(x, gradient))

    def convert_hessian(
        self, x: Array, gradient: Array, product: Array, v: Array
    ) -> Array:
        v = self._released(x, v)
        return self._held(x, self.original.convert_hessian(x, gradient, product, v))

    def geodesic(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        y, velocity = geodesic_curve(self.original)(x, self._released(x, v), t)
        return _like(x, y), self._held(y, velocity)

    def period(self, x: Array, v: Array) -> Array:
        return self.original.period(x, self._released(x, v))

    def exp(self, x: Array, v: Array) -> Array:
        return self.original.exp(x, self._released(x, v))

    def log(self, x: Array, y: Array) -> Array:
        return self._held(x, self.original.log(x, y))

    def distance(self, x: Array, y: Array) -> Array:
        return self.original.distance(x, y)

    def nearest_point(self, x: Array) -> Array:
        return self.original.nearest_point(x)

    def length_scale(self, x: Array) -> Array:
        return self.original.length_scale(x)

    def _retraction_curve(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        y, velocity = retraction_curve(self.original)(x, self._released(x, v), t)
        return _like(x, y), self._held(y, velocity)

    def _embed(self, x: Array, v: Array) -> Array:
        return self.original._embed(x, self._released(x, v))

    def _held(self, x: Array, v: Array) -> Array:
        """Return one of the original's tangents as it is held here."""
        return as_components(v)

    def _released(self, x: Array, v: Array) -> Array:
        """Undo `_held`."""
        return v


class WhitenedForm(StandIn):
    """Tangents in coordinates in which the metric is Re tr(uᴴv): transports are free."""

    _traits = Traits(plain_tangents=True)

    def inner(self, x: Array, u: Array, v: Array) -> Array:
        return real_inner(u, v, len(self.shape))

    norm = Manifold.norm
    transport = Manifold.transport

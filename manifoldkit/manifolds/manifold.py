"""The interface of the spaces in which points live."""

import abc
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from manifoldkit._support.batching import map_data
from manifoldkit.arrays import (
    Array,
    Seed,
    Shape,
    ambient_norm,
    is_complex,
    namespace,
    real_inner,
    scale,
    stretch,
    tree_map,
)
from manifoldkit.manifolds.layout import fitted, has_parts, leading_axes


class Traits(NamedTuple):
    """Facts about a manifold that allow short cuts. Ask `traits_of` for them.

    Attributes:
        embedded: `inner` is the ambient product Re tr(uᴴv) whatever the point, and
            `project` is orthogonal.
        plain_tangents: `inner` is Re tr(uᴴv), and directions need no transports.
        flat: Every array is a point, so each entry has a size of its own.
        great_circles: Every geodesic is x cos θ + u sin θ, which lets a criterion
            offer its restriction.
        rotation_invariant: All points have one norm, and x ↦ Ux is an isometry for
            every unitary U, which lets a criterion work in a basis of its choice.
        broadcasts: `inner` and `transport` take many tangents at a single point.
        ambient_tangents: A Euclidean Hessian can be applied to a tangent.
    """

    embedded: bool = False
    plain_tangents: bool = False
    flat: bool = False
    great_circles: bool = False
    rotation_invariant: bool = False
    broadcasts: bool = False
    ambient_tangents: bool = True


EMBEDDED = Traits(embedded=True, plain_tangents=True)


class Manifold(abc.ABC):
    """A Riemannian manifold, whose points have the shape `(*batch, *shape)`.

    A subclass writes `inner`, `project`, `retract` and `random_point`. The other
    methods have a default, or raise `NotImplementedError`. A point may be a tuple of
    arrays, and per-problem data are declared with `batched`.
    """

    _traits = Traits()

    @abc.abstractmethod
    def inner(self, x: Array, u: Array, v: Array) -> Array:
        """Return the real inner product of the tangents `u` and `v` at `x`."""

    @abc.abstractmethod
    def project(self, x: Array, v: Array) -> Array:
        """Return the tangent at `x` nearest to the ambient vector `v`."""

    @abc.abstractmethod
    def retract(self, x: Array, v: Array) -> Array:
        """Return a point that agrees with x + v to first order."""

    @abc.abstractmethod
    def random_point(self, rng: Seed, batch: Shape = ()) -> Array:
        """Draw NumPy points from a generator or a seed."""

    @cached_property
    def shape(self) -> Any:
        """The shape of one point, or a tuple of the shapes of its parts."""
        return tree_map(np.shape, self._sample())

    @cached_property
    def is_complex(self) -> bool:
        """Whether points are complex."""
        found: list[bool] = []
        tree_map(lambda part: found.append(is_complex(part)), self._sample())
        return any(found)

    @property
    def dimension(self) -> int:
        """The real dimension."""
        raise self._lacks("stated dimension")

    def norm(self, x: Array, v: Array) -> Array:
        """Return the length of the tangent `v` at `x`."""
        squares = self.inner(x, v, v)
        return squares**0.5 if isinstance(squares, float) else root(squares)

    def transport(self, x: Array, y: Array, v: Array) -> Array:
        """Carry the tangent `v` from `x` to `y`; by default, by projection."""
        return self.project(y, v)

    def convert_gradient(self, x: Array, gradient: Array) -> Array:
        """Return the Riemannian gradient, given the Euclidean one."""
        return self.project(x, gradient)

    def convert_hessian(
        self, x: Array, gradient: Array, product: Array, v: Array
    ) -> Array:
        """Return the Riemannian Hessian applied to the tangent `v`.

        `gradient` is the Euclidean gradient, `product` the Euclidean Hessian times `v`.
        """
        raise self._lacks("Hessian conversion")

    def geodesic(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        """Return the point and velocity at time `t`, leaving `x` with velocity `v`."""
        raise self._lacks("geodesics; use RetractionStepper")

    def period(self, x: Array, v: Array) -> Array:
        """Return the time after which the geodesic from `x` along `v` closes."""
        raise self._lacks("geodesics that close")

    def exp(self, x: Array, v: Array) -> Array:
        """Return the end of the geodesic from `x` along `v`, at time 1."""
        return self.geodesic(x, v, 1.0)[0]

    def log(self, x: Array, y: Array) -> Array:
        """Return a shortest tangent `v` at `x` with exp(x, v) = y."""
        raise self._lacks("logarithm")

    def distance(self, x: Array, y: Array) -> Array:
        """Return the length of a shortest geodesic from `x` to `y`."""
        return self.norm(x, self.log(x, y))

    def nearest_point(self, x: Array) -> Array:
        """Bring an ambient array onto the manifold; NaN where that has no meaning."""
        return self.retract(x, scale(0.0, x))

    def length_scale(self, x: Array) -> Array:
        """Return the length of a step that changes `x` entirely."""
        return ambient_norm(x, len(self._batch_shape(x)))

    # The rest serves `traits.py` and `points.py`, which say what each does.

    def _working_form(self, faster: bool) -> "Manifold":
        return self

    def _retraction_curve(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        y = self.retract(x, stretch(t, v))
        # Slopes do not see the normal part that `v` has at y on an embedded manifold.
        return y, v if self._traits.embedded else self.transport(x, y, v)

    def _embed(self, x: Array, v: Array) -> Array:
        return v

    def _mirror_images(self, x: Array) -> list[Array]:
        return []

    def _batch_shape(self, x: Array) -> Shape:
        return leading_axes(x, self.shape)

    def _as_ambient(self, x: Any, name: str = "x") -> Array:
        if has_parts(self.shape):
            fields = tree_map(is_complex, self._sample())
            return fitted(self, x, self.shape, fields, name)
        return fitted(self, x, self.shape, self.is_complex, name)

    def _sample(self) -> Array:
        """Return a point of the first problem's manifold."""
        first = map_data(self, lambda a, ndim: a[(0,) * (a.ndim - ndim) + (...,)])
        return first.random_point(np.random.default_rng(0), ())

    def _lacks(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {what}")


class EmbeddedManifold(Manifold):
    """A submanifold of the real or complex arrays of one shape, with their metric."""

    _traits = EMBEDDED

    def inner(self, x: Array, u: Array, v: Array) -> Array:
        return real_inner(u, v, self._ndim)

    @cached_property
    def _ndim(self) -> int:
        return len(self.shape)

    def random_point(self, rng: Seed, batch: Shape = ()) -> Array:
        return self.nearest_point(gaussian(rng, (*batch, *self.shape), self.is_complex))


def root(squares: Array) -> Array:
    """Return the square root, whose derivative by autodiff is 0 at 0, and not NaN."""
    if isinstance(squares, float) or (xp := namespace(squares)) is np:
        return squares**0.5
    return xp.where(squares == 0, 0.0, xp.where(squares == 0, 1.0, squares) ** 0.5)


def gaussian(rng: Seed, shape: Shape, complex_valued: bool) -> np.ndarray:
    """Draw an array whose real and imaginary parts are standard normal."""
    generator = np.random.default_rng(rng)
    if complex_valued:
        return generator.standard_normal((*shape, 2)).view(complex)[..., 0]
    return generator.standard_normal(shape)

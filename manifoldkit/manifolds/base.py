"""The interface of the spaces in which points live."""

import abc
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from manifoldkit.arrays import (
    Array,
    Seed,
    Shape,
    ambient_norm,
    as_floating,
    convert_like,
    is_complex,
    real_inner,
    stretch,
)


class Manifold(abc.ABC):
    """A Riemannian manifold, whose points have the shape `(*batch, *shape)`.

    A subclass writes `inner`, `project`, `retract` and `random_point`. The other
    methods have a default, or raise `NotImplementedError`.

    Attributes:
        embedded: `inner` is the ambient product Re tr(uᴴv) whatever the point, and
            `project` is orthogonal. Directions then need no transports.
        great_circles: Every geodesic is x cos θ + u sin θ, which lets a criterion
            offer its restriction.
        rotation_invariant: All points have one norm, and x ↦ Ux is an isometry for
            every unitary U, which lets a criterion work in a basis of its choice.
        broadcasts: `inner` and `transport` take many tangents at a single point, which
            lets a direction handle all that it remembers in one call.
    """

    embedded: ClassVar[bool] = False
    great_circles: ClassVar[bool] = False
    rotation_invariant: ClassVar[bool] = False
    broadcasts: ClassVar[bool] = False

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
    def shape(self) -> Shape:
        """The shape of one point."""
        return self.random_point(np.random.default_rng(0)).shape

    @cached_property
    def is_complex(self) -> bool:
        """Whether points are complex."""
        return is_complex(self.random_point(np.random.default_rng(0)))

    @property
    def dimension(self) -> int:
        """The real dimension."""
        raise self._lacks("stated dimension")

    @cached_property
    def plain_tangents(self) -> bool:
        """Whether `inner` is Re tr(uᴴv), and directions need no transports."""
        return self.embedded

    def norm(self, x: Array, v: Array) -> Array:
        """Return the length of the tangent `v` at `x`."""
        return self.inner(x, v, v) ** 0.5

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

    def retraction_curve(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        """Return retract(x, tv), and its velocity in t to first order.

        On an embedded manifold the velocity may have a normal part.
        """
        y = self.retract(x, stretch(t, v))
        return y, v if self.embedded else self.transport(x, y, v)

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
        return self.retract(x, 0.0 * x)

    def length_scale(self, x: Array) -> Array:
        """Return the length of a step that changes `x` entirely."""
        return ambient_norm(x, len(self.batch_shape(x)))

    def intrinsic(self) -> "Manifold":
        """Return the same geometry with tangents in the coordinates quickest to use.

        The solver works on it, unless the criterion itself returns tangents.
        """
        return self

    def embed(self, x: Array, v: Array) -> Array:
        """Return the ambient velocity that the tangent `v` stands for."""
        return v

    def batch_shape(self, x: Array) -> Shape:
        """Return the batch axes of the points `x`."""
        return tuple(x.shape[: x.ndim - len(self.shape)])

    def as_ambient(self, x: Any, name: str = "x") -> Array:
        """Return a user's input as a floating array of this manifold's shape and field.

        Raises:
            ValueError: The shape is wrong, or `x` is complex on a real manifold. The
                message calls it `name`.
        """
        x = as_floating(x, name)
        shape = tuple(self.shape)
        if x.ndim < len(shape) or tuple(x.shape[x.ndim - len(shape) :]) != shape:
            raise ValueError(
                f"{name} has the shape {tuple(x.shape)}, but the points of {self} "
                f"have the shape {shape}, after any batch axes"
            )
        if is_complex(x) and not self.is_complex:
            raise self.too_real(f"{name} is")
        return convert_like(x, x, self.is_complex)

    def too_real(self, subject: str) -> ValueError:
        """Return the error for complex input on this manifold, if it is real."""
        return ValueError(
            f"{subject} complex, but {self} is real; use a complex manifold, "
            "such as ComplexHypersphere"
        )

    def _lacks(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {what}")


class EmbeddedManifold(Manifold):
    """A submanifold of the real or complex arrays of one shape, with their metric."""

    embedded: ClassVar[bool] = True

    def inner(self, x: Array, u: Array, v: Array) -> Array:
        return real_inner(u, v, len(self.shape))

    def random_point(self, rng: Seed, batch: Shape = ()) -> Array:
        return self.nearest_point(gaussian(rng, (*batch, *self.shape), self.is_complex))


def gaussian(rng: Seed, shape: Shape, complex_valued: bool) -> np.ndarray:
    """Draw an array whose real and imaginary parts are standard normal."""
    generator = np.random.default_rng(rng)
    if complex_valued:
        return generator.standard_normal((*shape, 2)).view(complex)[..., 0]
    return generator.standard_normal(shape)

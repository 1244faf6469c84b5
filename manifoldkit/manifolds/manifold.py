"""The interface of the spaces in which points live."""

import abc
from functools import cached_property
from typing import Any, NamedTuple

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
    """

    embedded: bool = False
    plain_tangents: bool = False
    flat: bool = False
    great_circles: bool = False
    rotation_invariant: bool = False
    broadcasts: bool = False


EMBEDDED = Traits(embedded=True, plain_tangents=True)


class Manifold(abc.ABC):
    """A Riemannian manifold, whose points have the shape `(*batch, *shape)`.

    A subclass writes `inner`, `project`, `retract` and `random_point`. The other
    methods have a default, or raise `NotImplementedError`.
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
        return ambient_norm(x, len(self._batch_shape(x)))

    # The rest serves `traits.py` and `points.py`, which say what each does.

    def _working_form(self) -> "Manifold":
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
        return tuple(x.shape[: x.ndim - len(self.shape)])

    def _as_ambient(self, x: Any, name: str = "x") -> Array:
        x = as_floating(x, name)
        shape = tuple(self.shape)
        if x.ndim < len(shape) or tuple(x.shape[x.ndim - len(shape) :]) != shape:
            raise ValueError(
                f"{name} has the shape {tuple(x.shape)}, but the points of {self} "
                f"have the shape {shape}, after any batch axes"
            )
        if is_complex(x) and not self.is_complex:
            raise too_real(self, f"{name} is")
        return convert_like(x, x, self.is_complex)

    def _lacks(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {what}")


class EmbeddedManifold(Manifold):
    """A submanifold of the real or complex arrays of one shape, with their metric."""

    _traits = EMBEDDED

    def inner(self, x: Array, u: Array, v: Array) -> Array:
        return real_inner(u, v, len(self.shape))

    def random_point(self, rng: Seed, batch: Shape = ()) -> Array:
        return self.nearest_point(gaussian(rng, (*batch, *self.shape), self.is_complex))


def too_real(manifold: Manifold, subject: str) -> ValueError:
    """Return the error for complex input on a real manifold."""
    return ValueError(
        f"{subject} complex, but {manifold} is real; use a complex manifold, "
        "such as ComplexHypersphere"
    )


def gaussian(rng: Seed, shape: Shape, complex_valued: bool) -> np.ndarray:
    """Draw an array whose real and imaginary parts are standard normal."""
    generator = np.random.default_rng(rng)
    if complex_valued:
        return generator.standard_normal((*shape, 2)).view(complex)[..., 0]
    return generator.standard_normal(shape)

"""Products of unit spheres held in one array: unit columns, and unit entries."""

import abc
import math
from functools import cached_property

import attrs
import numpy as np

from manifoldkit._support import validators
from manifoldkit.arrays import Array, Shape, constant, matmul, namespace, real_inner
from manifoldkit.manifolds.euclidean import AnyShape
from manifoldkit.manifolds.hypersphere import (
    ComplexHypersphere,
    Hypersphere,
    RealHypersphere,
)
from manifoldkit.manifolds.manifold import EmbeddedManifold, root

LONG_COLUMN = 16


class _Spheres(EmbeddedManifold):
    """Many spheres in one array. Their geodesics are a batch on one."""

    @property
    @abc.abstractmethod
    def _sphere(self) -> Hypersphere:
        """One of the spheres."""

    @abc.abstractmethod
    def _dots(self, u: Array, v: Array) -> Array:
        """Return each sphere's real inner product, to broadcast against a point."""

    @abc.abstractmethod
    def _split(self, x: Array) -> Array:
        """View a point as a batch of points of `_sphere`."""

    @abc.abstractmethod
    def _join(self, x: Array) -> Array:
        """Undo `_split`."""

    @property
    def dimension(self) -> int:
        return self._count * self._sphere.dimension

    @property
    def _count(self) -> int:
        return math.prod(self.shape) // self._sphere.n

    def project(self, x: Array, v: Array) -> Array:
        # In this order, NumPy adds into the product instead of a new array.
        return -self._dots(x, v) * x + v

    def retract(self, x: Array, v: Array) -> Array:
        y = x + v
        return y * self._dots(y, y) ** -0.5

    def nearest_point(self, x: Array) -> Array:
        return self._join(self._sphere.nearest_point(self._split(x)))

    def convert_hessian(
        self, x: Array, gradient: Array, product: Array, v: Array
    ) -> Array:
        return self.project(x, product - self._dots(x, gradient) * v)

    def geodesic(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        t = t[..., None] if getattr(t, "ndim", 0) else t
        y, velocity = self._sphere.geodesic(self._split(x), self._split(v), t)
        return self._join(y), self._join(velocity)

    def period(self, x: Array, v: Array) -> Array:
        if self._count > 1:
            return super().period(x, v)
        return 2 * math.pi / self.norm(x, v)

    def log(self, x: Array, y: Array) -> Array:
        return self._join(self._sphere.log(self._split(x), self._split(y)))

    def distance(self, x: Array, y: Array) -> Array:
        angles = self._sphere.distance(self._split(x), self._split(y))
        return root(real_inner(angles, angles, 1))


@attrs.frozen(slots=False)
class _UnitColumns(_Spheres):
    n: int = attrs.field(validator=validators.count())
    p: int = attrs.field(validator=validators.count())

    @cached_property
    def shape(self) -> Shape:
        return self.n, self.p

    @cached_property
    def _sphere(self) -> Hypersphere:
        return (
            ComplexHypersphere(self.n) if self.is_complex else RealHypersphere(self.n)
        )

    @cached_property
    def _ones(self) -> tuple:
        return ((1.0,) * self.n,)

    def nearest_point(self, x: Array) -> Array:
        if type(x) is np.ndarray and x.ndim == 2 and self.n >= LONG_COLUMN:
            # Long columns are quickest in one piece, here and in sparse products.
            x = np.asfortranarray(x)
        return super().nearest_point(x)

    def _dots(self, u: Array, v: Array) -> Array:
        if self.is_complex or self.n >= LONG_COLUMN:
            xp = namespace(u)
            return xp.real(xp.vecdot(u, v, axis=-2))[..., None, :]
        # One product sums short columns several times faster.
        terms = u * v
        return matmul(constant(self._ones, terms), terms)

    def _split(self, x: Array) -> Array:
        return x.mT

    _join = _split


class Oblique(_UnitColumns):
    """The real n×p matrices whose p columns have unit length."""

    is_complex = False


class ComplexOblique(_UnitColumns):
    """The complex n×p matrices whose p columns have unit length."""

    is_complex = True


class ComplexCircle(AnyShape, _Spheres):
    """Complex arrays whose entries all have modulus 1, as in `ComplexCircle(8, 4)`."""

    is_complex = True
    _sphere = ComplexHypersphere(1)

    def _dots(self, u: Array, v: Array) -> Array:
        xp = namespace(u)
        return xp.real(xp.conj(u) * v)

    def _split(self, x: Array) -> Array:
        batch = self._batch_shape(x)
        return namespace(x).reshape(x, (*batch, self._count, 1))

    def _join(self, x: Array) -> Array:
        return namespace(x).reshape(x, (*x.shape[:-2], *self.shape))

"""Matrices whose columns are orthonormal in the inner product of a matrix B."""

from functools import cached_property

import attrs
import numpy as np

from manifoldkit._support.batching import batched
from manifoldkit._support.soundness import normalize_hermitian, require
from manifoldkit.arrays import (
    Array,
    Seed,
    Shape,
    adjoint,
    as_floating,
    convert_like,
    detached,
    filled,
    is_complex,
    matmul,
    real_inner,
    scale,
    select,
)
from manifoldkit.manifolds.manifold import Manifold, Traits
from manifoldkit.manifolds.matrix_functions import definite_factors
from manifoldkit.manifolds.stand_in import WhitenedForm
from manifoldkit.manifolds.stiefel import ComplexStiefel, Frames, Stiefel
from manifoldkit.result import Status


@attrs.frozen(eq=False, slots=False, init=False, repr=False)
class _WeightedFrames(Manifold):
    """With B = RᴴR, x ↦ Rx is an isometry onto the Stiefel manifold."""

    p: int
    _frames: Frames
    B: Array = batched(core_ndim=2)
    _upper: Array = batched(core_ndim=2)
    _inverse: Array = batched(core_ndim=2)

    _traits = Traits(broadcasts=True)

    @np.errstate(all="ignore")
    def __init__(self, B: Array, p: int, *, retraction: str = "qr") -> None:
        B = detached(as_floating(B, "B"))
        if B.ndim < 2 or B.shape[-2] != B.shape[-1]:
            raise ValueError(f"B must have the shape (..., n, n), not {tuple(B.shape)}")
        if is_complex(B) and not self.is_complex:
            raise ValueError("B is complex; use ComplexGeneralizedStiefel")
        kind = ComplexStiefel if self.is_complex else Stiefel
        frames = kind(B.shape[-1], p, retraction=retraction)
        B, peak, _, faults = normalize_hermitian(B, Status.BAD_DATA, Status.BAD_DATA)
        sound = require(faults == 0, "B must be finite and Hermitian")
        B = scale(select(sound, peak, filled(peak, np.nan)), B)
        lower, whitener = definite_factors(convert_like(B, B, self.is_complex), "B")
        self.__attrs_init__(p, frames, B, adjoint(lower), adjoint(whitener))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(B of shape {tuple(self.B.shape)}, p={self.p})"

    @cached_property
    def shape(self) -> Shape:
        return self._frames.shape

    @property
    def dimension(self) -> int:
        return self._frames.dimension

    def inner(self, x: Array, u: Array, v: Array) -> Array:
        white = self._white(v)
        return real_inner(white if u is v else self._white(u), white)

    def project(self, x: Array, v: Array) -> Array:
        return self._back(self._frames.project(self._white(x), self._white(v)))

    def retract(self, x: Array, v: Array) -> Array:
        return self._back(self._frames.retract(self._white(x), self._white(v)))

    def random_point(self, rng: Seed, batch: Shape = ()) -> Array:
        return self._back(self._frames.random_point(rng, batch))

    def convert_gradient(self, x: Array, gradient: Array) -> Array:
        return self._back(self._frames.project(self._white(x), self._dual(gradient)))

    def convert_hessian(
        self, x: Array, gradient: Array, product: Array, v: Array
    ) -> Array:
        given = self._white(x), self._dual(gradient), self._dual(product)
        return self._back(self._frames.convert_hessian(*given, self._white(v)))

    def geodesic(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        y, velocity = self._frames.geodesic(self._white(x), self._white(v), t)
        return self._back(y), self._back(velocity)

    def period(self, x: Array, v: Array) -> Array:
        return self._frames.period(self._white(x), self._white(v))

    def nearest_point(self, x: Array) -> Array:
        return self._back(self._frames.nearest_point(self._white(x)))

    def length_scale(self, x: Array) -> Array:
        return filled(real_inner(x, x), self.p**0.5)

    def _working_form(self, faster: bool) -> Manifold:
        return _WhitenedFrames(self) if faster else self

    def _mirror_images(self, x: Array) -> list[Array]:
        return self._frames._mirror_images(x)

    def _white(self, v: Array) -> Array:
        return _times(self._upper, v)

    def _back(self, v: Array) -> Array:
        return _times(self._inverse, v)

    def _dual(self, gradient: Array) -> Array:
        """Return the gradient in Rx, given that in x."""
        return adjoint(_times(self._inverse.mT, adjoint(gradient).mT)).mT


class _WhitenedFrames(WhitenedForm):
    """The tangent v is held as Rv, which saves most products with R."""

    _retraction_curve = Manifold._retraction_curve

    def project(self, x: Array, v: Array) -> Array:
        return self.original._frames.project(self.original._white(x), v)

    def retract(self, x: Array, v: Array) -> Array:
        original = self.original
        return original._back(original._frames.retract(original._white(x), v))

    def convert_gradient(self, x: Array, gradient: Array) -> Array:
        return self.project(x, self.original._dual(gradient))

    def _held(self, x: Array, v: Array) -> Array:
        return self.original._white(v)

    def _released(self, x: Array, v: Array) -> Array:
        return self.original._back(v)


def _times(matrix: Array, v: Array) -> Array:
    """Return matrix @ v, in the library and the precision of `v`."""
    if type(matrix) is not type(v) or matrix.dtype != v.dtype:
        v = as_floating(v, "x")
        matrix, v = convert_like((matrix, v), v, is_complex(matrix))
    return matmul(matrix, v)


class GeneralizedStiefel(_WeightedFrames):
    """The real n×p matrices with xᵀBx = I, and the metric tr(uᵀBv).

    `B` is positive definite, of the shape `(..., n, n)`: one for each problem.
    """

    is_complex = False


class ComplexGeneralizedStiefel(_WeightedFrames):
    """The complex n×p matrices with xᴴBx = I, and the metric Re tr(uᴴBv)."""

    is_complex = True

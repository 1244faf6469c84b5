"""Subspaces, each held as an orthonormal basis."""

import math
from functools import cached_property

import attrs

from manifoldkit._support import linalg, validators
from manifoldkit.arrays import (
    Array,
    Shape,
    adjoint,
    matmul,
    namespace,
    ratio,
    real_inner,
    scale,
)
from manifoldkit.manifolds.manifold import EMBEDDED, EmbeddedManifold, root
from manifoldkit.manifolds.matrix_functions import (
    from_spectrum,
    polar_factor,
    q_factor,
    svd,
)


@attrs.frozen(slots=False)
class _Subspaces(EmbeddedManifold):
    """Frames up to a change of basis. A tangent v at x has xᴴv = 0."""

    n: int = attrs.field(validator=validators.count())
    p: int = attrs.field(validator=validators.count())

    _traits = EMBEDDED._replace(rotation_invariant=True)

    def __attrs_post_init__(self) -> None:
        if self.p > self.n:
            raise ValueError(f"p must be at most n = {self.n}, not {self.p}")

    @cached_property
    def shape(self) -> Shape:
        return self.n, self.p

    @property
    def dimension(self) -> int:
        return self.p * (self.n - self.p) * (2 if self.is_complex else 1)

    def project(self, x: Array, v: Array) -> Array:
        return v - matmul(x, matmul(adjoint(x), v))

    def retract(self, x: Array, v: Array) -> Array:
        """Orthogonalise the columns of x + v in turn."""
        return q_factor(x + v)

    def nearest_point(self, x: Array) -> Array:
        return polar_factor(x)

    def convert_hessian(
        self, x: Array, gradient: Array, product: Array, v: Array
    ) -> Array:
        return self.project(x, product - v @ (adjoint(x) @ gradient))

    def geodesic(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        """Return x cos(tΣ) + v sin(tΣ)/Σ, with Σ² = vᴴv, and its velocity."""
        xp = namespace(x)
        squares, axes = linalg.eigh(adjoint(v) @ v)
        speeds = xp.sqrt(xp.abs(squares))
        angles = scale(t, speeds)
        sines, cosine = xp.sin(angles), from_spectrum(axes, xp.cos(angles))
        reach = xp.where(speeds > 0, ratio(sines, speeds), scale(t, 1 + 0 * speeds))
        # Without orthogonalising, rounding errors grow from step to step.
        y = q_factor(x @ cosine + v @ from_spectrum(axes, reach))
        return y, v @ cosine - x @ from_spectrum(axes, speeds * sines)

    def period(self, x: Array, v: Array) -> Array:
        if min(self.p, self.n - self.p) > 1:
            return super().period(x, v)
        # A single principal angle changes, and half a turn restores the subspace.
        return math.pi / self.norm(x, v)

    def log(self, x: Array, y: Array) -> Array:
        xp = namespace(x)
        left, cosines, right = svd(adjoint(y) @ x)
        # Each column has the sine of its principal angle for a length.
        headings = self.project(x, y - x) @ left
        sines = xp.sqrt(xp.real(xp.vecdot(headings, headings, axis=-2)))
        stretch = ratio(xp.atan2(sines, cosines), sines)
        return (headings * stretch[..., None, :]) @ right

    def distance(self, x: Array, y: Array) -> Array:
        # Unlike singular vectors, singular values have derivatives where they coincide.
        xp, sines = namespace(x), svd(self.project(x, y - x))[1]
        angles = xp.atan2(sines, xp.flip(svd(adjoint(y) @ x)[1], axis=-1))
        return root(real_inner(angles, angles, 1))


class Grassmann(_Subspaces):
    """The p-dimensional subspaces of ℝⁿ, each an n×p matrix with xᵀx = I.

    A criterion must have the same value at every basis of a subspace.
    """

    is_complex = False


class ComplexGrassmann(_Subspaces):
    """The p-dimensional subspaces of ℂⁿ, each an n×p matrix with xᴴx = I.

    A criterion must have the same value at every basis of a subspace.
    """

    is_complex = True

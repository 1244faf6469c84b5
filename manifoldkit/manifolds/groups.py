"""Unitary matrices and rotations."""

import attrs

from manifoldkit import linalg
from manifoldkit.arrays import (
    Array,
    adjoint,
    all_true,
    epsilon,
    real_inner,
    scale,
    select,
)
from manifoldkit.manifolds.matrices import (
    polar_factor,
    polished,
    rotation_angles,
    skew_exp,
    skew_part,
    unitary_log,
)
from manifoldkit.manifolds.stiefel import Frames


@attrs.frozen(slots=False)
class _Group(Frames):
    """Square frames. A tangent at x is the ambient matrix xΩ, with Ω skew-Hermitian."""

    p: int = attrs.field(
        default=attrs.Factory(lambda self: self.n, takes_self=True),
        init=False,
        repr=False,
    )
    diagonal: None = attrs.field(default=None, init=False, repr=False)

    def retract(self, x: Array, v: Array) -> Array:
        """Return Cayley's x(I + Ω/2)(I − Ω/2)⁻¹, with Ω = xᴴv."""
        half = 0.5 * skew_part(adjoint(x) @ v)
        # On a short step the series' first terms leave an error that polishing removes.
        short = real_inner(half, half) < 0.5 * epsilon(half) ** 0.25
        y = x + v + v @ half
        if not all_true(short):
            resolvent = linalg.inverse(linalg.identity_like(x) - half)
            y = select(short, y, x @ (2 * resolvent) - x)
        return polished(y)

    def geodesic(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        """Return x exp(t xᴴv) and its velocity."""
        spin = skew_part(adjoint(x) @ v)
        y = polished(x @ skew_exp(scale(t, spin)))
        return y, y @ spin

    def log(self, x: Array, y: Array) -> Array:
        x, y = self.as_ambient(x), self.as_ambient(y, "y")
        return x @ unitary_log(x, y)

    def distance(self, x: Array, y: Array) -> Array:
        angles = rotation_angles(x, y)
        return real_inner(angles, angles, 1) ** 0.5


class Unitary(_Group):
    """The complex n×n matrices with xᴴx = I. Tangents are xΩ, with Ωᴴ = −Ω."""

    is_complex = True


class SpecialOrthogonal(_Group):
    """The rotations: real n×n matrices with xᵀx = I and det x = 1.

    Tangents are xΩ, with Ωᵀ = −Ω.
    """

    is_complex = False

    def nearest_point(self, x: Array) -> Array:
        return polar_factor(x, special=True)

"""Unitary matrices and rotations."""

import attrs

from manifoldkit._support import linalg
from manifoldkit.arrays import (
    Array,
    adjoint,
    all_true,
    epsilon,
    matmul,
    real_inner,
    scale,
    select,
)
from manifoldkit.manifolds.manifold import EMBEDDED, Manifold, root
from manifoldkit.manifolds.matrix_functions import (
    polar_factor,
    polished,
    rotation_angles,
    skew_exp,
    skew_part,
    unitary_log,
)
from manifoldkit.manifolds.stand_in import WhitenedForm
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
    retraction: str = attrs.field(default="cayley", kw_only=True)

    def retract(self, x: Array, v: Array) -> Array:
        if self.retraction not in _IN_THE_ALGEBRA:
            return super().retract(x, v)
        return _IN_THE_ALGEBRA[self.retraction](x, skew_part(adjoint(x) @ v))

    def geodesic(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        """Return x exp(t xᴴv) and its velocity."""
        y, spin = _Spins(self).geodesic(x, skew_part(adjoint(x) @ v), t)
        return y, y @ spin

    def log(self, x: Array, y: Array) -> Array:
        x, y = self._as_ambient(x), self._as_ambient(y, "y")
        return x @ unitary_log(x, y)

    def distance(self, x: Array, y: Array) -> Array:
        angles = rotation_angles(x, y)
        return root(real_inner(angles, angles, 1))

    def _working_form(self, faster: bool) -> Manifold:
        return _Spins(self) if faster and self.retraction in _IN_THE_ALGEBRA else self


class _Spins(WhitenedForm):
    """The group with the tangent xΩ held as Ω, which saves half the matrix products."""

    _traits = EMBEDDED._replace(rotation_invariant=True)
    _retraction_curve = Manifold._retraction_curve

    def project(self, x: Array, v: Array) -> Array:
        return skew_part(v)

    def convert_gradient(self, x: Array, gradient: Array) -> Array:
        return skew_part(matmul(adjoint(x), gradient))

    def convert_hessian(
        self, x: Array, gradient: Array, product: Array, v: Array
    ) -> Array:
        left = adjoint(x)
        return skew_part(left @ product - v @ linalg.hermitian_part(left @ gradient))

    def retract(self, x: Array, v: Array) -> Array:
        return _IN_THE_ALGEBRA[self.original.retraction](x, v)

    def geodesic(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        return _exponential(x, scale(t, v)), v

    def _held(self, x: Array, v: Array) -> Array:
        return self.convert_gradient(x, v)

    def _released(self, x: Array, v: Array) -> Array:
        return matmul(x, v)


def _cayley(x: Array, spin: Array) -> Array:
    """Return x(I + Ω/2)(I − Ω/2)⁻¹."""
    # On a short step the series' first terms leave an error that polishing removes.
    short = real_inner(spin, spin) < 2 * epsilon(spin) ** 0.25
    identity, half = linalg.identity_like(spin), 0.5 * spin
    resolvent = identity + half
    if not all_true(short):
        resolvent = select(short, resolvent, linalg.inverse(identity - half))
    return polished(x + matmul(matmul(x, spin), resolvent))


def _exponential(x: Array, spin: Array) -> Array:
    return polished(x @ skew_exp(spin))


# The retractions that are quickest as functions of Ω.
_IN_THE_ALGEBRA = {"cayley": _cayley, "exp": _exponential}


class Unitary(_Group):
    """The complex n×n matrices with xᴴx = I. Tangents are xΩ, with Ωᴴ = −Ω.

    `retraction` is "cayley", "qr", "polar" or "exp".
    """

    is_complex = True


class SpecialOrthogonal(_Group):
    """The rotations: real n×n matrices with xᵀx = I and det x = 1.

    Tangents are xΩ, with Ωᵀ = −Ω. `retraction` is "cayley", "qr", "polar" or "exp".
    """

    is_complex = False

    def nearest_point(self, x: Array) -> Array:
        return polar_factor(x, special=True)

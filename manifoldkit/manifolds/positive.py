"""Positive definite matrices, with the affine-invariant metric."""

import math
from functools import cached_property

import attrs

from manifoldkit import linalg, validators
from manifoldkit.arrays import (
    Array,
    Seed,
    Shape,
    adjoint,
    filled,
    namespace,
    real_inner,
    scale,
)
from manifoldkit.linalg import hermitian_part
from manifoldkit.manifolds.base import Manifold, gaussian
from manifoldkit.manifolds.matrices import from_spectrum, per_problem, svd


@attrs.frozen(slots=False)
class _Cone(Manifold):
    """The metric is tr(x⁻¹u x⁻¹v), in which the boundary is infinitely far away."""

    n: int = attrs.field(validator=validators.count())

    @cached_property
    def shape(self) -> Shape:
        return self.n, self.n

    @property
    def dimension(self) -> int:
        return self.n**2 if self.is_complex else self.n * (self.n + 1) // 2

    def inner(self, x: Array, u: Array, v: Array) -> Array:
        inverse = linalg.inverse(x)
        return real_inner(u @ inverse, inverse @ v)

    def project(self, x: Array, v: Array) -> Array:
        return hermitian_part(v)

    def retract(self, x: Array, v: Array) -> Array:
        """Return x + v + v x⁻¹v/2, which is positive definite for every tangent."""
        return self.retraction_curve(x, v, 1.0)[0]

    def retraction_curve(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        bend = scale(t, hermitian_part(v @ linalg.inverse(x) @ v))
        return x + scale(t, v + 0.5 * bend), v + bend

    def transport(self, x: Array, y: Array, v: Array) -> Array:
        """Return E v Eᴴ, where E maps x's Cholesky factor to y's. Lengths are kept."""
        carry = linalg.cholesky(y) @ linalg.inverse(linalg.cholesky(x))
        return _congruence(carry, v)

    def random_point(self, rng: Seed, batch: Shape = ()) -> Array:
        """Draw exp(H), where the Hermitian H has eigenvalues of about −1 to 1."""
        noise = gaussian(rng, (*batch, *self.shape), self.is_complex)
        values, vectors = linalg.eigh(hermitian_part(noise) / math.sqrt(2 * self.n))
        return hermitian_part(from_spectrum(vectors, math.e**values))

    def nearest_point(self, x: Array) -> Array:
        """Return the Hermitian part; NaN unless that is positive definite."""
        x = hermitian_part(x)
        return scale(1 + 0 * linalg.log_determinant(x), x)

    def length_scale(self, x: Array) -> Array:
        return filled(namespace(x).real(x[..., 0, 0])[()], math.sqrt(self.n))

    def convert_gradient(self, x: Array, gradient: Array) -> Array:
        return _congruence(x, gradient)

    def convert_hessian(
        self, x: Array, gradient: Array, product: Array, v: Array
    ) -> Array:
        return hermitian_part((x @ product + v @ hermitian_part(gradient)) @ x)

    def geodesic(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        """Return L exp(t L⁻¹vL⁻ᴴ) Lᴴ, with LLᴴ = x, and its velocity."""
        rates, axes = _diagonalize(x, v)
        growth = namespace(x).exp(per_problem(t, rates) * rates)
        y, velocity = from_spectrum(axes, growth), from_spectrum(axes, rates * growth)
        return hermitian_part(y), hermitian_part(velocity)

    def log(self, x: Array, y: Array) -> Array:
        xp, root = namespace(x), linalg.cholesky(x)
        # Singular values of the factors keep eigenvalues that are far below the largest.
        change = linalg.inverse(root) @ (linalg.cholesky(y) - root)
        axes, stretches, _ = svd(linalg.identity_like(x) + change)
        return hermitian_part(from_spectrum(root @ axes, 2 * xp.log(stretches)))


def _congruence(factor: Array, v: Array) -> Array:
    return hermitian_part(factor @ v @ adjoint(factor))


def _diagonalize(x: Array, v: Array) -> tuple[Array, Array]:
    """Return λ and W with x = WWᴴ and v = W diag(λ) Wᴴ."""
    root = linalg.cholesky(x)
    values, vectors = linalg.eigh(_congruence(linalg.inverse(root), v))
    return values, root @ vectors


class PositiveDefinite(_Cone):
    """The real symmetric positive definite n×n matrices, with the metric tr(x⁻¹u x⁻¹v)."""

    is_complex = False


class HermitianPositiveDefinite(_Cone):
    """The Hermitian positive definite n×n matrices, with the metric tr(x⁻¹u x⁻¹v)."""

    is_complex = True

"""Positive definite matrices, with the affine-invariant metric."""

import math
from functools import cached_property

import attrs

from manifoldkit._support import linalg, validators
from manifoldkit._support.linalg import hermitian_part
from manifoldkit.arrays import (
    Array,
    Seed,
    Shape,
    adjoint,
    filled,
    matmul,
    namespace,
    real_inner,
    scale,
)
from manifoldkit.manifolds.manifold import Manifold, Traits, gaussian, root
from manifoldkit.manifolds.matrix_functions import (
    congruence,
    definite_factors,
    from_spectrum,
    svd,
)
from manifoldkit.manifolds.stand_in import WhitenedForm


@attrs.frozen(slots=False)
class _Cone(Manifold):
    """Tangents are Hermitian matrices v, with the metric tr(x⁻¹u x⁻¹v)."""

    n: int = attrs.field(validator=validators.count())

    _traits = Traits(broadcasts=True)

    @cached_property
    def shape(self) -> Shape:
        return self.n, self.n

    @property
    def dimension(self) -> int:
        return self.n**2 if self.is_complex else self.n * (self.n + 1) // 2

    def project(self, x: Array, v: Array) -> Array:
        return hermitian_part(v)

    def retract(self, x: Array, v: Array) -> Array:
        """Follow the geodesic, since a polynomial could not shrink `x` much at once."""
        return self.exp(x, v)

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
        return filled(namespace(x).max(linalg.diagonal(x), axis=-1), math.sqrt(self.n))

    def inner(self, x: Array, u: Array, v: Array) -> Array:
        whitener = linalg.inverse(linalg.cholesky(x))
        white = congruence(whitener, v)
        return real_inner(white if u is v else congruence(whitener, u), white)

    def _retraction_curve(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        return self.geodesic(x, v, t)

    def transport(self, x: Array, y: Array, v: Array) -> Array:
        """Return E v Eᴴ, where E maps x's Cholesky factor to y's. Lengths are kept."""
        carry = linalg.cholesky(y) @ linalg.inverse(linalg.cholesky(x))
        return congruence(carry, v)

    def convert_gradient(self, x: Array, gradient: Array) -> Array:
        return congruence(x, gradient)

    def convert_hessian(
        self, x: Array, gradient: Array, product: Array, v: Array
    ) -> Array:
        return hermitian_part((x @ product + v @ hermitian_part(gradient)) @ x)

    def geodesic(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        """Return L exp(t L⁻¹vL⁻ᴴ) Lᴴ, with LLᴴ = x, and its velocity."""
        lower = linalg.cholesky(x)
        y, factor, rates = _flow(lower, congruence(linalg.inverse(lower), v), t)
        return y, hermitian_part(from_spectrum(factor, rates))

    def log(self, x: Array, y: Array) -> Array:
        axes, logs = _logarithms(x, y)
        return hermitian_part(from_spectrum(axes, logs))

    def distance(self, x: Array, y: Array) -> Array:
        _, logs = _logarithms(x, y)
        return root(real_inner(logs, logs, 1))

    def _working_form(self, faster: bool) -> Manifold:
        return _WhitenedCone(self) if faster else self


class _WhitenedCone(WhitenedForm):
    """The tangent v is held as L⁻¹vL⁻ᴴ, with LLᴴ = x."""

    _retraction_curve = Manifold._retraction_curve

    def project(self, x: Array, v: Array) -> Array:
        return hermitian_part(v)

    def retract(self, x: Array, v: Array) -> Array:
        return _flow(linalg.cholesky(x), v, 1.0)[0]

    def transport(self, x: Array, y: Array, v: Array) -> Array:
        return v

    def convert_gradient(self, x: Array, gradient: Array) -> Array:
        return congruence(adjoint(linalg.cholesky(x)), gradient)

    def convert_hessian(
        self, x: Array, gradient: Array, product: Array, v: Array
    ) -> Array:
        upper = adjoint(linalg.cholesky(x))
        bend = hermitian_part(v @ congruence(upper, gradient))
        return congruence(upper, product) + bend

    def _held(self, x: Array, v: Array) -> Array:
        return congruence(linalg.inverse(linalg.cholesky(x)), v)

    def _released(self, x: Array, v: Array) -> Array:
        return congruence(linalg.cholesky(x), v)


def _flow(lower: Array, white: Array, t: Array) -> tuple[Array, Array, Array]:
    """Return a geodesic's point y = FFᴴ, F, and λ of its velocity F diag(λ) Fᴴ."""
    rates, vectors = linalg.eigh(white)
    growth = namespace(lower).exp(0.5 * scale(t, rates))
    factor = matmul(lower, vectors) * growth[..., None, :]
    return hermitian_part(matmul(factor, adjoint(factor))), factor, rates


def _logarithms(x: Array, y: Array) -> tuple[Array, Array]:
    """Return W and λ with x = WWᴴ and y = W diag(exp λ) Wᴴ."""
    xp, (lower, whitener) = namespace(x), definite_factors(x, "x")
    # Singular values of the factors keep eigenvalues that are far below the largest.
    axes, stretches, _ = svd(whitener @ definite_factors(y, "y")[0])
    same = xp.all(x == y, axis=(-2, -1))[..., None]
    return lower @ axes, 2 * xp.log(xp.where(same, 1 + 0 * stretches, stretches))


class PositiveDefinite(_Cone):
    """The real symmetric positive definite n×n matrices, with the metric tr(x⁻¹u x⁻¹v)."""

    is_complex = False


class HermitianPositiveDefinite(_Cone):
    """The Hermitian positive definite n×n matrices, with the metric tr(x⁻¹u x⁻¹v)."""

    is_complex = True

"""The spread of positive definite matrices about a centre, which their mean minimises."""

import attrs
import numpy as np

from manifoldkit._support import linalg
from manifoldkit._support.batching import batched
from manifoldkit._support.soundness import data_faults, normalize_hermitian, require
from manifoldkit.applications.averaging.point_sets import (
    spread_scale,
    weighted_sum,
)
from manifoldkit.arrays import (
    Array,
    Tree,
    adjoint,
    any_true,
    epsilon,
    finite,
    matmul,
    namespace,
    put,
    scale,
    select,
)
from manifoldkit.criteria.criterion import Evaluation
from manifoldkit.criteria.hooks import TunedCriterion
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.matrix_functions import (
    congruence,
    definite_factors,
    from_spectrum,
    svd,
)
from manifoldkit.result import Status

# An eigenvalue this far below the largest has lost too many digits for a line search.
SKEWED = 1e3
# Newton's step is solved to this share, which is about what its quadratic model misses.
NEWTON_ERROR = 1e-4


@attrs.frozen(eq=False, init=False)
class CovarianceVariance(TunedCriterion):
    """Σ wᵢ ‖ln(x^-½ pᵢ x^-½)‖², in coordinates in which the mean is near the identity.

    There the units of the data are gone, and so is the ill condition that they share.
    """

    # Each pᵢ is F Fᴴ, and the user's point is B x Bᴴ for the `basis` B.
    factors: Array = batched(core_ndim=3)
    weights: Array = batched(core_ndim=1)
    basis: Array = batched(core_ndim=2)
    whitener: Array = batched(core_ndim=2)
    guess: Array = batched(core_ndim=2)
    riemannian: bool = True

    @np.errstate(all="ignore")
    def __init__(self, points: Array, weights: Array) -> None:
        xp = namespace(points)
        points, peaks, _, faults = normalize_hermitian(
            points, Status.BAD_DATA, Status.BAD_DATA
        )
        lower, inverse = definite_factors(points)
        sizes, unused = _log_sizes(lower), weights == 0
        sound = xp.all(unused | (finite(sizes) & (faults == 0)), axis=-1)
        require(
            sound,
            "points holds a matrix that is not Hermitian and positive definite; from "
            "singular covariances drop dependent channels, or add to the diagonal",
        )
        # The mean's determinant is the geometric mean of theirs, so each is brought to 1.
        gains = xp.exp(sizes)
        arithmetic = weighted_sum(weights, scale(gains**-2, points))
        precision = weighted_sum(weights, scale(gains**2, adjoint(inverse) @ inverse))
        basis, whitener = _midpoint(
            select(sound, arithmetic, np.nan * arithmetic), precision
        )
        factors = scale(1 / gains, whitener[..., None, :, :] @ lower)
        if any_true(unused):
            identity = linalg.identity_like(factors)
            factors = xp.where(unused[..., None, None], identity, factors)
        sizes = xp.where(unused, 0.0, sizes + 0.5 * xp.log(peaks))
        size = xp.vecdot(weights, sizes)
        self.__attrs_init__(
            scale(xp.exp(xp.where(unused, 0.0, sizes - size[..., None])), factors),
            weights,
            scale(xp.exp(size), basis),
            scale(xp.exp(-size), whitener),
            _refined(factors, weights),
        )

    def evaluate(self, x: Array) -> Evaluation:
        """Return the value and the Riemannian gradient; the whitened spectra are shared."""
        xp, lower = namespace(x), linalg.cholesky(x)
        whitener = linalg.inverse(lower)
        white = whitener[..., None, :, :] @ self.factors
        values, axes = _spectra(white)
        logs = xp.log(values)
        value = xp.vecdot(self.weights, xp.vecdot(logs, logs))
        # Side by side, the m sets of axes take one product where they would take m.
        n, count = x.shape[-1], logs.shape[-2] * x.shape[-1]
        rows = xp.reshape(axes.mT, (*x.shape[:-2], count, n))
        pulls = xp.reshape(self.weights[..., None] * logs, (*x.shape[:-2], count))
        gradient = congruence(lower, -2 * from_spectrum(rows.mT, pulls))
        return Evaluation(value, gradient, (lower, whitener, rows, logs))

    def hessian(self, x: Array, v: Array, shared: Tree = None) -> Array:
        lower, whitener, rows, gains = self.preconditioner(x, shared)
        return congruence(lower, 2 * _curvature(rows, gains, congruence(whitener, v)))

    def preconditioner(self, x: Array, shared: Tree = None) -> Tree:
        """Return the shared work, with wδ coth δ for each half difference δ of two logs."""
        *rest, logs = shared or self.evaluate(x).shared
        halves = 0.5 * logs
        gaps = abs(halves[..., None] - halves[..., None, :]) + epsilon(x)
        return *rest, self.weights[..., None, None] * gaps / namespace(x).tanh(gaps)

    def precondition(self, x: Array, v: Array, preconditioner: Tree) -> Array:
        """Apply the inverse Hessian, by Chebyshev's iteration.

        Half the Hessian has its eigenvalues between 1 and the sum of the largest gains.
        """
        xp, (lower, whitener, rows, gains) = namespace(x), preconditioner
        largest = xp.sum(xp.max(gains, axis=(-2, -1)), axis=-1)
        centre, radius = 0.5 * (largest + 1), 0.5 * abs(largest - 1)
        residual = congruence(whitener, 0.5 * v)
        total = step = scale(1 / centre, residual)
        error = fall = radius / centre
        while any_true(going := error > NEWTON_ERROR):
            residual = residual - _curvature(rows, gains, step)
            gain = 1 / (2 * centre - radius * fall)
            step = scale(radius * gain * fall, step) + scale(2 * gain, residual)
            fall = radius * gain
            total, error = select(going, total + step, total), error * fall
        return congruence(lower, total)

    def gradient_scale(self, x: Array, value: Array) -> Array:
        return spread_scale(value, 1.0)

    def start(self, manifold: Manifold, maximize: bool) -> Array:
        return self.guess

    def faults(self, manifold: Manifold) -> Array | None:
        return data_faults(finite(namespace(self.basis).real(self.basis[..., 0, 0])))

    def encode(self, x: Array) -> Array:
        return congruence(self.whitener, x)

    def decode(self, x: Array) -> Array:
        return congruence(self.basis, x)


def _spectra(factors: Array) -> tuple[Array, Array]:
    """Return the eigenvalues and the eigenvectors of each FFᴴ."""
    xp, shape = namespace(factors), factors.shape
    factors = xp.reshape(factors, (-1, *shape[-2:]))
    values, axes = linalg.eigh(factors @ adjoint(factors))
    if any_true(skewed := SKEWED * values[:, 0] < values[:, -1]):
        left, stretches, _ = svd(factors[skewed])
        values, axes = put((values, axes), skewed, (stretches**2, left), owned=True)
    return xp.reshape(values, shape[:-1]), xp.reshape(axes, shape)


def _log_sizes(lower: Array) -> Array:
    """Return ln det L / n for triangular factors L."""
    xp = namespace(lower)
    return xp.mean(xp.log(linalg.diagonal(lower)), axis=-1)


def _midpoint(covariance: Array, precision: Array) -> tuple[Array, Array]:
    """Return B and B⁻¹, where BBᴴ lies between C and P⁻¹ and has the determinant 1.

    Between the arithmetic and the harmonic mean, the sinh of the logarithms averages 0.
    """
    xp, (lower, inverse) = namespace(covariance), definite_factors(covariance)
    values, axes = linalg.eigh(congruence(adjoint(lower), precision))
    logs = -0.25 * xp.log(values)
    lengths = xp.exp(logs - (xp.mean(logs, axis=-1) + _log_sizes(lower))[..., None])
    basis = matmul(lower, axes) * lengths[..., None, :]
    return basis, matmul(adjoint(axes), inverse) / lengths[..., None]


def _refined(factors: Array, weights: Array) -> Array:
    """Step from the midpoint by Simpson's ℓ ≈ (sinh ℓ + 4 tanh(ℓ/2))/3, without spectra."""
    xp, identity = namespace(factors), linalg.identity_like(factors)
    resolvents = linalg.inverse(factors @ adjoint(factors) + identity)
    rates, axes = linalg.eigh(-8 / 3 * weighted_sum(weights, resolvents))
    return from_spectrum(axes, xp.exp(rates - xp.mean(rates, axis=-1, keepdims=True)))


def _curvature(rows: Array, gains: Array, v: Array) -> Array:
    """Return Σ U(K ∘ UᴴvU)Uᴴ, given the rows of each Uᵀ and the gains K."""
    xp = namespace(v)
    turned = xp.reshape(rows, gains.shape)
    # This is UᴴvU conjugated, and so is its image.
    mixed = xp.reshape(rows @ v.mT, gains.shape) @ adjoint(turned)
    return rows.mT @ adjoint(xp.reshape((gains * mixed) @ turned, rows.shape)).mT

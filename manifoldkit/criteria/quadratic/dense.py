"""Checking and decomposing dense pencils Av = λBv."""

from manifoldkit.arrays import (
    Array,
    adjoint,
    all_true,
    finite,
    namespace,
    real_inner,
    select,
)
from manifoldkit.criteria.soundness import require
from manifoldkit.linalg import cholesky, eigh, identity_like, inverse

# Matrices rounded to five digits are this far from Hermitian.
ROUNDING = 2e-4


def hermitian(matrices: Array, name: str) -> tuple[Array, Array]:
    """Return the Hermitian parts, I for those that are unusable, and which are usable."""
    xp = namespace(matrices)
    peak = xp.max(xp.abs(matrices), axis=(-2, -1), keepdims=True)
    sound = require(finite(peak[..., 0, 0]), f"{name} must be finite, without NaN")
    skew = (matrices - adjoint(matrices)) * 0.5
    # Dividing by the largest entry keeps the squares in range.
    share = skew / xp.where(peak > 0, peak, 1.0)
    near = real_inner(share, share) <= (ROUNDING * matrices.shape[-1] ** 0.5) ** 2
    sound = sound & require(near, f"{name} is not Hermitian")
    return _or_identity(sound, matrices - skew), sound


def positive_definite(metric: Array) -> tuple[Array, Array]:
    """Do as `hermitian`, for a metric that must also be positive definite."""
    metric, sound = hermitian(metric, "metric")
    definite = finite(abs(cholesky(metric)[..., -1, -1]))
    sound = sound & require(definite, "metric is not positive definite")
    return _or_identity(sound, metric), sound


def decompose(matrix: Array, metric: Array | None) -> tuple[Array, Array]:
    """Return the ascending eigenvalues, and eigenvectors with VᴴBV = I; None is B = I."""
    if metric is None:
        return eigh(matrix)
    whitener = inverse(cholesky(metric))
    values, vectors = eigh(whitener @ matrix @ adjoint(whitener))
    return values, adjoint(whitener) @ vectors


def _or_identity(sound: Array, matrices: Array) -> Array:
    if all_true(sound):
        return matrices
    identities = namespace(matrices).broadcast_to(
        identity_like(matrices), matrices.shape
    )
    return select(sound, matrices, identities)

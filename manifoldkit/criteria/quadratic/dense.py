"""Checking and decomposing dense pencils Av = λBv."""

from manifoldkit._support.linalg import (
    cholesky,
    eigh,
    hermitian_part,
    identity_like,
    inverse,
)
from manifoldkit._support.soundness import normalize_hermitian, require
from manifoldkit.arrays import (
    Array,
    adjoint,
    all_true,
    finite,
    namespace,
    select,
)
from manifoldkit.result import Status


def hermitian(matrices: Array, name: str) -> tuple[Array, Array]:
    """Return the Hermitian parts, I for those that are unusable, and which are usable."""
    not_finite, skewed = Status.A_NOT_FINITE, Status.A_NOT_HERMITIAN
    faults = normalize_hermitian(matrices, not_finite, skewed)[-1]
    require(faults != int(not_finite), f"{name} must be finite, without NaN")
    sound = require(faults == 0, f"{name} is not Hermitian")
    return _or_identity(sound, hermitian_part(matrices)), sound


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

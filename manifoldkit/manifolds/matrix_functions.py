"""Matrix functions for the manifolds, in which one bad member spoils no other."""

import contextlib
import math

import numpy as np

from manifoldkit._support import linalg
from manifoldkit.arrays import (
    Array,
    adjoint,
    all_true,
    any_true,
    as_floating,
    convert_like,
    epsilon,
    is_complex,
    matmul,
    namespace,
    real_inner,
    select,
    to_numpy,
)

# Rounding leaves a singular correlation matrix an eigenvalue of a few ε.
SINGULAR = 16


class DefinitenessError(ValueError, ArithmeticError):
    """A matrix is not positive definite. At a trial point, a search steps back."""


def definite_factors(matrices: Array, name: str | None = None) -> tuple[Array, Array]:
    """Return Cholesky's factor L and L⁻¹; NaN for a matrix that is singular to rounding.

    The verdict does not depend on the units of the rows and columns.

    Raises:
        DefinitenessError: There is a single matrix, which is singular and has a `name`.
    """
    xp, lower = namespace(matrices), linalg.cholesky(matrices)
    deviations = abs(linalg.diagonal(matrices)) ** 0.5
    inverse = linalg.inverse(lower / deviations[..., None])
    sound = real_inner(inverse, inverse) < 1 / (SINGULAR * epsilon(lower))
    failed = False
    # While autodiff traces a function, its numbers cannot be looked at.
    with contextlib.suppress(TypeError, RuntimeError):
        if all_true(sound):
            return lower, inverse / deviations[..., None, :]
        failed = not sound.ndim
    if failed and name:
        raise DefinitenessError(
            f"{name} must be positive definite, but it is singular, indefinite or not "
            "finite; for a covariance, drop dependent channels or add a little to its "
            "diagonal"
        )
    sound = sound[..., None, None]
    return xp.where(sound, lower, xp.nan), xp.where(
        sound, inverse / deviations[..., None, :], xp.nan
    )


def skew_part(matrices: Array) -> Array:
    """Return (M − Mᴴ)/2."""
    return (matrices - adjoint(matrices)) * 0.5


def congruence(factor: Array, matrices: Array) -> Array:
    """Return the Hermitian part of F M Fᴴ."""
    return linalg.hermitian_part(matmul(matmul(factor, matrices), adjoint(factor)))


def from_spectrum(vectors: Array, values: Array) -> Array:
    """Return U diag(values) Uᴴ."""
    return matmul(vectors * values[..., None, :], adjoint(vectors))


def svd(matrices: Array) -> tuple[Array, Array, Array]:
    """Return the thin factors U, σ, Vᴴ, or NaN for a matrix that is not finite."""
    xp = namespace(matrices)
    # LAPACK may never return from an infinite entry.
    sound = xp.all(xp.isfinite(matrices), axis=(-2, -1), keepdims=True)
    left, values, right = linalg.isolated(
        lambda m: tuple(xp.linalg.svd(m, full_matrices=False)),
        xp.where(sound, matrices, 0.0),
    )
    return xp.where(sound, left, xp.nan), xp.where(sound[..., 0], values, xp.nan), right


def polished(frames: Array) -> Array:
    """Square the error of nearly orthonormal columns, by a Newton–Schulz step."""
    return 1.5 * frames - matmul(frames, 0.5 * matmul(adjoint(frames), frames))


def polar_factor(matrices: Array, special: bool = False) -> Array:
    """Return the nearest orthonormal columns, of determinant 1 if `special`.

    A zero matrix, to which all are equally near, gives NaN.
    """
    xp, matrices = namespace(matrices), as_floating(matrices, "x")
    error = adjoint(matrices) @ matrices - linalg.identity_like(matrices)
    close = real_inner(error, error) < epsilon(matrices)
    if special:
        close = close & (xp.linalg.det(matrices) > 0)
    if all_true(close):
        return polished(matrices)
    left, values, right = svd(matrices)
    left = xp.where(values[..., :1, None] > 0, left, xp.nan)
    if special:
        last = left[..., -1:] * xp.sign(xp.linalg.det(left @ right))[..., None, None]
        left = xp.concat([left[..., :-1], last], axis=-1)
    return select(close, polished(matrices), left @ right)


def q_factor(stepped: Array) -> Array:
    """Return Q of QR, with R's diagonal positive, for a frame plus a tangent."""
    return linalg.orthonormal_basis(stepped, is_far(stepped))


def is_far(stepped: Array) -> Array:
    """Tell where a frame plus a tangent is too skewed to orthogonalise by its Gram matrix.

    That way is the quicker, but it loses the digits of 1 + ‖step‖².
    """
    return real_inner(stepped, stepped) > stepped.shape[-1] + 16


def skew_exp(skew: Array) -> Array:
    """Return the exponential of skew-Hermitian matrices, which is unitary."""
    xp = namespace(skew)
    angles, vectors = linalg.eigh(-1j * _as_complex(skew))
    result = from_spectrum(vectors, xp.exp(1j * _as_complex(angles)))
    return result if is_complex(skew) else xp.real(result)


def rotation_angles(x: Array, y: Array) -> Array:
    """Return the sizes of the eigenvalue angles of the unitary xᴴy, largest first."""
    xp = namespace(x)
    # The singular values are 2 sin(θ/2) and 2 cos(θ/2), so no angle loses digits.
    return 2 * xp.atan2(svd(y - x)[1], xp.flip(svd(y + x)[1], axis=-1))


def unitary_log(x: Array, y: Array) -> Array:
    """Return a least skew-Hermitian Ω with x exp(Ω) = y; it is real for rotations."""
    xp, chord = namespace(x), y - x
    # Cayley's transform is Hermitian with the same eigenvectors. Unless all angles are
    # plainly below 130°, its pole is turned into the widest gap of the spectrum.
    near = real_inner(chord, chord) < 3.3
    turn = largest = xp.zeros_like(xp.real(chord[..., 0, :1]))
    if not all_true(near):
        sizes = rotation_angles(x, y)
        largest, least = sizes[..., :1], sizes[..., -1:]
        edges = xp.concat([2 * math.pi - largest, sizes, -least], axis=-1)
        gaps, sums = edges[..., :-1] - edges[..., 1:], edges[..., :-1] + edges[..., 1:]
        widest = gaps == xp.max(gaps, axis=-1, keepdims=True)
        middle = xp.max(xp.where(widest, sums / 2, 0.0), axis=-1, keepdims=True)
        turn = select(near, turn, math.pi - middle)
    phase = xp.exp(1j * _as_complex(turn))[..., None]
    change = _as_complex(adjoint(x) @ chord)
    identity = linalg.identity_like(change)
    change = phase * change + (phase - 1) * identity
    cayley = -1j * change @ linalg.inverse(change + 2 * identity)
    tangents, vectors = linalg.eigh(linalg.hermitian_part(cayley))
    angles = 2 * xp.atan(tangents) - turn
    # Half turns all go one way, whichever side of −1 rounding has left them on.
    angles = xp.where(
        angles < 32 * x.shape[-1] * epsilon(x) - math.pi, angles + 2 * math.pi, angles
    )
    skew = from_spectrum(vectors, 1j * _as_complex(angles))
    if is_complex(x):
        return skew
    # At a half turn, rounding need not leave the eigenvectors in conjugate pairs.
    half_turn = largest[..., 0] > math.pi - 10 * epsilon(x) ** 0.5
    if not any_true(half_turn):
        return xp.real(skew)
    rotations = to_numpy(adjoint(x) @ y)
    logs = np.zeros_like(rotations)
    for index in map(tuple, np.argwhere(to_numpy(half_turn))):
        logs[index] = _schur_log(rotations[index])
    return select(half_turn, convert_like(logs, x), xp.real(skew))


def _schur_log(rotation: np.ndarray) -> np.ndarray:
    from scipy.linalg import schur

    blocks, basis = schur(rotation)
    skew = np.zeros_like(blocks)
    (pairs,) = np.nonzero(np.diagonal(blocks, -1))
    skew[pairs + 1, pairs] = np.arctan2(blocks[pairs + 1, pairs], blocks[pairs, pairs])
    flips = np.setdiff1d(np.flatnonzero(np.diagonal(blocks) < 0), [pairs, pairs + 1])
    if len(flips) % 2:
        return np.full_like(skew, np.nan)  # No path leads to a reflection.
    skew[flips[1::2], flips[::2]] = math.pi
    return basis @ (skew - skew.T) @ basis.T


def _as_complex(x: Array) -> Array:
    return convert_like(x, x, complex_valued=True)

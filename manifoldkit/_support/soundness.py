"""Bad data, which is an error for a single problem and a status in a batch."""

from manifoldkit.arrays import (
    Array,
    adjoint,
    all_true,
    filled,
    finite,
    namespace,
    real_inner,
    scale,
    select,
)
from manifoldkit.result import Status

# Matrices rounded to five digits are this far from Hermitian and from semidefinite.
ROUNDING = 2e-4


def require(sound: Array, message: str) -> Array:
    """Return `sound`, but raise a ValueError for a single problem that is not."""
    if sound.ndim == 0 and not sound:
        raise ValueError(message)
    return sound


def data_faults(sound: Array) -> Array:
    """Return the status code of each problem: 0, or `BAD_DATA` if it is not sound."""
    xp = namespace(sound)
    return xp.astype(~sound, xp.int64) * int(Status.BAD_DATA)


def flag(faults: Array, sound: Array, status: Status) -> Array:
    """Give `status` to the problems that are not sound and have no fault yet."""
    if all_true(sound):
        return faults
    return select(sound | (faults != 0), faults, filled(faults, int(status)))


def normalize_hermitian(
    matrix: Array,
    not_finite: Status,
    not_hermitian: Status,
    tolerance: float = ROUNDING,
) -> tuple[Array, Array, Array, Array]:
    """Return the Hermitian part over the largest entry, that entry, a norm, and faults."""
    xp = namespace(matrix)
    peak = xp.max(abs(matrix), axis=(-2, -1))
    usable = finite(peak)
    faults = flag(xp.astype(~usable, xp.int64) * 0, usable, not_finite)
    peak = select(usable & (peak > 0), peak, filled(peak, 1))
    if not all_true(usable):
        matrix = select(usable, matrix, xp.zeros_like(matrix))
    half = scale(0.5 / peak, matrix)
    # Were it a temporary, NumPy would add into it, and leave the sum stored by columns.
    mirrored = adjoint(half)
    matrix = half + mirrored
    skew = half - 0.5 * matrix
    norm = real_inner(matrix, matrix) ** 0.5
    hermitian = 4 * real_inner(skew, skew) ** 0.5 <= tolerance * norm
    return matrix, peak, norm, flag(faults, hermitian, not_hermitian)

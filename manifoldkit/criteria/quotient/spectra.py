"""Checking and decomposing dense A and B."""

from typing import NamedTuple

from manifoldkit.arrays import (
    Array,
    adjoint,
    all_true,
    epsilon,
    filled,
    finite,
    namespace,
    real_inner,
    scale,
    select,
)
from manifoldkit.linalg import eigh, identity_like, log_determinant
from manifoldkit.status import Status

# Matrices rounded to five digits are this far from Hermitian and from semidefinite.
ROUNDING = 2e-4


class Spectra(NamedTuple):
    """A and B in A's eigenbasis, each divided by its largest entry.

    Every array has the full batch shape. A faulty problem holds harmless stand-ins.

    Attributes:
        faults: Each problem's failing status code, or 0.
        basis: The eigenvectors of A.
        a: Its eigenvalues, ascending.
        b: B in that basis.
        log_scale: β ln(B's divisor) − ln(A's divisor).
        ratios: The eigenvalues λ of Bv = λA^(1/β)v, descending.
        directions: The eigenvectors v, with vᴴA^(1/β)v = 1.
    """

    faults: Array
    basis: Array
    a: Array
    b: Array
    log_scale: Array
    ratios: Array
    directions: Array


def decompose(A: Array, B: Array, beta: float) -> Spectra:
    """Check and decompose dense matrices, whose batch axes broadcast."""
    xp = namespace(A)
    A, a_peak, a_faults = _normalize(A, Status.A_NOT_FINITE, Status.A_NOT_HERMITIAN)
    B, b_peak, b_faults = _normalize(B, Status.B_NOT_FINITE, Status.B_NOT_HERMITIAN)
    a, basis = eigh(A)
    definite = a[..., 0] > epsilon(a) * a[..., -1]
    a_faults = flag(a_faults, definite, Status.A_NOT_POSITIVE_DEFINITE)
    a = select(definite, a, xp.ones_like(a)) if not all_true(definite) else a
    margin = ROUNDING * (1 + real_inner(B, B) ** 0.5)
    semidefinite = finite(
        log_determinant(B + margin[..., None, None] * identity_like(B))
    )
    b_faults = flag(b_faults, semidefinite, Status.B_NOT_POSITIVE_SEMIDEFINITE)

    b = adjoint(basis) @ B @ basis
    whitening = a ** (-0.5 / beta)
    ratios, vectors = eigh(b * (whitening[..., :, None] * whitening[..., None, :]))
    ratios, vectors = xp.flip(ratios, axis=-1), xp.flip(vectors, axis=-1)
    if basis.shape != b.shape:
        basis, a = xp.broadcast_to(basis, b.shape), xp.broadcast_to(a, ratios.shape)
    return Spectra(
        faults=a_faults
        + select(a_faults == 0, filled(a_faults, 1), filled(a_faults, 0)) * b_faults,
        basis=basis,
        a=a,
        b=b,
        log_scale=beta * xp.log(b_peak) - xp.log(a_peak),
        ratios=ratios,
        directions=whitening[..., :, None] * vectors,
    )


def flag(faults: Array, sound: Array, status: Status) -> Array:
    """Give `status` to the problems that are not sound and have no fault yet."""
    return select(sound | (faults != 0), faults, filled(faults, int(status)))


def _normalize(
    matrix: Array, not_finite: Status, not_hermitian: Status
) -> tuple[Array, Array, Array]:
    """Return the Hermitian part over the largest entry, that entry, and the faults."""
    xp = namespace(matrix)
    peak = xp.max(xp.abs(matrix), axis=(-2, -1))
    usable = finite(peak)
    faults = flag(xp.zeros_like(peak, dtype=xp.int64), usable, not_finite)
    peak = select(usable & (peak > 0), peak, filled(peak, 1))
    if not all_true(usable):
        matrix = select(usable, matrix, xp.zeros_like(matrix))
    matrix = scale(1 / peak, matrix)
    skew = matrix - adjoint(matrix)
    hermitian = real_inner(skew, skew) <= ROUNDING**2 * real_inner(matrix, matrix)
    return matrix - 0.5 * skew, peak, flag(faults, hermitian, not_hermitian)

"""Checking and decomposing dense A and B."""

import math
from typing import NamedTuple

from manifoldkit._support.linalg import cholesky, eigh, eigvalsh, identity_like
from manifoldkit._support.soundness import ROUNDING, flag, normalize_hermitian
from manifoldkit.arrays import (
    Array,
    adjoint,
    all_true,
    epsilon,
    finite,
    namespace,
    select,
)
from manifoldkit.result import Status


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
        ratio_error: How far rounding may have moved them.
        directions: The eigenvectors v, with vᴴA^(1/β)v = 1.
    """

    faults: Array
    basis: Array
    a: Array
    b: Array
    log_scale: Array
    ratios: Array
    ratio_error: Array
    directions: Array

    def faults_at(self, p: int) -> Array:
        """Return the faults, with that of a B whose rank is below `p`."""
        sound = self.ratios[..., p - 1] > 8 * self.a.shape[-1] * self.ratio_error
        if not all_true(sound):
            # An ill-conditioned A blurs the ratios, so B's own spectrum decides.
            spectrum = eigvalsh(self.b)
            floor = 2 * math.sqrt(spectrum.shape[-1]) * epsilon(spectrum)
            sound = sound | (spectrum[..., -p] > floor * spectrum[..., -1])
        return flag(self.faults, sound, Status.B_RANK_TOO_LOW)


def decompose(A: Array, B: Array, beta: float) -> Spectra:
    """Check and decompose dense matrices of one dtype, whose batch axes broadcast."""
    xp = namespace(A)
    A, a_peak, _, a_faults = normalize_hermitian(
        A, Status.A_NOT_FINITE, Status.A_NOT_HERMITIAN
    )
    B, b_peak, b_norm, b_faults = normalize_hermitian(
        B, Status.B_NOT_FINITE, Status.B_NOT_HERMITIAN
    )
    a, basis = eigh(A)
    definite = a[..., 0] > 2 * math.sqrt(a.shape[-1]) * epsilon(a) * a[..., -1]
    if not all_true(definite):
        a_faults = flag(a_faults, definite, Status.A_NOT_POSITIVE_DEFINITE)
        a = select(definite, a, xp.ones_like(a))
    margin = ROUNDING * b_norm + epsilon(a)
    factor = cholesky(B + margin[..., None, None] * identity_like(B))
    semidefinite = finite(factor[..., -1, -1])
    b_faults = flag(b_faults, semidefinite, Status.B_NOT_POSITIVE_SEMIDEFINITE)

    b = adjoint(basis) @ B @ basis
    ratios, directions = pencil(a, b, beta)
    if A.shape != B.shape:
        basis, a = xp.broadcast_to(basis, b.shape), xp.broadcast_to(a, ratios.shape)
        a_faults, b_faults = xp.broadcast_arrays(a_faults, b_faults)
    return Spectra(
        faults=select(a_faults != 0, a_faults, b_faults),
        basis=basis,
        a=a,
        b=b,
        log_scale=beta * xp.log(b_peak) - xp.log(a_peak),
        ratios=ratios,
        ratio_error=epsilon(a) * b_norm * a[..., 0] ** (-1 / beta),
        directions=directions,
    )


def pencil(a: Array, b: Array, beta: float) -> tuple[Array, Array]:
    """Return the descending eigenpairs of bv = λ diag(a)^(1/β) v."""
    whitening = (a ** (-0.5 / beta))[..., :, None]
    negated, vectors = eigh(b * (-whitening * whitening.mT))
    return -negated, whitening * vectors

"""Algebraic recovery from Y = Σ AᵢXAᵢᴴ, and the proof that its answer is the only one.

If X is positive semidefinite and N spans the null space of Y, then NᴴAᵢX = 0 for every
i. So X = QZQᴴ, where Q spans the null space of the stacked NᴴAᵢ, and Z solves the small
system M(Z) = Σ BᵢZBᵢᴴ = SᴴYS, with S the range of Y and Bᵢ = SᴴAᵢQ. If M is injective,
there is no other X. This is Algorithm 1 of Kumar and Salavati's EPFL report of July
2011, which lacks that last test.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.sparse.linalg import LinearOperator, lsqr

from manifoldkit.recovery.expanders import measure, measure_factors
from manifoldkit.recovery.vectors import Array, gaussian, length

# The small system is square, and so ill conditioned, only at the region's very edge.
_MOST_ITERATIONS = 20_000


class Tolerances(NamedTuple):
    """Relative sizes that separate rounding from signal."""

    rounding: float
    eigenvalue: float  # of Y: less is zero
    null: float  # of the Gram matrix of the NᴴAᵢ: less puts a direction in Q
    near: float  # the same: less puts it in Q if there is room
    residual: float  # less is an exact fit
    error: float  # the most that a certified answer may be in doubt


DOUBLE = Tolerances(2.3e-16, 2e-12, 1e-10, 1e-4, 1e-9, 1e-6)
SINGLE = Tolerances(1.2e-7, 2e-6, 1e-6, 1e-2, 2e-5, 2e-3)


class Estimate(NamedTuple):
    """X = vectors · diag(values) · vectorsᴴ, with orthonormal vectors."""

    vectors: Array
    values: Array

    @classmethod
    def of(cls, basis: Array, core: Array) -> "Estimate":
        """Diagonalise basis · core · basisᴴ, largest magnitudes first."""
        orthonormal, triangle = np.linalg.qr(basis)
        vectors, values = by_magnitude(triangle @ core @ triangle.conj().T)
        return cls(orthonormal @ vectors, values)

    def where(self, keep: Array | slice) -> "Estimate":
        return Estimate(self.vectors[:, keep], self.values[keep])

    def significant(self, tolerance: float, psd: bool) -> "Estimate":
        """Drop the eigenvalues that are rounding, and if `psd` the negative ones."""
        sizes = np.abs(self.values)
        signed = self.values if psd else sizes
        return self.where(signed > tolerance * sizes.max(initial=0))

    def residual(self, operators: Array, y: Array) -> float:
        """Return ‖Σ AᵢXAᵢᴴ − Y‖."""
        return float(np.linalg.norm(measure_factors(operators, *self) - y))


def by_magnitude(matrix: Array) -> Estimate:
    """Diagonalise a Hermitian matrix, largest magnitudes first."""
    values, vectors = np.linalg.eigh(matrix)
    return Estimate(vectors, values).where(np.argsort(-np.abs(values)))


def least_seen(operators: Array, null: Array, count: int) -> Estimate:
    """Return the `count` least eigenpairs of Σ AᵢᴴNNᴴAᵢ, for N = `null`."""
    n = operators.shape[2]
    stacked = (null.conj().T @ operators).reshape(-1, n)
    values, vectors = scipy.linalg.eigh(
        (stacked.T @ stacked.conj()).T,
        subset_by_index=(0, min(count, n) - 1),
        overwrite_a=True,
        check_finite=False,
    )
    return Estimate(vectors, values)


def solve_small(blocks: Array, target: Array, tolerance: float) -> Array:
    """Return the least Hermitian Z that minimises ‖Σ BᵢZBᵢᴴ − target‖, matrix-free."""
    _, rows, columns = blocks.shape
    if blocks.size == 0:
        return np.zeros((columns, columns), target.dtype)
    adjoints = np.ascontiguousarray(blocks.conj().mT)

    def apply(factors: Array, flat: Array) -> Array:
        image = measure(factors, flat.reshape(factors.shape[2], -1))
        # Rounding must not wake the skew part, where M may be singular.
        return (image + image.conj().T).ravel()

    system = LinearOperator(
        (rows**2, columns**2),
        lambda z: apply(blocks, z),
        lambda w: apply(adjoints, w),
        dtype=target.dtype,
    )
    limit = min(200 + 30 * min(rows, columns) ** 2, _MOST_ITERATIONS)
    solution = lsqr(system, 2 * target.ravel(), 0, 1e-15, tolerance, 0, limit)[0]
    return solution.reshape(columns, columns).astype(target.dtype, copy=False)


def inverse_norm(blocks: Array) -> float:
    """Estimate ‖M⁻¹‖_F, which is at least ‖M⁻¹‖₂; infinite unless M is injective.

    M is injective if and only if its adjoint is onto. If it is not, a random matrix
    lies within 1e-7 of the adjoint's range with a probability of about 1e-7.
    """
    size = blocks.shape[2]
    probe = gaussian(np.random.default_rng(0), (size, size), blocks.dtype)
    probe = (probe + probe.conj().T) / np.sqrt(2)
    adjoints = blocks.conj().mT
    preimage = solve_small(adjoints, probe, 3e-8 / max(size, 1))
    missed = np.linalg.norm(measure(adjoints, preimage) - probe)
    if missed > 1e-7:
        return np.inf
    # A step of inverse iteration finds a weak direction that the probe nearly missed.
    first = length(preimage)
    return max(first, length(solve_small(blocks, preimage, 1e-2)) / (first or 1))


def recover_exactly(
    operators: Array, y: Array, psd: bool, tolerances: Tolerances
) -> tuple[Estimate | None, str]:
    """Recover X from exact data.

    Returns:
        The estimate, or None where the method fails; and the gap in the proof that no
        other matrix fits, which is empty if there is none.
    """
    _, m, n = operators.shape
    # With rows and columns of like size, the units of neither decide a rank.
    energy = np.einsum("imn,imn->mn", operators, operators.conj()).real
    rows = _inverse_root(energy.sum(axis=1))
    columns = _inverse_root(rows**2 @ energy)
    balanced = operators * np.outer(rows, columns)
    target = y * np.outer(rows, rows)
    size = np.linalg.norm(target)

    spectrum = by_magnitude((target + target.conj().T) / 2)
    rank = spectrum.significant(tolerances.eigenvalue, psd=False).values.size
    if psd and (spectrum.values[:rank] < 0).any():
        return None, "Y has negative eigenvalues: it is noisy, or X is indefinite"
    if rank == m < n:
        return None, "Y has full rank: it is noisy, or the rank of X is at least m/d"
    seen = least_seen(balanced, spectrum.vectors[:, rank:], rank + 1)
    q = int((seen.values <= tolerances.null).sum())
    if q > rank:
        return None, (
            f"outside the algebraic region: Y has rank {rank}, but leaves more "
            "directions than that open to X"
        )

    # A larger Q leaves the proof intact, and a wide gap above it makes Q accurate.
    q = max(q, min(int((seen.values <= tolerances.near).sum()), rank - rank // 4))
    basis = seen.vectors[:, :q]
    blocks = spectrum.vectors[:, :rank].conj().T @ (balanced @ basis)
    core = solve_small(blocks, np.diag(spectrum.values[:rank]).astype(y.dtype), 1e-15)
    found = Estimate.of(basis, core).significant(tolerances.eigenvalue, psd)
    residual = found.residual(balanced, target)
    if residual > tolerances.residual * size:
        return None, (
            "the algebraic answer leaves a relative residual of "
            f"{residual / size:.1e}: Y is noisy, terms cancel in it, or no matrix of "
            "this kind gives it"
        )
    amplification = inverse_norm(blocks)
    if amplification == np.inf:
        return None, "outside the algebraic region: the reduced system is singular"

    estimate = Estimate.of(columns[:, None] * found.vectors, np.diag(found.values))
    if not psd and q < n:
        return estimate, (
            "the data is reproduced, but without positivity other Hermitian matrices "
            "may reproduce it too"
        )
    # What the data's uncertainty can move inside Q, and can hide outside it.
    hidden = np.sqrt(m) / seen.values[q] if q < n else 0
    doubt = (residual + tolerances.rounding * size) * (amplification + hidden)
    if doubt * columns.max() ** 2 > tolerances.error * np.linalg.norm(estimate.values):
        return estimate, (
            "the operators are so ill conditioned that rounding in Y could hide a "
            f"relative error above {tolerances.error:g}"
        )
    return estimate, ""


def _inverse_root(energy: Array) -> Array:
    return 1 / np.sqrt(np.where(energy > 0, energy, energy.max() or 1))

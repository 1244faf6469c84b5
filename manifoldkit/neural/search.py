"""Find the sparsest constraints by minimising ‖Nq‖₁ on the sphere from many starts."""

import numpy as np

from manifoldkit.neural.basis import sparsest_basis
from manifoldkit.neural.rows import unit_rows
from manifoldkit.neural.subgradients import descend
from manifoldkit.neural.subspace import Subspace


def search_rows(
    subspace: Subspace, max_rounds: int, hebbian: bool, rng: np.random.Generator
) -> tuple[np.ndarray, int, bool]:
    """Return a basis of sparse constraints, the rounds made and whether it settled."""
    null = subspace.null
    n, m = null.shape
    echelon = subspace.echelon_rows()
    rows, idle = sparsest_basis(echelon, subspace), 0
    if m in (1, n):
        return rows, 0, True
    # With whitened patterns, the Hebbian matrix Σ x xᵀ is I − N Nᵀ.
    unit = unit_rows(null)
    untried = np.triu(unit @ unit.T, 1) * hebbian
    for count in range(1, max_rounds + 1):
        starts = _pair_starts(unit, untried, n if count == 1 else n // 4)
        fresh = _random_starts(rows @ null, n - len(starts), count > 1, rng)
        found = subspace.exact_rows(descend(null, np.vstack([starts, fresh])))
        better = sparsest_basis(np.vstack([rows, found, echelon]), subspace)
        idle = 0 if _much_sparser(better, rows) else idle + 1
        rows = better
        # The slower the progress has been, the longer a pause may be.
        if idle >= min(2 + count // 6, 4):
            return rows, count, True
        # Pairs that share a row just found would mostly lead back to it.
        sizes = np.count_nonzero(found, axis=1)
        lean = found[sizes <= min(np.median(np.append(sizes, 0)), (n - m) / 3)] != 0
        untried[lean.T.astype(np.float32) @ lean > 0] = 0
    return rows, max_rounds, False


def _much_sparser(after: np.ndarray, before: np.ndarray) -> bool:
    """Where no basis is truly sparse, single entries can be shaved off for ever."""
    new, old = (np.count_nonzero(rows, axis=1) for rows in (after, before))
    return bool((new < 0.8 * old).any() or new.sum() < 0.985 * old.sum())


def _pair_starts(unit: np.ndarray, untried: np.ndarray, count: int) -> np.ndarray:
    """Start from the most correlated pairs of coordinates, and strike them off.

    Two coordinates are correlated mainly by a constraint that holds both.
    """
    strengths = abs(untried).ravel()
    strongest = np.argpartition(strengths, -count)[-count:]
    j, k = np.divmod(strongest[strengths[strongest] > 1e-9], len(unit))
    starts = unit[j] + np.sign(untried[j, k])[:, None] * unit[k]
    untried[j, k] = 0
    return starts


def _random_starts(
    kept: np.ndarray, count: int, aimed: bool, rng: np.random.Generator
) -> np.ndarray:
    """Draw starts; `aimed` ones are orthogonal to the sparser rows of `kept`."""
    m = len(kept)
    starts = rng.normal(size=(count, m))
    if not aimed:
        return starts
    # Each start may use the last few directions, from one up to half of them.
    free = np.geomspace(1, max(m / 2, 2), count)[:, None]
    return (starts * (np.arange(m, 0, -1) <= free)) @ np.linalg.qr(kept.T)[0].T

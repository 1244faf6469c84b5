"""Choose the sparsest independent constraints, and scale them for reading."""

import numpy as np

from manifoldkit.neural.subspace import Subspace


def sparsest_basis(rows: np.ndarray, subspace: Subspace) -> np.ndarray:
    """Return independent unit `rows` with the fewest nonzeros, sparsest first.

    Independent sets form a matroid, so the greedy choice is the best among `rows`.
    """
    rows = rows[np.argsort(np.count_nonzero(rows, axis=1), kind="stable")]
    (n, m), supports = subspace.null.shape, set()
    chosen: list[int] = []
    basis, least = np.empty((m, m)), min(max(1e-5, 10 * subspace.noise), 0.1)
    for index, q in enumerate(rows @ subspace.null):
        # A row of minimal support is fixed by that support; a wider one is not.
        support = (rows[index] != 0).tobytes()
        if support in supports:
            continue
        if np.count_nonzero(rows[index]) <= n - m + 1:
            supports.add(support)
        known = basis[: len(chosen)]
        for _ in range(2):
            q = q - (known @ q) @ known
        if (length := np.sqrt(q @ q)) > least:
            basis[len(chosen)] = q / length
            chosen.append(index)
            if len(chosen) == m:
                break
    return rows[chosen]


def readable(rows: np.ndarray, noise: float) -> np.ndarray:
    """Scale each row to small integers if it can be, and else to a largest entry 1."""
    peaks = np.take_along_axis(rows, abs(rows).argmax(axis=1)[:, None], axis=1)
    rows, pending = rows / peaks, np.arange(len(rows))
    # On noisy rows, large multiples would be near integers by chance.
    for multiple in range(1, int(min(64, 0.02 / noise)) + 1):
        scaled = multiple * rows[pending]
        rounded = np.round(scaled) + 0.0
        whole = abs(scaled - rounded).max(axis=1) <= multiple * noise
        whole &= np.all((rounded != 0) == (scaled != 0), axis=1)
        rows[pending[whole]], pending = rounded[whole], pending[~whole]
    return rows

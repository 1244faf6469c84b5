"""Completion of a planted matrix of low rank, which is never formed."""

import numpy as np
import scipy.sparse


def entries(left, right, known, block=20_000):
    """Return left @ right at the places of a CSR matrix, a block at a time."""
    rows = np.repeat(np.arange(known.shape[0]), np.diff(known.indptr))
    right, found = np.ascontiguousarray(right.T), np.empty(known.nnz)
    for first in range(0, known.nnz, block):
        part = slice(first, first + block)
        pair = left.take(rows[part], axis=0), right.take(known.indices[part], axis=0)
        found[part] = np.einsum("ij,ij->i", *pair)
    return found


class PlantedCompletion:
    """An n×n matrix `left @ right`, of which the entries in `known` are given."""

    def __init__(self, n, rank, share):
        rng = np.random.default_rng(0)
        self.left, self.right = (
            rng.normal(size=(n, rank)) / n,
            rng.normal(size=(rank, n)),
        )
        self.known = scipy.sparse.random_array((n, n), density=share, rng=rng).tocsr()
        self.known.data = entries(self.left, self.right, self.known)
        self.start = self.known / share

    def misfit(self, x):
        """Return half the squared misfit of (u, s, vh), and its sparse gradient."""
        (u, s, vh), known = x, self.known
        misses = entries(u * s, vh, known) - known.data
        layout = misses, known.indices, known.indptr
        return 0.5 * misses @ misses, scipy.sparse.csr_array(layout, known.shape)

    def error(self, x):
        """Return the relative error over the whole matrix."""
        u, s, vh = x
        a = np.linalg.qr(np.hstack([self.left, -u * s]), mode="r")
        b = np.linalg.qr(np.vstack([self.right, vh]).T, mode="r")
        return np.linalg.norm(a @ b.T) / np.linalg.norm(s)

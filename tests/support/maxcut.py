"""The semidefinite relaxation of max-cut on the Gset graphs of Helmberg and Rendl."""

import math

import numpy as np
import scipy.sparse

# max ⟨L/4, X⟩ over positive semidefinite X with a unit diagonal.
PUBLISHED = {"G1": 12083.198, "G11": 629.165, "G14": 3191.567, "G22": 14135.946}


def quarter_laplacian(path):
    """Return L/4 for a file that holds `n m`, then m edges `i j weight` from 1."""
    n = int(np.loadtxt(path, max_rows=1)[0])
    *ends, weights = np.loadtxt(path, skiprows=1, dtype=int).T
    edges = scipy.sparse.csr_array((weights / 4, np.array(ends) - 1), shape=(n, n))
    edges = edges + edges.T
    return scipy.sparse.diags_array(edges.sum(axis=1)).tocsr() - edges


def sufficient_rank(n):
    """Return a rank of X = xᵀx at which, as a rule, every local maximum is global."""
    return math.ceil(math.sqrt(2 * n))

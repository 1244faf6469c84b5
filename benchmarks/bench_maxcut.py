"""The max-cut relaxation against Pymanopt

Gset graphs, with X = xᵀx on the oblique manifold of rank ⌈√(2n)⌉ and a sparse
Laplacian, from one random start. The method is that of the classic problems. Errors are
against the published values, whose rounding is up to 8e-7.
"""

import numpy as np
from pymanopt import manifolds as theirs

import manifoldkit as mk
from benchmarks.harness import DATA
from benchmarks.pymanopt_race import Job, race
from tests.support.maxcut import PUBLISHED, quarter_laplacian, sufficient_rank


def relaxation(graph):
    cost = -quarter_laplacian(DATA / f"maxcut/{graph}.txt")
    n = cost.shape[0]
    shape = sufficient_rank(n), n
    return Job(
        f"{graph}, {n:,} vertices",
        mk.Oblique(*shape),
        theirs.Oblique(*shape),
        lambda x: np.sum(x.T * (cost @ x.T)),
        lambda x: 2 * (cost @ x.T).T,
        lambda x, v: 2 * (cost @ v.T).T,
        -PUBLISHED[graph],
    )


def rows():
    if (DATA / "maxcut").is_dir():
        for graph in PUBLISHED:
            yield race(relaxation(graph), starts=1)

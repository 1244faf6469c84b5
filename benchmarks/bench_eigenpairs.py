"""Eigenpairs and PCA in one call

The peer is the faster of SciPy's `eigh` and `eigsh` at its default accuracy, and is given
the best shift where one helps. Both sides end in LAPACK or ARPACK, so the aim is to be at
most 1.2 times slower, with our checks and our search for repeated eigenvalues included.
`PCA` is set beside the fastest of scikit-learn's solvers whose variances are as accurate.
"""

from functools import partial

import numpy as np
import scipy.linalg
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator, eigsh
from sklearn import decomposition
from sklearn.datasets import load_digits, load_sample_image
from sklearn.feature_extraction.image import extract_patches_2d

import manifoldkit as mk
from benchmarks.bench_components import covariance, random_band
from benchmarks.harness import Row, best_time
from manifoldkit.estimators import PCA

P, TARGET = 5, 0.83


def race(job, matrix, peers, metric=None, smallest=False):
    seconds, pairs = best_time(
        lambda: mk.extreme_eigenpairs(matrix, P, metric, smallest=smallest)
    )
    assert np.all(pairs.converged)
    runs = {name: best_time(peer) for name, peer in peers.items()}
    name = min(runs, key=lambda name: runs[name][0])
    theirs, (values, _) = runs[name]
    error = (
        abs(np.sort(pairs.values) - np.sort(values)[..., -P:]).max() / abs(values).max()
    )
    return Row(job, seconds, name, theirs, TARGET, f"values differ by {error:.0e}")


def dense(family, n, smallest=False, generalised=False):
    A = covariance(family, n, False)
    B = covariance("Wishart", n, False, 1) if generalised else None
    subset = (0, P - 1) if smallest else (n - P, n - 1)
    peers = {"`eigh`": lambda: scipy.linalg.eigh(A, B, subset_by_index=subset)}
    if not (smallest or generalised):
        peers["`eigsh`"] = lambda: eigsh(A, P, which="LA")
    job = f"{'least' if smallest else 'largest'} {P}, {family} {n}×{n}"
    return race(job + ", generalised" * generalised, A, peers, B, smallest)


def large(job, matrix, form=sparse.csr_array, **arpack):
    peers = {"`eigsh`": lambda: eigsh(matrix, P, **arpack)}
    return race(job, form(matrix), peers, smallest="sigma" in arpack)


def path(n, ends):
    middle = np.r_[ends, np.full(n - 2, 2.0), ends]
    return sparse.diags_array(
        [-1.0, middle, -1.0], offsets=[-1, 0, 1], shape=(n, n)
    ).tocsc()


def pca(job, samples, p):
    exact = scipy.linalg.svdvals(samples - samples.mean(axis=0, dtype=float))[:p] ** 2

    def run(model):
        seconds, _ = best_time(partial(model.fit, samples))
        found = model.explained_variance_ * (len(samples) - 1)
        return seconds, abs(found / exact - 1).max()

    seconds, error = run(PCA(p))
    solvers = ["full", "arpack", "randomized"] + ["covariance_eigh"] * (
        samples.shape[1] < 2000
    )
    runs = {s: run(decomposition.PCA(p, svd_solver=s, random_state=0)) for s in solvers}
    enough = 1000 * np.finfo(samples.dtype).eps + 1e-9
    name = min(runs, key=lambda s: (runs[s][1] > enough, runs[s][0]))
    note = f"errors {error:.0e} and {runs[name][1]:.0e}"
    job = f"`PCA({p})`, {job}, {len(samples):,}×{samples.shape[1]:,}"
    return Row(job, seconds, f"scikit-learn, {name}", runs[name][0], TARGET, note)


def rows():
    for n in (200, 500, 1500):
        yield dense("Wishart", n)
        yield dense("decaying", n)
    yield dense("Wishart", 1000, smallest=True)
    yield dense("Wishart", 1000, generalised=True)
    batch = covariance("Wishart", 8, True, batch=(10_000,))
    yield race(
        "10,000 complex 8×8", batch, {"NumPy's `eigh`": lambda: np.linalg.eigh(batch)}
    )

    grid, line = sparse.kronsum(path(200, 1), path(200, 1)).tocsc(), path(100_000, 2)
    yield large("least, 200×200 grid graph", grid, sigma=-1e-6)
    yield large("least, line of 100,000", line, sigma=0)
    yield large("the same as a `LinearOperator`", line, aslinearoperator, sigma=0)
    yield large("largest, random band of 100,000", random_band(100_000), which="LA")
    graph = sparse.random_array((20_000, 20_000), density=2e-4, rng=0)
    yield large(
        "largest, random graph of 20,000", (graph + graph.T).tocsr(), which="LA"
    )

    picture = load_sample_image("china.jpg").mean(axis=2)
    yield pca("digits", load_digits().data, 10)
    for size, count, dtype in (
        (12, 50_000, float),
        (12, 50_000, np.float32),
        (64, 400, float),
    ):
        patches = extract_patches_2d(
            picture, (size, size), max_patches=count, random_state=0
        )
        samples = patches.reshape(count, -1).astype(dtype)
        yield pca(f"{samples.dtype} patches", samples, 20)

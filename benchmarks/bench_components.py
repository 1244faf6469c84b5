"""Principal and minor components

Each value must match SciPy's eigenvalues to 1e-9. Pymanopt has a hand-written gradient
and Hessian, a random start, the better of its trust regions and conjugate gradients, and
the loosest tolerance that is enough; it gets generalised problems reduced by Cholesky.
Our default start is SciPy's answer, so the "random start" rows, with Pymanopt's start and
the loosest tolerance, show the solver itself. Our times include the checks. "Wishart" is
the covariance of 2n white samples, and "decaying" has the eigenvalues 1/k.
"""

import numpy as np
import scipy.linalg
from scipy import sparse
from scipy.sparse.linalg import eigsh
from sklearn.datasets import load_wine

import manifoldkit as mk
from benchmarks.criteria_peers import LogVolume, Trace
from benchmarks.harness import Row, best_time
from benchmarks.peers import TRUST, fastest, loosest, within
from manifoldkit.manifolds.manifold import gaussian


def covariance(family, n, complex_valued, seed=0, batch=()):
    z = gaussian(seed, (*batch, n, 2 * n), complex_valued)
    if family == "Wishart":
        return z @ z.mT.conj() / (2 * n)
    q = np.linalg.qr(z[..., :n])[0]
    matrix = (q / np.arange(1, n + 1)) @ q.mT.conj()
    return (matrix + matrix.mT.conj()) / 2


def dense(kind, family, n, p, *, top=True, complex_valued=False, random=False):
    A, sign = covariance(family, n, complex_valued), -1 if top else 1
    B = covariance("Wishart", n, complex_valued, 1) if kind == "generalised" else None
    subset = (n - p, n - 1) if top else (0, p - 1)
    values = scipy.linalg.eigvalsh(A, B, subset_by_index=subset)
    weights = np.arange(p, 0.0, -1) if kind == "ordered" else None
    manifold = (mk.ComplexGrassmann if complex_valued else mk.Grassmann)(n, p)
    x0 = manifold.random_point(2)
    criterion, exact, peer = mk.RayleighQuotient(A, B), values.sum(), Trace
    if kind == "ordered":
        criterion, manifold = (
            mk.ExplainedVariance(A),
            mk.Stiefel(n, p, diagonal=weights),
        )
        exact = weights @ values[::sign]
    elif kind == "uncertainty":
        criterion, exact, peer = (
            mk.RelativeUncertainty(A),
            np.log(values).sum(),
            LogVolume,
        )

    def make():
        reduced = A
        if B is not None:
            inverse = np.linalg.inv(np.linalg.cholesky(B))
            reduced = inverse @ A @ inverse.conj().T
        return peer(reduced, p, sign, weights), x0

    solve = mk.maximize if top else mk.minimize

    def accurate(value):
        return abs(value / exact - 1) < 1e-9

    def ours(tolerance):
        if random:
            return solve(criterion, manifold, x0, **within(tolerance))
        return solve(criterion, manifold)

    seconds, result = loosest(ours, lambda r: r.converged and accurate(r.value))
    error = abs(result.value / exact - 1)
    name, theirs = fastest(make, lambda cost: accurate(sign * cost))
    job = (
        f"{kind}, {'principal' if top else 'minor'}, {n}×{p}, "
        f"{'complex' if complex_valued else 'real'} {family}"
    )
    note = f"error {error:.0e}, {result.iterations} steps"
    return Row(
        job + (", random start" if random else ""), seconds, name, theirs, 2, note
    )


def batch(count=1000, n=8, p=2):
    A = covariance("Wishart", n, True, batch=(count,))
    values = np.linalg.eigvalsh(A)
    manifold = mk.ComplexGrassmann(n, p)
    criterion, exact = mk.RayleighQuotient(A), values[:, -p:].sum(axis=1)
    seconds, result = best_time(lambda: mk.maximize(criterion, manifold, n_jobs=1), 0.2)
    runs = [
        fastest(
            lambda i=i: (Trace(A[i], p, -1), manifold.random_point(i)),
            lambda cost, i=i: abs(cost / exact[i] + 1) < 1e-9,
        )[1]
        for i in range(5)
    ]
    note = f"error {abs(result.value / exact - 1).max():.0e}"
    job = f"Rayleigh, {count} problems of {n}×{p}, complex"
    return Row(job, seconds, "Pymanopt, from 5", np.mean(runs) * count, 2, note)


def wine(p=10):
    A, manifold = np.cov(load_wine().data.T), mk.Grassmann(13, p)
    x0, axes = manifold.random_point(2), np.linalg.eigh(A)[1][:, -p:]

    def accurate(x):
        return scipy.linalg.subspace_angles(x, axes).max() < 1e-3

    seconds, result = best_time(
        lambda: mk.maximize(mk.ExplainedVariance(A), manifold, x0)
    )
    assert accurate(result.x)
    theirs, _ = loosest(
        lambda tolerance: Trace(A, p, -1).solve(TRUST, x0, tolerance).point, accurate
    )
    job = f"explained variance, wine covariance, 13×{p}, random start"
    note = f"within 1e-3 rad; {result.iterations} steps"
    return Row(job, seconds, "Pymanopt TrustRegions", theirs, 1, note)


def random_band(n):
    rng = np.random.default_rng(0)
    upper = sparse.diags_array(
        [rng.normal(size=n - k) for k in range(3)], offsets=range(3)
    )
    return (upper + upper.T).tocsr()


def sparse_against_pymanopt(n=5000, p=5):
    A, manifold = random_band(n), mk.Grassmann(n, p)
    exact = eigsh(A, p, which="LA")[0].sum()
    seconds, result = best_time(
        lambda: mk.maximize(mk.RayleighQuotient(A), manifold), 0.2
    )
    name, theirs = fastest(
        lambda: (Trace(A, p, -1), manifold.random_point(0)),
        lambda cost: abs(cost / exact + 1) < 1e-9,
    )
    note = f"error {abs(result.value / exact - 1):.0e}"
    return Row(f"random band, principal, {n:,}×{p}", seconds, name, theirs, 2, note)


def rows():
    yield dense("Rayleigh", "Wishart", 10, 1)
    yield dense("Rayleigh", "Wishart", 10, 1, random=True)
    for random in (False, True):
        yield dense("Rayleigh", "Wishart", 50, 5, complex_valued=True, random=random)
        yield dense("Rayleigh", "Wishart", 50, 5, top=False, random=random)
        yield dense("generalised", "Wishart", 50, 3, random=random)
        yield dense("ordered", "Wishart", 50, 5, random=random)
        yield dense("uncertainty", "Wishart", 50, 5, random=random)
    yield dense("Rayleigh", "decaying", 120, 3)
    yield dense("ordered", "Wishart", 300, 4, top=False)
    yield dense("uncertainty", "Wishart", 400, 4, complex_valued=True)
    yield dense("Rayleigh", "Wishart", 1000, 5)
    yield dense("Rayleigh", "decaying", 1000, 5)
    yield dense("Rayleigh", "Wishart", 500, 5, random=True)
    yield wine()
    yield batch()

    yield sparse_against_pymanopt()

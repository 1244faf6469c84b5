"""Classic problems against Pymanopt

Both libraries get the same plain value and gradient functions and the same random
starts. We run the default solver. Pymanopt runs conjugate gradients, and trust regions
with a hand-written Hessian, and the faster one is shown. It may stop at the gradient
norm that we reached, or at 1e-7 of the first if that is larger. Errors are those of the
value, against a closed form. Memory is the peak allocated during one solve.
"""

import numpy as np
from pymanopt import manifolds as theirs

import manifoldkit as mk
from benchmarks.harness import Row, best_time, peak_megabytes
from benchmarks.peers import OPTIMIZERS
from benchmarks.pymanopt_race import Job, race, run_pymanopt


def draw(seed, shape, complex_valued=False):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *shape))
    return real + 1j * imaginary if complex_valued else real


def hermitian(seed, n, batch=(), complex_valued=False):
    matrix = draw(seed, (*batch, n, n), complex_valued)
    return (matrix + matrix.mT.conj()) / 2


def quadratic(name, ours, peer, matrix):
    """Maximise tr(xᴴAx)."""
    p = ours.shape[1] if len(ours.shape) == 2 else 1
    return Job(
        name,
        ours,
        peer,
        lambda x: -np.vdot(x, matrix @ x).real,
        lambda x: -2 * (matrix @ x),
        lambda x, v: -2 * (matrix @ v),
        -np.linalg.eigvalsh(matrix)[-p:].sum(),
    )


def eigenvector(n):
    spheres = mk.RealHypersphere(n), theirs.Sphere(n)
    return quadratic(f"leading eigenvector, n = {n}", *spheres, hermitian(n, n))


def subspace(n, p):
    manifolds = mk.Grassmann(n, p), theirs.Grassmann(n, p)
    return quadratic(f"principal subspace, {n}×{p}", *manifolds, hermitian(n, n))


def complex_subspace(n, p):
    manifolds = mk.ComplexGrassmann(n, p), theirs.ComplexGrassmann(n, p)
    matrix = hermitian(n, n, complex_valued=True)
    return quadratic(f"complex principal subspace, {n}×{p}", *manifolds, matrix)


def procrustes(n):
    """Minimise ‖xA − B‖² over rotations, for two noisy views of 10n points."""
    rotations = mk.SpecialOrthogonal(n)
    a = draw(1, (n, 10 * n))
    b = rotations.random_point(2) @ a + 0.3 * draw(3, a.shape)
    best = rotations.nearest_point(b @ a.T)
    return Job(
        f"Procrustes on rotations, n = {n}",
        rotations,
        theirs.SpecialOrthogonalGroup(n),
        lambda x: np.sum((x @ a - b) ** 2),
        lambda x: 2 * (x @ a - b) @ a.T,
        lambda x, v: 2 * (v @ a) @ a.T,
        np.sum((best @ a - b) ** 2),
    )


def karcher_mean(n, count):
    """Minimise the mean of ‖log(A^-½ x A^-½)‖²/2 over sample covariances A."""
    samples = draw(n, (count, n, 2 * n))
    roots = np.linalg.inv(np.linalg.cholesky(samples @ samples.mT / (2 * n)))

    def spectra(x):
        values, vectors = np.linalg.eigh(roots @ x @ roots.mT)
        return values, roots.mT @ vectors

    def value(x):
        return np.sum(np.log(np.linalg.eigvalsh(roots @ x @ roots.mT)) ** 2) / (
            2 * count
        )

    def gradient(x):
        values, axes = spectra(x)
        return np.mean(axes * (np.log(values) / values)[:, None] @ axes.mT, axis=0)

    def hessian(x, v):
        values, axes = spectra(x)
        slopes, eye = np.log(values) / values, np.eye(n)
        rise = (
            slopes[:, None]
            - slopes[..., None]
            + eye * ((1 - np.log(values)) / values**2)[:, None]
        )
        differences = rise / (values[:, None] - values[..., None] + eye)
        return np.mean(axes @ (differences * (axes.mT @ v @ axes)) @ axes.mT, axis=0)

    # The reference is the classic fixed-point iteration.
    cone, mean = mk.PositiveDefinite(n), np.eye(n)
    for _ in range(60):
        mean = cone.exp(mean, -0.7 * mean @ gradient(mean) @ mean)
    name = f"mean of {count} positive definite matrices, n = {n}"
    peer = theirs.SymmetricPositiveDefinite(n)
    return Job(name, cone, peer, value, gradient, hessian, value(mean))


def many_eigenvectors(count=1000, n=10):
    """Race one vectorised batch against a loop."""
    matrices, sphere = hermitian(0, n, (count,)), mk.RealHypersphere(n)
    x0, optima = sphere.random_point(1, (count,)), np.linalg.eigvalsh(matrices)[:, -1]
    criterion = mk.Criterion.from_functions(
        lambda x, a: np.vecdot(x, np.matvec(a, x)),
        lambda x, a: 2 * np.matvec(a, x),
        data=matrices,
        core_ndim=2,
        vectorized=True,
    )
    seconds, result = best_time(lambda: mk.maximize(criterion, sphere, x0, n_jobs=1))
    memory, _ = peak_megabytes(lambda: mk.maximize(criterion, sphere, x0, n_jobs=1))
    jobs = [quadratic("", sphere, theirs.Sphere(n), matrix) for matrix in matrices]
    goal = np.max(result.gradient_norm)
    peers = {
        name: best_time(
            lambda optimizer=optimizer: [
                -job.value(run_pymanopt(job, optimizer, x, goal))
                for job, x in zip(jobs, x0, strict=True)
            ]
        )
        for name, optimizer in OPTIMIZERS.items()
    }
    accurate = [
        name for name in peers if np.allclose(peers[name][1], optima, rtol=1e-6)
    ]
    peer = min(accurate or peers, key=lambda name: peers[name][0])
    errors = [np.max(abs(v / optima - 1)) for v in (result.value, peers[peer][1])]
    note = (
        f"worst relative error {errors[0]:.0e} against {errors[1]:.0e}; {memory:.2g} MB"
    )
    name = f"{count:,} leading eigenvectors at once, n = {n}"
    return Row(name, seconds, f"{peer}, in a loop", peers[peer][0], 20, note)


def rows():
    yield race(eigenvector(20), starts=10)
    yield race(eigenvector(1000))
    yield race(subspace(500, 10))
    yield race(complex_subspace(100, 4))
    yield race(procrustes(3), starts=10)
    yield race(procrustes(50))
    yield race(karcher_mean(5, 10), starts=10)
    yield race(karcher_mean(30, 20))
    yield many_eigenvectors()

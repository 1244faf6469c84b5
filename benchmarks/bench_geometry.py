"""Averaging

On spheres, Pymanopt gets the same starts, the same gradient tolerance, and hand-written
gradients and Hessians that share their work at each point. The fastest of its optimisers
that reaches our value is shown. It has no batches, so it loops. pyRiemann's `mean_riemann`
runs to the loosest tolerance at which it is as near to the mean as ours, or as near as it
gets. Our times include the checks and the set-up.
"""

import warnings
from functools import partial

import numpy as np
from pyriemann.geometry.mean import mean_riemann
from sklearn.datasets import load_breast_cancer

import manifoldkit as mk
from benchmarks import geometry_peers as peers
from benchmarks.harness import DATA, Row, best_time
from benchmarks.peers import CG, STEEPEST, TRUST, against_pymanopt
from tests.support.covariances import windows, wishart


def cloud(shape, spread, complex_valued=False):
    """Draw points about the first axis, at a typical angle of `spread`."""
    noise = np.random.default_rng(0).normal(size=(*shape, 2))
    noise = noise.view(complex)[..., 0] if complex_valued else noise[..., 0]
    points = spread * noise / np.sqrt(shape[-1] * (1 + complex_valued))
    points[..., 0] += 1
    return points


def averaging(job, points):
    seconds, ours = best_time(lambda: mk.karcher_mean(points), 0.3, 30)
    sets = points.reshape(-1, *points.shape[-2:])
    values = np.ravel(ours.value)[:50]

    def run(optimizer):
        problems = map(peers.Karcher, sets[: len(values)])
        return [
            peer.solve(optimizer, peer.start, 2e-7 * value**0.5)
            for peer, value in zip(problems, values, strict=True)
        ]

    optimizers = STEEPEST, CG, TRUST
    scale = len(sets) // len(values)
    return against_pymanopt(job, seconds, values.mean(), run, optimizers, scale)


def covariances(job, matrices):
    cone, exact = (
        mk.PositiveDefinite(matrices.shape[-1]),
        mk.GradientTolerance(relative=1e-12),
    )
    seconds, ours = best_time(lambda: mk.karcher_mean(matrices, None, cone), 0.3, 30)
    mean = mk.karcher_mean(matrices, None, cone, stopping=exact).x
    error = cone.distance(ours.x, mean)
    with warnings.catch_warnings(action="ignore"):
        for tolerance in 10.0 ** -np.arange(4, 11):
            peer = partial(mean_riemann, matrices, tol=tolerance)
            if (theirs := cone.distance(peer(), mean)) <= error:
                break
        usual = best_time(partial(mean_riemann, matrices), 0.3, 30)[0]
        time = best_time(peer, 0.3, 30)[0]
    note = f"errors {error:.0e} and {theirs:.0e}; {usual / seconds:.1f}x at its default"
    job = f"Mean of {len(matrices)} covariances, {cone.n}×{cone.n}: {job}"
    return Row(job, seconds, "pyRiemann", time, 2, note)


def rows():
    yield averaging("Karcher mean: 100 points in R³", cloud((100, 3), 0.6))
    yield averaging("Karcher mean: 100,000 points in R³", cloud((100_000, 3), 0.6))
    yield averaging("Karcher mean: 1000 points in C⁴⁰", cloud((1000, 40), 1.5, True))
    yield averaging("Karcher mean: 1000 sets of 20 in R³", cloud((1000, 20, 3), 0.6))
    if DATA.is_dir():
        electrodes = np.loadtxt(DATA / "signals/foetal_ecg.dat")[:, 1:]
        yield covariances("an ECG", windows(electrodes, 50, 25))
    yield covariances("tumour measurements", windows(load_breast_cancer().data, 60, 10))
    for sizes in (20, 4, 20), (2000, 3, 6), (288, 22, 500), (100, 64, 128):
        yield covariances(f"{sizes[2]} samples each", wishart(*sizes))

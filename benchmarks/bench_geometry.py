"""Averaging

Pymanopt gets the same starts, the same gradient tolerance, and hand-written gradients
and Hessians that share their work at each point. The
fastest of its optimisers that reaches our value is
shown. It has no batches, so it loops; where the note says so, it is timed on a part of
the batch and scaled. Our times include the checks and the set-up.
"""

import numpy as np

import manifoldkit as mk
from benchmarks import geometry_peers as peers
from benchmarks.harness import best_time
from benchmarks.peers import CG, STEEPEST, TRUST, against_pymanopt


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


def rows():
    yield averaging("Karcher mean: 100 points in R³", cloud((100, 3), 0.6))
    yield averaging("Karcher mean: 100,000 points in R³", cloud((100_000, 3), 0.6))
    yield averaging("Karcher mean: 1000 points in C⁴⁰", cloud((1000, 40), 1.5, True))
    yield averaging("Karcher mean: 1000 sets of 20 in R³", cloud((1000, 20, 3), 0.6))

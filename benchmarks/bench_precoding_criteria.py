"""Precoding criteria

The criteria race Pymanopt's conjugate gradients and trust regions, with hand-written
derivatives, to our gradient norm but not below 1e-6. Pymanopt starts from the numerator's
leading eigenvectors on the Grassmann manifold for the log-determinants, and from
regularised block diagonalisation on a real `Sphere` for the rate. L is each user's streams.
"""

from functools import partial

import numpy as np

import manifoldkit as mk
from benchmarks.harness import Row, best_time
from benchmarks.peers import OPTIMIZERS
from benchmarks.precoding_peers import (
    log_determinants_problem,
    rate_problem,
    run_pymanopt,
)
from manifoldkit.arrays import adjoint
from manifoldkit.precoding import (
    WeightedSumRate,
    filter_terms,
)
from tests.support.channels import rayleigh

# How many of a criterion's problems are solved one by one, and how many as a batch.
ALONE, AT_ONCE = 4, 40


def rows():
    for users, receive, transmit, streams, real in (
        (3, 4, 8, 2, False),
        (4, 16, 42, 6, False),
        (4, 16, 42, 6, True),
        (3, 64, 96, 8, False),
    ):
        channels = rayleigh(receive, AT_ONCE, users, receive, transmit)
        channels = channels.real if real else channels
        filters = np.linalg.eigh(channels @ adjoint(channels))[1][..., -streams:]
        matrices, weights, _ = filter_terms(channels, list(filters.swapaxes(0, 1)))
        kind = mk.RealHypersphere if real else mk.ComplexHypersphere
        yield from race(
            f"{users} terms, {receive}×{streams}" + ", real" * real,
            partial(mk.WeightedLogDeterminants, weights=weights),
            kind(receive, streams, alpha=streams),
            matrices,
            partial(log_determinants_problem, weights=weights, p=streams),
        )
    for shape, streams, snr in (
        ((2, 4, 6), 3, 10),
        ((2, 4, 6), 3, 30),
        ((4, 2, 8), 2, 20),
        ((8, 4, 32), 2, 20),
    ):
        channels, power = rayleigh(snr, AT_ONCE, *shape), 10 ** (snr / 10)
        yield from race(
            f"{'×'.join(map(str, shape))}, L = {streams}, {snr} dB",
            partial(WeightedSumRate, streams=streams),
            mk.ComplexHypersphere(shape[2], shape[0] * streams, alpha=power),
            channels,
            partial(rate_problem, streams=streams, power=power),
            stretch=power**0.5,
        )


def race(size, criterion, sphere, problems, peer_problem, stretch=1.0):
    """Yield a criterion's rows. Our points are Pymanopt's times `stretch`."""

    def solve(data):
        return mk.maximize(criterion(data), sphere, n_jobs=1)

    singles = problems[:ALONE]
    seconds, results = best_time(lambda: [solve(p) for p in singles], 0.15)
    goals = [max(result.gradient_norm * stretch, 1e-6) for result in results]
    pairs = [(peer_problem(p), goal) for p, goal in zip(singles, goals, strict=True)]
    peers = []
    for name, kind in OPTIMIZERS.items():
        timed = best_time(lambda k=kind: [run_pymanopt(k, *p) for p in pairs], 0.15)
        peers.append((timed[0] / ALONE, np.mean(timed[1]), name))
    peer_seconds, value, name = min(peers)
    ours = np.mean([result.value for result in results])
    job = f"`{criterion.func.__name__}`, {size}"
    note = f"mean value {ours:.8f} against {value:.8f}"
    yield Row(job, seconds / ALONE, name, peer_seconds, 2, note)
    seconds, result = best_time(lambda: solve(problems), 0.15)
    note = f"times for each problem; {result.converged.mean():.0%} converged"
    yield Row(
        f"{job}, {AT_ONCE} at once", seconds / AT_ONCE, name, peer_seconds, 2, note
    )

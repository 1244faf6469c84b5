"""Precoding

Ours is the default `design_precoders` call, to convergence, on 50 problems drawn from
measured channels. The peer is a batched WMMSE with a closed-form multiplier, started
both from regularised block diagonalisation and from matched filters. The goal is 0.1
bit/s/Hz below its better mean rate after 1,000 iterations, and its clock stops as soon as
either start reaches that goal. With single-antenna users its start alone can do so.

The criteria race Pymanopt's conjugate gradients and trust regions, with hand-written
derivatives, to our gradient norm but not below 1e-6. Pymanopt starts from the numerator's
leading eigenvectors on the Grassmann manifold for the log-determinants, and from
regularised block diagonalisation on a real `Sphere` for the rate. L is each user's streams.
"""

import itertools
import time
from functools import partial

import numpy as np

import manifoldkit as mk
from benchmarks.harness import DATA, Row, best_time, peak_megabytes
from benchmarks.peers import OPTIMIZERS
from benchmarks.precoding_peers import (
    log_determinants_problem,
    rate_problem,
    run_pymanopt,
)
from manifoldkit.arrays import adjoint
from manifoldkit.precoding import (
    WeightedSumRate,
    design_precoders,
    filter_terms,
    user_rates,
)
from manifoldkit.precoding.baselines import eigenmodes, wmmse
from tests.support.channels import rayleigh, techtile, wifi

COUNT = 50
# How many of a criterion's problems are solved one by one, and how many as a batch.
ALONE, AT_ONCE = 4, 40
# The iterations after which WMMSE's rate is read, outside its time.
READINGS = np.unique(np.geomspace(1, 1001, 90).round().astype(int)) - 1


def rows():
    yield from criterion_rows()
    yield from scale_rows()
    if not DATA.is_dir():
        return
    every, high = (0, 10, 20, 30, 40), (30, 40)
    for name, channels, streams, snrs in (
        ("Techtile", techtile(DATA, COUNT, 2, 4, 6, seed=11), 3, every),
        ("Techtile", techtile(DATA, COUNT, 3, 4, 6, seed=12), 2, every),
        ("Techtile", techtile(DATA, COUNT, 4, 2, 8, seed=13), 2, every),
        ("Techtile", techtile(DATA, COUNT, 4, 1, 8, seed=14), 1, high),
        ("Intel 5300", wifi(DATA, "intel5300", COUNT, 2, seed=15), 1, every),
        ("Intel 5300", wifi(DATA, "intel5300", COUNT, 3, seed=16), 1, high),
        ("Atheros", wifi(DATA, "atheros", COUNT, 2, seed=17), 2, high),
        ("Atheros", wifi(DATA, "atheros", COUNT, 4, seed=18), 1, every),
    ):
        for snr in snrs:
            yield design_row(name, channels, streams, snr)


def sizes(channels, streams):
    users, receive, transmit = channels.shape[-3:]
    return f"{users} users, {receive}×{transmit}, L = {streams}"


def design_row(name, channels, streams, snr):
    power = 10 ** (snr / 10)
    seconds, design = best_time(lambda: design_precoders(channels, streams, power), 0.1)
    courses = [
        wmmse_course(channels, streams, power, matched) for matched in (False, True)
    ]
    final = max(course[-1][2] for course in courses)
    peer_seconds, iterations, _ = min(
        reading for course in courses for reading in course if reading[2] >= final - 0.1
    )
    rate = design.rates.sum(axis=-1).mean()
    return Row(
        f"{name}, {sizes(channels, streams)}, {snr} dB",
        seconds,
        f"WMMSE, {iterations} iterations",
        peer_seconds,
        2 if snr >= 30 else None,
        f"{rate:.2f} bit/s/Hz, {rate - final:+.2f} on 1,000 iterations; "
        f"{design.converged.mean():.0%} converged",
    )


def wmmse_course(channels, streams, power, matched):
    """Return the time, iteration and mean sum rate at each reading."""
    course, kept, started = [], [], time.process_time()
    start = eigenmodes(channels, streams) if matched else None
    steps = itertools.islice(wmmse(channels, streams, power, start), 1001)
    for iteration, precoders in enumerate(steps):
        kept.append((time.process_time() - started, iteration, precoders))
    for seconds, iteration, precoders in (kept[i] for i in READINGS):
        rate = user_rates(channels, precoders, streams).sum(axis=-1).mean()
        course.append((seconds, iteration, rate))
    return course


def scale_rows():
    for count, shape, streams in (
        (1, (2, 4, 6), 3),
        (1_000, (2, 4, 6), 3),
        (10_000, (2, 4, 6), 3),
        (20, (16, 4, 64), 2),
    ):
        channels = rayleigh(count, count, *shape)

        def job(channels=channels, streams=streams):
            return design_precoders(channels, streams, 1e3, n_jobs=1)

        seconds, design = best_time(job, 0.1)
        note = (
            f"{peak_megabytes(job)[0]:.1f} MB; {design.converged.mean():.0%} converged"
        )
        yield Row(
            f"{count:,} Rayleigh, {sizes(channels, streams)}, 30 dB", seconds, note=note
        )


def criterion_rows():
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
            f"{sizes(channels, streams)}, {snr} dB",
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

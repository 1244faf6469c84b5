"""Precoding

Ours is the default `design_precoders` call on a band of clustered channels, with users up
to 30 dB apart, or on draws from measured ones. The peer is batched reduced WMMSE, started
from water-filled zero forcing. Its clock stops within 0.01% of our mean rate or after 200
iterations, and includes forming its precoders and rates. Sizes are users × receive ×
transmit, and L is each user's streams.

The last rows time the options beside our own plain design, and an earlier design as the
start beside none, after the channels have changed by 5%.
"""

import itertools
import time
from functools import partial

import numpy as np

from benchmarks.harness import DATA, Row, best_time, peak_megabytes
from manifoldkit.arrays import adjoint
from manifoldkit.precoding import design_precoders
from manifoldkit.precoding.baselines import reduced_wmmse
from tests.support.channels import clustered, rayleigh, techtile, wifi

# Subcarriers, users, receive and transmit antennas, and streams.
BANDS = (
    (273, 3, 1, 8, 1),
    (273, 4, 1, 64, 1),
    (100, 8, 1, 8, 1),
    (100, 16, 1, 64, 1),
    (100, 16, 1, 256, 1),
    (100, 16, 1, 8, 1),
    (100, 4, 2, 8, 2),
    (100, 8, 2, 32, 1),
    (100, 8, 2, 64, 2),
    (48, 16, 2, 64, 2),
    (48, 16, 2, 256, 2),
    (48, 4, 4, 32, 4),
    (48, 8, 4, 64, 2),
    (48, 8, 4, 8, 2),
    (24, 16, 4, 64, 4),
)
MEASURED = ((3, 4, 8, 2), (4, 2, 8, 2), (8, 1, 32, 1), (8, 2, 42, 2))
SNRS = (0, 10, 20, 30, 40)
MOST_ITERATIONS = 200


def rows():
    cells = [
        ("clustered", clustered(i, *size), n) for i, (*size, n) in enumerate(BANDS)
    ]
    if DATA.is_dir():
        cells += [("Techtile", techtile(DATA, 100, *size), n) for *size, n in MEASURED]
        cells += [("Intel 5300", wifi(DATA, "intel5300", 100, 3), 1)]
    raced = [race(*cell, snr) for cell in cells for snr in SNRS]
    yield from raced
    ours, peers = np.exp(
        np.mean(np.log([(r.seconds, r.peer_seconds) for r in raced]), 0)
    )
    yield Row(f"geometric mean of {len(raced)} cells", ours, "reduced WMMSE", peers, 2)
    yield from option_rows()
    for count in (1, 1_000, 10_000):
        job = partial(design_precoders, rayleigh(0, count, 4, 2, 16), 2, 1e3, n_jobs=1)
        note = f"{peak_megabytes(job)[0]:.1f} MB"
        yield Row(
            f"{count:,} Rayleigh, 4×2×16, 30 dB", best_time(job, 0.1)[0], note=note
        )


def label(channels, streams, snr):
    return f"{'×'.join(map(str, channels.shape[1:]))}, L = {streams}, {snr} dB"


def race(name, channels, streams, snr):
    power = 10 ** (snr / 10)
    job = partial(design_precoders, channels, streams, power, n_jobs=1)
    seconds, design = best_time(job, 0.03)
    rate = design.rates.sum(axis=-1).mean()
    peer_seconds, iterations, peer_rate = wmmse_to(
        channels, streams, power, 0.9999 * rate
    )
    if peer_seconds < 0.03:
        again = partial(wmmse_to, channels, streams, power, 0.9999 * rate)
        peer_seconds = min(again()[0] for _ in range(4))
    note = f"{rate:.2f} bit/s/Hz, {rate / peer_rate - 1:+.2%} on the peer"
    peer = f"reduced WMMSE, {iterations} iterations"
    title = f"{name}, {label(channels, streams, snr)}"
    return Row(title, seconds, peer, peer_seconds, 0.7, note)


def wmmse_to(channels, streams, power, goal):
    """Return the peer's time, iterations and mean rate. Only its last rating is timed."""
    clock, untimed, started = time.process_time, 0.0, time.process_time()
    count, users, _, transmit = channels.shape
    rows = channels.reshape(count, -1, transmit)
    back = adjoint(rows)
    steps = reduced_wmmse(power * (rows @ back), users, streams)
    for iteration, (mix, errors) in zip(itertools.count(), steps):
        paused = clock()
        if streams == 1:
            rates = -np.log2(errors[..., 0, 0].real)
        else:
            rates = -np.linalg.slogdet(errors)[1] / np.log(2)
        rate = rates.sum(axis=-1).mean()
        if rate >= goal or iteration == MOST_ITERATIONS:
            back @ (power * mix)
            return clock() - started - untimed, iteration, rate
        untimed += clock() - paused
    raise AssertionError("WMMSE has no end")


def option_rows():
    for size, streams in (
        ((8, 2, 64), 2),
        ((16, 1, 64), 1),
        ((4, 2, 8), 2),
        ((8, 1, 4), 1),
    ):
        for snr in (10, 30):
            channels, power = clustered(0, 100, *size), 10 ** (snr / 10)
            job = partial(design_precoders, channels, streams, n_jobs=1)
            plain, design = best_time(partial(job, power), 0.05)
            before = channels * (1 + 0.05 * rayleigh(1, *channels.shape))
            for name, options, target in (
                (
                    "antenna limits",
                    {"power": power, "antenna_power": power / size[2]},
                    0.1,
                ),
                ("one budget", {"power": 100 * power, "power_axis": 0}, 0.1),
                (
                    "`x0`",
                    {"power": power, "x0": design_precoders(before, streams, power)},
                    1,
                ),
            ):
                seconds, other = best_time(partial(job, **options), 0.05)
                note = f"{other.rates.sum() / design.rates.sum() - 1:+.2%} of the rate"
                title = f"{name}, {label(channels, streams, snr)}"
                yield Row(title, seconds, "our plain design", plain, target, note)

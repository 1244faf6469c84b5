"""The quotient's success rates, memory and cores

A problem counts as reached if its ln F is within 1e-6 of the best known: the value that
comes with the measured set, or else the best of 16 starts. The stress problems span
n from 1 to 32, all ranks, β from 1 to 50, condition numbers up to 1e12 and scales from
1e-30 to 1e30; `MANIFOLDKIT_STRESS` sets their number. Times are for the whole row, by
the wall clock where cores are compared, as the median of three runs in turns.
Memory is the peak that Python allocates.
"""

import os
import time

import joblib
import numpy as np
from scipy import sparse

import manifoldkit as mk
from benchmarks.harness import DATA, Row, best_time, peak_megabytes
from tests.support.quotient_stress import stress
from tests.support.quotients import (
    best_known,
    hard_family,
    measured_family,
    paper_family,
)

# Sizes and exponents that had no part in setting the rules for further starts.
UNTUNED = (
    (3, 2, 1.2, True),
    (5, 3, 1.75, True),
    (6, 2, 1.4, False),
    (7, 4, 2.2, True),
    (9, 4, 1.1, False),
    (10, 6, 3, True),
)


def reached(job, A, B, p, beta, best=None):
    seconds, result = best_time(
        lambda: mk.maximize_quotient(A, B, p, beta, n_jobs=1), repeats=1
    )
    best = best_known(A, B, p, beta, 16) if best is None else best
    share, below = (
        np.mean(result.value > best - 1e-6),
        np.sum(result.upper_bound < best),
    )
    return Row(
        job, seconds, note=f"{share:.1%} of {len(A)} reached; {below} above the bound"
    )


def success_rates(rng):
    if DATA.is_dir():
        A, B = (np.load(DATA / "mimo/techtile_quotients.npz")[name] for name in "AB")
        best = np.loadtxt(DATA / "mimo/techtile_quotients_best.txt")
        yield reached("measured, 8×5, β = 2", A, B, 5, 2, best)
        for n, p, beta, crowded in UNTUNED:
            pairs = measured_family(rng, 500, DATA, n, p, crowded)
            job = f"measured{', crowded' * crowded}, {n}×{p}, β = {beta}"
            yield reached(job, *pairs, p, beta)
    for n, p, turn in (8, 5, 0.01), (8, 5, 0.05), (7, 2, 0.03), (10, 6, 0.1):
        job = f"nearly commuting, {n}×{p}, turned by {turn}"
        yield reached(job, *hard_family(rng, 400, turn, n), p, 2)


def time_alone(repeats):
    A, B = np.tile(paper_family(np.random.default_rng(0), 5000), (1, repeats, 1, 1))
    return best_time(lambda: mk.maximize_quotient(A, B, 5, n_jobs=1), repeats=1)[0]


def many_problems():
    A, B = np.tile(paper_family(np.random.default_rng(0), 5000), (1, 20, 1, 1))

    def timed(n_jobs):
        def solve():
            return mk.maximize_quotient(A, B, 5, n_jobs=n_jobs)

        return best_time(solve, repeats=1, clock=time.perf_counter)

    times = []
    for _ in range(3):
        (one, alone), (two, shared) = timed(1), timed(2)
        # What the machine allows: two processes with half each, which share nothing.
        apart = joblib.Parallel(2)(joblib.delayed(time_alone)(10) for _ in range(2))
        times.append((one, two, max(apart)))
    one, two, apart = np.median(times, axis=0)
    peak, _ = peak_megabytes(lambda: mk.maximize_quotient(A, B, 5))
    note = (
        f"two separate programs gain {one / apart:.1f}x; "
        f"answers differ by {abs(alone.x - shared.x).max():.0e}; "
        f"{peak - shared.x.nbytes / 1e6:.0f} MB beyond inputs and results"
    )
    return Row("100,000 8×5 on two cores", two, "ours on one core", one, 1.7, note)


def banded(rng, name, diagonal, coupling):
    n = len(diagonal)
    lower = sparse.diags_array([coupling, coupling[1:] / 4], offsets=[-1, -2])
    A = sparse.csr_array(sparse.diags_array(diagonal) + lower + lower.conj().T)
    B = sparse.diags_array(
        rng.uniform(0, 1, n) if name == "random" else np.ones(n)
    ).tocsr()
    seconds, result = best_time(lambda: mk.maximize_quotient(A, B, 5), repeats=1)
    peak, _ = peak_megabytes(lambda: mk.maximize_quotient(A, B, 5))
    note = f"{result.status} in {result.iterations} steps; {peak:.0f} MB"
    return Row(f"100,000×5, {name} and banded", seconds, note=note)


def rows():
    rng = np.random.default_rng(2027)
    yield from success_rates(rng)
    yield many_problems()
    n = 100_000
    yield banded(rng, "random", rng.uniform(3, 6, n), np.exp(6j * rng.random(n - 1)))
    yield banded(rng, "Toeplitz", np.full(n, 4.0), np.full(n - 1, -1.0))

    count = int(os.environ.get("MANIFOLDKIT_STRESS", 10_000))
    seconds, broken = best_time(lambda: stress(range(count // 500), 500), repeats=1)
    note = "; ".join(f"{number} {promise}" for promise, number in broken.items())
    yield Row(f"{count:,} stress problems", seconds, note=note)

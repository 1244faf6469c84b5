"""The determinant quotient

`maximize_quotient` with its defaults, beside the fastest of SciPy's L-BFGS-B and
Pymanopt's conjugate gradients and trust regions. The peers get hand-written gradients
and Hessians that share their work, and one random start. All stop at a gradient norm
near 1e-6. Times are means for one problem, each the least of several runs in turns.
β is 2 and the matrices are complex unless the row says otherwise. "Behind" is the most
by which our ln F falls short of the peer's.
"""

import time
from functools import partial

import numpy as np

import manifoldkit as mk
from benchmarks.harness import DATA, Row, best_time
from benchmarks.quotient_peers import PEERS
from tests.support.quotients import (
    gaussian,
    hermitian,
    measured_family,
    paper_family,
)


def least_times(*contestants):
    """Time lists of jobs in turns, so that all meet the same machine.

    Returns, for each list, the sum of its jobs' least times, and their results.
    """
    least = [np.full(len(jobs), np.inf) for jobs in contestants]
    started, rounds = time.process_time(), 0
    while rounds < 2 or (rounds < 9 and time.process_time() - started < 1):
        rounds, results = rounds + 1, []
        for times, jobs in zip(least, contestants, strict=True):
            seconds, found = zip(
                *(best_time(job, repeats=1) for job in jobs), strict=True
            )
            np.minimum(times, seconds, out=times)
            results.append(found)
    return [(times.sum(), found) for times, found in zip(least, results, strict=True)]


def fastest_peer(A, B, p, beta):
    """Return the name and the jobs of the peer that wins a heat on a few problems."""
    starts = gaussian(np.random.default_rng(1), len(A), A.shape[-1], p)
    starts = np.linalg.qr(starts if np.iscomplexobj(A) else starts.real)[0]
    problems = list(zip(A, B, starts, strict=True))
    jobs = {
        name: [partial(peer, a, b, beta, x) for a, b, x in problems]
        for name, peer in PEERS.items()
    }

    def heat(name):
        return sum(
            best_time(job, repeats=2)[0] for job in jobs[name][: 1 + len(A) // 10]
        )

    name = min(PEERS, key=heat)
    return name, jobs[name]


def row(job, ours, count, peer, target):
    name, peer_jobs = peer
    (seconds, results), (peer_seconds, maxima) = least_times(ours, peer_jobs)
    lead = np.hstack([result.value for result in results])[: len(maxima)] - maxima
    note = f"behind {max(0, -lead.min()):.0e}"
    if ahead := np.sum(lead > 1e-3):
        note += f"; a higher maximum on {ahead} of {len(lead)}"
    return Row(job, seconds / count, name, peer_seconds / len(maxima), target, note)


def singly(job, A, B, p, beta=2, target=2, peer=None, solve=mk.maximize_quotient):
    ours = [partial(solve, a, b, p, beta) for a, b in zip(A, B, strict=True)]
    return row(job, ours, len(A), peer or fastest_peer(A, B, p, beta), target)


def at_once(job, A, B, peer, target, p=5, beta=2):
    ours = [partial(mk.maximize_quotient, A, B, p, beta, n_jobs=1)]
    return row(job, ours, len(A), peer, target)


def measured(rng):
    A, B = (np.load(DATA / "mimo/techtile_quotients.npz")[name] for name in "AB")
    peer = fastest_peer(A[:200], B[:200], 5, 2)
    yield singly("measured set, one 8×5", A[:200], B[:200], 5, peer=peer)
    A, B = np.tile([A, B], (1, 10, 1, 1))
    yield at_once("measured set, 5,000 8×5 at once (500, ten times)", A, B, peer, 20)
    for n, p, one, many in (4, 2, 2, 70), (8, 5, 2.5, 35), (16, 4, 2, 18):
        A, B = measured_family(rng, 32_000 // (n * p), DATA, n, p, crowded=True)
        for beta in 1.5, 2, 2.5:
            job, few = f"{n}×{p}, β = {beta}", (A[:60], B[:60], p, beta)
            peer = fastest_peer(*few)
            yield singly(f"measured, one {job}", *few, one, peer)
            yield at_once(
                f"measured, {len(A):,} at once, {job}", A, B, peer, many, p, beta
            )
    yield singly("measured, 24×6", *measured_family(rng, 30, DATA, 24, 6), 6)
    yield singly(
        "measured, 8×3, β = 1.3", *measured_family(rng, 60, DATA, 8, 3), 3, 1.3
    )


def from_parts(A, B, p, beta):
    sphere = mk.ComplexHypersphere(len(A), p, alpha=p)
    return mk.Solver().maximize(mk.DeterminantQuotient(A, B, beta), sphere)


def rows():
    rng = np.random.default_rng(2027)
    A, B = paper_family(rng, 5000)
    peer = fastest_peer(A[:200], B[:200], 5, 2)
    yield singly("paper's family, one 8×5", A[:200], B[:200], 5, target=3, peer=peer)
    yield singly(
        "the same, from parts", A[:200], B[:200], 5, peer=peer, solve=from_parts
    )
    yield at_once("paper's family, 5,000 8×5 at once", A, B, peer, 50)
    yield at_once("the same, complex64", A.astype("c8"), B.astype("c8"), peer, None)
    yield singly("paper's family, 64×8", *paper_family(rng, 20, 64, 8), 8, target=10)
    yield singly(
        "paper's family, 256×16", *paper_family(rng, 4, 256, 16), 16, target=16
    )

    if DATA.is_dir():
        yield from measured(rng)

    A, B = paper_family(rng, 60, 12, 4)
    yield singly("real, 12×4", A.real, B.real, 4)
    yield singly("12×4, β = 1", A, B, 4, 1)
    yield singly("12×4, β = 10", A, B, 4, 10)
    A = hermitian(np.linalg.eigh(A[:20])[1], 10 ** rng.uniform(-6, 0, (20, 12)))
    yield singly("12×4, A's condition up to 1e6", A, B[:20], 4)

"""The determinant quotient

`maximize_quotient` with its defaults, beside the fastest of SciPy's L-BFGS-B and
Pymanopt's conjugate gradients and trust regions. The peers get hand-written gradients
and Hessians that share their work, and one random start. All stop at a gradient norm
near 1e-6. Times are means for one problem. β is 2 and the matrices are complex unless
the row says otherwise. "Behind" is the most by which our ln F falls short of the peer's.
"""

import numpy as np

import manifoldkit as mk
from benchmarks.harness import DATA, Row, best_time
from benchmarks.quotient_peers import PEERS
from benchmarks.quotient_problems import (
    gaussian,
    hermitian,
    measured_family,
    paper_family,
)


def fastest_peer(A, B, p, beta):
    """Return the fastest peer's name, its time for one problem, and its maxima."""
    shape = len(A), A.shape[-1], p
    starts = gaussian(np.random.default_rng(1), *shape)
    starts = np.linalg.qr(starts if np.iscomplexobj(A) else starts.real)[0]
    problems = list(
        zip(A.astype(starts.dtype), B.astype(starts.dtype), starts, strict=True)
    )

    def race(name, count):
        def solve():
            return [PEERS[name](a, b, beta, x) for a, b, x in problems[:count]]

        return best_time(solve, budget=1)

    # A heat on a few problems picks the peer, which then runs them all.
    name = min(PEERS, key=lambda name: race(name, max(1, len(A) // 10))[0])
    seconds, values = race(name, len(A))
    return name, seconds / len(A), np.array(values)


def row(job, solve, count, peer, target):
    seconds, values = best_time(solve, budget=1.5)
    name, peer_seconds, peer_values = peer
    lead = np.asarray(values)[: len(peer_values)] - peer_values
    note = f"behind {max(0, -lead.min()):.0e}"
    if ahead := np.sum(lead > 1e-3):
        note += f"; a higher maximum on {ahead} of {len(lead)}"
    return Row(job, seconds / count, name, peer_seconds, target, note)


def singly(job, A, B, p, beta=2, target=2, peer=None, solve=mk.maximize_quotient):
    def solve_all():
        return [solve(a, b, p, beta).value for a, b in zip(A, B, strict=True)]

    return row(job, solve_all, len(A), peer or fastest_peer(A, B, p, beta), target)


def at_once(job, A, B, peer, target):
    def solve():
        return mk.maximize_quotient(A, B, 5, n_jobs=1).value

    return row(job, solve, len(A), peer, target)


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
    yield at_once("paper's family, 5,000 8×5 at once", A, B, peer, 40)
    yield at_once("the same, complex64", A.astype("c8"), B.astype("c8"), peer, None)
    yield singly("paper's family, 64×8", *paper_family(rng, 20, 64, 8), 8, target=8)
    yield singly(
        "paper's family, 256×16", *paper_family(rng, 4, 256, 16), 16, target=12
    )

    if DATA.is_dir():
        A, B = (np.load(DATA / "mimo/techtile_quotients.npz")[name] for name in "AB")
        peer = fastest_peer(A[:200], B[:200], 5, 2)
        yield singly("measured, one 8×5", A[:200], B[:200], 5, target=3, peer=peer)
        A, B = np.tile([A, B], (1, 10, 1, 1))
        yield at_once("measured, 5,000 8×5 at once (500, ten times)", A, B, peer, 40)
        yield singly("measured, 24×6", *measured_family(rng, 30, DATA, 24, 6), 6)
        pairs = measured_family(rng, 60, DATA, 8, 3)
        yield singly("measured, 8×3, β = 1.3", *pairs, 3, 1.3)

    A, B = paper_family(rng, 60, 12, 4)
    yield singly("real, 12×4", A.real, B.real, 4)
    yield singly("12×4, β = 1", A, B, 4, 1)
    yield singly("12×4, β = 10", A, B, 4, 10)
    A = hermitian(np.linalg.eigh(A[:20])[1], 10 ** rng.uniform(-6, 0, (20, 12)))
    yield singly("12×4, A's condition up to 1e6", A, B[:20], 4)

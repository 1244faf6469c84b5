"""Averaging, retrieval and packings

Pymanopt gets the same starts, the same gradient tolerance, and hand-written gradients
and Hessians that share their work at each point. For retrieval it is lent our own
evaluation and preconditioner. The fastest of its optimisers that reaches our value is
shown. It has no batches, so it loops; where the note says so, it is timed on a part of
the batch and scaled. Our times include the checks and the set-up.
"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import manifoldkit as mk
from benchmarks import geometry_peers as peers
from benchmarks.harness import DATA, Row, best_time
from benchmarks.peers import CG, STEEPEST, TRUST
from manifoldkit.applications.packings.arrangements import STEPPER


def against_pymanopt(
    job, seconds, value, run, optimizers, scale=1, slack=1e-9, note=""
):
    """Return the row with the fastest optimiser whose mean value is as low as ours."""
    timings = []
    for optimizer in optimizers:
        time, results = best_time(lambda: run(optimizer), 0.3, 30)  # noqa: B023
        excess = np.mean([result.cost for result in results]) / value - 1
        timings.append((excess > slack, time * scale, optimizer.__name__, excess))
    _, time, name, excess = min(timings)
    notes = [f"its value is off ours by {excess:+.0e}", note]
    if scale > 1:
        notes.append(f"peer timed on 1/{scale}")
    return Row(
        job, seconds, f"Pymanopt {name}", time, 2, "; ".join(filter(None, notes))
    )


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


def precision(gallery, labels, queries, truth, k=10):
    gallery = gallery / np.linalg.norm(gallery, axis=1, keepdims=True)
    nearest = np.argsort(-(queries @ gallery.conj().T).real, axis=1)[:, :k]
    return np.mean(labels[nearest] == truth[:, None])


def retrieval(job, samples, labels, dimension):
    train, test, known, truth = train_test_split(
        samples, labels, test_size=0.5, random_state=0, stratify=labels
    )
    seconds, ours = best_time(lambda: mk.learn_projection(train, known, dimension))
    kind = mk.ComplexHypersphere if np.iscomplexobj(train) else mk.RealHypersphere
    sphere = kind(train.shape[1], dimension)

    def run(optimizer, preconditioned=True):
        peer = peers.Retrieval(mk.RetrievalLoss(train, known), sphere, preconditioned)
        return [peer.solve(optimizer, peer.start, 1e-5 / 0.05)]

    axes = np.linalg.svd(train - ours.mean, full_matrices=False)[2][:dimension].conj().T
    learnt = precision(ours.transform(train), known, ours.transform(test), truth)
    plain = precision(
        (train - ours.mean) @ axes, known, (test - ours.mean) @ axes, truth
    )
    note = f"held-out precision at 10: {learnt:.3f}, and PCA's {plain:.3f}"
    unaided = best_time(lambda: run(CG, False))[0] / seconds
    note += f"; {unaided:.1f}x if the peer is not lent our preconditioner"
    value = ours.result.value
    return against_pymanopt(job, seconds, value, run, [CG], slack=1e-4, note=note)


def packing(job, criterion, manifold, peer, starts, timed, together):
    """Solve from the same starts, as one batch or one at a time."""
    x0 = manifold.random_point(0, (starts,))

    def solve():
        return [
            mk.minimize(criterion, manifold, x, stepper=STEPPER, n_jobs=1)
            for x in ([x0] if together else x0)
        ]

    seconds, results = best_time(solve)
    values = np.hstack([result.value for result in results])[:timed]
    tolerance = 1e-7 * criterion.gradient_scale(x0[0], values[0])
    real = [peer.split(x) if manifold.is_complex else x for x in x0[:timed]]

    def run(optimizer):
        return [peer.solve(optimizer, x, tolerance) for x in real]

    # The two may end in different local minima.
    optimizers, scale = (CG, TRUST), starts // timed
    return against_pymanopt(job, seconds, values.mean(), run, optimizers, scale, 1e-2)


def tables():
    folder = DATA / "packings"
    table = np.loadtxt(folder / "thomson_energies.csv", delimiter=",", skiprows=1)
    table = table[table[:, 0] <= 50]
    seconds, errors = best_time(
        lambda: [abs(mk.pack_points(3, int(n)).value - best) for n, best in table]
    )
    hits = sum(error < 1e-6 for error in errors)
    note = (
        f"{hits} of {len(errors)} within 1e-6; the largest error is {max(errors):.0e}"
    )
    yield Row("`pack_points`: the Thomson table, n ≤ 50", seconds, note=note)

    board = np.loadtxt(
        folder / "sloanes_leaderboard.csv", delimiter=",", skiprows=1, usecols=(0, 1, 2)
    )
    board = board[(board[:, 0] <= 5) & (board[:, 1] <= 16)]
    seconds, gaps = best_time(
        lambda: [mk.pack_lines(int(d), int(n)).value - best for d, n, best in board]
    )
    close, closer = (sum(gap < limit for gap in gaps) for limit in (1e-4, 1e-6))
    note = (
        f"{close} of {len(gaps)} within 1e-4 (target 80%), {closer} within 1e-6; "
        f"the largest gap is {max(gaps):.0e}"
    )
    yield Row("`pack_lines`: Game of Sloanes, d ≤ 5, n ≤ 16", seconds, note=note)


def averaging_rows():
    yield averaging("Karcher mean: 100 points in R³", cloud((100, 3), 0.6))
    yield averaging("Karcher mean: 100,000 points in R³", cloud((100_000, 3), 0.6))
    yield averaging("Karcher mean: 1000 points in C⁴⁰", cloud((1000, 40), 1.5, True))
    yield averaging("Karcher mean: 1000 sets of 20 in R³", cloud((1000, 20, 3), 0.6))


def retrieval_rows():
    digits = load_digits(return_X_y=True)
    for dimension in (4, 16):
        yield retrieval(f"Retrieval: digits, 64 → {dimension}", *digits, dimension)
    spectra = np.fft.rfft2(digits[0].reshape(-1, 8, 8)).reshape(-1, 40)
    yield retrieval("Retrieval: their complex spectra, 40 → 4", spectra, digits[1], 4)


def packing_rows():
    for n, starts, timed, together in (
        (30, 8, 8, False),
        (300, 4, 4, False),
        (30, 64, 16, True),
    ):
        how = "at once" if together else "one at a time"
        parts = mk.ThomsonEnergy(), mk.Oblique(3, n), peers.Thomson(3, n)
        job = f"Thomson: {n} charges, {starts} starts {how}"
        yield packing(job, *parts, starts, timed, together)
    for d, n, starts, timed, together in (
        (4, 10, 8, 8, False),
        (6, 48, 2, 2, False),
        (4, 10, 64, 8, True),
    ):
        how = "at once" if together else "one at a time"
        parts = mk.Coherence(16), mk.ComplexOblique(d, n), peers.Coherence(d, n, 16)
        job = f"Coherence at power 16: {n} lines in C^{d}, {starts} starts {how}"
        yield packing(job, *parts, starts, timed, together)


def rows():
    yield from averaging_rows()
    yield from retrieval_rows()
    yield from packing_rows()
    if DATA.is_dir():
        yield from tables()

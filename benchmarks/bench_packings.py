"""Packings

Pymanopt gets the same starts, the same gradient tolerance, and hand-written gradients and
Hessians that share their work at each point. The fastest of its optimisers that reaches
our value is shown. It has no batches, so it loops; where the note says so, it is timed on
a part of the batch and scaled. Our times include the checks and the set-up.
"""

import numpy as np
from pymanopt import manifolds

import manifoldkit as mk
from benchmarks.harness import DATA, Row, best_time
from benchmarks.peers import CG, TRUST, Peer, against_pymanopt
from manifoldkit.applications.packings.arrangements import STEPPER


class Thomson(Peer):
    def __init__(self, d, n):
        self.manifold = manifolds.Oblique(d, n)

    def prepare(self, x):
        squares = (-2 * x.T) @ x
        squares += 2
        np.fill_diagonal(squares, np.inf)
        self.second = np.reciprocal(squares, out=squares)
        self.first, self.third, self.fifth = np.sqrt(self.second), None, None
        return self.first.sum() / 2

    def gradient(self, x):
        if self.third is None:
            self.third = self.first * self.second
            self.slope = x @ self.third
        return self.slope

    def hessian(self, x, v):
        if self.fifth is None:
            self.fifth = 3 * self.third * self.second
        change = np.vstack([x, v]).T @ np.vstack([v, x])
        change *= self.fifth
        return v @ self.third + x @ change


class Coherence(Peer):
    def __init__(self, d, n, power):
        self.manifold, self.d, self.power = manifolds.Oblique(2 * d, n), d, power

    def join(self, x):
        return x[: self.d] + 1j * x[self.d :]

    @staticmethod
    def split(z):
        return np.concatenate([z.real, z.imag])

    def prepare(self, x):
        self.z, n = self.join(x), x.shape[1]
        self.gram = self.z.conj().T @ self.z
        np.fill_diagonal(self.gram, 0)
        self.squares = np.abs(self.gram) ** 2
        peak = self.squares.max()
        gains = (self.squares / peak) ** (self.power - 1)
        total = np.vdot(gains, self.squares)
        self.gains, self.slope = gains / total, None
        return peak**0.5 * (total / (peak * n * (n - 1))) ** (0.5 / self.power)

    def gradient(self, x):
        if self.slope is None:
            self.pulls = (2 * self.value) * self.gains * self.gram
            self.slope = self.split(self.z @ self.pulls)
        return self.slope

    def hessian(self, x, v):
        w, q = self.join(v), self.power
        change = self.z.conj().T @ w
        change = change + change.conj().T
        rates = (change * self.gram.conj()).real / (self.squares + 1e-300)
        pulls = (2 * self.value) * self.gains * change + (
            2 * q - 2
        ) * rates * self.pulls
        shrink = (2 * q - 1) * np.vdot(self.slope, v) / self.value
        return self.split(w @ self.pulls + self.z @ pulls) - shrink * self.slope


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


def rows():
    for n, starts, timed, together in (
        (30, 8, 8, False),
        (300, 4, 4, False),
        (30, 64, 16, True),
    ):
        how = "at once" if together else "one at a time"
        parts = mk.ThomsonEnergy(), mk.Oblique(3, n), Thomson(3, n)
        job = f"Thomson: {n} charges, {starts} starts {how}"
        yield packing(job, *parts, starts, timed, together)
    for d, n, starts, timed, together in (
        (4, 10, 8, 8, False),
        (6, 48, 2, 2, False),
        (4, 10, 64, 8, True),
    ):
        how = "at once" if together else "one at a time"
        parts = mk.Coherence(16), mk.ComplexOblique(d, n), Coherence(d, n, 16)
        job = f"Coherence at power 16: {n} lines in C^{d}, {starts} starts {how}"
        yield packing(job, *parts, starts, timed, together)
    if DATA.is_dir():
        yield from tables()

"""Fixed rank, the Poincaré ball and retractions

Both sides get the same start and the same absolute gradient tolerance, and Pymanopt's
hand-written derivatives share their work at each point. Its fastest optimiser is shown;
its trust regions do not run at a fixed rank, nor its conjugate gradients in the ball.
Matrices to complete have a norm near 1, which suits its line search.
"""

from functools import partial

import numpy as np
from pymanopt import manifolds

import manifoldkit as mk
from benchmarks.harness import Row, best_time, peak_megabytes
from benchmarks.peers import CG, STEEPEST, TRUST, Peer, numpy_problem, run, within
from tests.support.completion import PlantedCompletion


def race(job, ours, theirs, optimizers, error):
    """Time `ours()` and `theirs(optimizer)`, whose points have the errors `error(x)`."""
    seconds, result = best_time(ours, 0.4, 20)
    runs = {o: best_time(lambda o=o: theirs(o), 0.4, 20) for o in optimizers}
    bar = 100 * error(result.x)
    best = min(runs, key=lambda o: (not error(runs[o][1].point) < bar, runs[o][0]))
    time, peer = runs[best]
    note = f"errors {error(result.x):.0e} and {error(peer.point):.0e}"
    return Row(job, seconds, f"Pymanopt {best.__name__}", time, 2, note)


def at_fixed_rank(job, misfit, start, rank, error):
    """`misfit(x)` returns the value and the gradient in the whole matrix."""
    manifold = mk.FixedRank(*start.shape, rank)
    criterion = mk.from_functions(value_and_gradient=misfit)
    x0 = manifold.nearest_point(start)
    tolerance = 1e-7 * manifold.norm(x0, manifold.project(x0, misfit(x0)[1]))
    last = {}

    def at(*x):
        if last.get("u") is not x[0]:
            last.update(u=x[0], pair=misfit(x))
        return last["pair"]

    def partials(u, s, vh):
        gradient = at(u, s, vh)[1]
        columns = gradient @ vh.T
        return columns * s, np.vecdot(u, columns, axis=0), (u * s).T @ gradient

    theirs = manifolds.FixedRankEmbedded(*start.shape, rank)
    problem = numpy_problem(theirs, lambda u, s, vh: at(u, s, vh)[0], partials)
    return race(
        job,
        lambda: mk.minimize(criterion, manifold, x0, **within(tolerance)),
        lambda optimizer: run(optimizer, problem, tuple(x0), tolerance),
        [CG],
        error,
    )


def completion(n, rank, share):
    planted = PlantedCompletion(n, rank, share)
    job = f"Completion: {n:,}×{n:,} of rank {rank}, from {share:.0%}"
    if n < 10_000:
        return at_fixed_rank(job, planted.misfit, planted.start, rank, planted.error)
    criterion = mk.from_functions(value_and_gradient=planted.misfit)
    solve = partial(mk.minimize, criterion, mk.FixedRank(n, n, rank), planted.start)
    seconds, (peak, result) = best_time(solve)[0], peak_megabytes(solve)
    note = (
        f"error {planted.error(result.x):.0e}; {peak:.0f} MB; Pymanopt forms n×n arrays"
    )
    return Row(job, seconds, note=note)


def approximation(m, n, rank):
    rng = np.random.default_rng(0)
    target, weights = rng.normal(size=(m, n)), rng.uniform(0.5, 1, (m, n))

    def misfit(x):
        residual = (x[0] * x[1]) @ x[2] - target
        gradient = weights * residual
        return 0.5 * np.vdot(residual, gradient), gradient

    def slope(x):
        manifold = mk.FixedRank(m, n, rank)
        return manifold.norm(x, manifold.project(x, misfit(x)[1]))

    job = f"Weighted approximation: {m}×{n} of rank {rank}"
    return at_fixed_rank(job, misfit, target, rank, slope)


class Anchored(Peer):
    """Points of the ball, each drawn to its own anchors by Σ (cosh(distance) − 1)/2."""

    def __init__(self, k, n):
        self.manifold = manifolds.PoincareBall(n, k=k)
        ball = mk.PoincareBall(n)
        centres = ball.random_point(0, (k, 1))
        steps = ball.convert_gradient(centres, 10 * ball.random_point(1, (k, 20)))
        anchors = ball.exp(centres, steps)
        squares = np.vecdot(anchors, anchors)[..., None]
        gains = 1 / (1 - squares)
        self.sums = [np.sum(gains * a, axis=1) for a in (1, anchors, squares)]

    def prepare(self, x):
        (a, b, c), squares = self.sums, np.vecdot(x, x)[:, None]
        self.gain = 1 / (1 - squares)
        self.terms = (a * squares - 2 * np.vecdot(b, x)[:, None] + c) * self.gain
        return self.terms.sum()

    def gradient(self, x):
        a, b, _ = self.sums
        return 2 * self.gain * ((a + self.terms) * x - b)

    def hessian(self, x, v):
        slope = self.gradient(x)
        turn = np.vecdot(x, v)[:, None] * slope + np.vecdot(slope, v)[:, None] * x
        return 2 * self.gain * ((self.sums[0] + self.terms) * v + turn)


class Brockett(Peer):
    """tr(xᵀAxN) on frames with the polar retraction."""

    def __init__(self, n, p):
        self.manifold = manifolds.Stiefel(n, p, retraction="polar")
        noise = np.random.default_rng(0).normal(size=(n, n))
        self.matrix, self.weights = noise + noise.T, np.arange(1.0, p + 1)

    def prepare(self, x):
        self.slope = self.hessian(x, x)
        return 0.5 * np.vdot(x, self.slope)

    def gradient(self, x):
        return self.slope

    def hessian(self, x, v):
        return self.matrix @ v * self.weights


@np.errstate(all="ignore")
def with_hessian(job, peer, manifold, optimizers):
    x0 = manifold.random_point(3)
    criterion = mk.from_functions(
        value_and_gradient=lambda x: (peer.prepare(x), peer.gradient(x))
    )

    def slope(x):
        return manifold.norm(
            x, manifold.convert_gradient(x, peer.at(1 * x).gradient(x))
        )

    tolerance = 1e-7 * slope(x0)
    return race(
        job,
        lambda: mk.minimize(criterion, manifold, x0, **within(tolerance)),
        lambda optimizer: peer.solve(optimizer, x0, tolerance),
        optimizers,
        slope,
    )


def rows():
    yield approximation(30, 20, 3)
    yield approximation(300, 200, 10)
    yield completion(1000, 5, 0.05)
    yield completion(3000, 10, 0.03)
    yield completion(10_000, 10, 0.01)
    for k, n in (10, 2), (2000, 5):
        balls = mk.Power(mk.PoincareBall(n), k)
        yield with_hessian(
            f"{k} points in the {n}-ball", Anchored(k, n), balls, [STEEPEST, TRUST]
        )
    frames = mk.Stiefel(100, 5, retraction="polar")
    yield with_hessian(
        "Brockett's cost, 100×5, polar", Brockett(100, 5), frames, [CG, TRUST]
    )

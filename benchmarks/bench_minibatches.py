"""Minibatches

Online PCA of 20,000 samples of 50 variables, with 5 components and minibatches of 64: the
time from the call until a point is within 0.5% of the optimum, as a mean over eight seeds.
Each side gets the best of the same schedules. geoopt runs as its manual shows, with
torch's autograd, and also with the hand-written gradient that ours gets.
"""

import itertools
import time
from functools import partial

import geoopt
import numpy as np
import torch

import manifoldkit as mk
from benchmarks.harness import Row, best_time
from tests.support.spiked import explained, stream

SAMPLES, OPTIMUM = stream(20_000, 50, 5)
COVARIANCE = SAMPLES.T @ SAMPLES / len(SAMPLES)
FRAMES, SEEDS, MOST_STEPS = mk.Stiefel(50, 5), range(8), 300
SCHEDULES = list(itertools.product((0.5, 0.7, 1.0), (5, 10, 20)))


def ours(first, patience, seed, steps, watch):
    schedule = mk.ScheduledStep(lambda k: first / (1 + k / patience))
    mk.maximize(
        mk.Criterion.from_samples(explained, SAMPLES, batch_size=64),
        FRAMES,
        FRAMES.random_point(seed),
        stepper=mk.RetractionStepper(mk.Adam(), schedule),
        stopping=mk.MaxIterations(steps),
        callbacks=lambda progress: watch(progress.point.x),
        rng=seed,
    )


def by_geoopt(first, patience, seed, steps, watch, autograd=False):
    start, samples = torch.tensor(FRAMES.random_point(seed)), torch.from_numpy(SAMPLES)
    x = geoopt.ManifoldParameter(start, manifold=geoopt.EuclideanStiefel())
    adam = geoopt.optim.RiemannianAdam([x], lr=first)
    order = torch.from_numpy(np.random.default_rng(seed).permutation(len(samples)))
    watch(x.data)
    for k in range(steps):
        rows = samples[order[64 * k : 64 * (k + 1)]]
        if autograd:
            x.grad = None
            ((rows @ x).square().sum() / -64).backward()
        else:
            x.grad = rows.T @ (rows @ x.data) / -32
        adam.param_groups[0]["lr"] = first / (1 + k / patience)
        adam.step()
        watch(x.data)


def steps_needed(solve, schedule, seed):
    points = []
    solve(*schedule, seed, MOST_STEPS, lambda x: points.append(np.asarray(x).copy()))
    values = np.sum(np.array(points) * (COVARIANCE @ points), axis=(1, 2))
    near = np.flatnonzero(values > 0.995 * OPTIMUM)
    return int(near[0]) if near.size else np.inf


def best_runs(solve):
    """Return the schedule, the seed and the steps of each run with the best schedule."""
    runs = [[(*s, k, steps_needed(solve, s, k)) for k in SEEDS] for s in SCHEDULES]
    return min(runs, key=lambda group: sum(run[-1] for run in group))


def time_to_last_step(solve, run):
    times = [time.process_time()]
    solve(*run, lambda _: times.append(time.process_time()))
    return times[-1] - times[0]


def mean_time(solve, runs):
    return np.mean([min(time_to_last_step(solve, r) for _ in range(5)) for r in runs])


def rows():
    torch.set_num_threads(1)
    own, theirs = best_runs(ours), best_runs(by_geoopt)
    steps = [np.mean([run[-1] for run in runs]) for runs in (own, theirs)]
    last, _ = best_time(partial(ours, *own[0][:3], 0, id))
    note = "{:.0f} and {:.0f} steps".format(*steps)
    note += f"; ours then takes {last * 1e3:.0f} ms for the exact value"
    seconds = mean_time(ours, own)
    for name, autograd in (("autograd", True), ("gradient by hand", False)):
        peer = mean_time(partial(by_geoopt, autograd=autograd), theirs)
        yield Row("Online PCA", seconds, f"geoopt Adam, {name}", peer, 2, note)

"""Minibatches

Online PCA of 20,000 samples of 50 variables, with 5 components and minibatches of 64: the
time to come within 0.5% of the optimum, in the mean over three seeds. Each side gets the
same gradient and the best of the same schedules, and is timed for just the steps that it
needs. Ours includes its three exact passes over all the samples.
"""

import itertools
from functools import partial

import geoopt
import numpy as np
import torch

import manifoldkit as mk
from benchmarks.harness import Row, best_time
from tests.support.spiked import explained, stream

SAMPLES, OPTIMUM = stream(20_000, 50, 5)
COVARIANCE = SAMPLES.T @ SAMPLES / len(SAMPLES)
FRAMES, SEEDS, MOST_STEPS = mk.Stiefel(50, 5), range(3), 300
SCHEDULES = list(itertools.product((0.2, 0.5, 1.0), (5, 20)))


def ours(first, patience, seed, steps, watch=None):
    criterion = mk.Criterion.from_samples(explained, SAMPLES, batch_size=64)
    schedule = mk.ScheduledStep(lambda k: first / (1 + k / patience))
    mk.maximize(
        criterion,
        FRAMES,
        FRAMES.random_point(seed),
        stepper=mk.RetractionStepper(mk.Adam(), schedule),
        stopping=mk.MaxIterations(steps),
        callbacks=[lambda progress: watch(progress.x)] if watch else [],
        rng=seed,
    )


def by_geoopt(first, patience, seed, steps, watch=None):
    start, samples = torch.tensor(FRAMES.random_point(seed)), torch.from_numpy(SAMPLES)
    x = geoopt.ManifoldParameter(start, manifold=geoopt.EuclideanStiefel())
    adam = geoopt.optim.RiemannianAdam([x], lr=first)
    order = torch.from_numpy(np.random.default_rng(seed).permutation(len(samples)))
    for k in range(steps):
        if watch:
            watch(x.detach().numpy())
        rows = samples[order[64 * k : 64 * (k + 1)]]
        x.grad = rows.T @ (rows @ x.data) / -32
        adam.param_groups[0]["lr"] = first / (1 + k / patience)
        adam.step()


def steps_needed(solve, schedule, seed):
    values = []
    solve(
        *schedule, seed, MOST_STEPS, lambda x: values.append(np.vdot(x, COVARIANCE @ x))
    )
    near = np.flatnonzero(np.array(values) > 0.995 * OPTIMUM)
    return int(near[0]) if near.size else np.inf


def least_time(solve):
    needed = {s: [steps_needed(solve, s, seed) for seed in SEEDS] for s in SCHEDULES}
    best = min(needed, key=lambda schedule: sum(needed[schedule]))
    jobs = (
        partial(solve, *best, *run) for run in zip(SEEDS, needed[best], strict=True)
    )
    return np.mean([best_time(job, 0.3)[0] for job in jobs]), np.mean(needed[best])


def rows():
    torch.set_num_threads(1)
    (seconds, steps), (theirs, their_steps) = map(least_time, (ours, by_geoopt))
    note = f"{steps:.0f} and {their_steps:.0f} steps"
    yield Row("Online PCA", seconds, "geoopt RiemannianAdam", theirs, 2, note)

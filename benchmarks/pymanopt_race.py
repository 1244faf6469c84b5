"""One job, given as plain functions to our default solver and to Pymanopt."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import manifoldkit as mk
from benchmarks.harness import Row, best_time, peak_megabytes
from benchmarks.peers import OPTIMIZERS, numpy_problem, run


class Job(NamedTuple):
    """A function to minimise, with Euclidean derivatives, and its least value."""

    name: str
    ours: mk.Manifold
    theirs: Any
    value: Callable
    gradient: Callable
    hessian: Callable
    optimum: float


def run_pymanopt(job, optimizer, x0, tolerance, seconds=60):
    """Return the point at which a Pymanopt optimiser stops."""
    problem = numpy_problem(job.theirs, job.value, job.gradient, job.hessian)
    with np.errstate(all="ignore"):
        return run(optimizer, problem, x0, tolerance, 100_000, max_time=seconds).point


def race(job, starts=3, budget=2.0):
    """Return the row of one job: the mean time over `starts` random starts."""
    criterion = mk.Criterion.from_functions(job.value, job.gradient)
    points = [job.ours.random_point(seed) for seed in range(100, 100 + starts)]
    goals = []

    def solve(name, i):
        if name in OPTIMIZERS:
            return run_pymanopt(job, OPTIMIZERS[name], points[i], goals[i])
        result = mk.minimize(criterion, job.ours, points[i])
        if i == len(goals):
            goals.append(max(result.gradient_norm, floors[i]))
        return result.x

    floors = [1e-7 * _slope(job, x0) for x0 in points]
    seconds = {name: np.full(starts, np.inf) for name in ("ours", *OPTIMIZERS)}
    errors, spent = dict.fromkeys(seconds, 0.0), 0.0
    # The solvers take turns, so that a busy spell of the machine favours none.
    while spent < budget:
        for i, name in itertools.product(range(starts), seconds):
            time, x = best_time(partial(solve, name, i), repeats=1)
            seconds[name][i], spent = min(seconds[name][i], time), spent + time
            errors[name] = max(errors[name], abs(job.value(x) / job.optimum - 1))
    # A peer that stalls short of the gradient norm still counts if its value is good.
    good = [
        name for name in OPTIMIZERS if errors[name] <= max(10 * errors["ours"], 1e-9)
    ]
    peer = min(good or OPTIMIZERS, key=lambda name: seconds[name].sum())
    memory = [peak_megabytes(partial(solve, name, 0))[0] for name in ("ours", peer)]
    note = (
        f"relative error {errors['ours']:.0e} against {errors[peer]:.0e}; "
        f"{memory[0]:.2g} MB against {memory[1]:.2g}"
    )
    return Row(job.name, seconds["ours"].mean(), peer, seconds[peer].mean(), 2, note)


def _slope(job, x):
    return job.ours.norm(x, job.ours.convert_gradient(x, job.gradient(x)))

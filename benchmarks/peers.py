"""Posing a problem to Pymanopt, and timing it at its best."""

from functools import partial

import numpy as np
import pymanopt
from pymanopt import optimizers

from benchmarks.harness import Row, best_time
from manifoldkit import GradientTolerance

CG, STEEPEST = optimizers.ConjugateGradient, optimizers.SteepestDescent
TRUST = optimizers.TrustRegions
OPTIMIZERS = {"Pymanopt CG": CG, "Pymanopt trust regions": TRUST}


def numpy_problem(manifold, cost, gradient, hessian=None, preconditioner=None):
    """Return the problem of a cost and its Euclidean derivatives."""
    wrap = pymanopt.function.numpy(manifold)
    return pymanopt.Problem(
        manifold,
        wrap(cost),
        euclidean_gradient=wrap(gradient),
        euclidean_hessian=hessian and wrap(hessian),
        preconditioner=preconditioner,
    )


def run(optimizer, problem, x0, tolerance=1e-6, max_iterations=5000, **settings):
    """Return the result of a silent run to the gradient norm `tolerance`."""
    settings |= {"min_gradient_norm": tolerance, "max_iterations": max_iterations}
    return optimizer(verbosity=0, **settings).run(problem, initial_point=x0)


class Peer:
    """A problem whose subclass writes `prepare`, which returns the value."""

    point = hessian = precondition = None

    def at(self, x):
        if x is not self.point:
            self.point, self.value = x, self.prepare(x)
        return self

    def solve(self, optimizer, x0, tolerance):
        problem = numpy_problem(
            self.manifold,
            lambda x: self.at(x).value,
            lambda x: self.at(x).gradient(x),
            lambda x, v: self.at(x).hessian(x, v),
            self.precondition,
        )
        return run(optimizer, problem, x0, tolerance)


def loosest(job, accurate, patience=np.inf):
    """Time `job(tolerance)` at the loosest tolerance whose result is `accurate`.

    Returns the time and the result, or infinity once a run outlasts `patience`.
    """
    for tolerance in 10.0 ** -np.arange(3, 11):
        seconds, result = best_time(partial(job, tolerance), repeats=1)
        if accurate(result):
            again = (
                best_time(partial(job, tolerance), 0.15)[0] if seconds < 0.2 else np.inf
            )
            return min(seconds, again), result
        if seconds > patience:
            break
    return np.inf, None


def fastest(make, accurate, optimizers=(TRUST, CG)):
    """Return the name and the time of Pymanopt's fastest run whose cost is `accurate`.

    `make` returns a peer and its start.
    """

    def job(optimizer, tolerance):
        peer, x0 = make()
        return peer.solve(optimizer, x0, tolerance).cost

    runs = {}
    for optimizer in optimizers:
        patience = min(runs.values(), default=np.inf)
        seconds, _ = loosest(partial(job, optimizer), accurate, patience)
        runs[optimizer.__name__] = seconds
    name = min(runs, key=runs.get)
    return f"Pymanopt {name}", runs[name]


def within(tolerance):
    """Return our solver's options for Pymanopt's kind of tolerance."""
    return {"stopping": GradientTolerance(absolute=tolerance)}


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

"""Least squares

Both sides get the same residuals and Jacobians. SciPy's `least_squares` runs with its
default tolerances, as "trf", its default, and as "lm", which is MINPACK's compiled code.
On the decays ours gets `GradientTolerance(1e-5)`, which is as accurate. On NIST's
regressions ours keeps its default, and SciPy gets the tolerances and the evaluations that
it needs to solve the most. Pymanopt stops at the gradient norm that ours reached.
"""

from functools import partial

import numpy as np
import pymanopt
from scipy.optimize import least_squares

import manifoldkit as mk
from benchmarks.harness import DATA, Row, best_time
from benchmarks.peers import OPTIMIZERS, numpy_problem, run
from tests.support import nist
from tests.support.fits import Synchronisation, decay_jacobian, decay_residuals, decays

START = np.array([1.0, 1, 0])
METHODS = "trf", "lm"


def fit_decays(y, tolerance=1e-5):
    options = {"data": y, "core_ndim": 1, "vectorized": y.ndim > 1}
    criterion = mk.Criterion.from_residuals(decay_residuals, decay_jacobian, **options)
    stopping = mk.GradientTolerance(tolerance)
    return mk.minimize(criterion, mk.Euclidean(3), START, stopping=stopping).x


def decay_rows():
    curves = decays(1000)
    exact = fit_decays(curves, 1e-10)
    together, x = best_time(lambda: fit_decays(curves))
    alone, _ = best_time(lambda: [fit_decays(y) for y in curves[:100]])
    for method in METHODS:
        fit = partial(
            least_squares, decay_residuals, START, decay_jacobian, method=method
        )
        seconds, found = best_time(lambda f=fit: [f(args=(y,)).x for y in curves], 1.5)
        errors = abs(x - exact).max(), abs(found - exact).max()
        peer, note = f'SciPy "{method}"', "errors {:.0e} and {:.0e}".format(*errors)
        yield Row("One decay, 40 points", alone / 100, peer, seconds / 1000, 0.5, note)
        yield Row(
            "1,000 decays at once", together, f"{peer}, looped", seconds, 10, note
        )


@np.errstate(all="ignore")
def nist_rows():
    fits = [nist.read(DATA, name) for name in nist.MODELS]
    runs = [(fit, x0) for fit in fits for x0 in fit.starts]

    def ours(fit, x0):
        criterion = mk.Criterion.from_residuals(fit.residuals, fit.jacobian)
        return mk.minimize(criterion, mk.Euclidean(len(x0)), x0).value

    def scipy(method, fit, x0):
        options = {"ftol": 1e-10, "xtol": 1e-10, "gtol": 1e-15, "max_nfev": 3000}
        return (
            2
            * least_squares(
                fit.residuals, x0, fit.jacobian, method=method, **options
            ).cost
        )

    def solved(solve):
        return sum(fit.is_solved_by(solve(fit, x0)) for fit, x0 in runs)

    seconds, count = best_time(partial(solved, ours), 1)
    for method in METHODS:
        theirs, their_count = best_time(partial(solved, partial(scipy, method)), 1)
        note = f"{count} and {their_count} reach the certified value"
        yield Row("NIST's 54 runs", seconds, f'SciPy "{method}"', theirs, 0.5, note)


def synchronisation_row(count):
    job = Synchronisation(count, noise=0.1)
    products = (lambda x, v: job.residuals(v)), job.pullback
    criterion = mk.Criterion.from_residuals(job.residuals, products)
    seconds, result = best_time(lambda: mk.minimize(criterion, job.manifold, job.start))

    def value(x):
        return np.sum(job.residuals(x) ** 2)

    def product(x, v):
        return 2 * job.pullback(x, job.residuals(v))

    group = pymanopt.manifolds.SpecialOrthogonalGroup(3, k=count)
    problem = numpy_problem(group, value, lambda x: product(x, x), product)
    times = {}
    for name, optimizer in OPTIMIZERS.items():
        given = optimizer, problem, job.start, result.gradient_norm, 10_000
        theirs, found = best_time(partial(run, *given, max_time=2))
        if value(found.point) < result.value * (1 + 1e-9):
            times[name] = theirs
    best = min(times, key=times.get)
    title, note = f"Synchronising {count:,} rotations", "values agree to 1e-9"
    return Row(title, seconds, best, times[best], 2, note)


def rows():
    yield from decay_rows()
    if DATA.is_dir():
        yield from nist_rows()
    yield from map(synchronisation_row, (100, 2000))

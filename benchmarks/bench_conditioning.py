"""Ill-conditioned problems of your own

Plain functions with the default solver, beside Pymanopt's trust regions with the exact
Hessian at the loosest tolerance that gives 1e-5 rad. Times are means over random starts.
"""

import numpy as np
import pymanopt
from scipy.linalg import subspace_angles
from sklearn.datasets import load_wine

import manifoldkit as mk
from benchmarks.harness import Row, best_time
from benchmarks.peers import TRUST, loosest, numpy_problem, run

STARTS = 6


def wine(name, stepper):
    C = np.cov(load_wine().data.T)
    axes = np.linalg.eigh(C)[1][:, 3:]
    functions = lambda x: -np.vdot(x, C @ x), lambda x: -2 * C @ x
    hessian = lambda x, v: -2 * C @ v  # noqa: E731
    criterion = mk.from_functions(*functions, hessian=hessian)
    peer = numpy_problem(pymanopt.manifolds.Grassmann(13, 10), *functions, hessian)
    ours, theirs, worst = [], [], 0
    for x0 in mk.Grassmann(13, 10).random_point(1, (STARTS,)):
        seconds, result = best_time(
            lambda x0=x0: mk.minimize(
                criterion, mk.Grassmann(13, 10), x0, stepper=stepper
            ),
            0.2,
        )
        ours.append(seconds)
        worst = max(worst, subspace_angles(result.x, axes).max())
        seconds, _ = loosest(
            lambda tolerance, x0=x0: run(TRUST, peer, x0, tolerance),
            lambda found: subspace_angles(found.point, axes).max() < 1e-5,
        )
        theirs.append(seconds)
    job = f"wine's principal subspace, 13×10, {name}"
    note = f"within {worst:.0e} rad"
    return Row(job, np.mean(ours), "Pymanopt trust regions", np.mean(theirs), 1, note)


def rows():
    yield wine("default", None)
    yield wine("trust regions", mk.TrustRegionStepper())

"""Conjugate gradients

The five lowest eigenvectors of a matrix of order 200, from the same start with the same
functions and formula for β, to the same gradient norm.
"""

from functools import partial

import numpy as np
import pymanopt

import manifoldkit as mk
from benchmarks.harness import Row, best_time
from benchmarks.peers import numpy_problem, run
from tests.support.spiked import spiked_matrix

BETAS = (
    "fletcher-reeves",
    "polak-ribiere",
    "hestenes-stiefel",
    "hager-zhang",
    "liu-storey",
)
N, P, TOLERANCE = 200, 5, 1e-6


def rows():
    matrix, space = spiked_matrix(N), mk.Grassmann(N, P)
    x0, least = space.random_point(1), np.linalg.eigvalsh(matrix)[:P].sum()

    def both(x):
        image = matrix @ x
        return np.vdot(x, image), 2 * image

    criterion = mk.Criterion.from_functions(value_and_gradient=both)
    problem = numpy_problem(
        pymanopt.manifolds.Grassmann(N, P),
        lambda x: np.vdot(x, matrix @ x),
        lambda x: 2 * (matrix @ x),
    )
    for beta in BETAS:
        stepper = mk.RetractionStepper(mk.ConjugateGradient(beta=beta))
        solver = mk.Solver(stepper, mk.GradientTolerance(absolute=TOLERANCE))
        seconds, ours = best_time(partial(solver.minimize, criterion, space, x0))
        given = pymanopt.optimizers.ConjugateGradient, problem, x0, TOLERANCE
        rule = beta.title().replace("-", "")
        theirs, found = best_time(partial(run, *given, beta_rule=rule))
        errors = abs(ours.value / least - 1), abs(found.cost / least - 1)
        note = "errors {:.0e} and {:.0e}".format(*errors)
        note += f"; {ours.iterations} and {found.iterations} steps"
        yield Row(f'`beta="{beta}"`', seconds, "Pymanopt", theirs, 2, note)

"""Constraints

Non-negative PCA of a spiked matrix, from the same start and with the same function. SLSQP
takes the signs as bounds and the sphere as an equality; it is the fastest of SciPy's
methods that take both. Its steps cost n³, and ours n².
"""

from functools import partial

import numpy as np

import manifoldkit as mk
from benchmarks.harness import Row, best_time
from tests.support.spiked import by_slsqp, spiked_matrix, variance


def batched_variance(x, matrices):
    image = (matrices @ x[..., None])[..., 0]
    return np.vecdot(x, image), 2 * image


def non_negative_pca(matrices, x0):
    many = matrices.ndim > 2
    criterion = mk.Criterion.from_functions(
        value_and_gradient=batched_variance if many else variance,
        data=matrices,
        core_ndim=2,
        vectorized=many,
    )
    signs = mk.Inequality(lambda x: -x, lambda x, w: -w, vectorized=many)
    return mk.maximize(criterion, mk.RealHypersphere(len(x0)), x0, constraints=[signs])


def row(n, count):
    matrices, x0 = (
        np.array([spiked_matrix(n, k) for k in range(count)]),
        np.full(n, n**-0.5),
    )
    given = matrices if count > 1 else matrices[0]
    seconds, result = best_time(partial(non_negative_pca, given, x0))
    theirs, values = best_time(lambda: [by_slsqp(matrix, x0) for matrix in matrices])
    agree = np.count_nonzero(result.value > np.array(values) * (1 - 1e-7))
    note = (
        f"{agree} of {count} as good to 1e-7; violation {np.max(result.violation):.0e}"
    )
    title = f"Non-negative PCA, n = {n}" + (f", {count} at once" if count > 1 else "")
    return Row(title, seconds, "SciPy SLSQP", theirs, 2, note)


def rows():
    for n, count in ((30, 1), (200, 1), (600, 1), (30, 500)):
        yield row(n, count)

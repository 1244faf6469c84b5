"""Recovery against spgl1

The problems and the defect are those of the table against SCS. For matrices spgl1 is
given a projection on the nuclear-norm ball. It runs at the loosest power of ten at which
its defect is at most 1e-6, which ours proves and spgl1 does not. Where it never gets
there in 1,000 iterations, the time is that of its last try.
"""

import logging

import numpy as np
import scipy.sparse
import spgl1
from numpy.linalg import norm
from scipy.sparse.linalg import LinearOperator

from benchmarks.harness import Row, best_time, peak_megabytes
from benchmarks.recovery_problems import completion, dense, sparse_vector
from manifoldkit.recovery import complete_matrix

logging.getLogger("spgl1").setLevel(logging.ERROR)


def nuclear_ball(shape):
    """Return the three functions that turn spgl1 into a nuclear-norm solver."""

    def project(x, weights, radius):
        u, values, vh = np.linalg.svd(x.reshape(shape), full_matrices=False)
        return ((u * spgl1.oneprojector(values, 1, radius)) @ vh).ravel()

    def dual_norm(x, weights):
        x = x.reshape(shape)
        return np.sqrt(np.linalg.eigvalsh(x @ x.conj().T)[-1])

    # The primal norm is only logged, so it need not cost a decomposition.
    return {"project": project, "primal_norm": lambda *_: 0, "dual_norm": dual_norm}


def run_spgl1(problem, tolerance):
    matrix, transpose = problem.operator, problem.operator.T
    operator = LinearOperator(
        matrix.shape,
        lambda x: matrix @ x,
        lambda w: (transpose @ w.conj()).conj(),
        dtype=problem.y.dtype,
    )
    options = nuclear_ball(problem.planted.shape) if problem.planted.ndim == 2 else {}
    x, _, _, info = spgl1.spgl1(
        operator,
        problem.y,
        sigma=problem.epsilon,
        opt_tol=tolerance,
        iter_lim=1000,
        iscomplex=np.iscomplexobj(problem.y),
        **options,
    )
    return x, info["niters"]


def row(problem, target):
    seconds, result = best_time(problem.solve)
    optimum = problem.solve(tol=1e-9).value
    for tolerance in (1e-5, 1e-6, 1e-7, 1e-8):
        theirs, (found, steps) = best_time(
            lambda t=tolerance: run_spgl1(problem, t), 0.4
        )
        if problem.defect(found, optimum) <= 1e-6 or steps >= 1000:
            break
    ours, peer = (problem.defect(x, optimum) for x in (result.x, found))
    note = f"defect {ours:.0e}; spgl1 {peer:.0e}"
    return Row(problem.name, seconds, "spgl1", theirs, target, note)


def large_completion(n=10_000, rank=10):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(2, n, rank))
    rows, columns = np.divmod(rng.choice(n * n, n * n // 100, replace=False), n)
    values = np.vecdot(left[rows], right[columns])
    known = scipy.sparse.csr_array((values, (rows, columns)), (n, n))
    seconds, (memory, result) = best_time(
        lambda: peak_megabytes(lambda: complete_matrix(known))
    )
    rows, columns = rng.integers(0, n, (2, 100_000))
    truth = np.vecdot(left[rows], right[columns])
    error = norm(result.entries(rows, columns) - truth) / norm(truth)
    note = f"certified {result.certified}, error {error:.0e}, {memory:.0f} MB"
    return Row(f"Completion {n:,} × {n:,}, rank {rank}, 1% known", seconds, note=note)


def rows():
    for noise in (0, 0.05):
        yield row(dense((20, 20), 2, 240, noise), 1)
        yield row(dense((60, 60), 3, 1200, noise), 1)
        yield row(dense((25, 50), 2, 500, noise, complex), 1)
        yield row(completion((100, 100), 5, 4000, noise), 2)
        yield row(completion((60, 90), 3, 2000, noise, complex), 2)
        yield row(sparse_vector(256, 10, 80, noise), 1)
        yield row(sparse_vector(2000, 50, 500, noise), 1)
        yield row(sparse_vector(2000, 50, 500, noise, complex), 1)
    yield row(completion((200, 200), 5, 10_000, 0.05), 2)
    yield row(sparse_vector(8000, 150, 1500, 0.05), 1)
    yield large_completion()

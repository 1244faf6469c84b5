"""Recovery against spgl1

The problems and the defect are those of the table against SCS. For matrices spgl1 is
given a projection on the nuclear-norm ball, by the same Gram matrix that we use. Each
side runs at the loosest power of ten at which its defect is at most 1e-6. Where spgl1
does not get there in 1,000 iterations, its least defect is the aim of both. The notes give
our time at the default tolerance, which also proves the result.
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
        x = x.reshape(shape)
        squares, vectors = np.linalg.eigh(x @ x.conj().T)
        values = np.sqrt(np.maximum(squares, 1e-300))
        shares = spgl1.oneprojector(values, 1, radius) / values
        vectors, shares = vectors[:, shares > 0], shares[shares > 0]
        return ((vectors * shares) @ (vectors.conj().T @ x)).ravel()

    def dual_norm(x, weights):
        x = x.reshape(shape)
        return np.sqrt(np.linalg.eigvalsh(x @ x.conj().T)[-1])

    # The primal norm is only logged, so it need not cost a decomposition.
    return {"project": project, "primal_norm": lambda *_: 0, "dual_norm": dual_norm}


def run_spgl1(problem, tolerance):
    operator = matrix = problem.operator
    if not isinstance(matrix, LinearOperator):
        transpose = matrix.T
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
    proven, result = best_time(problem.solve, 0.2)
    # With noise, the norm is right to the square of the tolerance.
    optimum, tries = result.value, []
    if not (problem.epsilon or isinstance(problem.operator, LinearOperator)):
        optimum = problem.solve(tol=1e-8).value
    for tolerance in (1e-4, 1e-5, 1e-6, 1e-7, 1e-8):
        theirs, (found, steps) = best_time(
            lambda t=tolerance: run_spgl1(problem, t), 0.1
        )
        tries.append((problem.defect(found, optimum), theirs))
        if tries[-1][0] <= 1e-6 or steps >= 1000:
            break
    # A tighter tolerance that barely helps is not held against it.
    aim = max(1.5 * min(tries)[0], 1e-6)
    peer, theirs = next(attempt for attempt in tries if attempt[0] <= aim)
    for tolerance in (1e-2, 1e-3, 1e-4, 1e-5, 1e-6):
        ours = problem.defect(problem.solve(tolerance).x, optimum)
        if ours <= max(peer, 1e-6):
            break
    seconds, _ = best_time(lambda: problem.solve(tolerance), 0.2)
    note = f"defect {ours:.0e}; spgl1 {peer:.0e}; "
    ending = "certified" if result.certified else result.status
    note += f"{ending} in {proven * 1e3:,.0f} ms"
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

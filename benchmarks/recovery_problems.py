"""Seeded recovery problems, and the accuracy of an answer to one."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.linalg import norm

from manifoldkit import recovery
from manifoldkit.recovery.vectors import gaussian


class Problem(NamedTuple):
    """Minimise the nuclear or ℓ1 norm subject to ‖operator · x.ravel() − y‖ ≤ epsilon."""

    name: str
    planted: np.ndarray
    operator: Any
    y: np.ndarray
    epsilon: float
    with_nans: np.ndarray | None = None

    def solve(self, tol=None):
        if self.with_nans is not None:
            return recovery.complete_matrix(self.with_nans, self.epsilon, tol=tol)
        given = self.operator, self.y
        if self.planted.ndim == 1:
            return recovery.minimize_l1(*given, self.epsilon, tol=tol)
        shape = self.planted.shape
        return recovery.minimize_nuclear_norm(*given, shape, self.epsilon, tol=tol)

    def defect(self, x, optimum):
        """Return the larger of the relative errors in the norm and in the constraint."""
        x = x.reshape(self.planted.shape)
        value = norm(x, "nuc" if x.ndim == 2 else 1)
        excess = norm(self.operator @ x.ravel() - self.y) - self.epsilon
        return max(abs(value / optimum - 1), excess / norm(self.y))


def measured(name, planted, operator, noise, rng):
    """Add noise of known norm. The data has unit norm, which suits the peers best."""
    planted = planted / norm(operator @ planted.ravel())
    error = gaussian(rng, operator.shape[:1], planted.dtype)
    y = operator @ planted.ravel() + error * (noise / norm(error))
    name += ", complex" * np.iscomplexobj(planted) + f", {noise:.0%} noise" * (
        noise > 0
    )
    return Problem(name, planted, operator, y, noise)


def low_rank(shape, rank, dtype, rng):
    return gaussian(rng, (shape[0], rank), dtype) @ gaussian(
        rng, (rank, shape[1]), dtype
    )


def dense(shape, rank, count, noise, dtype=float):
    rng = np.random.default_rng(1)
    planted = low_rank(shape, rank, dtype, rng)
    operator = gaussian(rng, (count, planted.size), dtype) / np.sqrt(count)
    name = (
        f"Nuclear norm {shape[0]} × {shape[1]}, rank {rank}, {count} dense measurements"
    )
    return measured(name, planted, operator, noise, rng)


def completion(shape, rank, count, noise, dtype=float):
    rng = np.random.default_rng(2)
    planted = low_rank(shape, rank, dtype, rng)
    known = rng.choice(planted.size, count, replace=False)
    picks = np.ones(count, dtype), (np.arange(count), known)
    operator = scipy.sparse.csr_array(picks, shape=(count, planted.size))
    name = f"Completion {shape[0]} × {shape[1]}, rank {rank}, {count} entries"
    problem = measured(name, planted, operator, noise, rng)
    with_nans = np.full(shape, np.nan, dtype)
    with_nans.flat[known] = problem.y
    return problem._replace(with_nans=with_nans)


def sparse_vector(n, nonzeros, count, noise, dtype=float):
    rng = np.random.default_rng(3)
    planted = gaussian(rng, (n,), dtype) * (rng.permutation(n) < nonzeros)
    operator = gaussian(rng, (count, n), dtype) / np.sqrt(count)
    name = f"ℓ1 norm, {count} × {n}, {nonzeros} nonzeros"
    return measured(name, planted, operator, noise, rng)

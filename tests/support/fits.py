"""Sums of squares with known answers: noisy decays, and rotation synchronisation."""

import numpy as np
import scipy.sparse

import manifoldkit as mk

TIMES = np.linspace(0, 4, 40)


def decays(count, seed=0):
    """Return noisy curves a·exp(−bt) + c, one to a row."""
    rng = np.random.default_rng(seed)
    truth = rng.uniform([1, 0.5, -1], [4, 2, 1], (count, 3))
    return decay_residuals(truth, 0.05 * rng.normal(size=(count, len(TIMES))))


def decay_residuals(p, y):
    return p[..., :1] * np.exp(-p[..., 1:2] * TIMES) + p[..., 2:] - y


def decay_jacobian(p, y):
    fall = np.exp(-p[..., 1:2] * TIMES)
    return np.stack([fall, -p[..., :1] * TIMES * fall, np.ones_like(fall)], axis=-1)


class Synchronisation:
    """Rotations Rᵢ to be found from noisy RᵢRⱼᵀ, on a ring with random chords."""

    def __init__(self, count, noise, seed=0):
        rng, group = np.random.default_rng(seed), mk.SpecialOrthogonal(3)
        self.manifold = mk.Power(group, count)
        self.truth = self.manifold.random_point(rng)
        self.i = np.tile(np.arange(count), 4)
        self.j = (
            self.i + np.r_[[1] * count, rng.integers(2, count, 3 * count)]
        ) % count
        exact = self.truth[self.i] @ self.truth[self.j].mT
        self.measured = group.nearest_point(
            exact + noise * rng.normal(size=exact.shape)
        )
        self.start = group.nearest_point(
            self.truth + 0.4 * rng.normal(size=(count, 3, 3))
        )
        edges = len(self.i)
        ends = scipy.sparse.eye_array(3 * count).tocsr()
        first, second = (
            ends[(3 * k[:, None] + np.arange(3)).ravel()] for k in (self.i, self.j)
        )
        blocks = scipy.sparse.bsr_array(
            (self.measured, np.arange(edges), np.arange(edges + 1))
        )
        # The residuals Rᵢ − MᵢⱼRⱼ are this matrix times the rotations, stacked.
        self.incidence = (first - blocks @ second).tocsr()
        self.jacobian = scipy.sparse.kron(self.incidence, np.eye(3), format="csr")

    def residuals(self, x):
        return self.incidence @ x.reshape(-1, 3)

    def pullback(self, x, w):
        return (self.incidence.T @ w).reshape(x.shape)

"""Principal components under a sign constraint, and from a stream of samples."""

import numpy as np
import scipy.optimize

import manifoldkit as mk

NON_NEGATIVE = mk.Inequality(lambda x: -x, lambda x, w: -w)


def spiked_matrix(n, seed=0):
    """Return 2vvᵀ plus Wigner noise, for a sparse unit vector v ≥ 0."""
    rng = np.random.default_rng(seed)
    v = np.where(np.arange(n) % 3 == 0, abs(rng.normal(size=n)), 0)
    noise = rng.normal(size=(n, n))
    return 2 * np.outer(v, v) / (v @ v) + (noise + noise.T) / (2 * n) ** 0.5


def variance(x, matrix):
    image = matrix @ x
    return x @ image, 2 * image


def by_slsqp(matrix, x0):
    """Maximise xᵀCx over the unit vectors x ≥ 0."""
    return -scipy.optimize.minimize(
        variance,
        x0,
        args=(-matrix,),
        jac=True,
        method="SLSQP",
        bounds=[(0, None)] * len(x0),
        constraints={"type": "eq", "fun": lambda x: x @ x - 1, "jac": lambda x: 2 * x},
        options={"ftol": 1e-11, "maxiter": 1000},
    ).fun


def stream(count, n, p, seed=0):
    """Return samples whose variances fall as 1/k, and the most that p axes explain."""
    rng = np.random.default_rng(seed)
    samples = rng.normal(size=(count, n)) / np.sqrt(np.arange(1, n + 1))
    samples = samples @ mk.Stiefel(n, n).random_point(rng)
    return samples, np.linalg.eigvalsh(samples.T @ samples / count)[-p:].sum()


def explained(x, samples):
    scores = samples @ x
    return np.vdot(scores, scores) / len(samples), samples.T @ scores * (
        2 / len(samples)
    )

"""Seeded quotient problems far from the comfortable ones, and what must hold on them."""

import collections
import warnings

import numpy as np

import manifoldkit as mk
from tests.support.quotients import gaussian, hermitian


def draw(seed, count):
    """Return A, B, p and β for `count` problems of one random size and field."""
    rng = np.random.default_rng(seed)
    n = int(
        rng.choice(
            [1, 2, 3, 4, 5, 6, 8, 12, 16, 32],
            p=np.array([1, 4, 6, 6, 6, 6, 12, 5, 3, 1]) / 50,
        )
    )
    p = int(rng.integers(1, n + 1))
    beta = 1.0 if rng.random() < 0.15 else float(50 ** rng.random() ** 2)
    raw = gaussian(rng, 3, count, n, n)
    raw = raw if rng.random() < 0.7 else raw.real
    left, right = np.linalg.qr(raw[:2])[0]
    turn = 10 ** rng.uniform(-6, 0, (count, 1, 1)) * (rng.random((count, 1, 1)) < 0.8)
    near = left @ np.linalg.qr(np.eye(n) + turn * raw[2])[0]
    right = np.where(rng.random((count, 1, 1)) < 0.3, near, right)
    digits = rng.uniform(0, 12, (2, count, 1))
    scales = 10 ** rng.uniform(-30, 30, (2, count, 1))
    spread = rng.random((2, count, n))
    # A third of the spectra are clustered at their two ends.
    spread = np.where(rng.random((2, count, 1)) < 0.3, spread.round(), spread)
    a, b = scales * 10 ** (-digits * spread)
    b *= np.arange(n) < rng.integers(p, n + 1, (count, 1))
    return hermitian(left, a), hermitian(right, b), p, beta


def violations(A, B, p, beta):
    """Solve a batch with warnings as errors; return a mask for each broken promise.

    A point called converged is audited without the solver's tests: its value is
    recomputed, and no step along its recomputed gradient may gain more than rounding.
    """
    with warnings.catch_warnings(action="error"):
        result = mk.maximize_quotient(A, B, p, beta, n_jobs=1)
    x = np.where(result.converged[:, None, None], result.x, np.eye(A.shape[-1], p))
    with np.errstate(all="ignore"):
        value, rounding, gradient = _audit(A, B, beta, x)
        heading = gradient / np.linalg.norm(gradient, axis=(1, 2), keepdims=True)
        steps = [x + t * np.nan_to_num(heading) for t in 10.0 ** -np.arange(2, 9)]
        gain = np.fmax.reduce([_audit(A, B, beta, y)[0] for y in steps]) - value
    tolerance = 1e-8 + 1e-13 * abs(value) + rounding
    return {
        "not converged": ~result.converged,
        "above the bound": result.value > result.upper_bound,
        "wrong value": result.converged & ~(abs(result.value - value) <= tolerance),
        "falsely converged": result.converged & (gain > tolerance),
    }


def _audit(A, B, beta, x):
    """Return ln F at x scaled to α = p, its uncertainty from rounding, and its gradient."""
    x = x * np.sqrt(x.shape[-1]) / np.linalg.norm(x, axis=(1, 2), keepdims=True)
    value, rounding, gradient = 0, 0, -2 * (beta - 1) * x
    for K, weight in ((A, -1), (B, beta)):
        w, V = np.linalg.eigh(x.conj().mT @ K @ x)
        value += weight * np.log(w).sum(-1)
        rounding += (
            2e-15 * abs(weight) * np.linalg.norm(K, axis=(1, 2)) * (1 / abs(w)).sum(-1)
        )
        gradient = gradient + 2 * weight * K @ x @ hermitian(V, 1 / w)
    return value, rounding, gradient


def stress(seeds, count):
    """Return how often each promise is broken, over `count` problems for each seed."""
    broken = collections.Counter()
    for seed in seeds:
        for promise, mask in violations(*draw(seed, count)).items():
            broken[promise] += int(mask.sum())
    return broken

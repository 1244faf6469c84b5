"""Independent answers for precoders, written straight from the definitions."""

import numpy as np
from scipy.optimize import brentq


def plain_rates(channels, precoders, counts, noise=1.0, error=0.0):
    """Return one problem's rates in bit/s/Hz."""
    blocks = np.split(precoders.astype(complex), np.cumsum(counts)[:-1], axis=1)
    noises = np.broadcast_to(noise + error * spent(precoders), len(counts))
    rates = []
    for k, channel in enumerate(channels.astype(complex)):
        parts = [channel @ v @ (channel @ v).conj().T / noises[k] for v in blocks]
        rest = np.eye(len(channel)) + sum(p for j, p in enumerate(parts) if j != k)
        rates.append(np.log2(np.linalg.det(rest + parts[k]) / np.linalg.det(rest)))
    return np.real(rates)


def water_filling(gains, power, weights=1.0):
    """Return the rate of each parallel channel."""

    def powers(level):
        return np.maximum(level * weights - 1 / gains, 0)

    level = brentq(lambda x: powers(x).sum() - power, 0, 1e15, xtol=1e-300, maxiter=500)
    return np.log2(1 + gains * powers(level))


def spent(precoders, axis=(-2, -1)):
    """Return the power of precoders, summed along `axis`."""
    return np.sum(abs(precoders.astype(complex)) ** 2, axis=axis)


def balanced_rate(rows, power, weights=1.0):
    """Return single-antenna users' greatest common rₖ/wₖ, by the uplink's fixed point."""
    powers = np.full(len(rows), power / len(rows))
    for _ in range(300):
        covariance = np.eye(rows.shape[1]) + rows.conj().T * powers @ rows
        gains = np.sum(rows @ np.linalg.inv(covariance) * rows.conj(), axis=1).real
        costs = 1 / gains - powers

        def needed(level, costs=costs):
            return (2 ** (level * weights) - 1) * costs

        level = brentq(lambda x: needed(x).sum() - power, 0, 60, xtol=1e-13)
        powers = (powers + needed(level)) / 2
    return level


def least_load(rows, rates, limits=None):
    """Return the least power, or share of `limits`, that gives single antennas `rates`."""
    import cvxpy as cp

    v, load = cp.Variable(rows.T.shape, complex=True), cp.Variable()
    received, ratios = rows @ v, 1 + 1 / (2**rates - 1)
    rules = [
        cp.norm(cp.hstack([received[k], 1]))
        <= ratios[k] ** 0.5 * cp.real(received[k, k])
        for k in range(len(rows))
    ]
    if limits is None:
        rules.append(cp.norm(v, "fro") <= load)
    else:
        rules.append(cp.norm(v, axis=1) <= load * np.sqrt(limits))
    return cp.Problem(cp.Minimize(load), rules).solve(solver="CLARABEL") ** 2

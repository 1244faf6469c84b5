"""Families of determinant quotients, for the benchmarks and the tests."""

import numpy as np

import manifoldkit as mk


def gaussian(rng, *shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def hermitian(vectors, eigenvalues):
    return (vectors * eigenvalues[..., None, :]) @ vectors.conj().mT


def paper_family(rng, count, n=8, p=5):
    """Fiori's problems: eigenvalues uniform in [0, 0.8], B of a random rank from p to n."""
    left, right = np.linalg.qr(gaussian(rng, 2, count, n, n))[0]
    a, b = rng.uniform(0, 0.8, (2, count, n))
    b *= np.arange(n) < rng.integers(p, n + 1, (count, 1))
    return hermitian(left, a), hermitian(right, b)


def hard_family(rng, count, turn, n=8):
    """Nearly commuting pairs with B² close to A, which have many local maxima at β = 2."""
    a = 10 ** rng.uniform(-4, 0, (count, n))
    b = np.sqrt(a) * 10 ** rng.uniform(-0.3, 0.3, (count, n))
    left = np.linalg.qr(gaussian(rng, count, n, n))[0]
    right = left @ np.linalg.qr(np.eye(n) + turn * gaussian(rng, count, n, n))[0]
    return hermitian(left, a), hermitian(right, b)


def measured_family(rng, count, data, n=8, p=5, crowded=False):
    """A user of n neighbouring measured positions, beside an interferer of up to 4.

    If `crowded`, there are n + 1 base antennas, and the interferer leaves only p.
    """
    H = np.load(data / "mimo/techtile_42ant.npz")["H"].astype(complex)
    pairs = []
    for _ in range(count):
        size = n + 1 if crowded else rng.integers(n + 1, n + 5)
        antennas = rng.choice(H.shape[1], size, replace=False)
        first, second = rng.integers(len(H) - n, size=2)
        if abs(first - second) < n:
            second = (first + len(H) // 2) % (len(H) - n)
        user = H[first : first + n, antennas]
        user = user / np.sqrt(np.mean(abs(user) ** 2))
        streams = size - p if crowded else min(4, size - p)
        other = H[second : second + streams, antennas].conj().T
        spared = user - user @ other @ np.linalg.pinv(other)
        pairs.append((user @ user.conj().T, spared @ spared.conj().T))
    return tuple(map(np.array, zip(*pairs, strict=True)))


def best_known(A, B, p, beta, starts):
    """Return the best ln F that the default start and many random ones reach."""
    return mk.maximize_quotient(A, B, p, beta, starts=starts, n_jobs=1).value


def log_quotient(A, B, beta, x):
    """Return ln F and its Euclidean gradient."""
    ax, bx, left = A @ x, B @ x, x.conj().T
    ga, gb = left @ ax, left @ bx
    value = beta * np.linalg.slogdet(gb)[1] - np.linalg.slogdet(ga)[1]
    return value, bx @ (2 * beta * np.linalg.inv(gb)) - ax @ (2 * np.linalg.inv(ga))

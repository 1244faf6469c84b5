"""Multi-user channels of unit mean power, simulated or drawn from measurements."""

import numpy as np

from manifoldkit.manifolds.manifold import gaussian


def rayleigh(seed, *shape):
    """Draw independent complex Gaussian entries."""
    return gaussian(seed, shape, complex_valued=True) / 2**0.5


def techtile(folder, count, users, receive, transmit, seed=0):
    """Make each user of neighbouring positions, and the base of random antennas."""
    measured = np.load(folder / "mimo/techtile_42ant.npz")["H"]
    rng = np.random.default_rng(seed)
    firsts = rng.integers(len(measured) - receive, size=(count, users, 1, 1))
    antennas = np.argsort(rng.random((count, 1, 1, measured.shape[1])))[..., :transmit]
    return _unit_power(measured[firsts + np.arange(receive)[:, None], antennas])


def wifi(folder, card, count, users, seed=0):
    """Make each user of a random packet and subcarrier of a card's 3×2 link."""
    measured = np.load(folder / f"mimo/{card}_3x2.npz")["H"].reshape(-1, 3, 2)
    draws = np.random.default_rng(seed).integers(len(measured), size=(count, users))
    return _unit_power(measured[draws])


def _unit_power(channels):
    channels = channels.astype(complex)
    return channels / np.mean(abs(channels) ** 2, axis=(1, 2, 3), keepdims=True) ** 0.5


def clustered(seed, band, users, receive, transmit, spread=30):
    """Draw a band for linear arrays, with users whose gains span `spread` dB.

    Each user has 6 clusters of 8 rays, with delays that the band resolves.
    """
    rng, rays = np.random.default_rng(seed), (users, 6, 8)
    clusters = (users, 6, 1)
    departures = rng.uniform(-1, 1, (users, 1, 1)) + rng.normal(0, 0.2, clusters)
    departures = departures + rng.normal(0, 0.04, rays)
    arrivals = rng.uniform(-np.pi, np.pi, clusters) + rng.normal(0, 0.2, rays)
    delays = rng.exponential(1, clusters)
    gains = np.exp(-delays / 2 + 2j * np.pi * rng.random(rays))
    steering = (
        np.exp(1j * np.pi * np.sin(angles)[..., None] * np.arange(antennas))
        for angles, antennas in ((arrivals, receive), (departures, transmit))
    )
    taps = np.einsum("kcp,kcpr,kcpt->kcrt", gains, *steering)
    phases = np.exp(
        -2j * np.pi * np.linspace(0, 5, band)[:, None, None] * delays[..., 0]
    )
    channels = np.einsum("fkc,kcrt->fkrt", phases, taps)
    channels /= np.mean(abs(channels) ** 2, axis=(0, 2, 3), keepdims=True) ** 0.5
    channels *= (
        10 ** (-rng.permutation(np.linspace(0, spread, users)) / 20)[:, None, None]
    )
    return np.ascontiguousarray(channels / np.mean(abs(channels) ** 2) ** 0.5)

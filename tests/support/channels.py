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

"""The classical designs, for comparison: in NumPy, with equal streams and weights."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from manifoldkit._support.linalg import eigh, inverse, orthonormal_basis
from manifoldkit._support.validators import check_count, check_number
from manifoldkit.arrays import adjoint, real_inner, scale, to_numpy
from manifoldkit.precoding.arguments import as_channels, stream_counts


def eigenmodes(channels: Any, streams: int) -> np.ndarray:
    """Return the matched filters of each user's strongest modes, as unscaled precoders."""
    channels = _checked(channels, streams)
    modes = eigh(channels @ adjoint(channels))[1][..., : -streams - 1 : -1]
    return adjoint(_stack(adjoint(modes) @ channels))


def block_diagonalize(
    channels: Any, streams: int, power: float, regularize: bool = False
) -> np.ndarray:
    """Return equal-power precoders that null the other users' strongest modes.

    With `regularize` the nulling is traded against the noise, which also admits more
    streams than transmit antennas.
    """
    check_number("power", power)
    matched = eigenmodes(channels, streams)
    *batch, transmit, total = matched.shape
    if total > transmit and not regularize:
        raise ValueError(f"{transmit} antennas cannot keep {total} streams apart")
    loading = regularize * total / power * np.eye(total)
    beams = matched @ inverse(adjoint(matched) @ matched + loading)
    if (
        not regularize
        and not abs(adjoint(matched) @ beams - np.eye(total)).max() < 1e-3
    ):
        raise ValueError(
            "the users' modes are linearly dependent, so they cannot be kept apart: "
            "set regularize=True"
        )
    blocks = beams.reshape(*batch, transmit, -1, streams).swapaxes(-2, -3)
    beams = orthonormal_basis(blocks).swapaxes(-2, -3).reshape(matched.shape)
    return beams * (power / total) ** 0.5


def wmmse(
    channels: Any, streams: int, power: float, start: Any = None
) -> Iterator[np.ndarray]:
    """Yield the start, then the precoders after each WMMSE iteration, without end.

    The noise is scaled with the power in use, which gives the power's multiplier in
    closed form, with no bisection. The default start is the regularised block
    diagonalisation.
    """
    check_number("power", power)
    channels = _checked(channels, streams)
    *batch, users, receive, transmit = channels.shape
    rows, user = _stack(channels), np.arange(users)
    v = block_diagonalize(channels, streams, power, True) if start is None else start
    while True:
        v = scale((power / real_inner(v, v)) ** 0.5, v)
        yield v
        received = (rows @ v).reshape(*batch, users, receive, -1)
        blocks = received.reshape(*batch, users, receive, users, streams)
        own = np.moveaxis(blocks[..., user, :, user, :], 0, -3)
        filters = np.linalg.solve(received @ adjoint(received) + np.eye(receive), own)
        back = adjoint(filters)
        weighted = np.linalg.solve(np.eye(streams) - back @ own, back)
        targets = adjoint(_stack(weighted @ channels))
        multiplier = real_inner(back, weighted, 3) / power
        loading = multiplier[..., None, None] * np.eye(transmit)
        v = np.linalg.solve(targets @ _stack(back @ channels) + loading, targets)


def _checked(channels: Any, streams: int) -> np.ndarray:
    channels = as_channels(channels)
    check_count("streams", streams)
    stream_counts(streams, channels)
    channels = to_numpy(channels).astype(complex, copy=False)
    energy = real_inner(channels, channels, 3)
    if not np.all((energy > 0) & (energy < np.inf)):
        raise ValueError("each problem's channels must be finite, and not all zero")
    return channels


def _stack(blocks: np.ndarray) -> np.ndarray:
    return blocks.reshape(*blocks.shape[:-3], -1, blocks.shape[-1])

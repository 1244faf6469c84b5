"""Checking the channels, streams, weights and power that users give."""

from typing import Any

import numpy as np

from manifoldkit._support.validators import check_count
from manifoldkit.arrays import (
    Array,
    as_floating,
    filled,
    finite,
    is_array,
    is_complex,
    namespace,
    ratio,
    real_inner,
    scale,
    select,
    to_numpy,
)
from manifoldkit.result import Status

# Power times the largest |entry|². Beyond it, unit noise drowns in the signal's rounding.
MAX_SNR = 1e12


def as_channels(channels: Any) -> Array:
    """Return a floating array of shape `(..., users, receive, transmit)`."""
    if isinstance(channels, list | tuple) and channels and all(map(is_array, channels)):
        if len(shapes := {tuple(part.shape) for part in channels}) > 1:
            raise ValueError(
                f"channels have different shapes, {sorted(shapes)}; give a user with "
                "fewer antennas rows of zeros"
            )
        channels = namespace(channels[0]).stack(list(channels))
    channels = as_floating(channels, "channels")
    if channels.ndim < 3 or 0 in channels.shape[-3:]:
        raise ValueError(
            "channels must have the axes (..., users, receive, transmit), "
            f"but their shape is {tuple(channels.shape)}"
        )
    return channels


def in_double(channels: Array) -> Array:
    """Return complex128 channels; single precision would lose the noise from 50 dB on."""
    xp = namespace(channels)
    return xp.astype(channels, xp.complex128, copy=False)


def stream_counts(streams: Any, channels: Array) -> tuple[int, ...]:
    """Return each user's streams, given one number for all or one for each."""
    users, receive, transmit = channels.shape[-3:]
    if is_array(streams):
        streams = to_numpy(streams).tolist()
    counts = (
        tuple(streams)
        if isinstance(streams, list | tuple | range)
        else (streams,) * users
    )
    if len(counts) != users:
        raise ValueError(f"streams lists {len(counts)} users, but channels has {users}")
    for count in counts:
        check_count("streams", count)
    if max(counts) > min(receive, transmit):
        raise ValueError(
            f"a user cannot have more streams than antennas: {max(counts)} streams, "
            f"but {receive} receive and {transmit} transmit antennas"
        )
    return tuple(map(int, counts))


def user_weights(weights: Any, users: int) -> np.ndarray:
    """Return weights of shape `(..., users)`; by default all 1."""
    if weights is None:
        return np.ones(users)
    weights = _real_numbers(weights, "weights")
    if weights.shape[-1:] != (users,):
        raise ValueError(
            f"weights needs a number for each of the {users} users, "
            f"but its shape is {weights.shape}"
        )
    if (weights < 0).any() or not weights.any(axis=-1).all():
        raise ValueError("weights must not be negative, nor all zero")
    return weights


def total_power(power: Any) -> np.ndarray:
    """Return the power limit, which is one number or one for each problem."""
    power = _real_numbers(power, "power")
    if (power <= 0).any():
        raise ValueError("power must be above 0; it is linear, not in dB")
    return power


def channel_faults(channels: Array, power: Any) -> Array:
    """Return each problem's failing status code, or 0."""
    xp, peak = namespace(channels), peak_gain(channels)
    none = xp.zeros_like(peak, dtype=xp.int64)
    too_high = peak * power**0.5 > MAX_SNR**0.5
    faults = select(too_high, filled(none, int(Status.SNR_TOO_HIGH)), none)
    return select(finite(peak), faults, filled(none, int(Status.CHANNEL_NOT_FINITE)))


def peak_gain(channels: Array) -> Array:
    """Return the largest |entry| of each problem's channels."""
    xp = namespace(channels)
    return xp.max(xp.abs(channels), axis=(-3, -2, -1))


def normalized(matrices: Array) -> Array:
    """Return each matrix at unit norm, or 0 if it is 0."""
    size = real_inner(matrices, matrices) ** 0.5
    return scale(ratio(filled(size, 1), size), matrices)


def _real_numbers(numbers: Any, name: str) -> np.ndarray:
    numbers = as_floating(numbers, name)
    if is_complex(numbers):
        raise TypeError(f"{name} must be real, not complex")
    numbers = to_numpy(numbers).astype(float)
    if not np.isfinite(numbers).all():
        raise ValueError(f"{name} must be finite")
    return numbers

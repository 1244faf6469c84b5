"""Checking the channels, streams, weights and power that users give."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from manifoldkit._support.conversion import number_array
from manifoldkit._support.validators import check_count
from manifoldkit.arrays import (
    Array,
    as_floating,
    filled,
    finite,
    is_array,
    namespace,
    ratio,
    real_inner,
    scale,
    select,
    to_numpy,
)
from manifoldkit.precoding.axes import arrange, parse_axes
from manifoldkit.result import Status

# Power times the largest |entry|². Beyond it, unit noise drowns in the signal's rounding.
MAX_SNR = 1e12


class Amounts(NamedTuple):
    """The numbers that describe a base station and its users, by their arguments' names."""

    power: Array
    weights: Array
    noise: Array
    channel_error: Array
    minimum_rates: Array
    antenna_power: Array

    def checked(self, users: int, transmit: int) -> "Amounts":
        """Return each as `amounts` does, or None where it asks for nothing."""
        power, weights, noise, error, floors, limits = self
        each = users, "users"
        error = amounts("channel_error", error, each)
        if floors is not None:
            floors = amounts("minimum_rates", floors, each)
        if limits is not None:
            limits = amounts("antenna_power", limits, (transmit, "antennas"))
        return Amounts(
            amounts("power", power, zero=False),
            user_weights(weights, users),
            amounts("noise", noise, each, zero=False),
            error if error.any() else None,
            floors,
            limits,
        )


def as_channels(channels: Array, axes: str | Sequence[str] | None = None) -> Array:
    """Return a floating array of shape `(..., users, receive, transmit)`."""
    if isinstance(channels, list | tuple) and channels and all(map(is_array, channels)):
        if len(shapes := {tuple(part.shape) for part in channels}) > 1:
            raise ValueError(
                f"channels have different shapes, {sorted(shapes)}; give a user with "
                "fewer antennas rows of zeros"
            )
        channels = namespace(channels[0]).stack(list(channels))
    channels = as_floating(channels, "channels")
    if axes is not None:
        channels = arrange(channels, parse_axes(axes, channels.shape))
    if channels.ndim < 3 or 0 in channels.shape[-3:]:
        raise ValueError(
            "channels must have the axes (..., users, receive, transmit), "
            f"but their shape is {tuple(channels.shape)}; name other axes with axes="
        )
    return channels


def in_double(channels: Array) -> Array:
    """Return complex128 channels; single precision would lose the noise from 50 dB on."""
    xp = namespace(channels)
    return xp.astype(channels, xp.complex128, copy=False)


def stream_counts(streams: Array, channels: Array) -> tuple[int, ...]:
    """Return each user's streams, given one number for all or one for each."""
    users, receive, transmit = channels.shape[-3:]
    if is_array(streams):
        streams = to_numpy(streams).tolist()
    listed = isinstance(streams, list | tuple | range)
    counts = tuple(streams) if listed else (streams,) * users
    if len(counts) != users:
        raise ValueError(f"streams lists {len(counts)} users, but channels has {users}")
    for count in counts if listed else counts[:1]:
        check_count("streams", count, least=0)
    if not any(counts):
        raise ValueError("streams must be at least 1 for some user")
    if max(counts) > min(receive, transmit):
        raise ValueError(
            f"a user cannot have more streams than antennas: {max(counts)} streams, "
            f"but {receive} receive and {transmit} transmit antennas"
        )
    return tuple(map(int, counts))


def seats_of(counts: tuple[int, ...]) -> np.ndarray:
    """Return 1 for each stream that a user may have, along the axes (users, streams)."""
    if min(counts) == max(counts):
        return np.ones((len(counts), counts[0]))
    return (np.arange(max(counts)) < np.array(counts)[:, None]).astype(float)


def amounts(
    name: str, given: ArrayLike, each: tuple[int, str] | None = None, zero: bool = True
) -> np.ndarray:
    """Return numbers of at least 0, with a last axis for `each` of (how many, what).

    Numbers that all problems share must be finite, and above 0 unless `zero` is set.
    Those with batch axes may not be, which is a fault of their problem alone.
    """
    numbers = number_array(
        to_numpy(given) if is_array(given) else given, name, real=True
    )
    numbers = numbers.astype(float, copy=False)
    if each and numbers.shape[-1:] not in ((), (1,), each[:1]):
        raise ValueError(
            f"{name} needs a number for each of the {each[0]} {each[1]}, or one for all, "
            f"but its shape is {numbers.shape}"
        )
    if numbers.ndim > bool(each):
        low, finite = np.fmin.reduce(numbers, axis=None, initial=1.0), True
        zero = True
    else:
        listed = numbers.ravel().tolist()
        low, finite = min(listed), math.isfinite(sum(listed))
    if not finite:
        raise ValueError(f"{name} must be finite")
    if low < 0 or not (low or zero):
        rule = "not be negative" if zero else "be above 0"
        raise ValueError(f"{name} must {rule}; it is linear, not in dB")
    return numbers if each and numbers.ndim else numbers[..., None]


def user_weights(weights: ArrayLike | None, users: int) -> np.ndarray:
    """Return weights of shape `(..., users)`; by default all 1."""
    if weights is None:
        return np.ones(users)
    weights = amounts("weights", weights, (users, "users"))
    if weights.shape[-1] != users:
        raise ValueError(f"weights needs a number for each of the {users} users")
    if weights.ndim == 1 and not weights.any():
        raise ValueError("weights must not be all zero")
    return weights


def channel_faults(channels: Array, power: Array) -> Array:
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

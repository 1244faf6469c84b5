"""Convolution and its adjoint as matrix products, without a matrix of all the windows.

Each symbol has B samples, from its antennas and sampling phases, which lie side by side
in the signal `(..., T, B)`. A window holds L symbols. The signal is cut into frames of
2L symbols that start L apart, so each window lies within one frame. That takes twice
the signal's memory rather than L times.
"""

import math

import numpy as np

from manifoldkit._support import validators
from manifoldkit.arrays import Array, conjugate, namespace

# With fewer windows for each tap, an equaliser fits the samples, not the channel.
WINDOWS_PER_TAP = 4


def branches(signal: Array, taps: int, phases: int, antenna_axis: int | None) -> Array:
    """Return one row `(..., B, symbols)` for each sampling phase and antenna."""
    xp, shape = namespace(signal), tuple(signal.shape)
    if antenna_axis is None:
        signal = xp.reshape(signal, (*shape[:-1], 1, math.prod(shape[-1:])))
    elif len(shape) < 2:
        raise ValueError(
            f"signal needs axes of antennas and time, not the shape {shape}"
        )
    else:
        validators.check_count(
            "antenna_axis", antenna_axis, -len(shape), len(shape) - 1
        )
        signal = xp.moveaxis(signal, antenna_axis, -2)
    *batch, antennas, length = signal.shape
    size, symbols = phases * antennas, length // phases
    least = (WINDOWS_PER_TAP * size + 1) * taps * phases
    if length < least or not size:
        raise ValueError(
            f"signal has too few samples: {taps} taps need at least {least} in time, "
            f"which is the last axis, but its shape is {shape}"
        )
    whole = signal[..., : symbols * phases].mT
    return xp.reshape(whole, (*batch, symbols, size)).mT


def pad(x: Array, length: int) -> Array:
    """Append zeros along the last axis, up to `length`."""
    xp = namespace(x)
    shape = (*x.shape[:-1], length - x.shape[-1])
    return xp.concat([x, xp.zeros(shape, dtype=x.dtype, device=x.device)], axis=-1)


def cut_frames(signal: Array, taps: int) -> Array:
    """Return the frames `(..., T // L, 2LB)` of signals, padded with 0."""
    xp, (*batch, symbols, branches) = namespace(signal), signal.shape
    count, size = symbols // taps, taps * branches
    flat = pad(xp.reshape(signal, (*batch, symbols * branches)), (count + 1) * size)
    halves = xp.reshape(flat, (*batch, count + 1, size))
    return xp.concat([halves[..., :-1, :], halves[..., 1:, :]], axis=-1)


def slide(frames: Array, weights: Array, taps: int, count: int) -> Array:
    """Return the products of `weights` `(..., LB)` with the first `count` windows."""
    xp, batch, width = namespace(frames), weights.shape[:-1], frames.shape[-1]
    # Rows of 2LB + B entries, read as rows of 2LB, each start one symbol further right.
    longer = width + width // (2 * taps)
    rows = xp.broadcast_to(pad(weights, longer)[..., None, :], (*batch, taps, longer))
    flat = xp.reshape(rows, (*batch, taps * longer))[..., : taps * width]
    outputs = frames @ xp.reshape(flat, (*batch, taps, width)).mT
    shape = (*outputs.shape[:-2], frames.shape[-2] * taps)
    return xp.reshape(outputs, shape)[..., :count]


def correlate(frames: Array, values: Array, taps: int) -> Array:
    """Return the sum of the windows, each times its entry of `values`."""
    xp, (count, width) = namespace(frames), frames.shape[-2:]
    values = xp.reshape(pad(values, count * taps), (*values.shape[:-1], count, taps))
    products = values.mT @ frames
    batch, longer = products.shape[:-2], width + width // (2 * taps)
    flat = pad(xp.reshape(products, (*batch, taps * width)), taps * longer)
    return xp.sum(xp.reshape(flat, (*batch, taps, longer))[..., : width // 2], axis=-2)


def window_covariance(frames: Array, taps: int, count: int) -> Array:
    """Return the mean of zzᴴ over the first `count` windows z."""
    xp, size = namespace(frames), frames.shape[-1] // 2
    starts = range(0, size, size // taps)
    products = frames.mT @ conjugate(frames)
    total = sum(products[..., i : i + size, i : i + size] for i in starts)
    # The last frame also holds windows that run past the signal's end.
    beyond = np.array(starts[count - (frames.shape[-2] - 1) * taps :], int)
    places = xp.asarray(
        np.ravel(beyond[:, None] + np.arange(size)), device=frames.device
    )
    extra = xp.take(frames[..., -1, :], places, axis=-1)
    extra = xp.reshape(extra, (*frames.shape[:-2], len(beyond), size))
    return (total - extra.mT @ conjugate(extra)) / count

"""Convolution and its adjoint as matrix products, without a matrix of all the windows.

A signal is cut into frames of 2L samples that start L apart, so each of its windows of
L taps lies within one frame. That takes twice the signal's memory rather than L times.
"""

import numpy as np

from manifoldkit.arrays import Array, adjoint, namespace


def pad(x: Array, length: int) -> Array:
    """Append zeros along the last axis, up to `length`."""
    xp = namespace(x)
    shape = (*x.shape[:-1], length - x.shape[-1])
    return xp.concat([x, xp.zeros(shape, dtype=x.dtype, device=x.device)], axis=-1)


def cut_frames(signal: Array, taps: int) -> Array:
    """Return the frames `(..., T // L, 2L)` of signals `(..., T)`, padded with 0."""
    xp, count = namespace(signal), signal.shape[-1] // taps
    halves = xp.reshape(
        pad(signal, (count + 1) * taps), (*signal.shape[:-1], count + 1, taps)
    )
    return xp.concat([halves[..., :-1, :], halves[..., 1:, :]], axis=-1)


def slide(frames: Array, weights: Array, count: int) -> Array:
    """Return yₜ = Σₖ weightsₖ signalₜ₊ₖ for the first `count` windows."""
    xp, taps = namespace(frames), weights.shape[-1]
    batch = weights.shape[:-1]
    # Rows of 2L + 1 entries, read as rows of 2L, each start one place further right.
    rows = xp.broadcast_to(
        pad(weights, 2 * taps + 1)[..., None, :], (*batch, taps, 2 * taps + 1)
    )
    flat = xp.reshape(rows, (*batch, taps * (2 * taps + 1)))[..., : 2 * taps * taps]
    outputs = frames @ xp.reshape(flat, (*batch, taps, 2 * taps)).mT
    return xp.reshape(outputs, (*outputs.shape[:-2], frames.shape[-2] * taps))[
        ..., :count
    ]


def correlate(frames: Array, values: Array) -> Array:
    """Return Σₜ valuesₜ signalₜ₊ₖ for each tap k."""
    xp, count, taps = namespace(frames), frames.shape[-2], frames.shape[-1] // 2
    values = xp.reshape(pad(values, count * taps), (*values.shape[:-1], count, taps))
    products = values.mT @ frames
    batch = products.shape[:-2]
    flat = pad(xp.reshape(products, (*batch, 2 * taps * taps)), taps * (2 * taps + 1))
    return xp.sum(xp.reshape(flat, (*batch, taps, 2 * taps + 1))[..., :taps], axis=-2)


def window_covariance(signal: Array, frames: Array) -> Array:
    """Return the mean of zzᴴ over the T − L + 1 full windows z of the signal."""
    xp, taps = namespace(signal), frames.shape[-1] // 2
    count, batch = signal.shape[-1] - taps + 1, signal.shape[:-1]

    def gather(x: Array, places: np.ndarray) -> Array:
        rows = xp.asarray(places.ravel(), device=x.device)
        return xp.reshape(xp.take(x, rows, axis=-1), (*batch, *places.shape))

    # Entry (j + 1, k + 1) is entry (j, k) with one product added and one taken away.
    first = correlate(frames, xp.conj(signal[..., :count]))
    j, lag = np.indices((taps, taps))
    later = np.minimum(j + lag, taps - 2)[:-1]
    head, tail = signal[..., : taps - 1], signal[..., count:]
    changes = gather(tail, later) * xp.conj(tail[..., None]) - gather(
        head, later
    ) * xp.conj(head[..., None])
    diagonals = xp.cumulative_sum(
        xp.concat([first[..., None, :], changes], axis=-2), axis=-2
    )
    flat = xp.reshape(diagonals, (*batch, taps * taps))
    lower = gather(flat, np.minimum(j, lag) * taps + abs(j - lag))
    return (
        xp.where(xp.asarray(j >= lag, device=flat.device), lower, adjoint(lower))
        / count
    )

"""From channels to precoders, receive filters and rates."""

import math
from typing import Any, NamedTuple

import attrs
import numpy as np

from manifoldkit import cluster
from manifoldkit._support.batching import common_batch, flatten_batch
from manifoldkit._support.validators import check_number
from manifoldkit.arrays import (
    Array,
    all_true,
    convert_like,
    epsilon,
    filled,
    namespace,
    scale,
    select,
    take,
)
from manifoldkit.precoding.arguments import (
    as_channels,
    channel_faults,
    in_double,
    stream_counts,
    total_power,
    user_weights,
)
from manifoldkit.precoding.rate import links, ownership
from manifoldkit.precoding.uplink import solve_uplink
from manifoldkit.result import Status, statuses
from manifoldkit.solver import chunks


@attrs.frozen(eq=False)
class Design:
    """The transceivers of each problem of a batch. A failed problem holds NaN.

    Attributes:
        precoders: Shape `(*batch, transmit, all streams)`. The columns go user after
            user, each user's strongest stream first. An unused stream's is near 0.
        receive_filters: Shape `(*batch, receive, all streams)`. Column u is the MMSE
            filter of the same stream: its user estimates the symbol by uᴴy.
        rates: Shape `(*batch, users)`, in bit/s/Hz, with interference taken as noise.
        iterations: The steps from the start that won.
        status: A `Status`, or for a batch a NumPy array of them.
        converged: Whether the gradient test holds.
    """

    precoders: Array
    receive_filters: Array
    rates: Array
    iterations: Array
    status: Any
    converged: Array


class _Arrays(NamedTuple):
    precoders: Array
    receive_filters: Array
    rates: Array
    iterations: Array
    codes: Array


def design_precoders(
    channels: Any,
    streams: Any,
    power: Any,
    weights: Any = None,
    *,
    tolerance: float = 1e-3,
    n_jobs: int | None = None,
) -> Design:
    """Find linear precoders that maximise the weighted sum rate under a power limit.

    User k receives Cₖ Σⱼ Vⱼsⱼ plus unit noise. The answer is the best local maximum
    from up to four starts, in the library, device and precision of `channels`.

    Args:
        channels: The Cₖ, of shape `(..., users, receive, transmit)`. A Dask array
            gives a lazy result.
        streams: The most streams of a user: one number for all, or one for each.
        power: The limit on tr(VᴴV), linear: one number, or one for each problem.
        weights: The users' weights, of shape `(..., users)`; by default all 1.
        tolerance: The relative gradient at which a problem has converged.
        n_jobs: How many cores share a batch; by default all for a large one.

    Raises:
        ValueError: The arguments do not fit, or a single problem has a channel that is
            not finite or an SNR above 120 dB. In a batch, that gives a status instead.
    """
    check_number("tolerance", tolerance, high=1)
    chunks.check_jobs(n_jobs)
    if cluster.is_lazy(channels):
        if np.ndim(power) or np.ndim(weights) > 1:
            raise ValueError("with Dask channels, all problems share power and weights")
        options = {"streams": streams, "power": power, "weights": weights}
        options |= {"tolerance": tolerance, "n_jobs": n_jobs}
        return cluster.map_blocks(
            design_precoders, {"channels": channels}, 3, **options
        )
    channels = as_channels(channels)
    counts = stream_counts(streams, channels)
    power, weights = total_power(power), user_weights(weights, len(counts))
    shapes = [tuple(channels.shape[:-3]), power.shape, weights.shape[:-1]]
    batch = common_batch(shapes, "channels, power and weights")
    problems = (
        flatten_batch(channels, 3, batch),
        flatten_batch(power, 0, batch),
        flatten_batch(weights, 1, batch),
    )

    found = _allocate(problems[0], sum(counts))
    if count := math.prod(batch):
        entries = math.prod(channels.shape[-3:-1]) * max(
            channels.shape[-1], sum(counts)
        )
        parts, workers = chunks.plan(count, entries, channels, n_jobs)
        tasks = ((*take(problems, rows), counts, tolerance) for rows in parts)
        pieces = chunks.run_chunks(_design_chunk, tasks, workers)
        for rows, piece in zip(parts, pieces, strict=True):
            for whole, part in zip(found, piece, strict=True):
                whole[rows, ...] = part

    xp = namespace(channels)
    found = _Arrays._make(xp.reshape(a, (*batch, *a.shape[1:])) for a in found)
    status = statuses(found.codes)
    if not batch and status.failed:
        raise ValueError(status.message)
    return Design(*found[:4], status, found.codes == int(Status.CONVERGED))


def _allocate(channels: Array, streams: int) -> _Arrays:
    """Return room for the results of a flat batch, in the precision of `channels`."""
    xp, (count, users, receive, transmit) = namespace(channels), channels.shape
    real, complex_ = convert_like((np.zeros(1), np.zeros(1, complex)), channels)
    layout = (
        ((transmit, streams), complex_.dtype),
        ((receive, streams), complex_.dtype),
        ((users,), real.dtype),
        ((), xp.int64),
        ((), xp.int64),
    )
    return _Arrays._make(
        xp.empty((count, *shape), dtype=dtype, device=channels.device)
        for shape, dtype in layout
    )


@np.errstate(all="ignore")
def _design_chunk(
    given: Array,
    power: np.ndarray,
    weights: np.ndarray,
    counts: tuple[int, ...],
    tolerance: float,
) -> _Arrays:
    xp, channels = namespace(given), in_double(given)
    power, weights = convert_like((power, weights), channels)
    faults = channel_faults(channels, power)
    if not (all_sound := all_true(faults == 0)):
        channels = select(faults == 0, channels, xp.zeros_like(channels))
    unit, iterations, codes = solve_uplink(
        scale(power**0.5, channels), weights, counts, tolerance
    )
    # The margin keeps the power limit through rounding. The rates are of what is returned.
    precoders = convert_like(scale(power**0.5 * (1 - 8 * epsilon(given)), unit), given)
    owned = ownership(counts, channels)
    found = links(channels, convert_like(precoders, channels), owned)
    arrays = precoders, xp.sum(found.filters * owned, axis=-3), found.bits
    codes = xp.asarray(codes, device=given.device)
    if not all_sound:
        blank = select(faults == 0, filled(power, 1), filled(power, math.nan))
        arrays, codes = scale(blank, arrays), select(faults == 0, codes, faults)
    return _Arrays._make((*convert_like(arrays, given), iterations, codes))

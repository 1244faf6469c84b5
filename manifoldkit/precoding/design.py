"""From channels to precoders, receive filters and rates."""

import math
from typing import Any, Unpack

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
    tree_map,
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
from manifoldkit.result import History
from manifoldkit.solver import (
    GradientTolerance,
    SolverOptions,
    chunks,
    merged,
    solver_options,
)
from manifoldkit.solver.driver import solve_in_chunks
from manifoldkit.solver.outcomes import Outcome
from manifoldkit.solver.solving import as_result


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
        history: The course of the dual uplink's solve, if it was asked for.
    """

    precoders: Array
    receive_filters: Array
    rates: Array
    iterations: Array
    status: Any
    converged: Array
    history: History | None = None


@solver_options()
def design_precoders(
    channels: Any,
    streams: Any,
    power: Any,
    weights: Any = None,
    *,
    tolerance: float = 1e-3,
    **options: Unpack[SolverOptions],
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
        **options: Those of the solver, which works on the dual uplink.

    Raises:
        ValueError: The arguments do not fit, or a single problem has a channel that is
            not finite or an SNR above 120 dB. In a batch, that gives a status instead.
    """
    check_number("tolerance", tolerance, high=1)
    chunks.check_jobs(n_jobs := options.get("n_jobs"))
    options = merged(options, stopping=GradientTolerance(tolerance))
    if cluster.is_lazy(channels):
        if np.ndim(power) or np.ndim(weights) > 1:
            raise ValueError("with Dask channels, all problems share power and weights")
        shared = {"streams": streams, "power": power, "weights": weights, **options}
        return cluster.map_blocks(design_precoders, {"channels": channels}, 3, **shared)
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

    entries = math.prod(channels.shape[-3:-1]) * max(channels.shape[-1], sum(counts))
    if not (count := math.prod(batch)):
        # One problem of zeros shows the shapes and types of an empty result.
        problems = tree_map(
            lambda a: namespace(a).sum(a, axis=0, keepdims=True), problems
        )
    parts, workers = chunks.plan(max(count, 1), entries, channels, n_jobs)
    found = solve_in_chunks(
        _design_chunk,
        lambda rows: (*take(problems, rows), counts, options),
        parts,
        workers,
        lambda found: found,
    )
    found = take(found, slice(count)) if batch else found.first()
    result = as_result(found, batch, 0.0)
    if not batch and result.status.failed:
        raise ValueError(result.status.message)
    ending = result.iterations, result.status, result.converged, result.history
    return Design(result.x[0], result.x[1], result.x[2], *ending)


@np.errstate(all="ignore")
def _design_chunk(
    given: Array,
    power: np.ndarray,
    weights: np.ndarray,
    counts: tuple[int, ...],
    options: SolverOptions,
) -> Outcome:
    xp, channels = namespace(given), in_double(given)
    power, weights = convert_like((power, weights), channels)
    faults = channel_faults(channels, power)
    if not (all_sound := all_true(faults == 0)):
        channels = select(faults == 0, channels, xp.zeros_like(channels))
    best = solve_uplink(scale(power**0.5, channels), weights, counts, options)
    # The margin keeps the power limit through rounding. The rates are of what is returned.
    precoders = convert_like(
        scale(power**0.5 * (1 - 8 * epsilon(given)), best.x), given
    )
    owned = ownership(counts, channels)
    found = links(channels, convert_like(precoders, channels), owned)
    arrays = precoders, xp.sum(found.filters * owned, axis=-3), found.bits
    codes = best.status
    if not all_sound:
        blank = select(faults == 0, filled(power, 1), filled(power, math.nan))
        arrays, codes = scale(blank, arrays), select(faults == 0, codes, faults)
    return best._replace(x=convert_like(arrays, given), status=codes)

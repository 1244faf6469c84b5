"""From channels to precoders, receive filters and rates."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, Unpack

import attrs
import numpy as np
from numpy.typing import ArrayLike

from manifoldkit import cluster
from manifoldkit._support.seeds import fixed_seed
from manifoldkit._support.validators import check_choice, check_count, check_number
from manifoldkit.arrays import Array, as_floating, namespace, tree_map
from manifoldkit.precoding.arguments import Amounts, as_channels, stream_counts
from manifoldkit.precoding.axes import arrange, parse_axes
from manifoldkit.precoding.bands import Layout, Request, band_axis
from manifoldkit.precoding.effort import Effort
from manifoldkit.precoding.selection import Starts, shortlist_length
from manifoldkit.precoding.units import design_chunk
from manifoldkit.result import History, Status, statuses
from manifoldkit.solver import SolverOptions, chunks, solver_options
from manifoldkit.solver.driver import solve_in_chunks
from manifoldkit.solver.outcomes import Outcome
from manifoldkit.solver.starts import MOST_STARTS


@attrs.frozen(eq=False)
class Design:
    """The transceivers of each problem of a batch. A failed problem holds NaN.

    Attributes:
        precoders: Shape `(*batch, transmit, all streams)`. The columns go user after
            user, each user's strongest stream first. An unused stream's is near 0.
        receive_filters: Shape `(*batch, receive, all streams)`. Column u is the MMSE
            filter of the same stream: its user estimates the symbol by uᴴy.
        rates: Shape `(*batch, users)`, in bit/s/Hz, with interference taken as noise.
        iterations: The steps of the solver after water-filling, which often leaves none.
        status: A `Status`, or for a batch a NumPy array of them.
        converged: Whether the design is a local optimum that meets the minimum rates.
        sinrs: Shape `(*batch, all streams)`: each stream's behind its filter, linear.
        history: The course of the solver's last run on the dual uplink, if asked for.
    """

    precoders: Array
    receive_filters: Array
    rates: Array
    iterations: Array
    status: Any
    converged: Array
    sinrs: Array
    history: History | None = None


@solver_options()
def design_precoders(
    channels: Array,
    streams: int | Sequence[int],
    power: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    noise: ArrayLike = 1.0,
    antenna_power: ArrayLike | None = None,
    power_axis: int | None = None,
    objective: Literal["sum", "max-min"] = "sum",
    minimum_rates: ArrayLike | None = None,
    channel_error: ArrayLike = 0.0,
    axes: str | Sequence[str] | None = None,
    x0: "Design | Array | None" = None,
    tolerance: float = 4e-3,
    **options: Unpack[SolverOptions],
) -> Design:
    """Find linear precoders for the best weighted rates within limits on the power.

    User k receives Cₖ Σⱼ Vⱼsⱼ plus noise. The answer is a local optimum, in the library,
    device and precision of `channels`. The batch axes of all arguments broadcast.

    Args:
        channels: The Cₖ, of shape `(..., users, receive, transmit)`. A Dask array
            gives a lazy result.
        streams: The most streams of a user: one number for all, or one for each.
        power: The limit on tr(VᴴV), linear: one number, or one for each problem.
        weights: The users' weights wₖ, of shape `(..., users)`; by default all 1.
        noise: The power at one receive antenna: a number, or `(..., users)`.
        antenna_power: A limit on each row of V: a number, or `(..., transmit)`.
        power_axis: The batch axis of `channels`, such as a band, along which `power`
            and `antenna_power` limit the sum.
        objective: "sum" maximises Σwₖrₖ, and "max-min" the least rₖ/wₖ.
        minimum_rates: In bit/s/Hz: a number, or `(..., users)`. Where they cannot be
            met, the status is `INFEASIBLE`.
        channel_error: The variance σ² of each entry's estimation error, which adds
            σ² tr(VᴴV) to the noise: a number, or `(..., users)`.
        axes: The role of each axis of `channels`, such as "receive,transmit,users".
        x0: An earlier design to start from, or its precoders.
        tolerance: The relative gradient at which a problem has converged. Its square
            is about the share of the rate that is left.
        **options: Those of the solver. `starts` searches harder for the best streams.

    Raises:
        ValueError: The arguments do not fit, or a single problem has a channel that is
            not finite or an SNR above 120 dB. In a batch, that gives a status instead.
    """
    started, lazy = time.monotonic(), cluster.is_lazy(channels)
    check_number("tolerance", tolerance, high=1)
    check_choice("objective", objective, ("sum", "max-min"))
    if not lazy:
        channels = as_channels(channels, axes)
    elif axes is not None:
        channels = arrange(channels, parse_axes(axes, channels.shape))
    axis, fair = band_axis(power_axis, channels.ndim - 3), objective == "max-min"
    if fair and axis is not None:
        raise ValueError('power_axis cannot be combined with objective="max-min"')
    given = Amounts(power, weights, noise, channel_error, minimum_rates, antenna_power)
    if lazy:
        if np.ndim(power) or max(map(np.ndim, given)) > 1:
            raise ValueError(
                "with Dask channels, all problems share power, weights and the like"
            )
        shared: Any = {"streams": streams, "objective": objective, **given._asdict()}
        solve = partial(
            design_precoders, power_axis=axis, tolerance=tolerance, **shared
        )
        # A block holds whole bands.
        whole = 3 - (axis or 0)
        return cluster.map_blocks(
            solve, {"channels": channels}, whole, x0=x0, **options
        )

    counts, (users, receive, transmit) = (
        stream_counts(streams, channels),
        channels.shape[-3:],
    )
    request = Request(
        channels,
        given.checked(users, transmit),
        _earlier(x0, channels, sum(counts), fair),
    )
    layout = Layout.of(request, axis)
    request = layout.flattened(request)
    count, band = request.channels.shape[:2]
    index = namespace(channels).arange(count, device=channels.device)
    effort = Effort.of(tolerance, options, started, index)
    number = check_count("starts", options.get("starts", 1), most=MOST_STARTS)
    starts = Starts(None, number, fixed_seed(options.get("rng", 0)), sum(counts))
    chunks.check_jobs(n_jobs := options.get("n_jobs"))
    if n_jobs is None and options.get("callbacks"):
        n_jobs = 1
    # The channels are read but seldom copied, so they weigh less than the Gram matrix.
    rows = shortlist_length(users, max(counts), transmit) * receive
    entries = band * (8 + rows**2 // 4 + users * receive * transmit // 4)

    def task(rows: slice) -> tuple:
        cut = tree_map(lambda a: a if a.shape[0] == 1 else a[rows, ...], request)
        return cut, counts, fair, starts, effort._replace(index=index[rows])

    parts, workers = chunks.plan(count, entries, channels, n_jobs)
    present, progress = partial(_as_design, layout), options.get("progress", False)
    design = solve_in_chunks(design_chunk, task, parts, workers, present, progress)
    if not layout.batch and design.status.failed:
        raise ValueError(design.status.message)
    return design


def _earlier(
    x0: "Design | Array", channels: Array, streams: int, fair: bool
) -> tuple[Array, Array]:
    """Return what `Request.earlier` takes from `x0`."""
    if x0 is None:
        return None, None
    if isinstance(x0, Design):
        parts = x0.precoders, x0.receive_filters
    else:
        parts = as_floating(x0, "x0"), None
    for part, antennas in zip(parts, channels.shape[:-3:-1], strict=True):
        if part is not None and tuple(part.shape[-2:]) != (antennas, streams):
            raise ValueError(
                f"x0 is for other antennas or streams: it has the shape "
                f"{tuple(part.shape)}, which should end in {(antennas, streams)}"
            )
    if isinstance(x0, Design) and not fair:
        return None, x0.receive_filters * (1 + x0.sinrs[..., None, :]) ** 0.5
    return parts


def _as_design(layout: Layout, found: Outcome) -> Design:
    precoders, filters, rates, sinrs = map(layout.restored, found.x)
    codes, history = layout.restored(found.status), None
    if found.history is not None:
        table = np.repeat(found.history[:, None], found.status.shape[1], axis=1)
        history = History(*np.moveaxis(layout.restored(table), (-1, -2), (0, 1)))
    ending = statuses(codes), codes == int(Status.CONVERGED)
    iterations = layout.restored(found.iterations)
    return Design(precoders, filters, rates, iterations, *ending, sinrs, history)

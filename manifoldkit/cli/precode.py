"""`manifoldkit precode`."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from manifoldkit._support.validators import check_count
from manifoldkit.arrays import to_numpy
from manifoldkit.cli import rate_summary
from manifoldkit.cli.backends import check_resources
from manifoldkit.cli.blocks import run_job
from manifoldkit.cli.files.channels import read_channels, read_precoders
from manifoldkit.cli.job import Data, Job
from manifoldkit.cli.number_lists import (
    as_arguments,
    flag,
    parse_lists,
    total_powers,
    users_listed,
)
from manifoldkit.cli.settings import Exit, Outputs, Resources
from manifoldkit.cli.summary import check_outputs, counted, report
from manifoldkit.precoding import design_precoders, user_rates
from manifoldkit.precoding.baselines import zero_forcing

BLOCK_NUMBERS = 2**17


def run_precode(
    files: Sequence[Path],
    outputs: Outputs,
    resources: Resources,
    *,
    name: str | None,
    axes: str | None,
    snr: str | None,
    power: float | None,
    normalize: bool,
    power_axis: int | None,
    x0: Path | None,
    lists: dict[str, str | None],
    options: dict[str, Any],
) -> Exit:
    """Design precoders for the channels in `files`, and report their rates.

    `lists` and `options` are arguments of `design_precoders`. Each of the lists is still
    text, with one number for all users or antennas or one for each.
    """
    check_outputs(outputs, [*files, *filter(None, [x0])])
    check_resources(resources)
    numbers = parse_lists(lists)
    snrs = parse_lists({"snr": snr}).get("snr")
    powers = total_powers(snrs, power, numbers.get("noise", [1.0]))
    channels, sources = read_channels(files, name, axes, users_listed(numbers))
    *batch, users, receive, transmit = channels.shape
    sizes = (
        f"{counted(users, 'user')}, {receive} receive x {transmit} transmit antennas"
    )
    options = options | as_arguments(numbers, users, transmit, sizes)
    options = {key: value for key, value in options.items() if value is not None}
    total = sum(streams := options["streams"])
    record = options | {"snr": snrs, "power": power, "normalize": normalize}
    band = None
    if power_axis is not None:
        if not batch:
            raise ValueError(
                f"--power-axis needs a batch, but the channels are one of {sizes}"
            )
        check_count("--power-axis", power_axis, -len(batch), len(batch) - 1)
        band, options["power_axis"] = power_axis % len(batch) - len(batch), -1

    # A sweep is one more batch axis, the first.
    sweep = len(powers) > 1
    data = [
        Data(channels, 3),
        Data(powers.reshape(-1, *[1] * len(batch)) if sweep else powers[0, ...], 0),
    ]
    if x0 is not None:
        whole = (len(powers),) * sweep + tuple(batch)
        start, source = read_precoders(x0, whole, (transmit, total))
        data.append(Data(start, 2))
        sources.append(source)
    gain = _mean_power(data[0]) if normalize else 1.0
    shapes = {"rates": (users,), "status": (), "converged": ()}
    shapes |= {"zero_forcing_rates": (users,)} if sweep else {}
    reported = tuple(shapes)
    shapes |= {"precoders": (transmit, total), "receive_filters": (receive, total)}
    job = Job(
        partial(_solve, sizes, gain**-0.5, sweep, **options),
        tuple(data),
        {flag(key): value for key, value in (record | {"power_axis": band}).items()},
        BLOCK_NUMBERS,
        shapes,
        reported,
        band,
        constants={"snr": np.array(snrs)} if sweep else {},
    )
    run = run_job(job, resources, outputs)

    title = f"{counted(math.prod(batch), 'problem')}, {sizes}, "
    title += (
        f"power {power:g}"
        if snrs is None
        else f"SNR {', '.join(f'{s:g}' for s in snrs)} dB"
    )
    run.fields.update(job.constants)
    lines, draw = rate_summary.describe(run.fields, streams, numbers.get("weights"))
    lines += [("Channel power", f"{gain:.4g}, scaled to 1")] * normalize
    rate_summary.warn_of_units(run.fields)
    return report(run, outputs, sources, title, lines, draw)


def _mean_power(channels: Data) -> float:
    """Return the mean of |h|² over the antennas that exist and hold finite numbers."""
    total, count = 0.0, 0
    for piece in channels.pieces():
        rows = np.mean(abs(piece.astype(complex)) ** 2, axis=-1)
        rows = rows[np.isfinite(rows) & (rows > 0)]
        total, count = total + float(rows.sum()), count + rows.size
    if count == 0:
        raise ValueError("--normalize needs a channel that is finite and not zero")
    return total / count


def _solve(
    sizes: str,
    scale: float,
    compare: bool,
    channels: Any,
    power: Any,
    x0: Any = None,
    **options: Any,
) -> dict[str, Any]:
    channels, power = scale * channels, to_numpy(power)
    if "power_axis" in options and power.ndim:
        power = power[:, :1]  # one budget for each band
    try:
        design = design_precoders(channels, power=power, x0=x0, **options)
    except ValueError as error:
        raise ValueError(f"{error} (the channels were read as {sizes})") from None
    fields = attrs.asdict(design, recurse=False)
    if compare:
        fields["zero_forcing_rates"] = _zero_forcing_rates(
            to_numpy(channels), power, options
        )
    return fields


def _zero_forcing_rates(
    channels: np.ndarray, power: np.ndarray, options: dict[str, Any]
) -> np.ndarray:
    """Rate zero forcing that shares a band's budget evenly, and backs off to each limit."""
    share = 1 / max(channels.shape[-4], 1) if "power_axis" in options else 1
    streams, noise = options["streams"], options.get("noise", 1.0)
    limits = share * np.array(options.get("antenna_power", [math.inf]))
    usable = np.minimum(share * power, limits.sum())
    precoders = zero_forcing(
        channels, streams, usable, options.get("weights"), noise=noise
    )
    precoders = precoders * (limits > 0)[:, None]  # no backing off reaches a limit of 0
    loads = np.sum(abs(precoders) ** 2, axis=-1) / np.where(limits > 0, limits, 1)
    precoders *= np.maximum(loads.max(axis=-1), 1)[..., None, None] ** -0.5
    error = options.get("channel_error", 0.0)
    return user_rates(channels, precoders, streams, noise=noise, channel_error=error)

"""`manifoldkit precode`."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from manifoldkit._support.validators import check_number
from manifoldkit.cli import plots
from manifoldkit.cli.backends import check_resources
from manifoldkit.cli.blocks import run_job
from manifoldkit.cli.files.channels import read_channels
from manifoldkit.cli.job import Data, Job
from manifoldkit.cli.settings import Exit, Outputs, Resources
from manifoldkit.cli.summary import Lines, check_outputs, counted, report
from manifoldkit.precoding import design_precoders

BLOCK_NUMBERS = 2**15
MAX_SNR = 300


def run_precode(
    files: Sequence[Path],
    outputs: Outputs,
    resources: Resources,
    *,
    streams: str,
    snr: float,
    weights: str | None,
    normalize: bool,
    name: str | None,
    axes: str | None,
) -> Exit:
    """Design precoders for the channels in `files`, and report their rates."""
    check_outputs(outputs, files)
    check_resources(resources)
    check_number("--snr, in dB,", snr, -MAX_SNR, MAX_SNR)
    counts = _parse_list("--streams", streams, int)
    shares = None if weights is None else _parse_list("--weights", weights, float)
    lists = {"--streams": counts if len(counts) > 1 else None, "--weights": shares}
    lengths = {option: len(given) for option, given in lists.items() if given}
    channels, sources = read_channels(
        files, name, axes, max(lengths.values(), default=None)
    )
    *batch, users, receive, transmit = channels.shape
    sizes = (
        f"{counted(users, 'user')}, {receive} receive x {transmit} transmit antennas"
    )
    for option, length in lengths.items():
        if length != users:
            raise ValueError(
                f"{option} lists {length}, but the channels are of {sizes}"
            )
    gain = _mean_power(channels) if normalize else 1.0

    solve = partial(
        _solve,
        sizes,
        gain**-0.5,
        streams=counts if len(counts) > 1 else counts[0],
        power=10 ** (snr / 10),
        weights=shares,
    )
    total = sum(counts) * users // len(counts)
    job = Job(
        solve,
        (Data(channels, 3),),
        {
            "--streams": counts,
            "--snr": snr,
            "--weights": shares,
            "--normalize": normalize,
        },
        BLOCK_NUMBERS,
        shapes={
            "rates": (users,),
            "status": (),
            "converged": (),
            "precoders": (transmit, total),
            "receive_filters": (receive, total),
        },
        reported=("rates", "status", "converged"),
    )
    run = run_job(job, resources, outputs)

    rates = run.fields["rates"]
    title = f"{counted(math.prod(batch), 'problem')}, {sizes}, SNR {snr:g} dB"
    lines = _rate_lines(rates, counts * (users // len(counts)), shares)
    lines += [("Channel power", f"{gain:.4g}, scaled to 1")] * normalize
    return report(run, outputs, sources, title, lines, partial(plots.draw_rates, rates))


def _parse_list(option: str, text: str, kind: Callable[[str], Any]) -> list[Any]:
    try:
        return [kind(item) for item in text.split(",")]
    except ValueError:
        raise ValueError(
            f"{option} takes numbers such as 2 or 2,1, not {text!r}"
        ) from None


def _mean_power(channels: np.ndarray) -> float:
    """Return the mean of |h|² over the antennas that exist and hold finite numbers."""
    total, count = 0.0, 0
    step = max(1, 2**20 * len(channels) // max(channels.size, 1))
    for start in range(0, len(channels), step):
        rows = np.mean(
            abs(channels[start : start + step].astype(complex)) ** 2, axis=-1
        )
        rows = rows[np.isfinite(rows) & (rows > 0)]
        total, count = total + float(rows.sum()), count + rows.size
    if count == 0:
        raise ValueError("--normalize needs a channel that is finite and not zero")
    return total / count


def _solve(sizes: str, scale: float, channels: Any, **options: Any) -> Any:
    try:
        return attrs.asdict(
            design_precoders(scale * channels, **options), recurse=False
        )
    except ValueError as error:
        raise ValueError(f"{error} (the channels were read as {sizes})") from None


def _rate_lines(
    rates: np.ndarray, counts: list[int], weights: list[float] | None
) -> Lines:
    unit = "bit/s/Hz" + " on average" * (rates.ndim > 1)
    rates = rates.reshape(-1, len(counts))
    rates = rates[np.isfinite(rates).all(axis=-1)]
    if not rates.size:
        return []
    means = rates.mean(axis=0, dtype=float)
    lines = [
        (f"User {user}", f"{mean:.3f} bit/s/Hz, {counted(count, 'stream')}")
        for user, (mean, count) in enumerate(zip(means, counts, strict=True), start=1)
    ]
    lines.append(("Sum rate", f"{means.sum():.3f} {unit}"))
    if weights is not None:
        lines.append(("Weighted sum", f"{means @ weights:.3f} {unit}"))
    return lines

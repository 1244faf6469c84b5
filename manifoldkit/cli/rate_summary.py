"""What `precode` says and draws of its rates."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from manifoldkit.cli import plots
from manifoldkit.cli.backends import Block
from manifoldkit.cli.summary import Lines, counted
from manifoldkit.cli.terminal import warn

# In bit/s/Hz: the rate at an SNR of -22 dB, where no link is run.
NEARLY_ZERO = 0.01


def describe(
    fields: Block, streams: list[int], weights: list[float] | None
) -> tuple[Lines, Callable[[Any], None]]:
    """Return the summary's lines on the rates, and what draws them."""
    rates = fields["rates"]
    if "snr" in fields:
        return _describe_sweep(fields, weights)
    unit = "bit/s/Hz" + " on average" * (rates.ndim > 1)
    means = _means(rates, rates)
    lines = [
        (f"User {user}", f"{mean:.3f} bit/s/Hz, {counted(count, 'stream')}")
        for user, (mean, count) in enumerate(zip(means, streams, strict=True), start=1)
    ]
    lines.append(("Sum rate", f"{means.sum():.3f} {unit}"))
    if weights is not None:
        lines.append(("Weighted sum", f"{means @ weights:.3f} {unit}"))
    return lines if np.isfinite(means).all() else [], partial(plots.draw_rates, rates)


def _describe_sweep(
    fields: Block, weights: list[float] | None
) -> tuple[Lines, Callable[[Any], None]]:
    snrs, rates = fields["snr"], fields["rates"]
    ours, theirs = (
        np.array([_means(*pair) for pair in zip(fields[name], rates, strict=True)])
        for name in ("rates", "zero_forcing_rates")
    )
    label = "sum rate" if weights is None else "weighted sum"
    shares = np.ones(rates.shape[-1]) if weights is None else np.array(weights)
    totals = {"manifoldkit": ours @ shares, "zero forcing": theirs @ shares}
    lines = [
        (f"SNR {snr:g} dB", f"{label} {total:.3f} bit/s/Hz, zero forcing {other:.3f}")
        for snr, total, other in zip(snrs, *totals.values(), strict=True)
        if np.isfinite(total)
    ]
    return lines, partial(plots.draw_sweep, snrs, totals, label, ours)


def _means(rates: np.ndarray, designed: np.ndarray) -> np.ndarray:
    """Return each user's mean over the problems that have `designed` rates, or NaN."""
    solved = rates[np.isfinite(designed).all(axis=-1)]
    return solved.sum(axis=0, dtype=float) / (len(solved) or np.nan)


def warn_of_units(fields: Block) -> None:
    """Judge by each user's mean at each SNR, as the summary shows no single rate."""
    sweep = fields["rates"] if "snr" in fields else [fields["rates"]]
    means = np.array([_means(rates, rates) for rates in sweep])
    if np.all(means < NEARLY_ZERO):
        warn(
            "all rates are nearly zero. The likely cause is units: the channels' own "
            "gain, such as path loss, counts against the SNR. Give --power and --noise "
            "in watts, or --snr with --normalize"
        )

"""The pictures of `--plot`, each drawn on the Matplotlib figure that it is given."""

from typing import Any

import numpy as np

CURVE_POINTS = 500


def draw_quotient(
    x: np.ndarray, value: np.ndarray, bound: np.ndarray, figure: Any
) -> None:
    """Show where the global maximum lies, and how x spreads its power over its rows."""
    left, right = figure.subplots(1, 2, width_ratios=(1, 2))
    left.plot(["found", "upper bound"], [value, bound], "o")
    left.axhspan(value, bound, alpha=0.15)
    left.set(ylabel="ln F", xlim=(-0.5, 1.5))
    # Unlike x itself, these sums are the same for every basis of the subspace.
    right.stairs(np.sum(abs(x) ** 2, axis=-1), np.arange(len(x) + 1) + 0.5, fill=True)
    right.set(xlabel="row of x", ylabel="power in the row")


def draw_quotients(values: np.ndarray, gaps: np.ndarray, figure: Any) -> None:
    """Show how ln F, and its distance to the bound in dB, are spread over a batch."""
    left, right = figure.subplots(1, 2, sharey=True)
    _distribution(left, values)
    _distribution(right, gaps)
    left.set(xlabel="ln F", ylabel="share of problems at or below")
    right.set(xlabel="distance to the upper bound, dB")


def draw_rates(rates: np.ndarray, figure: Any) -> None:
    """Show each user's mean rate, and how the rates are spread over the batch."""
    left, right = figure.subplots(1, 2, width_ratios=(1, 2))
    rates = rates.reshape(-1, rates.shape[-1])
    rates = rates[np.isfinite(rates).all(axis=-1)]
    for user, own in enumerate(rates.T, start=1):
        left.bar(str(user), own.sum() / max(own.size, 1))
        _distribution(right, own, label=f"user {user}")
    _distribution(right, rates.sum(axis=-1), label="sum", color="black")
    left.set(xlabel="user", ylabel="mean rate, bit/s/Hz")
    right.set(xlabel="rate, bit/s/Hz", ylabel="share of channels at or below")
    right.legend(
        loc="upper left", bbox_to_anchor=(1, 1), ncols=1 + rates.shape[1] // 12
    )


def draw_sweep(
    snrs: np.ndarray,
    totals: dict[str, np.ndarray],
    label: str,
    users: np.ndarray,
    figure: Any,
) -> None:
    """Show each method's mean total against the SNR, and the mean rate of each user."""
    left, right = figure.subplots(1, 2)
    order = np.argsort(snrs)
    for (name, total), style in zip(totals.items(), ("o-", "s--"), strict=True):
        left.plot(snrs[order], total[order], style, label=name)
    for user, own in enumerate(users[order].T, start=1):
        right.plot(snrs[order], own, "o-", markersize=3, label=f"user {user}")
    for axes, name in ((left, label), (right, "rate")):
        axes.set(xlabel="SNR, dB", ylabel=f"{name}, bit/s/Hz", ylim=(0, None))
        axes.grid(alpha=0.3)
    left.legend()
    right.legend(
        loc="upper left", bbox_to_anchor=(1, 1), ncols=1 + users.shape[1] // 12
    )


def draw_experiment(
    courses: dict[str, np.ndarray], best: float, bound: float, figure: Any
) -> None:
    """Show each method's index by step, and what it still lacks of the best value."""
    left, right = figure.subplots(1, 2)
    for name, course in courses.items():
        left.plot(course, "o-", markersize=3, label=name)
        right.semilogy(np.maximum(best - course, 1e-12), "o-", markersize=3)
    left.axhline(bound, color="gray", linestyle="--", label="upper bound")
    left.set(xlabel="step $k$", ylabel=r"$10\,\log_{10}(F(x_k)/F(x_0))$")
    right.set(xlabel="step $k$", ylabel="distance to the maximum, dB")
    left.legend()


def _distribution(axes: Any, numbers: np.ndarray, **style: Any) -> None:
    numbers = numbers[np.isfinite(numbers)]
    shares = np.linspace(0, 1, min(numbers.size, CURVE_POINTS) + 1)
    levels = (
        np.quantile(numbers, shares, method="inverted_cdf")
        if numbers.size
        else [np.nan]
    )
    axes.step(levels, shares, where="post", **style)
    axes.grid(alpha=0.3)

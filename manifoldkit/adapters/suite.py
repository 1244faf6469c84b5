"""The outcome of `compare_suite`: rows, their summary and performance profiles."""

import os
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from manifoldkit._support import validators
from manifoldkit.adapters import display
from manifoldkit.adapters.runs import Comparison, Run, endings, medians
from manifoldkit.arrays import epsilon

_COSTS = "evaluations", "seconds", "iterations"
_COLUMNS = "value", "gradient_norm", "values", "gradients", "hessians", *_COSTS
# Values that agree to this many units of their last digit are one value.
_ROUNDING = 100


@attrs.frozen(eq=False, repr=False)
class Suite:
    """The runs of `compare_suite`, which print as their summary.

    A run *succeeds* if it ends within `accuracy` times a scale of the best value of any
    run on that problem. The scale is that value's size, or 1 if that is more, but at most
    the gap from the run's start. If no run that gets so far has converged, none succeeds.

    Attributes:
        comparisons: Each problem's `Comparison`, by its name.
        accuracy: That factor.
    """

    comparisons: dict[str, Comparison]
    accuracy: float = 1e-6

    def rows(self) -> list[dict[str, Any]]:
        """Return a row for each run, as `pandas.DataFrame` takes them."""
        return [
            {"problem": problem, "solver": run.solver, "start": run.start}
            | {"success": success, "status": run.status}
            | {name: getattr(run, name) for name in _COLUMNS}
            for (problem, _), judged in self._judged().items()
            for run, success in judged
        ]

    def summary(self) -> list[dict[str, Any]]:
        """Return a row for each problem and solver, with medians over the starts."""
        rows = []
        for (problem, solver), judged in self._judged().items():
            runs = [run for run, _ in judged]
            rows.append(
                {
                    "problem": problem,
                    "solver": solver,
                    "success_rate": sum(success for _, success in judged) / len(runs),
                    "best_value": _best(runs, self.comparisons[problem].maximize),
                    "median_value": medians(runs, "value")["value"],
                    **medians(runs, "iterations", "evaluations", "seconds"),
                    "status": endings(runs),
                }
            )
        return rows

    def to_csv(self, path: str | os.PathLike[str] | None = None) -> str:
        """Return the `rows` as CSV, and write them to `path` if one is given.

        A label that a spreadsheet would run as a formula gets an apostrophe in front.
        """
        text = display.as_csv(self.rows())
        if path is not None:
            Path(path).write_text(text, encoding="utf-8", newline="")
        return text

    def ratios(self, cost: str = "evaluations") -> dict[str, np.ndarray]:
        """Return each solver's cost over the least, for each problem and start.

        `cost` is "evaluations", "seconds" or "iterations". Without success, the ratio
        is infinite.
        """
        validators.check_choice("cost", cost, _COSTS)
        costs: dict[str, list[float]] = {}
        for row in self.rows():
            spent = row[cost] if row["success"] else np.inf
            costs.setdefault(row["solver"], []).append(spent)
        table = np.array(list(costs.values()), dtype=float)
        least = table.min(axis=0)
        with np.errstate(all="ignore"):
            found = np.where((table == least) & (least < np.inf), 1, table / least)
        return dict(zip(costs, np.where(np.isnan(found), np.inf, found), strict=True))

    def plot(self, axes: Any = None) -> Any:
        """Draw the performance profiles of Dolan and Moré, by evaluations and by time.

        Args:
            axes: Two Matplotlib axes; by default those of a new figure.

        Returns:
            The figure.
        """
        axes = display.two_panels() if axes is None else axes
        handles = {}
        for panel, cost in zip(axes, _COSTS[:2], strict=True):
            ratios = self.ratios(cost)
            edge = 1.5 * max(r[r < np.inf].max(initial=2) for r in ratios.values())
            for index, (name, found) in enumerate(ratios.items()):
                corners = np.array([1, *np.sort(found[found < np.inf]), edge])
                shares = np.searchsorted(np.sort(found), corners, "right") / len(found)
                style = display.style(index) | {"where": "post"}
                (handles[name],) = panel.step(corners, shares, **style)
            panel.set_xscale("log")
            display.plain_ticks(panel)
            spent = "time" if cost == "seconds" else cost
            label = f"{spent}, as a multiple of the least"
            panel.set(xlabel=label, xlim=(1, edge), ylim=(-0.02, 1.02))
        axes[0].set_ylabel("share of the runs that succeeded")
        return display.with_legend(axes[0], handles)

    def __repr__(self) -> str:
        return display.table(self.summary())

    def _judged(self) -> dict[tuple[str, str], list[tuple[Run, bool]]]:
        """Return the runs by problem and solver, each with whether it succeeded."""
        groups: dict[tuple[str, str], list[tuple[Run, bool]]] = {}
        for problem, comparison in self.comparisons.items():
            runs = comparison.runs
            best = _best(list(runs), comparison.maximize)
            near = [self._is_near(run, best) for run in runs]
            solved = any(n and run.converged for n, run in zip(near, runs, strict=True))
            for run, close in zip(runs, near, strict=True):
                groups.setdefault((problem, run.solver), []).append(
                    (run, close and solved)
                )
        return groups

    def _is_near(self, run: Run, best: float) -> bool:
        if not np.isfinite(run.value):
            return False
        seen = run.curve.value[np.isfinite(run.curve.value)]
        gap = abs(seen[0] - best) if len(seen) else 0
        # The gap alone would pass any value after a start that is far enough.
        scale = min(gap, max(abs(best), 1))
        rounding = _ROUNDING * epsilon(run.x) * abs(best)
        return bool(abs(run.value - best) <= self.accuracy * scale + rounding)


def _best(runs: list[Run], maximize: bool) -> float:
    values = [run.value for run in runs if np.isfinite(run.value)]
    return (max if maximize else min)(values, default=np.nan)

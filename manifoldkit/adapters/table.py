"""The outcome of `compare`: runs, their table and their curves."""

import collections
from typing import Any, NamedTuple

import attrs
import numpy as np

from manifoldkit._support.imports import require
from manifoldkit.arrays import Tree


class Curve(NamedTuple):
    """The best `value` so far, after so many `calls` of any function and `seconds`."""

    calls: np.ndarray
    seconds: np.ndarray
    value: np.ndarray


class Run(NamedTuple):
    """One solver's run from one start.

    Attributes:
        solver: The solver's name.
        start: The start's position in the list of starts.
        value: The criterion at `x`.
        gradient_norm: The length of the Riemannian gradient there.
        values: The values computed, those of a restriction too.
        gradients: The gradients computed.
        hessians: The Hessian products computed, other than by gradient differences.
        seconds: The time that the run took.
        status: Why the run ended.
        x: The point reached; None if the solver could not run.
        curve: The course of the run.
    """

    solver: str
    start: int
    value: float
    gradient_norm: float
    values: int
    gradients: int
    hessians: int
    seconds: float
    status: str
    x: Tree
    curve: Curve


@attrs.frozen(eq=False, repr=False)
class Comparison:
    """The runs of `compare`, which print as a table with one line for each solver.

    Attributes:
        runs: For each solver, its run from each start.
        maximize: Whether higher values are better.
    """

    runs: tuple[Run, ...]
    maximize: bool = False

    def by_solver(self) -> dict[str, list[Run]]:
        """Return each solver's runs, by its name."""
        groups = collections.defaultdict(list)
        for run in self.runs:
            groups[run.solver].append(run)
        return dict(groups)

    def __repr__(self) -> str:
        header = ["solver", "value", "gradient norm", "values", "gradients", "Hessians"]
        rows = [[*header, "time", "status"]]
        rows += [_cells(name, runs) for name, runs in self.by_solver().items()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join(
                [name.ljust(widths[0]), *map(str.rjust, numbers, widths[1:]), status]
            )
            for name, *numbers, status in rows
        ]
        starts = len(self.runs) // (len(rows) - 1)
        return "\n".join(lines + [f"Medians over {starts} starts."] * (starts > 1))

    def plot(self, axes: Any = None) -> Any:
        """Draw each run's distance from the best value, by calls and by time.

        Args:
            axes: Two Matplotlib axes; by default those of a new figure.

        Returns:
            The figure.
        """
        if axes is None:
            pyplot = require("matplotlib.pyplot", "plot")
            options = {"figsize": (10, 4), "sharey": True, "layout": "constrained"}
            axes = pyplot.subplots(1, 2, **options)[1]
        seen = np.concatenate([run.curve.value for run in self.runs])
        seen = seen[np.isfinite(seen)] if np.isfinite(seen).any() else np.ones(1)
        best = seen.max() if self.maximize else seen.min()
        floor = np.finfo(float).eps * (abs(best) or np.abs(seen).max() or 1)
        handles = {}
        for colour, (name, runs) in enumerate(self.by_solver().items()):
            style = {"color": f"C{colour}", "alpha": max(0.6, 1 / len(runs))}
            for calls, seconds, value in (run.curve for run in runs):
                gap = np.maximum(abs(value - best), floor)
                (handles[name],) = axes[0].loglog(calls, gap, **style)
                axes[1].loglog(1e3 * seconds, gap, **style)
        axes[0].set_xlabel("values + gradients + Hessian products")
        axes[0].set_ylabel("distance from the best value")
        axes[1].set_xlabel("milliseconds")
        for text in axes[0].legend(handles.values(), handles, fontsize="small").texts:
            text.set_parse_math(False)
        return axes[0].figure


def _cells(name: str, runs: list[Run]) -> list[str]:
    value, norm, *counts, seconds = np.median([run[2:8] for run in runs], axis=0)
    statuses = collections.Counter(run.status for run in runs).most_common()
    status = "; ".join(f"{n} {word}" if len(runs) > 1 else word for word, n in statuses)
    time = f"{seconds:.2f} s" if seconds >= 1 else f"{1e3 * seconds:.1f} ms"
    calls = [f"{count:.0f}" for count in counts]
    return [name, f"{value:.10g}", f"{norm:.1e}", *calls, time, status]

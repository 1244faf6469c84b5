"""The outcome of `compare`: runs, their table and their curves."""

import collections
from typing import Any, NamedTuple

import attrs
import numpy as np

from manifoldkit._support import validators
from manifoldkit.adapters import display
from manifoldkit.arrays import Tree


class Curve(NamedTuple):
    """The course of a run, with an entry for each value and each iterate.

    Attributes:
        calls: The values, gradients and Hessian products so far.
        seconds: The time so far.
        value: The best value so far.
        gradient_norm: That of the latest iterate; NaN if there is none.
    """

    calls: np.ndarray
    seconds: np.ndarray
    value: np.ndarray
    gradient_norm: np.ndarray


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
        iterations: The iterations, as the solver counts them.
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
    iterations: int

    @property
    def converged(self) -> bool:
        """Whether the solver said so, and its last point bears that out."""
        return self.status == "converged"

    @property
    def evaluations(self) -> int:
        """The values, gradients and Hessian products together."""
        return self.values + self.gradients + self.hessians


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
        columns = "value", "gradient_norm", "values", "gradients", "hessians", "seconds"
        groups = self.by_solver()
        rows = [
            {"solver": name, **medians(runs, *columns), "status": endings(runs)}
            for name, runs in groups.items()
        ]
        starts = len(self.runs) // len(groups)
        return display.table(rows) + f"\nMedians over {starts} starts." * (starts > 1)

    def plot(self, axes: Any = None, y: str = "value") -> Any:
        """Draw each run's course, by calls and by time.

        Args:
            axes: Two Matplotlib axes; by default those of a new figure.
            y: "value" for the distance from the best value, or "gradient_norm".

        Returns:
            The figure.
        """
        validators.check_choice("y", y, ("value", "gradient_norm"))
        axes = display.two_panels() if axes is None else axes
        seen = np.concatenate([getattr(run.curve, y) for run in self.runs])
        seen = seen[np.isfinite(seen)] if np.isfinite(seen).any() else np.ones(1)
        best = 0 if y != "value" else seen.max() if self.maximize else seen.min()
        floor = np.finfo(float).eps * (abs(best) or np.abs(seen).max() or 1)
        handles = {}
        for index, (name, runs) in enumerate(self.by_solver().items()):
            style = display.style(index) | {"alpha": max(0.6, 1 / len(runs))}
            for curve in (run.curve for run in runs):
                gap = np.maximum(abs(getattr(curve, y) - best), floor)
                # An entry that repeats the last would draw a staircase.
                new = np.diff(gap, prepend=np.nan) != 0
                (handles[name],) = axes[0].plot(curve.calls[new], gap[new], **style)
                axes[1].plot(1e3 * curve.seconds[new], gap[new], **style)
        label = "distance from the best value" if y == "value" else "gradient norm"
        scales = {"xscale": "log", "yscale": "log"}
        axes[0].set(
            xlabel="values + gradients + Hessian products", ylabel=label, **scales
        )
        axes[1].set(xlabel="milliseconds", **scales)
        for panel in axes:
            display.plain_ticks(panel)
        return display.with_legend(axes[0], handles)


def medians(runs: list[Run], *columns: str) -> dict[str, float]:
    """Return the median of some attributes, over the runs that reached a point."""
    rows = [[getattr(r, name) for name in columns] for r in runs if r.x is not None]
    found = np.median(rows, axis=0).tolist() if rows else [np.nan] * len(columns)
    return dict(zip(columns, found, strict=True))


def endings(runs: list[Run]) -> str:
    """Return how the runs ended, the commonest first."""
    counts = collections.Counter(run.status for run in runs).most_common()
    return "; ".join(f"{n} {word}" if len(runs) > 1 else word for word, n in counts)

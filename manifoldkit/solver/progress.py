"""The view of a running solve."""

import time
from typing import NamedTuple

import numpy as np

from manifoldkit.arrays import Array, copied, filled, to_numpy
from manifoldkit.criteria.hooks import decode
from manifoldkit.problem import Point, Problem
from manifoldkit.solver.scales import reported_norm


class Progress(NamedTuple):
    """What stopping rules and callbacks see: the problems that are still running.

    Attributes:
        iteration: The steps taken so far.
        index: Each problem's position in the flattened batch.
        converged: Which problems have no better point nearby.
        started: `time.monotonic()` at the start of the solve.
        problem: The bound problem, whose coordinates may not be the user's.
        point: Its current point.
        previous_value: That point's value one step earlier; None at the start.
    """

    iteration: int
    index: Array
    converged: Array
    started: float
    problem: Problem
    point: Point
    previous_value: Array

    @property
    def x(self) -> Array:
        """A copy of the current points."""
        return copied(decode(self.problem.criterion, self.point.x))

    @property
    def value(self) -> Array:
        """The criterion's current values."""
        return self.point.value / self.problem.factor

    @property
    def gradient_norm(self) -> Array:
        """The lengths of the Riemannian gradients."""
        return reported_norm(self.problem, self.point)

    @property
    def seconds(self) -> float:
        """The time since the solve began."""
        return time.monotonic() - self.started

    def everywhere(self, holds: bool) -> Array:
        """Return the same verdict for each problem."""
        return filled(self.converged, holds)


def print_iteration(progress: Progress) -> None:
    """Print a row for the iteration: of a batch, the medians of those still running."""
    value, norm = to_numpy(progress.value), to_numpy(progress.gradient_norm)
    if progress.iteration == 0:
        print(
            "iteration             value  gradient norm  seconds"
            + value.ndim * "  running"
        )
    middle, slope = (
        np.median(a[a == a]) if (a == a).any() else np.nan for a in (value, norm)
    )
    row = (
        f"{progress.iteration:9d} {middle:17.10g} {slope:14.2e} {progress.seconds:8.3f}"
    )
    print(f"{row} {progress.index.shape[0]:8d}" if progress.index.ndim else row)

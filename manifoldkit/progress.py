"""The view of a running solve."""

import time
from typing import NamedTuple

from manifoldkit.arrays import Array, filled
from manifoldkit.problem import Point, Problem


class Progress(NamedTuple):
    """What stopping rules and callbacks see: the problems that are still running.

    Attributes:
        iteration: The steps taken so far.
        index: Each problem's position in the flattened batch.
        stalled: Which problems found no step.
        started: `time.monotonic()` at the start of the solve.
        problem: The bound problem, whose coordinates may not be the user's.
        point: Its current point.
        previous_x: That point one step earlier; None at the start.
        previous_value: Likewise its value, as minimised.
    """

    iteration: int
    index: Array
    stalled: Array
    started: float
    problem: Problem
    point: Point
    previous_x: Array
    previous_value: Array

    @property
    def x(self) -> Array:
        """The current points."""
        return self.problem.criterion.decode(self.point.x)

    @property
    def value(self) -> Array:
        """The criterion's current values."""
        return self.problem.in_user_units(self.problem.signed(self.point.value))

    @property
    def gradient_norm(self) -> Array:
        """The lengths of the Riemannian gradients."""
        return self.problem.in_user_units(self.point.gradient_norm)

    @property
    def seconds(self) -> float:
        """The time since the solve began."""
        return time.monotonic() - self.started

    def everywhere(self, holds: bool) -> Array:
        """Return the same verdict for each problem."""
        return filled(self.stalled, holds)

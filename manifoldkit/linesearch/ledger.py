"""Sparing a criterion's value wherever slopes settle a search."""

from collections.abc import Callable

from manifoldkit.arrays import Array
from manifoldkit.linesearch.base import Line
from manifoldkit.linesearch.bracket import PARABOLIC
from manifoldkit.problem import Point, Problem

AUDIT_INTERVAL = 24


class FalseEstimateError(Exception):
    """The true values belie the estimated ones, so the run must be made with them."""


class Ledger:
    """The account of a single problem's estimated values, for one run of the loop.

    Once the mean slope has foretold a step's change of value, it stands in for the value
    on steps no longer than that one (Hager and Zhang, 2005). The true value is taken now
    and then, and at the end. So a run visits the points that it would with all values,
    for little more than half the calls.
    """

    def __init__(self) -> None:
        self._trusted_length = 0.0
        self._estimated_at: Array = None
        self._unchecked = 0
        self._last_true_value: Array = None
        self._last_step: tuple[Array, Array] | None = None

    def search(self, line: Line, flatness: float, search: Callable[[], Array]) -> Array:
        """Return a step that slopes alone show to be flat enough, or else `search()`."""
        problem, t, self._last_step = line.problem, line.initial_step, None
        for _ in range(2):
            if not line.least_step < t <= self._trusted_length / line.speed:
                break
            slope = self._try(line, t, flatness)
            if slope is None:
                return t
            if not 0 < slope < -99 * line.slope:
                break
            # The secant, as the search itself would pick on a parabola.
            t = t * line.slope / (line.slope - slope)
        line.value = self.true_value(problem, line.start)
        t = search()
        value, slope = line(t)
        estimate = 0.5 * t * (line.slope + slope)
        if abs(value - line.value - estimate) <= PARABOLIC * abs(estimate):
            # Over a long step, the match may be luck.
            length = min(t * line.speed, 0.5 * problem.length)
            self._trusted_length = max(self._trusted_length, length)
        elif abs(estimate) > line.noise:
            self._trusted_length = 0.0
        return t

    def true_value(self, problem: Problem, point: Point) -> Array:
        """Return the value at the run's latest point, and audit the estimates by it.

        Raises:
            FalseEstimateError: The value has not fallen as the slopes foretold.
        """
        if point.x is not self._estimated_at:
            return point.value
        if self._unchecked:
            value, last = problem.value(point), self._last_true_value
            _audit(value - last, point.value - last, problem.noise(point))
            self._unchecked, self._last_true_value = 0, value
        return self._last_true_value

    def final_value(self, problem: Problem, point: Point) -> Array:
        """Return `true_value`, and audit the last step on its own.

        A gradient that is only slightly wrong shows in nothing but the shortest steps.
        """
        value = self.true_value(problem, point)
        if self._last_step and point.x is self._estimated_at:
            x, change = self._last_step
            _audit(
                value - problem.value(point._replace(x=x)), change, problem.noise(point)
            )
        return value

    def _try(self, line: Line, t: Array, flatness: float) -> Array | None:
        """Take the step `t` at an estimated value, or return its slope if that is steep."""
        end, velocity, slope = line.trial(t, valued=False)
        if not abs(slope) <= -flatness * line.slope:
            return slope
        before, change = line.value, 0.5 * t * (line.slope + slope)
        if not 0 < self._unchecked < AUDIT_INTERVAL:
            before = self._last_true_value = self.true_value(line.problem, line.start)
        self._estimated_at, self._last_step = end.x, (line.start.x, change)
        self._unchecked += 1
        line.keep(t, (Point(end.x, before + change, *end[2:]), velocity, slope))
        return None


def _audit(change: Array, estimate: Array, noise: Array) -> None:
    if not abs(change - estimate) <= 0.5 * abs(estimate) + noise:
        raise FalseEstimateError

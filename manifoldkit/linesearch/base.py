"""The interface of the rules that decide how far to go, and the line that they see."""

import abc
from collections.abc import Callable

from manifoldkit.arrays import (
    Array,
    Tree,
    all_true,
    any_true,
    filled,
    finite,
    namespace,
    put,
    ratio,
    rows_where,
    scale,
    take,
)
from manifoldkit.problem import Point, Problem


class Line:
    """The value to minimise along a curve, as a function of the step t.

    Attributes:
        value: The value at t = 0, for each problem.
        slope: Its derivative there, which is negative.
        initial_step: The direction's guess at a good step.
        speed: The distance that a unit step covers.
        least_step: The step below which rounding leaves the point as it is.
        noise: The change of value that rounding alone can cause.
        accuracy: The share of `slope` that may remain, for the direction to work well.
        problem: The bound problem.
        start: The evaluated point at t = 0.
    """

    def __init__(
        self,
        problem: Problem,
        point: Point,
        direction: Array,
        slope: Array,
        initial_step: Array,
        accuracy: float,
        geodesic: bool,
    ) -> None:
        self.value = point.value
        self.slope = slope
        self.initial_step = initial_step
        self.speed = problem.manifold.norm(point.x, direction)
        self.noise = problem.noise(point)
        self.least_step = problem.epsilon * problem.length / self.speed
        self.accuracy = accuracy
        self.problem = problem
        self.start = point
        self._direction = direction
        self._geodesic = geodesic
        self._step: Array = None
        self._trial: Tree = None
        self._copied = False

    def __call__(self, t: Array) -> tuple[Array, Array]:
        """Return the value and the slope at `t`, of shape `batch` or `(*grid, *batch)`.

        Only the problems whose t differs from the last call's are evaluated.
        """
        if not hasattr(t, "ndim") or t.ndim < self.value.ndim:
            t = t * filled(self.value, 1)
        if t.ndim > self.value.ndim:
            rows = [self(t[i, ...]) for i in range(t.shape[0])]
            values, slopes = zip(*rows, strict=True)
            return namespace(t).stack(values), namespace(t).stack(slopes)
        point, _, slope = self.reach(t)
        return point.value, slope

    @property
    def period(self) -> Array:
        """The step at which the curve returns to its start.

        Raises:
            ValueError: The curve does not close.
        """
        advice = "a periodic search needs a curve with a period, but"
        if not self._geodesic:
            raise ValueError(f"{advice} a retraction has none; use GeodesicStepper")
        try:
            return self.problem.manifold.period(self.start.x, self._direction)
        except NotImplementedError as error:
            raise ValueError(f"{advice} {error}; use Wolfe") from None

    def restricted(self) -> Callable[[Array], tuple[Array, Array]]:
        """Return the line through the criterion's restriction, or itself if it has none.

        That costs a set-up, and pays where many steps are tried.
        """
        problem, x = self.problem, self.start.x
        circle = self._geodesic and problem.manifold.great_circles
        if not (circle and problem.criterion.offers("restrict")):
            return self
        frequency = self.speed / problem.manifold.norm(x, x)
        u = scale(ratio(filled(frequency, 1), frequency), self._direction)
        restriction = problem.criterion.restrict(x, u, self.start.shared)

        def along(t: Array) -> tuple[Array, Array]:
            value, slope = restriction(frequency * t)
            return problem.signed(value), problem.signed(frequency * slope)

        return along

    def improves(
        self, t: Array, value: Array, slope: Array, decrease: float, above: Array = None
    ) -> Array:
        """Tell whether a trial is lower by the share `decrease` of the linear prediction.

        `above` replaces the start's value. Where the change drowns in rounding, a
        clearly flatter slope is the proof instead (Hager and Zhang, 2005).
        """
        reference = self.value if above is None else above
        lower = value < reference + decrease * t * self.slope
        flatter = (value <= reference + self.noise) & (abs(slope) <= -0.9 * self.slope)
        return (lower | flatter) & finite(value + slope)

    def reach(self, t: Array) -> tuple[Point, Array, Array]:
        """Return the evaluated point, the velocity and the slope at the step `t`."""
        if t is self._step:
            return self._trial
        x, direction = self.start.x, self._direction
        changed = None if self._step is None else t != self._step
        if changed is None or all_true(changed):
            self._trial = None  # Frees its memory for the next.
            self.keep(t, self.trial(t))
        elif any_true(changed):
            rows = rows_where(changed)
            part = self._evaluate(
                self.problem.take(rows), *take((x, direction, t), rows)
            )
            # A criterion's arrays may be its own, so the first change makes a copy.
            self._trial = put(self._trial, changed, part, self._copied)
            self._copied = True
        self._step = t
        return self._trial

    def trial(self, t: Array, valued: bool = True) -> tuple[Point, Array, Array]:
        """Evaluate afresh what `reach` returns; `valued` is that of `Problem.evaluate`."""
        return self._evaluate(self.problem, self.start.x, self._direction, t, valued)

    def keep(self, t: Array, trial: tuple[Point, Array, Array]) -> None:
        """Make `trial` what `reach(t)` returns."""
        self._step, self._trial, self._copied = t, trial, False

    def _evaluate(
        self,
        problem: Problem,
        x: Array,
        direction: Array,
        t: Array,
        valued: bool = True,
    ) -> tuple[Point, Array, Array]:
        manifold = problem.manifold
        curve = manifold.geodesic if self._geodesic else manifold.retraction_curve
        y, velocity = curve(x, direction, t)
        point = problem.evaluate(y, valued)
        return point, velocity, manifold.inner(y, point.gradient, velocity)


class StepsizeRule(abc.ABC):
    """Decides how far each problem goes along its line."""

    @abc.abstractmethod
    def choose(self, line: Line, memory: Tree) -> tuple[Array, Tree]:
        """Return each problem's step, 0 where none improves it, and the next memory.

        `memory` is None at first, then what the last call returned: nested tuples of
        arrays with the batch axes first.
        """

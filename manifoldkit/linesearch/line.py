"""The line that a step-size rule sees."""

from collections.abc import Callable
from typing import NamedTuple

from manifoldkit.arrays import (
    Array,
    all_true,
    any_true,
    filled,
    finite,
    larger,
    namespace,
    put,
    ratio,
    rows_where,
    scale,
    smaller,
    take,
)
from manifoldkit.problem import Point, Problem, follow, problems_at

# The longest step, in lengths of the point. A gradient says little about what lies
# further round a curved manifold, but a flat space may have to be crossed.
CURVED_REACH, FLAT_REACH = 3, 100


class Trial(NamedTuple):
    """The evaluated point, the velocity and the slope at a step."""

    point: Point
    velocity: Array
    slope: Array


class Ray:
    """The curve from a point along a direction. It remembers its last trial."""

    __slots__ = (
        "_copied",
        "_step",
        "_trial",
        "direction",
        "geodesic",
        "problem",
        "start",
    )

    def __init__(
        self, problem: Problem, start: Point, direction: Array, geodesic: bool = False
    ) -> None:
        self.problem, self.start = problem, start
        self.direction, self.geodesic = direction, geodesic
        self._step: Array = None
        self._trial: Array = None
        self._copied = False

    def reach(self, t: Array) -> Trial:
        """Evaluate the step `t`, for the problems whose t differs from the last call's."""
        if t is self._step:
            return self._trial
        changed = None if self._step is None else t != self._step
        if changed is None or all_true(changed):
            self._trial = None  # Frees its memory for the next.
            self._trial = self._evaluate(self.problem, self.start, self.direction, t)
            self._copied = False
        elif any_true(changed):
            rows = rows_where(changed)
            bare = Point(self.start.x, *[None] * 5)
            given = take((bare, self.direction, t), rows)
            part = self._evaluate(problems_at(self.problem, rows), *given)
            # A criterion's arrays may be its own, so the first change makes a copy.
            self._trial = put(self._trial, changed, part, self._copied)
            self._copied = True
        self._step = t
        return self._trial

    def _evaluate(self, problem: Problem, start: Point, v: Array, t: Array) -> Trial:
        end, velocity = follow(problem, start, v, t, self.geodesic)
        return Trial(
            end, velocity, problem.manifold.inner(end.x, end.gradient, velocity)
        )


class Line:
    """The value to minimise along a curve, as a function of the step t."""

    __slots__ = ("_accuracy", "_guess", "_noise", "_ray", "_slope", "_speed")

    def __init__(
        self, ray: Ray, slope: Array, speed: Array, guess: Array, accuracy: float
    ) -> None:
        self._ray, self._slope, self._speed = ray, slope, speed
        self._accuracy, self._noise = accuracy, None
        far = any_true(guess * speed > CURVED_REACH * ray.problem.length)
        self._guess = smaller(guess, self.greatest_step) if far else guess

    def __call__(self, t: Array) -> tuple[Array, Array]:
        """Return the value and the slope at `t`, of shape `batch` or `(*grid, *batch)`.

        Only the problems whose t differs from the last call's are evaluated.
        """
        if not hasattr(t, "ndim") or t.ndim < self._slope.ndim:
            t = t * filled(self._slope, 1)
        elif t.ndim > self._slope.ndim:
            rows = [self(t[i, ...]) for i in range(t.shape[0])]
            values, slopes = zip(*rows, strict=True)
            return namespace(t).stack(values), namespace(t).stack(slopes)
        point, _, slope = self._ray.reach(t)
        return point.value, slope

    @property
    def value(self) -> Array:
        """The value at t = 0, for each problem."""
        return self._ray.start.value

    @property
    def slope(self) -> Array:
        """Its derivative there, which is negative."""
        return self._slope

    @property
    def initial_step(self) -> Array:
        """The direction's guess at a good step."""
        return self._guess

    @property
    def speed(self) -> Array:
        """The distance that a unit step covers."""
        return self._speed

    @property
    def least_step(self) -> Array:
        """The step below which rounding leaves the point as it is."""
        problem = self._ray.problem
        return problem.epsilon * problem.length / self._speed

    @property
    def greatest_step(self) -> Array:
        """The step beyond which the slope at the start is no guide."""
        problem = self._ray.problem
        length = larger(
            problem.manifold.length_scale(self._ray.start.x), problem.length
        )
        reach = FLAT_REACH if problem.traits.flat else CURVED_REACH
        return reach * length / self._speed

    @property
    def noise(self) -> Array:
        """The change of value that rounding alone can cause."""
        if self._noise is None:
            self._noise = self._ray.problem.noise(self._ray.start)
        return self._noise

    @property
    def accuracy(self) -> float:
        """The share of `slope` that may remain, for the direction to work well."""
        return self._accuracy

    @property
    def period(self) -> Array:
        """The step at which the curve returns to its start.

        Raises:
            ValueError: The curve does not close.
        """
        ray, advice = self._ray, "a periodic search needs a curve with a period, but"
        if not ray.geodesic:
            raise ValueError(f"{advice} a retraction has none; use GeodesicStepper")
        try:
            return ray.problem.manifold.period(ray.start.x, ray.direction)
        except NotImplementedError as error:
            raise ValueError(f"{advice} {error}; use Wolfe") from None

    def restricted(self) -> Callable[[Array], tuple[Array, Array]]:
        """Return the line through the criterion's restriction, or itself if it has none.

        That costs a set-up, and pays where many steps are tried.
        """
        ray, problem, x = self._ray, self._ray.problem, self._ray.start.x
        if not (
            ray.geodesic and problem.traits.great_circles and problem.hooks.restrict
        ):
            return self
        frequency = self._speed / problem.manifold.norm(x, x)
        u = scale(ratio(filled(frequency, 1), frequency), ray.direction)
        restriction = problem.criterion.restrict(x, u, ray.start.shared)

        def along(t: Array) -> tuple[Array, Array]:
            value, slope = restriction(frequency * t)
            return problem.factor * value, problem.factor * frequency * slope

        return along

    def improves(
        self, t: Array, value: Array, slope: Array, decrease: float, above: Array = None
    ) -> Array:
        """Tell whether a trial is lower by the share `decrease` of the linear prediction.

        `above` replaces the start's value. Where the change drowns in rounding, a
        clearly flatter slope is the proof instead (Hager and Zhang, 2005).
        """
        reference = self._ray.start.value if above is None else above
        lower = value < reference + decrease * t * self._slope
        if not all_true(lower):
            level = value <= reference + self.noise
            lower = lower | (level & (abs(slope) <= -0.9 * self._slope))
        return lower & finite(value + slope)

"""When the work on a problem ends."""

import abc
import time
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import attrs

from manifoldkit import validators
from manifoldkit.arrays import (
    Array,
    ambient_norm,
    any_true,
    filled,
    larger,
    namespace,
    select,
)
from manifoldkit.problem import Point, Problem
from manifoldkit.status import Status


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
        return self.problem.signed(self.point.value)

    @property
    def gradient_norm(self) -> Array:
        """The lengths of the Riemannian gradients."""
        return self.point.gradient_norm

    @property
    def seconds(self) -> float:
        """The time since the solve began."""
        return time.monotonic() - self.started

    def everywhere(self, holds: bool) -> Array:
        """Return the same verdict for each problem."""
        return filled(self.stalled, holds)


class StoppingRule(abc.ABC):
    """Decides which problems are finished. Rules combine with `|` and `&`.

    Attributes:
        status: What a problem that this rule stopped reports.
    """

    status: ClassVar[Status] = Status.STOPPED

    @abc.abstractmethod
    def holds(self, progress: Progress) -> Array:
        """Tell for each running problem whether it stops."""

    def reason(self, progress: Progress) -> Array:
        """Return the status code of each problem for which the rule holds."""
        return filled(progress.index, int(self.status))

    def includes(self, kind: type) -> bool:
        """Tell whether this rule is, or is made with, a rule of that class."""
        return isinstance(self, kind)

    def __or__(self, other: "StoppingRule") -> "StoppingRule":
        return _Either(self, other)

    def __and__(self, other: "StoppingRule") -> "StoppingRule":
        return _Both(self, other)


@attrs.frozen(eq=False)
class _Pair(StoppingRule):
    first: StoppingRule
    second: StoppingRule = attrs.field(validator=validators.part(StoppingRule))

    def reason(self, progress: Progress) -> Array:
        # The least code wins, so that convergence is reported whenever it holds.
        first, second = self.first.reason(progress), self.second.reason(progress)
        preferred = (first <= second) | ~self.second.holds(progress)
        return select(self.first.holds(progress) & preferred, first, second)

    def includes(self, kind: type) -> bool:
        return self.first.includes(kind) or self.second.includes(kind)


class _Either(_Pair):
    def holds(self, progress: Progress) -> Array:
        return self.first.holds(progress) | self.second.holds(progress)


class _Both(_Pair):
    def holds(self, progress: Progress) -> Array:
        return self.first.holds(progress) & self.second.holds(progress)


_tolerance = attrs.validators.optional(validators.number(closed=True))


@attrs.frozen(eq=False)
class GradientTolerance(StoppingRule):
    """Stop, as converged, where the gradient is small.

    Attributes:
        relative: The gradient's share of the problem's `gradient_scale`, so that units
            never decide. By default 1e-7, or 1.2e-5 in single precision.
        absolute: A bound on the gradient norm itself, used instead.
    """

    relative: float | None = attrs.field(default=None, validator=_tolerance)
    absolute: float | None = attrs.field(
        default=None, validator=_tolerance, kw_only=True
    )

    status: ClassVar[Status] = Status.CONVERGED

    def __attrs_post_init__(self) -> None:
        if self.relative is not None and self.absolute is not None:
            raise ValueError("give a relative or an absolute tolerance, not both")

    def holds(self, progress: Progress) -> Array:
        problem, point, stalled = progress.problem, progress.point, progress.stalled
        norm = point.gradient_norm
        if self.absolute is not None:
            return norm <= self.absolute
        tolerance = self.relative
        if tolerance is None:
            tolerance = max(1e-7, 100 * problem.epsilon)
        known = problem.criterion.gradient_scale(point.x, progress.value)
        if known is not None:
            small = norm < tolerance * known
        else:
            small = norm <= tolerance * problem.gradient_scale
            if any_true(small):
                small = small & self._confirmed(progress, tolerance)
        stuck, iteration = any_true(stalled), progress.iteration
        if known is None and (stuck or iteration == 0) and problem.manifold.embedded:
            # A projection cannot resolve less than the rounding of what it was given.
            given = ambient_norm(point.euclidean_gradient, norm.ndim)
            resolved = norm > 8 * problem.epsilon * given
            small = small | (~resolved & (stalled | (iteration == 0)))
        if known is None and any_true(stalled & ~small):
            here = larger(
                problem.calibrate(point).gradient_scale, problem.gradient_scale
            )
            small = small | (stalled & (norm <= tolerance * here))
        # Few problems come down to rounding, so it is seldom measured.
        due = iteration >= 16 and iteration.bit_count() == 1
        if (due or stuck) and any_true((stalled | due) & ~small):
            noise = problem.gradient_noise(point)
            small = small | (stalled & (norm < 8 * noise)) | ((norm < 2 * noise) & due)
        return small

    @staticmethod
    def _confirmed(progress: Progress, tolerance: float) -> Array:
        """Guard against a scale that a far start or one stiff direction has inflated."""
        point, length = progress.point, progress.problem.length
        settled = point.gradient_norm * length <= tolerance**0.5 * abs(point.value)
        if progress.previous_x is None:
            # An exact fit has no value to compare with, and a gradient of mere rounding.
            rounding = 32 * progress.problem.epsilon * progress.problem.gradient_scale
            return settled | (point.gradient_norm <= rounding)
        step = ambient_norm(point.x - progress.previous_x, length.ndim)
        return settled | (step <= tolerance**1.5 * ambient_norm(point.x, length.ndim))


@attrs.frozen(eq=False)
class ValueChange(StoppingRule):
    """Stop where a step changes the value by at most `absolute + relative * |value|`."""

    relative: float = attrs.field(
        default=1e-12, validator=validators.number(closed=True)
    )
    absolute: float = attrs.field(
        default=0.0, validator=validators.number(closed=True), kw_only=True
    )

    status: ClassVar[Status] = Status.VALUE_SETTLED

    def holds(self, progress: Progress) -> Array:
        if progress.previous_value is None:
            return progress.everywhere(False)
        value = progress.point.value
        change = abs(value - progress.previous_value)
        return change <= self.absolute + self.relative * abs(value)


@attrs.frozen(eq=False)
class MaxIterations(StoppingRule):
    """Stop after `iterations` steps."""

    iterations: int = attrs.field(default=10_000, validator=validators.count(0))

    status: ClassVar[Status] = Status.MAX_ITERATIONS

    def holds(self, progress: Progress) -> Array:
        return progress.everywhere(progress.iteration >= self.iterations)


@attrs.frozen(eq=False)
class MaxTime(StoppingRule):
    """Stop once the whole solve has taken `seconds`."""

    seconds: float = attrs.field(validator=validators.number(closed=True))

    status: ClassVar[Status] = Status.MAX_TIME

    def holds(self, progress: Progress) -> Array:
        return progress.everywhere(progress.seconds >= self.seconds)


@attrs.frozen(eq=False)
class StopWhen(StoppingRule):
    """Stop where `condition(progress)` is true, for each problem or for all."""

    condition: Callable[[Progress], Any] = attrs.field(
        validator=attrs.validators.is_callable()
    )

    def holds(self, progress: Progress) -> Array:
        stalled = progress.stalled
        verdict = namespace(stalled).asarray(
            self.condition(progress), dtype=stalled.dtype
        )
        return progress.everywhere(False) | verdict


def with_defaults(rule: StoppingRule | None) -> StoppingRule:
    """Add the default gradient test and iteration limit, unless `rule` has its own."""
    if rule is None:
        return GradientTolerance() | MaxIterations()
    validators.check_part("stopping", rule, StoppingRule)
    for kind in (GradientTolerance, MaxIterations):
        if not rule.includes(kind):
            rule = rule | kind()
    return rule

"""When the work on a problem ends."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar

import attrs

from manifoldkit import validators
from manifoldkit.arrays import (
    Array,
    any_true,
    filled,
    namespace,
    select,
)
from manifoldkit.convergence import converged
from manifoldkit.progress import Progress
from manifoldkit.status import Status


class StoppingRule(abc.ABC):
    """Decides which problems are finished. Rules combine with `|` and `&`.

    Attributes:
        status: What a problem that this rule stopped reports.
    """

    status: ClassVar[Status] = Status.STOPPED

    def needs_values(self) -> bool:
        """Tell whether the rule needs true values, or can do with estimated ones."""
        return type(self) not in (GradientTolerance, MaxIterations)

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
        second_holds = self.second.holds(progress)
        if not any_true(second_holds):
            return first
        preferred = (first <= second) | ~second_holds
        return select(self.first.holds(progress) & preferred, first, second)

    def needs_values(self) -> bool:
        return self.first.needs_values() or self.second.needs_values()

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
            never decide. By default 1e-7, or 1.2e-5 in single precision. A gradient
            that is mere rounding passes too.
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
        if self.absolute is not None:
            return progress.gradient_norm <= self.absolute
        if self.relative is not None:
            return converged(progress, self.relative)
        return converged(progress, max(1e-7, 100 * progress.problem.epsilon))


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
        change = abs(progress.point.value - progress.previous_value)
        change = progress.problem.in_user_units(change)
        return change <= self.absolute + self.relative * abs(progress.value)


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

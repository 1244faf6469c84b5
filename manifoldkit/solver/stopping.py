"""When the work on a problem ends."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar

import attrs

from manifoldkit._support import validators
from manifoldkit.arrays import (
    Array,
    any_true,
    filled,
    namespace,
    select,
)
from manifoldkit.result import Status
from manifoldkit.solver.progress import Progress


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

    def rules(self) -> tuple["StoppingRule", ...]:
        """Return the simple rules that this one is made of."""
        return (self,)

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

    def rules(self) -> tuple[StoppingRule, ...]:
        return self.first.rules() + self.second.rules()


class _Either(_Pair):
    def holds(self, progress: Progress) -> Array:
        return self.first.holds(progress) | self.second.holds(progress)


class _Both(_Pair):
    def holds(self, progress: Progress) -> Array:
        return self.first.holds(progress) & self.second.holds(progress)


_tolerance = attrs.validators.optional(validators.number(closed=True))


@attrs.frozen(eq=False)
class GradientTolerance(StoppingRule):
    """Stop, as converged, where the gradient is small and no point nearby is better.

    Attributes:
        relative: The gradient's share of the problem's `gradient_scale`, so that units
            never decide. By default 1e-7, or 1.2e-5 in single precision.
        absolute: A bound on the gradient norm itself, which is then the only test.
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
        return progress.converged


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
        change = change / abs(progress.problem.factor)
        return change <= self.absolute + self.relative * abs(progress.value)


@attrs.frozen(eq=False)
class MaxIterations(StoppingRule):
    """Stop after `iterations` steps."""

    iterations: int = attrs.field(default=10_000, validator=validators.count(0))

    status: ClassVar[Status] = Status.MAX_ITERATIONS

    def holds(self, progress: Progress) -> Array:
        return progress.everywhere(False) | (progress.iteration >= self.iterations)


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
        model = progress.converged
        verdict = namespace(model).asarray(
            self.condition(progress), dtype=model.dtype, device=model.device
        )
        return progress.everywhere(False) | verdict


_USUAL = GradientTolerance() | MaxIterations()


def relative_tolerance(rule: StoppingRule | None, epsilon: float) -> float:
    """Return a rule's least relative tolerance, or 0 if it has only an absolute one."""
    usual = max(1e-7, 100 * epsilon)
    tolerances = [
        usual if simple.relative is None else simple.relative
        for simple in (rule or _USUAL).rules()
        if isinstance(simple, GradientTolerance) and simple.absolute is None
    ]
    return min(tolerances, default=0.0)


def with_defaults(
    rule: StoppingRule | None, defaults: StoppingRule = _USUAL
) -> StoppingRule:
    """Add each of the `defaults`, unless `rule` has its own of that kind."""
    if rule is None:
        return defaults
    validators.check_part("stopping", rule, StoppingRule)
    own = rule.rules()
    for default in defaults.rules():
        if not any(isinstance(mine, type(default)) for mine in own):
            rule = rule | default
    return rule

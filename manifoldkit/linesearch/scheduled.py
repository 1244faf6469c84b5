"""The rule that follows a schedule."""

from collections.abc import Callable
from typing import ClassVar

import attrs

from manifoldkit._support.validators import check_number
from manifoldkit.arrays import Array, Tree, filled
from manifoldkit.linesearch.line import Line
from manifoldkit.linesearch.rule import StepsizeRule


@attrs.frozen(eq=False)
class ScheduledStep(StepsizeRule):
    """Go `function(k)` times the direction in step k = 0, 1, …, whatever the value does."""

    function: Callable[[int], float] = attrs.field(
        validator=attrs.validators.is_callable()
    )

    searches: ClassVar[bool] = False

    def choose(self, line: Line, memory: Tree) -> tuple[Array, Tree]:
        count = memory or 0
        step = float(self.function(count))
        check_number(f"step {count} of the schedule", step, closed=True)
        return filled(line.value, step), count + 1

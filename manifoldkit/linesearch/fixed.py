"""The rule that does not search."""

from typing import ClassVar

import attrs

from manifoldkit._support import validators
from manifoldkit.arrays import Array, Tree, filled, select
from manifoldkit.linesearch.line import Line
from manifoldkit.linesearch.rule import StepsizeRule


@attrs.frozen(eq=False)
class FixedStep(StepsizeRule):
    """Always go `step` times the direction, whether or not the value falls.

    Only a step that gains what the slopes say it loses is refused: the gradient's sign
    is wrong, and the steps would lead to the opposite extreme.
    """

    step: float = attrs.field(default=0.1, validator=validators.number())

    searches: ClassVar[bool] = False

    def choose(self, line: Line, memory: Tree) -> tuple[Array, Tree]:
        t = filled(line.value, self.step)
        value, slope = line(t)
        fall = -0.5 * t * (line.slope + slope)
        mirrored = (fall > line.noise) & (abs(value - line.value - fall) < 0.1 * fall)
        return select(mirrored & (slope < 0), filled(t, 0), t), None

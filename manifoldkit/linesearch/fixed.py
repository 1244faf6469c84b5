"""The rule that does not search."""

import attrs

from manifoldkit import validators
from manifoldkit.arrays import Array, Tree, filled
from manifoldkit.linesearch.base import Line, StepsizeRule


@attrs.frozen(eq=False)
class FixedStep(StepsizeRule):
    """Always go `step` times the direction, whether or not the value falls."""

    step: float = attrs.field(default=0.1, validator=validators.number())

    def choose(self, line: Line, memory: Tree) -> tuple[Array, Tree]:
        return filled(line.value, self.step), None

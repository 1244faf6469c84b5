"""The default step-size rule."""

import attrs

from manifoldkit._support import validators
from manifoldkit.arrays import Array, Tree
from manifoldkit.linesearch.bracket import find_flat_point
from manifoldkit.linesearch.line import Line
from manifoldkit.linesearch.rule import StepsizeRule


@attrs.frozen(eq=False)
class Wolfe(StepsizeRule):
    """Find a step that lowers the value and flattens the slope (strong Wolfe).

    Attributes:
        decrease: The share of the linearly predicted decrease that a step must reach.
        curvature: The share of the first slope that may remain. By default the
            direction decides: 0.9 for L-BFGS, 0.1 for conjugate gradients.
        max_trials: The most evaluations in one search.
    """

    decrease: float = attrs.field(default=1e-4, validator=validators.number(0, 0.5))
    curvature: float | None = attrs.field(
        default=None, validator=attrs.validators.optional(validators.number(0, 1))
    )
    max_trials: int = attrs.field(default=40, validator=validators.count())

    def choose(self, line: Line, memory: Tree) -> tuple[Array, Tree]:
        t = find_flat_point(
            line,
            line,
            line.initial_step,
            decrease=self.decrease,
            flatness=self.curvature or line.accuracy,
            max_trials=self.max_trials,
        )
        return t, None

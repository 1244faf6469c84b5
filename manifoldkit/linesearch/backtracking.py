"""Rules that guess a step, and shrink it until the value falls."""

import attrs

from manifoldkit._support import validators
from manifoldkit.arrays import Array, Tree, all_true, filled, select, smaller
from manifoldkit.linesearch.line import Line
from manifoldkit.linesearch.rule import StepsizeRule


@attrs.frozen(eq=False)
class Backtracking(StepsizeRule):
    """Shrink each step until it lowers the value sufficiently (Armijo's rule).

    Attributes:
        decrease: The share of the linearly predicted decrease that a step must reach.
        shrink: The factor between one trial and the next.
        max_trials: The most evaluations in one search.
    """

    decrease: float = attrs.field(default=1e-4, validator=validators.number(0, 1))
    shrink: float = attrs.field(default=0.5, validator=validators.number(0, 1))
    max_trials: int = attrs.field(default=50, validator=validators.count())

    def choose(self, line: Line, memory: Tree) -> tuple[Array, Tree]:
        stretch = filled(line.value, 1) if memory is None else memory
        t, _, slope = self._shrink(line, stretch * line.initial_step, line.value)
        # After a step that fell well short, start further out, or steps could not grow.
        return t, select(slope < 0.5 * line.slope, filled(t, 2), filled(t, 1))

    def _shrink(self, line: Line, t: Array, above: Array) -> tuple[Array, Array, Array]:
        for _ in range(self.max_trials):
            value, slope = line(t)
            accepted = line.improves(t, value, slope, self.decrease, above)
            if all_true(accepted):
                break
            t = select(accepted, t, self.shrink * t)
        at_start = filled(t, 0), line.value, line.slope
        return select(accepted, (t, value, slope), at_start)


@attrs.frozen(eq=False)
class BarzilaiBorwein(Backtracking):
    """Take the step that would have been best on the previous line.

    The value may rise, but a step is shrunk until it ends below a running mean of past
    values (Zhang and Hager, 2004). The settings are those of `Backtracking`.
    """

    def choose(self, line: Line, memory: Tree) -> tuple[Array, Tree]:
        guess, mean = (line.initial_step, line.value) if memory is None else memory
        guess = select(guess > 0, guess, line.initial_step)
        # A retraction flattens far out, where the guesses would grow without end.
        guess = smaller(guess, line.greatest_step)
        t, value, slope = self._shrink(line, guess, mean)
        secant = t * line.slope / (line.slope - slope)
        guess = select(slope > line.slope, smaller(secant, 1e4 * t), 2 * t)
        return t, (guess, mean + 0.15 * (value - mean))

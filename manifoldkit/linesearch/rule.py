"""The interface of the rules that decide how far to go."""

import abc
from typing import ClassVar

from manifoldkit.arrays import Array, Tree
from manifoldkit.linesearch.line import Line


class StepsizeRule(abc.ABC):
    """Decides how far each problem goes along its line.

    Attributes:
        searches: It compares values along the line, so these must be exact, and the
            direction must lead downhill. If not, it may be used with minibatches.
    """

    searches: ClassVar[bool] = True

    @abc.abstractmethod
    def choose(self, line: Line, memory: Tree) -> tuple[Array, Tree]:
        """Return each problem's step, 0 where none improves it, and the next memory.

        `memory` is None at first, then what the last call returned: nested tuples of
        arrays with the batch axes first.
        """

"""The interfaces of the parts that lead from one point to the next."""

import abc
from typing import ClassVar, NamedTuple

from manifoldkit.arrays import Array, Tree
from manifoldkit.problem import Point, Problem


class Stepper(abc.ABC):
    """Takes one step for each problem of a batch.

    Attributes:
        finish: Whether second-order steps take over where it stalls or crawls.
    """

    finish: bool = False

    @abc.abstractmethod
    def step(
        self, problem: Problem, point: Point, memory: Tree
    ) -> tuple[Point, Tree, Array]:
        """Return the next point, the next memory, and which problems cannot go on.

        `memory` is None at first, then what the last call returned: nested tuples of
        arrays with the batch axes first. A point whose value and gradient are only
        estimates says so by a `gradient_norm` of NaN, and is not judged.
        """

    def _opening(self, problem: Problem) -> Problem:
        """Return the problem, or a cheaper one on which to estimate the start."""
        return problem

    def _remaining(self, memory: Tree) -> Array | None:
        """Return the share of the way that its own model has left, if it has one.

        The tolerance is then held against that, and not against the gradient.
        """
        return None


class Move(NamedTuple):
    """A step along a line.

    Attributes:
        start: The point that was left.
        end: The point that was reached.
        t: The step; 0 where the search failed, which tells a direction to start afresh.
        velocity: The direction, carried to `end`.
    """

    start: Point
    end: Point
    t: Array
    velocity: Array


class Direction(abc.ABC):
    """Decides which way each problem goes.

    Attributes:
        unit_step: The direction's length is its guess at the step.
        accuracy: The share of the slope that a line search may leave.
    """

    unit_step: ClassVar[bool] = False
    accuracy: ClassVar[float] = 0.5

    @abc.abstractmethod
    def choose(
        self, problem: Problem, point: Point, memory: Tree
    ) -> tuple[Array, Tree]:
        """Return a tangent along which `point.value` falls, and the next memory."""

    def learn(self, problem: Problem, move: Move, memory: Tree) -> Tree:
        """Return the memory after a step along the chosen direction."""
        return memory

"""What the methods for the least norm need to know about a norm and its measurements."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from manifoldkit.recovery.linear_maps import LinearMap
from manifoldkit.recovery.orthogonal_rows import OrthogonalRows
from manifoldkit.recovery.subproblem import Subproblem
from manifoldkit.recovery.vectors import Array

if TYPE_CHECKING:
    from manifoldkit.recovery.certificate import Constraint

Frame = tuple[Array, ...]


class Iterate(NamedTuple):
    """A point x, with A(x).

    Attributes:
        values: The entries of a vector, or the singular values of a matrix.
        image: A(x).
        frame: The left and right singular vectors of a matrix.
    """

    values: Array
    image: Array
    frame: Frame = ()

    @property
    def norm(self) -> float:
        return float(np.abs(self.values).sum())

    def times(self, scale: float) -> "Iterate":
        return Iterate(scale * self.values, scale * self.image, self.frame)

    def dense(self) -> Array:
        """Return x as a vector or a matrix."""
        if not self.frame:
            return self.values
        return (self.frame[0] * self.values) @ self.frame[1].conj().T


class Shrunk(NamedTuple):
    """A proximal point: x flattened, and its values and frame as in `Iterate`."""

    x: Array
    values: Array
    frame: Frame = ()


class Survey(NamedTuple):
    """‖A*(w)‖°, and what the model learnt from A*(w) about where to go next."""

    dual_norm: float
    findings: Any


class Candidate(NamedTuple):
    """A point with a dual vector w.

    Attributes:
        dual_norm: At least ‖A*(w)‖° if `proven`, and otherwise an estimate of it.
        stuck: Whether the method that offers it has stopped making headway.
    """

    point: Iterate
    w: Array
    dual_norm: float
    proven: bool = True
    stuck: bool = False


# Counts a step, given a function that builds its point. True asks the method to stop.
Step = Callable[[Callable[[], Iterate]], bool]


class Model(ABC):
    """A norm, and the measurements of its points.

    Attributes:
        map: The operator, or None if it only picks entries.
        confined: Whether x must lie in a cone, which may hold no solution.
        shrink_work: The operations of `shrink`, where they outweigh all else.
    """

    map: LinearMap | None
    confined = False
    shrink_work = 0

    @abstractmethod
    def zero(self) -> Iterate:
        """Return the point zero."""

    @abstractmethod
    def survey(self, point: Iterate, w: Array, level: float, proof: bool) -> Survey:
        """Examine A*(w). Only with `proof` must the dual norm be an upper bound."""

    @abstractmethod
    def improve(
        self,
        point: Iterate,
        survey: Survey,
        problem: Subproblem,
        accuracy: float,
        step: Step,
    ) -> tuple[Iterate, bool]:
        """Solve the subproblem until the subgradient is right to `accuracy`.

        Also tell whether the iterations ran out first.
        """

    @abstractmethod
    def shrink(self, z: Array, threshold: Any) -> Shrunk:
        """Minimise threshold · ‖x‖ + ‖x − z‖₂² / 2, for a flattened z."""

    @abstractmethod
    def candidate(self, shrunk: Shrunk, w: Array) -> Candidate:
        """Measure a proximal point, and compute ‖A*(w)‖° exactly."""

    @abstractmethod
    def freedom(self, point: Iterate) -> int:
        """Count the free numbers in a point of this support or rank."""

    @abstractmethod
    def rows_for_splitting(self, point: Iterate, stuck: bool) -> OrthogonalRows | None:
        """Return the operator with orthogonal rows, if splitting should take over."""

    def last_resort(self, constraint: "Constraint", step: Step) -> list[Candidate]:
        """Solve by a slow but sure method, if the model has one."""
        return []

"""The ℓ1 problem on the hypersphere, as parts for the solver."""

import attrs
import numpy as np

from manifoldkit.arrays import Array, Tree, filled, ratio
from manifoldkit.criteria import Criterion, Evaluation
from manifoldkit.linesearch import Line, StepsizeRule
from manifoldkit.manifolds import RealHypersphere
from manifoldkit.solver import GradientTolerance, MaxIterations, Solver
from manifoldkit.steppers import RetractionStepper, SteepestDirection

# Only the order of the largest entries is used afterwards, so a short run will do.
STEPS, FIRST_LENGTH, LAST_LENGTH = 50, 0.5, 0.01


@attrs.frozen(eq=False)
class SumOfMagnitudes(Criterion):
    """‖Nq‖₁ for one matrix N that all starts share, with the subgradient Nᵀ sign(Nq)."""

    basis: np.ndarray

    def evaluate(self, x: Array) -> Evaluation:
        w = x @ self.basis.T
        signs = np.sign(w)
        return Evaluation(np.vecdot(w, signs), signs @ self.basis)


@attrs.frozen(eq=False)
class ShrinkingLength(StepsizeRule):
    """Cover the distance `first`, then `decay` times the last one, whatever the value.

    A line search would halt at the first kink of a criterion that is not smooth.
    """

    first: float
    decay: float

    def choose(self, line: Line, memory: Tree) -> tuple[Array, Tree]:
        length = filled(line.value, self.first) if memory is None else memory
        return ratio(length, line.speed), self.decay * length


def descend(null: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return the unit row Nq near a local minimum of ‖Nq‖₁, for each start q."""
    decay = (LAST_LENGTH / FIRST_LENGTH) ** (1 / STEPS)
    solver = Solver(
        RetractionStepper(SteepestDirection(), ShrinkingLength(FIRST_LENGTH, decay)),
        MaxIterations(STEPS) | GradientTolerance(absolute=1e-5),
    )
    criterion = SumOfMagnitudes(np.asfortranarray(null, np.float32))
    sphere = RealHypersphere(null.shape[1])
    result = solver.minimize(criterion, sphere, starts.astype(np.float32), n_jobs=1)
    return result.x @ criterion.basis.T

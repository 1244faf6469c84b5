"""A nuclear-norm subproblem as a criterion on the hypersphere.

With X = L·Rᴴ and x = [L; R], the least ‖x‖²/2 is ‖X‖_*. So a hypersphere of width k maps
onto the matrices of rank at most k in a ball of the nuclear norm.
"""

import math
from typing import Any, NamedTuple

import attrs
import numpy as np

from manifoldkit.arrays import Tree
from manifoldkit.criteria import Criterion, Evaluation
from manifoldkit.recovery.measurements import FactorProducts, Measurements
from manifoldkit.recovery.spectrum import adjoint_product, hermitian_product
from manifoldkit.recovery.subproblem import Subproblem
from manifoldkit.recovery.vectors import Array
from manifoldkit.solver import Progress


class _Shared(NamedTuple):
    # The singular values, if the columns are orthogonal, over the level.
    stiffness: Array
    scale: float
    # The largest gradient of a column that matters, relative to that column.
    error: float


@attrs.frozen(eq=False)
class FactoredFit(Criterion):
    """The subproblem's value at the best multiple of L·Rᴴ.

    Attributes:
        accuracy: How nearly G = A*(residual) / level must map each right singular
            vector of X to its left one, and back.
        soft: Columns [u; v]/√2, for the leading singular pairs of a recent G.
        bends: One minus their singular values, or zero.
    """

    products: FactorProducts
    measurements: Measurements
    problem: Subproblem
    accuracy: float
    soft: Array
    bends: Array

    def evaluate(self, x: Array) -> Evaluation:
        sizes = np.vecdot(x.T, x.T).real
        image = self._image(x)
        best = self.problem.best_multiple(image, float(sizes.sum()) / 2)
        gap = x - self._pull(self.products.adjoint(best.residual), x) / best.level
        errors = np.vecdot(gap.T, gap.T).real / (sizes + self.accuracy * best.level)
        stiffness = sizes * (best.scale / (2 * best.level))
        shared = _Shared(stiffness, best.scale or 1.0, math.sqrt(errors.max()))
        return Evaluation(np.float64(best.value), best.scale * gap, shared)

    def _image(self, x: Array) -> Array:
        rows = self.measurements.shape[0]
        return self.products.apply(x[:rows], x[rows:])

    def _pull(self, back: Any, x: Array) -> Array:
        rows = self.measurements.shape[0]
        return np.concatenate([back @ x[rows:], adjoint_product(back, x[:rows])])

    def preconditioner(self, x: Array, shared: Tree = None) -> Tree:
        """Invert a model of the Hessian: the data's stiffness plus the norm's bend.

        Along [u; v] the bend is 1 − σ, which is about one in general. It vanishes along
        the soft pairs, and there a small column would otherwise barely move.
        """
        stiffness, scale, error = shared
        mean = self.measurements.mean_curvature * stiffness
        usual = (0.6 / scale) / (self.measurements.curvature * stiffness + 0.8)
        soft = (0.5 / scale) / (self.bends[:, None] + (mean + (error + 0.02)))
        return usual, np.maximum(soft - (0.6 / scale) / (mean + 0.8), 0)

    def precondition(self, x: Array, v: Array, preconditioner: Tree) -> Array:
        usual, extra = preconditioner
        return v * usual + self.soft @ (extra * adjoint_product(self.soft, v))

    def gradient_scale(self, x: Array, value: Array) -> Array:
        return np.sqrt(2 * value)

    def solved(self, progress: Progress) -> bool:
        """Tell whether the accuracy is met."""
        return progress.point.shared.error <= self.accuracy


class SemidefiniteFit(FactoredFit):
    """The same on the factors with L = R, for which X is positive semidefinite."""

    def _pull(self, back: Any, x: Array) -> Array:
        pull = hermitian_product(back, x[: self.measurements.shape[0]])
        return np.concatenate([pull, pull])

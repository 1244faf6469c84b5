"""A nuclear-norm subproblem as a criterion on the hypersphere.

With X = L·Rᴴ and x = [L; R], the least ‖x‖²/2 is ‖X‖_*. So a hypersphere of width k maps
onto the matrices of rank at most k in a ball of the nuclear norm.
"""

import attrs
import numpy as np

from manifoldkit.arrays import Tree
from manifoldkit.criteria import Criterion, Evaluation
from manifoldkit.recovery.arrays import Array
from manifoldkit.recovery.measurements import FactorProducts, Measurements
from manifoldkit.recovery.spectrum import adjoint_product
from manifoldkit.recovery.subproblem import Subproblem
from manifoldkit.stopping import Progress


@attrs.frozen(eq=False)
class FactoredFit(Criterion):
    """The subproblem's value at the best multiple of L·Rᴴ.

    Attributes:
        accuracy: How nearly G = A*(residual) / level must map each right singular
            vector of X to its left one, and back.
    """

    products: FactorProducts
    measurements: Measurements
    problem: Subproblem
    accuracy: float

    def evaluate(self, x: Array) -> Evaluation:
        rows = self.measurements.shape[0]
        left, right = x[:rows], x[rows:]
        sizes = np.vecdot(x, x, axis=0).real / 2
        image = self.products.apply(left, right)
        best = self.problem.best_multiple(image, float(sizes.sum()))
        back = self.products.adjoint(best.residual)
        pull = np.concatenate([back @ right, adjoint_product(back, left)])
        gradient = best.scale * x - (best.scale / best.level) * pull
        shared = best.scale * sizes, best.scale, best.level
        return Evaluation(np.float64(best.value), gradient, shared)

    def preconditioner(self, x: Array, shared: Tree = None) -> Tree:
        # A column is as stiff as its singular value, plus the bend of the norm itself.
        values, scale, level = shared
        stiffness = self.measurements.curvature * values + 0.5 * level
        return (0.55 * level / (scale or 1)) / stiffness

    def precondition(self, x: Array, v: Array, preconditioner: Tree) -> Array:
        return v * preconditioner

    def gradient_scale(self, x: Array, value: Array) -> Array:
        return np.sqrt(2 * value)

    def solved(self, progress: Progress) -> bool:
        """Tell whether every column that matters meets the accuracy."""
        gradient = progress.point.gradient
        values, scale, level = progress.point.shared
        errors = np.vecdot(gradient, gradient, axis=0).real
        allowed = 2 * scale * self.accuracy**2 * (values + self.accuracy * level)
        return progress.iteration > 0 and bool((errors <= allowed).all())

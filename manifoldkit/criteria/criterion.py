"""The interface of what is optimised."""

import abc
import sys
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from manifoldkit.arrays import Array, Tree
from manifoldkit.manifolds.manifold import Manifold

Restriction: TypeAlias = Callable[[Array], tuple[Array, Array]]


class Evaluation(NamedTuple):
    """A criterion at a point.

    Attributes:
        value: One real number for each problem.
        gradient: The Euclidean gradient g, with f(x + y) ≈ f(x) + Re tr(gᴴy).
        shared: Work worth keeping, as nested tuples of arrays with the batch axes
            first. It is handed back to the methods that are called at the same point.
    """

    value: Array
    gradient: Array
    shared: Tree = None


class _Constructor:
    """Shows a function of the package, whose module needs `Criterion`, as its member."""

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, *_: object) -> "Callable[..., Criterion]":
        return getattr(sys.modules["manifoldkit"], self._name)


class Criterion(abc.ABC):
    """A real function of points, with its gradient.

    A subclass writes `evaluate`, and declares its per-problem data with `batched`. The
    other methods are optional, and make solving faster or surer.
    `from_functions`, `from_residuals` and `from_samples` make one of plain functions.
    """

    from_functions = _Constructor()
    from_residuals = _Constructor()
    from_samples = _Constructor()

    @abc.abstractmethod
    def evaluate(self, x: Array) -> Evaluation:
        """Return the value and the Euclidean gradient at the points `x`."""

    def value(self, x: Array) -> Array:
        """Return the value alone."""
        return self.evaluate(x)[0]

    def hessian(self, x: Array, v: Array, shared: Tree = None) -> Array:
        """Return the Euclidean Hessian times `v`. Without it, gradients are differenced."""
        raise NotImplementedError(f"{type(self).__name__} has no Hessian")

    def restrict(self, x: Array, u: Array, shared: Tree = None) -> Restriction:
        """Return a cheap function from θ to f(x cos θ + u sin θ) and its θ-derivative.

        θ has the shape `(*grid, *batch)`.
        """
        raise NotImplementedError(f"{type(self).__name__} has no restriction")

    def preconditioner(self, x: Array, shared: Tree = None) -> Tree:
        """Return the arrays that `precondition` needs near `x`; by default, `shared`."""
        return shared

    def precondition(self, x: Array, v: Array, preconditioner: Tree) -> Array:
        """Apply a positive definite approximation of the inverse Hessian's magnitude.

        `v` may be slightly off the tangent space, and the solver projects the result.
        """
        raise NotImplementedError(f"{type(self).__name__} has no preconditioner")

    def start(self, manifold: Manifold, maximize: bool) -> Array:
        """Return the best start for each problem. Without it, the start is random."""
        raise NotImplementedError(f"{type(self).__name__} has no start")

    def further_starts(
        self, manifold: Manifold, maximize: bool, x: Array, value: Array
    ) -> tuple[Array, Array] | None:
        """Return starts that might beat the outcome `x`, `value` of `start`, or None.

        The pair holds, for each start, its problem's position in the flat batch (0 for
        a single problem) and the point. The solver returns the best outcome.
        """
        return None

    def faults(self, manifold: Manifold) -> Array | None:
        """Return each problem's failing `Status` code, 0 if it is sound, or None."""
        return None

    def upper_bound(self, manifold: Manifold) -> Array | None:
        """Return a bound on each problem's global maximum, if one is known."""
        return None

    def gradient_scale(self, x: Array, value: Array) -> Array | None:
        """Return the size of a gradient far from any optimum, if theory gives one.

        It vouches that a gradient which is small beside it marks an optimum. Without
        it, the solver measures a scale, and checks each point that passes.
        """
        return None

    def rounding(self, x: Array, shared: Tree = None) -> Array:
        """Return the value's error, for a criterion that loses many digits.

        Below it, searches trust slopes rather than values. With a preconditioner, a
        point has converged once the gain that remains is well below it.
        """
        raise NotImplementedError(f"{type(self).__name__} has no stated rounding")

    def bind(self, manifold: Manifold) -> "tuple[Criterion, Manifold]":
        """Check the fit to `manifold`, and return the pair that the solver works on.

        This is the place for set-up work, such as a factorisation.
        """
        return self, manifold

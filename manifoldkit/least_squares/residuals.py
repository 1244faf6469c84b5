"""The criterion that is a sum of squares."""

from typing import Any, ClassVar, NamedTuple, Self

import attrs
import numpy as np

from manifoldkit._support.batching import nested, replace
from manifoldkit._support.libraries import fed
from manifoldkit.arrays import (
    Array,
    Components,
    Tree,
    convert_like,
    copied,
    namespace,
    real_inner,
)
from manifoldkit.criteria.array_function import (
    ArrayFunction,
    array_function,
    evened,
    row_packing,
)
from manifoldkit.criteria.criterion import Criterion, Evaluation
from manifoldkit.criteria.function_criterion import Function
from manifoldkit.criteria.hooks import TunedCriterion
from manifoldkit.least_squares import jacobians
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.traits import traits_of
from manifoldkit.steppers.stepper import Stepper

# Products with random signs, which put each column's length within a small factor.
PROBES = 8


def from_residuals(
    residuals: Function,
    jacobian: Function | tuple[Function, Function] | None = None,
    *,
    data: Any = (),
    core_ndim: int | tuple[int, ...] | None = None,
    vectorized: bool = False,
    autodiff: str | None = None,
) -> Criterion:
    """Make the criterion Σ|r|², whose default stepper is `LevenbergMarquardtStepper`.

    Args:
        residuals: `residuals(x, *data)` is a real or complex array r, of m entries.
        jacobian: `jacobian(x, *data)` is the J with r(x + v) ≈ r(x) + Jv, of the shape
            `(m, *point)`, or on a `Product` a tuple of those. It may also be a sparse
            matrix or a `LinearOperator`, with a column for each entry of the point. For
            real residuals of a complex point, each row is that residual's gradient.
            Or give a pair of functions: `(x, v, *data)` to the derivative of r along v,
            and `(x, w, *data)` to the gradient of Re⟨w, r⟩.
        data: An array, or a tuple of them, that differs from problem to problem.
        core_ndim: How many axes one problem's data has: a number, or one for each array.
        vectorized: The functions take many problems at once, along the first axis.
        autodiff: "autograd", "torch" or "jax": the library in which `residuals` is
            written, and which then replaces `jacobian`.
    """
    if (jacobian is None) == (autodiff is None):
        raise TypeError(
            "give residuals and jacobian, or residuals and "
            "autodiff='autograd', 'torch' or 'jax'"
        )
    if not callable(residuals):
        raise TypeError(f"residuals must be a function, not {type(residuals).__name__}")
    products: Any = None, None
    if isinstance(jacobian, tuple) and [*map(callable, jacobian)] == [True, True]:
        jacobian, products = None, jacobian
    elif not (jacobian is None or callable(jacobian)):
        raise TypeError(
            "jacobian must be a function or a pair of functions, "
            f"not {type(jacobian).__name__}"
        )
    options = data, core_ndim, vectorized, autodiff
    function = array_function("residuals", residuals, products, *options)
    return SumOfSquares(function, jacobian)


class Linearization(NamedTuple):
    """The shared work of a sum of squares.

    Attributes:
        residuals: As the user's function returned them.
        row: The same as real numbers.
        matrix: The Jacobian from real rows to real rows, if it was given whole.
        operator: The user's sparse matrix or operator, if any; in a batch, one each.
    """

    residuals: Array
    row: Array
    matrix: Array | None = None
    operator: Any = None


@attrs.frozen(eq=False, slots=False)
class SumOfSquares(TunedCriterion):
    """What `Criterion.from_residuals` makes."""

    function: ArrayFunction = nested()
    jacobian: Any = None
    flat: bool = False

    preconditioner_lifetime: ClassVar[int] = 10
    curvature_memory: ClassVar[int] = 8
    thread_safe: ClassVar[bool] = False

    def bind(self, manifold: Manifold) -> tuple[Criterion, Manifold]:
        function, flat = self.function.bind(manifold), traits_of(manifold).flat
        return replace(self, function=function, flat=flat), manifold

    def withheld(self) -> tuple[str, ...]:
        return () if self.flat else ("precondition",)

    def stepper(self, given: Stepper | None, seed: int) -> Stepper:
        from manifoldkit.least_squares import LevenbergMarquardtStepper

        return given or LevenbergMarquardtStepper()

    def evaluate(self, x: Array) -> Evaluation:
        function, ndim = self.function, len(self.function.batch(x))
        if self.jacobian is None:
            r, jacobian = function.values(x), None
        else:
            r, jacobian = function.call("both", self._both, x)
        row = row_packing(r, ndim).pack(r)
        if not row.shape[-1]:
            raise ValueError("the residuals have no entries")
        if jacobian is None or jacobians.is_operator(jacobian):
            shared = Linearization(r, row, operator=jacobian)
            gradient = self.pull_back(x, shared, 2 * r)
        else:
            packing = row_packing(x, ndim)
            matrix = jacobians.real_matrix(jacobian, r, x, packing)
            shared = Linearization(r, row, matrix)
            gradient = packing.unpack(2 * jacobians.transposed_product(matrix, row))
        return Evaluation(real_inner(row, row, 1), gradient, shared)

    def value(self, x: Array) -> Array:
        r = self.function.values(x)
        return real_inner(r, r, r.ndim - len(self.function.batch(x)))

    def preconditioner(self, x: Array, shared: Tree = None) -> Tree:
        """Return about the inverse of the diagonal of 2JᴴJ, which evens out the units."""
        xp, row, squares = namespace(x), shared.row, 0.0
        images, points = (row_packing(a, row.ndim - 1) for a in (shared.residuals, x))
        for signs in np.random.default_rng(0).choice(
            [-1.0, 1], (PROBES, row.shape[-1])
        ):
            w = images.unpack(xp.zeros_like(row) + convert_like(signs, row))
            squares = squares + points.pack(self.pull_back(x, shared, w)) ** 2
        return PROBES / (2 * evened(squares, 16))

    def precondition(self, x: Array, v: Array, preconditioner: Tree) -> Array:
        packing = row_packing(v, preconditioner.ndim - 1)
        return packing.unpack(preconditioner * packing.pack(v))

    def images(self, x: Array, shared: Linearization, vectors: list[Array]) -> Array:
        """Return the real matrix whose columns are Jv, for the ambient `vectors` v."""
        xp, ndim = namespace(x), shared.row.ndim - 1
        if shared.matrix is not None:
            rows = [*map(row_packing(x, ndim).pack, vectors)]
            return shared.matrix @ xp.stack(rows, axis=-1)
        r, given = shared.residuals, Components(vectors)
        if shared.operator is None:
            images = self.function.push_forward(x, r, given)
        else:
            inputs = x, r, given, shared.operator
            images = self.function.call(f"push {len(given)}", jacobians.push, *inputs)
        return xp.stack([*map(row_packing(r, ndim).pack, images)], axis=-1)

    def pull_back(self, x: Array, shared: Linearization, w: Array) -> Array:
        """Return the Euclidean gradient of Re⟨w, r⟩, for w shaped like the residuals."""
        if shared.matrix is not None:
            ndim = shared.row.ndim - 1
            row = jacobians.transposed_product(
                shared.matrix, row_packing(w, ndim).pack(w)
            )
            return row_packing(x, ndim).unpack(row)
        if shared.operator is None:
            return self.function.pull_back(x, w)
        return self.function.call("pull", jacobians.pull, x, w, shared.operator)

    def _fed_through(self, convert: Function) -> Self:
        function = self.function._fed_through(convert)
        return replace(self, function=function, jacobian=fed(self.jacobian, convert))

    def _both(self, x: Array, *data: Array) -> tuple[Array, Tree]:
        r = self.function.own_values(x, *data)
        answer = self.jacobian(copied(x), *data)
        return r, jacobians.checked(answer, r, x, int(self.function.vectorized))

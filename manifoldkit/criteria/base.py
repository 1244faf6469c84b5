"""The interface of what is optimised."""

import abc
import copy
import math
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import attrs
import numpy as np

from manifoldkit.arrays import (
    Array,
    Shape,
    Tree,
    is_array,
    namespace,
    take,
)
from manifoldkit.manifolds.base import Manifold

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


def batched(core_ndim: int, **options: Any) -> Any:
    """Declare an attrs field whose axes before the last `core_ndim` are batch axes.

    The solver slices such fields as problems finish. `options` go to `attrs.field`.
    """
    return attrs.field(metadata={"core_ndim": core_ndim}, **options)


@cache
def _batched_fields(kind: type) -> dict[str, int]:
    fields = attrs.fields(kind) if attrs.has(kind) else ()
    return {
        f.name: f.metadata["core_ndim"] for f in fields if "core_ndim" in f.metadata
    }


class Criterion(abc.ABC):
    """A real function of points, with its gradient.

    A subclass writes `evaluate`, and declares its per-problem data with `batched`. The
    other methods are optional, and make solving faster or surer.

    Attributes:
        preconditioner_lifetime: The steps for which one `preconditioner` serves.
        curvature_memory: The past steps from which it pays to estimate the curvature
            that the preconditioner misses. The better that is, the fewer.
        riemannian: The gradient and the Hessian are Riemannian already.
        thread_safe: Several threads may evaluate it at once. If not, a batch is spread
            over cores only when `n_jobs` asks for it.
    """

    preconditioner_lifetime: ClassVar[int] = 1
    curvature_memory: ClassVar[int] = 4
    thread_safe: ClassVar[bool] = True
    riemannian: bool = False

    @abc.abstractmethod
    def evaluate(self, x: Array) -> Evaluation:
        """Return the value and the Euclidean gradient at the points `x`."""

    @staticmethod
    def from_functions(*args: Any, **options: Any) -> "Criterion":
        """Make a criterion of plain functions; see `manifoldkit.from_functions`.

        `from_functions(value, gradient)` takes two functions of one point.
        """
        from manifoldkit.criteria.functions import from_functions

        return from_functions(*args, **options)

    def value(self, x: Array) -> Array:
        """Return the value alone."""
        return self.evaluate(x).value

    def gradient_alone(self, x: Array) -> Array:
        """Return the gradient, if that is quicker without the value.

        With it and `value`, the solver skips most values. Such points have no `shared`.
        """
        raise NotImplementedError(f"{type(self).__name__} has no gradient alone")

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

    def repair_start(self, manifold: Manifold, x: Array) -> Array:
        """Move a user's start off the points at which the criterion is degenerate."""
        return x

    def faults(self, manifold: Manifold) -> Array | None:
        """Return each problem's failing `Status` code, 0 if it is sound, or None."""
        return None

    def upper_bound(self, manifold: Manifold) -> Array | None:
        """Return a bound on each problem's global maximum, if one is known."""
        return None

    def gradient_scale(self, x: Array, value: Array) -> Array | None:
        """Return the size of a gradient far from any optimum, if theory gives one.

        Tolerances are relative to it. Without it, the solver measures one at the start.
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

        This is the place for set-up work, such as a factorisation. The new criterion
        may use other coordinates, given by its `encode` and `decode`: a linear map that
        keeps lengths.
        """
        return self, manifold

    def encode(self, x: Array) -> Array:
        """Map the user's points to a bound criterion's coordinates."""
        return x

    def decode(self, x: Array) -> Array:
        """Map a bound criterion's coordinates to the user's points."""
        return x

    def offers(self, method: str) -> bool:
        """Tell whether an optional method, such as "hessian", is written."""
        return getattr(type(self), method) is not getattr(Criterion, method)

    def data(self) -> list[tuple[Array, int]]:
        """Return each array of per-problem data, with the number of its own axes."""
        fields = _batched_fields(type(self)).items()
        pairs = [(getattr(self, name), core_ndim) for name, core_ndim in fields]
        return [pair for pair in pairs if is_array(pair[0])]

    def map_data(self, function: Callable[[Array, int], Array]) -> Self:
        """Return a copy with `function(array, core_ndim)` for data with batch axes."""
        changes = {}
        for name, core_ndim in _batched_fields(type(self)).items():
            array = getattr(self, name)
            if is_array(array) and array.ndim > core_ndim:
                changes[name] = function(array, core_ndim)
        return self.replace(**changes) if changes else self

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed, without validating them again."""
        twin = copy.copy(self)
        for name, value in changes.items():
            object.__setattr__(twin, name, value)
        return twin

    def take(self, rows: Array) -> Self:
        """Return the problems of a flat batch at `rows`, an index array or a slice."""
        return self.map_data(lambda array, _: take(array, rows))

    def flatten(self, batch: Shape) -> Self:
        """Return the criterion broadcast to `batch`, with a single batch axis."""
        return self.map_data(lambda array, ndim: flatten_batch(array, ndim, batch))

    @property
    def batch_shape(self) -> Shape:
        """The batch axes that the data broadcast to."""
        shapes = [tuple(a.shape[: a.ndim - ndim]) for a, ndim in self.data()]
        return common_batch(shapes, f"the data of {type(self).__name__}")

    @property
    def prototype(self) -> Array | None:
        """An array whose library, device and precision the points take, if any."""
        for array, _ in self.data():
            if namespace(array).isdtype(array.dtype, _FLOATING):
                return array
        return None


_FLOATING = ("real floating", "complex floating")


def common_batch(shapes: list[Shape], subject: str) -> Shape:
    """Broadcast batch shapes, or raise a ValueError that names `subject`."""
    if not any(shapes):
        return ()
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(str, shapes))
        raise ValueError(f"{subject} have batch shapes that differ: {listed}") from None


def flatten_batch(array: Array, core_ndim: int, batch: Shape) -> Array:
    """Broadcast an array's batch axes to `batch`, and merge them into one."""
    xp = namespace(array)
    core = tuple(array.shape[array.ndim - core_ndim :])
    if tuple(array.shape) != (*batch, *core):
        array = xp.broadcast_to(array, (*batch, *core))
    return xp.reshape(array, (math.prod(batch), *core))

"""A criterion made of a user's plain functions."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self, TypeAlias

import attrs
import numpy as np

from manifoldkit.arrays import (
    Array,
    Shape,
    Tree,
    as_floating,
    convert_like,
    first_array,
    is_array,
    namespace,
    tree_map,
)
from manifoldkit.criteria.base import Criterion, Evaluation, flatten_batch
from manifoldkit.criteria.calling import (
    all_at_once,
    blank,
    one_by_one,
    outside_domain,
    own_copy,
)
from manifoldkit.manifolds.base import Manifold
from manifoldkit.validators import check_count

Function: TypeAlias = Callable[..., Any]


def from_functions(
    value: Function | None = None,
    gradient: Function | None = None,
    *,
    value_and_gradient: Function | None = None,
    hessian: Function | None = None,
    preconditioner: Function | None = None,
    data: Any = (),
    core_ndim: int | tuple[int, ...] | None = None,
    vectorized: bool = False,
    autodiff: str | None = None,
    riemannian: bool = False,
) -> Criterion:
    """Make a criterion of plain functions.

    Give `value` and `gradient`, or `value_and_gradient`, or `value` and `autodiff`. On
    a `Product`, points and gradients are tuples. Outside its domain a function may
    return NaN, or raise `LinAlgError`, `ArithmeticError` or a math domain error.

    Args:
        value: `value(x, *data)` is a real number.
        gradient: `gradient(x, *data)` is the g with f(x + y) ≈ f(x) + Re tr(gᴴy).
        value_and_gradient: Returns both as a pair, and so can share work.
        hessian: `hessian(x, v, *data)` is the derivative of the gradient along v.
        preconditioner: `preconditioner(x, v, *data)` applies a positive definite
            approximation of the inverse Hessian's magnitude to v.
        data: An array, or a tuple of them, that differs from problem to problem.
        core_ndim: How many axes one problem's data has: a number, or one for each
            array. The axes before those are batch axes.
        vectorized: The functions take many problems at once: x, v and all data then
            have exactly one batch axis, the first. It shrinks as problems finish.
        autodiff: "autograd", "torch" or "jax": the library in which `value` is
            written, and which then gives the gradient and the Hessian.
        riemannian: The gradient and Hessian are the Riemannian ones already.
    """
    functions = {
        "value": value,
        "gradient": gradient,
        "value_and_gradient": value_and_gradient,
        "hessian": hessian,
        "preconditioner": preconditioner,
    }
    for name, function in functions.items():
        if function is not None and not callable(function):
            raise TypeError(f"{name} must be a function, not {type(function).__name__}")
    sources = [gradient, value_and_gradient, autodiff]
    if sources.count(None) != 2 or (value is None and value_and_gradient is None):
        raise TypeError(
            "give value and gradient, or value_and_gradient, or value and "
            "autodiff='autograd', 'torch' or 'jax'"
        )
    arrays, core_ndims = _declared(data, core_ndim)
    both = value_and_gradient or partial(_apart, value, gradient)
    backend = None
    if autodiff is not None:
        from manifoldkit.adapters.autodiff import differentiated

        if riemannian:
            raise ValueError("autodiff gives Euclidean derivatives: omit riemannian")
        backend = differentiated(value, autodiff)
        arrays = tuple(map(backend.as_data, arrays))
        value, both, hessian = backend.value, backend.both, hessian or backend.hessian
    settings = arrays, core_ndims, bool(vectorized), bool(riemannian), backend
    criterion = FunctionCriterion(
        both, value, gradient, hessian, preconditioner, *settings
    )
    criterion.batch_shape  # noqa: B018 (raises if the data do not broadcast)
    return criterion


def _apart(value: Any, gradient: Any, *arguments: Array) -> tuple[Array, Array]:
    return value(*arguments), gradient(*arguments)


def _declared(data: Any, core_ndim: Any) -> tuple[tuple[Array, ...], tuple[int, ...]]:
    """Return the arrays of per-problem data, and the number of each one's own axes."""
    if isinstance(data, dict):
        raise TypeError("data must be an array or a tuple of arrays, not a dict")
    several = isinstance(core_ndim, tuple | list)
    listed = isinstance(data, tuple) or (several and isinstance(data, list))
    arrays = tuple(data) if listed else (data,)
    if arrays and core_ndim is None:
        raise TypeError(
            "data needs core_ndim, the number of axes of one problem's data: "
            "2 for a matrix, or (2, 1) for a matrix and a vector"
        )
    ndims = tuple(core_ndim) if several else (core_ndim,) * len(arrays)
    if len(ndims) != len(arrays):
        raise ValueError(f"core_ndim lists {len(ndims)} arrays, but data {len(arrays)}")
    arrays = tuple(map(_as_array, arrays))
    for array, ndim in zip(arrays, ndims, strict=True):
        check_count("core_ndim", ndim, least=0)
        if array.ndim < ndim:
            shape = tuple(array.shape)
            raise ValueError(f"core_ndim is {ndim}, but its data has the shape {shape}")
    return arrays, ndims


def _as_array(data: Any) -> Array:
    if is_array(data):
        return np.asarray(data) if isinstance(data, np.ndarray) else data
    floating = as_floating(data, "data")
    # Indices and labels keep their type.
    return floating if hasattr(data, "toarray") else np.asarray(data)


@attrs.frozen(eq=False)
class FunctionCriterion(Criterion):
    """What `Criterion.from_functions` makes.

    Only `bind` tells it which axes of a point are batch axes. Until then it takes
    points with the batch axes of its data, and without any passes them on as they are.
    """

    both: Function
    value_alone: Function | None
    slope: Function | None
    product: Function | None
    inverse_product: Function | None
    arrays: tuple[Array, ...]
    core_ndims: tuple[int, ...]
    vectorized: bool
    riemannian: bool
    backend: Any
    point_ndim: int | None = None
    # Not empty while a bound criterion has yet to see its start.
    unstarted: list[bool] = attrs.field(factory=list)

    thread_safe: ClassVar[bool] = False

    def bind(self, manifold: Manifold) -> tuple[Criterion, Manifold]:
        shape = manifold.shape
        while shape and isinstance(shape[0], tuple):
            shape = shape[0]
        changes: dict[str, Any] = {"point_ndim": len(shape), "unstarted": [True]}
        if self.backend is not None:
            fast = self.backend.compiled(self.vectorized)
            changes.update(value_alone=fast.value, both=fast.both)
            if self.product == self.backend.hessian:
                changes.update(product=fast.hessian)
        if not (self.riemannian or _has_ambient_tangents(manifold)):
            changes.update(product=None)
        return self.replace(**changes), manifold

    def evaluate(self, x: Array) -> Evaluation:
        return Evaluation(*self._call(self._both, _no_evaluation, x))

    def value(self, x: Array) -> Array:
        if self.value_alone is None:
            return self.evaluate(x).value
        return self._call(self._value, _no_value, x)

    def gradient_alone(self, x: Array) -> Array:
        if self.slope is None:
            return super().gradient_alone(x)
        return self._call(self._gradient, _no_gradient, x)

    def hessian(self, x: Array, v: Array, shared: Tree = None) -> Array:
        if self.product is None:
            return super().hessian(x, v)
        return self._call(partial(_image, self.product, "Hessian product"), _lost, x, v)

    def precondition(self, x: Array, v: Array, preconditioner: Tree) -> Array:
        if self.inverse_product is None:
            return super().precondition(x, v, preconditioner)
        function = partial(_image, self.inverse_product, "preconditioned vector")
        return self._call(function, _lost, x, v)

    def offers(self, method: str) -> bool:
        if method == "hessian":
            return self.product is not None
        if method == "precondition":
            return self.inverse_product is not None
        if method == "gradient_alone":
            return self.slope is not None and self.value_alone is not None
        if method == "value":
            return self.value_alone is not None
        return super().offers(method)

    def data(self) -> list[tuple[Array, int]]:
        return list(zip(self.arrays, self.core_ndims, strict=True))

    def map_data(self, function: Callable[[Array, int], Array]) -> Self:
        arrays = (function(a, ndim) if a.ndim > ndim else a for a, ndim in self.data())
        return self.replace(arrays=tuple(arrays)) if self.arrays else self

    def _both(self, x: Array, *data: Array) -> tuple[Array, Array]:
        pair = self.both(x, *data)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError("value_and_gradient must return a pair: value, gradient")
        value, gradient = pair
        if type(value) is not np.float64 or self.vectorized:
            value = self._numbers(value, x)
        return value, own_copy(gradient, x, "gradient")

    def _value(self, x: Array, *data: Array) -> Array:
        return self._numbers(self.value_alone(x, *data), x)  # type: ignore[misc]

    def _gradient(self, x: Array, *data: Array) -> Array:
        return own_copy(self.slope(x, *data), x, "gradient")  # type: ignore[misc]

    def _numbers(self, value: Any, x: Array) -> Array:
        """Return a function's value as an array with one number for each problem."""
        if isinstance(value, float) and type(x) is np.ndarray and not self.vectorized:
            return np.float64(value)
        value = convert_like(as_floating(value, "the value"), x)
        if self.vectorized and self.point_ndim is None:
            return value
        shape = tuple(first_array(x).shape[:1]) if self.vectorized else ()
        if math.prod(value.shape) != math.prod(shape):
            advice = "; a sum must not mix batch axes" if self.vectorized else ""
            raise ValueError(
                f"the value has the shape {tuple(value.shape)}, but there must be one "
                f"number for each problem: the shape {shape}{advice}"
            )
        return 1 * namespace(value).reshape(value, shape)

    def _call(self, function: Function, failed: Function, *inputs: Array) -> Tree:
        x = inputs[0] if type(inputs[0]) is np.ndarray else first_array(inputs[0])
        if x.ndim != self.point_ndim or self.vectorized:
            return self._call_on_batch(function, failed, inputs)
        try:
            answer = function(*inputs, *self.arrays)
        except Exception as error:
            if not outside_domain(error):
                raise
            if self.unstarted and self.unstarted.pop():
                raise ValueError(
                    f"the start is outside the criterion's domain: it raised {error!r}"
                ) from error
            return failed(*inputs)
        self.unstarted.clear()
        return answer

    def _call_on_batch(
        self, function: Function, failed: Function, inputs: Tree
    ) -> Tree:
        batch = self._batch(first_array(inputs))
        if not batch and self.point_ndim is None:
            return function(*inputs, *self.arrays)
        apply = all_at_once if self.vectorized else one_by_one
        data = [flatten_batch(array, ndim, batch) for array, ndim in self.data()]
        if len(batch) == 1:
            return apply(function, failed, *inputs, *data)
        inputs = tree_map(
            lambda a: flatten_batch(a, a.ndim - len(batch), batch), inputs
        )
        return tree_map(
            lambda a: namespace(a).reshape(a, (*batch, *a.shape[1:]))[()],
            apply(function, failed, *inputs, *data),
        )

    def _batch(self, x: Array) -> Shape:
        if self.point_ndim is not None:
            return tuple(x.shape[: x.ndim - self.point_ndim])
        batch = self.batch_shape
        if tuple(x.shape[: len(batch)]) != batch:
            raise ValueError(
                f"x has the shape {tuple(x.shape)}, but the data's batch is {batch}"
            )
        return batch


def _has_ambient_tangents(manifold: Manifold) -> bool:
    """Tell whether a Euclidean Hessian can be applied to the manifold's tangents."""
    factors = getattr(manifold, "factors", ())
    ambient = getattr(manifold, "ambient_tangents", True)
    return ambient and all(map(_has_ambient_tangents, factors))


def _image(function: Function, name: str, x: Array, v: Array, *data: Array) -> Array:
    image = own_copy(function(x, v, *data), x, name)
    if not isinstance(x, tuple) and image.shape != x.shape:
        raise ValueError(
            f"the {name} has the shape {tuple(image.shape)}, "
            f"but the point has the shape {tuple(x.shape)}"
        )
    return image


def _no_value(x: Array, *_: Array) -> Array:
    return convert_like(np.float64(math.nan), x)


def _no_gradient(x: Array, *_: Array) -> Array:
    return blank(x)


def _no_evaluation(x: Array, *_: Array) -> tuple[Array, Array]:
    return _no_value(x), blank(x)


def _lost(x: Array, v: Array, *_: Array) -> Array:
    return blank(v)

"""The criterion that calls a user's functions, on one problem or on a batch."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, ClassVar, Self, TypeAlias

import attrs
import numpy as np

from manifoldkit._support.batching import (
    Datum,
    batch_of,
    flatten_batch,
    nested,
    replace,
)
from manifoldkit._support.isolation import outside_domain
from manifoldkit._support.libraries import fed
from manifoldkit.arrays import (
    Array,
    Shape,
    Tree,
    as_floating,
    convert_like,
    copied,
    detached,
    first_array,
    namespace,
    tree_map,
)
from manifoldkit.criteria.calling import (
    SEQUENCES,
    all_at_once,
    blank,
    one_by_one,
    own_copy,
)
from manifoldkit.criteria.criterion import Criterion, Evaluation
from manifoldkit.criteria.hooks import TunedCriterion
from manifoldkit.manifolds.layout import own_ndim
from manifoldkit.manifolds.manifold import Manifold

Function: TypeAlias = Callable[..., Any]


@attrs.frozen(eq=False, slots=False)
class FunctionCriterion(TunedCriterion):
    """What `Criterion.from_functions` makes.

    Only `bind` tells it which axes of a point are batch axes. Until then it takes
    points with the batch axes of its data, and without any passes them on as they are.
    """

    both: Function
    value_function: Any
    product: Function | None
    inverse_product: Function | None
    vectorized: bool
    riemannian: bool
    backend: Any
    data: tuple[Datum, ...] = nested()
    point_ndim: int | None = None
    # Not empty while a bound criterion has yet to see its start.
    unstarted: list[bool] = attrs.field(factory=list)

    thread_safe: ClassVar[bool] = False

    def bind(self, manifold: Manifold) -> tuple[Criterion, Manifold]:
        ndim = own_ndim(manifold.shape)
        changes: dict[str, Any] = {"point_ndim": ndim, "unstarted": [True]}
        if self.backend is not None:
            fast = self.backend.compiled(self.vectorized)
            changes.update(value_function=fast.value, both=fast.both)
            if self.product == self.backend.hessian:
                changes.update(product=fast.hessian)
        return replace(self, **changes), manifold

    def evaluate(self, x: Array) -> Evaluation:
        return Evaluation(*self._call(self._both, _no_evaluation, x))

    def value(self, x: Array) -> Array:
        if self.value_function is None:
            return self.evaluate(x).value
        return self._call(self._value, _no_value, x)

    def hessian(self, x: Array, v: Array, shared: Tree = None) -> Array:
        if self.product is None:
            return super().hessian(x, v)
        return self._call(partial(_image, self.product, "Hessian product"), _lost, x, v)

    def precondition(self, x: Array, v: Array, preconditioner: Tree) -> Array:
        if self.inverse_product is None:
            return super().precondition(x, v, preconditioner)
        function = partial(_image, self.inverse_product, "preconditioned vector")
        return self._call(function, _lost, x, v)

    def withheld(self) -> tuple[str, ...]:
        given = {
            "value": self.value_function,
            "hessian": self.product,
            "precondition": self.inverse_product,
        }
        return tuple(name for name, function in given.items() if function is None)

    def _fed_through(self, convert: Function) -> Self:
        """Return the criterion whose functions get `convert` of each array."""
        if self.backend is not None:
            return self
        names = "both", "value_function", "product", "inverse_product"
        return replace(self, **{n: fed(getattr(self, n), convert) for n in names})

    @cached_property
    def _arrays(self) -> tuple[Array, ...]:
        return tuple(datum.array for datum in self.data)

    def _both(self, x: Array, *data: Array) -> tuple[Array, Array]:
        pair = self.both(copied(x), *data)
        if not isinstance(pair, SEQUENCES) or len(pair) != 2:
            raise TypeError("value_and_gradient must return a pair: value, gradient")
        value, gradient = pair
        if type(value) is not np.float64 or self.vectorized:
            value = self._numbers(value, x)
        return value, own_copy(gradient, x, "gradient")

    def _value(self, x: Array, *data: Array) -> Array:
        return self._numbers(self.value_function(copied(x), *data), x)

    def _numbers(self, value: Any, x: Array) -> Array:
        """Return a function's value as an array with one number for each problem."""
        x = first_array(x)
        if isinstance(value, float) and type(x) is np.ndarray and not self.vectorized:
            return np.float64(value)
        if not (type(value) is np.ndarray is type(x) and value.dtype == x.real.dtype):
            value = convert_like(as_floating(detached(value), "the value"), x)
        if self.vectorized and self.point_ndim is None:
            return value
        shape = tuple(x.shape[:1]) if self.vectorized else ()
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
            answer = function(*inputs, *self._arrays)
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
            return function(*inputs, *self._arrays)
        apply = all_at_once if self.vectorized else one_by_one
        data = [flatten_batch(array, ndim, batch) for array, ndim in self.data]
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
        batch = batch_of(self)
        if tuple(x.shape[: len(batch)]) != batch:
            raise ValueError(
                f"x has the shape {tuple(x.shape)}, but the data's batch is {batch}"
            )
        return batch


def _image(function: Function, name: str, x: Array, v: Array, *data: Array) -> Array:
    image = own_copy(function(*copied((x, v)), *data), x, name)
    if isinstance(x, tuple):
        return convert_like(image, x)
    if image.shape != x.shape:
        raise ValueError(
            f"the {name} has the shape {tuple(image.shape)}, "
            f"but the point has the shape {tuple(x.shape)}"
        )
    return image if image.dtype == x.dtype else convert_like(image, x)


def _no_value(x: Array, *_: Array) -> Array:
    return convert_like(np.float64(math.nan), x)


def _no_evaluation(x: Array, *_: Array) -> tuple[Array, Array]:
    return _no_value(x), blank(x)


def _lost(x: Array, v: Array, *_: Array) -> Array:
    return blank(v)

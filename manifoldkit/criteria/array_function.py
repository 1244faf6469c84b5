"""A user's function from points to arrays, such as residuals or constraints."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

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
    Components,
    Shape,
    Tree,
    as_floating,
    convert_like,
    copied,
    detached,
    first_array,
    namespace,
    take,
    tree_map,
)
from manifoldkit.criteria.answers import conformed_gradient
from manifoldkit.criteria.calling import all_at_once, blank, one_by_one, own_copy
from manifoldkit.criteria.function_criterion import Function
from manifoldkit.criteria.functions import declared_data
from manifoldkit.manifolds.layout import own_ndim
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.steppers.packing import Packing, packing_for


@attrs.frozen(eq=False, slots=False)
class ArrayFunction:
    """A function r of a point and of per-problem data, with its derivative J.

    Attributes:
        name: What messages call its values.
        forward: `forward(x, v, *data)` is Jv.
        backward: `backward(x, w, *data)` is the gradient of Re⟨w, r(x)⟩.
        backends: The function, and its product with a w that is a datum, then a
            variable, in the library that differentiates them.
        blanks: For each kind of call, the NaN that stands for an answer outside the
            domain. Only a call that succeeds can tell its shape.
    """

    name: str
    function: Function
    forward: Function | None
    backward: Function | None
    vectorized: bool
    backends: tuple[Any, ...]
    data: tuple[Datum, ...] = nested()
    manifold: Any = None
    point_ndim: int | None = None
    blanks: dict[str, Tree] = attrs.field(factory=dict)

    def bind(self, manifold: Manifold) -> Self:
        """Return the form that serves one solve, and knows which axes are batch axes."""
        ndim = own_ndim(manifold.shape)
        backends = tuple(b.compiled(self.vectorized) for b in self.backends)
        changes = {"manifold": manifold, "point_ndim": ndim, "blanks": {}}
        return replace(self, backends=backends, **changes)

    def batch(self, x: Array) -> Shape:
        """Return the batch axes of the points `x`; before `bind`, those of the data."""
        if self.point_ndim is None:
            return batch_of(self)
        x = first_array(x)
        return tuple(x.shape[: x.ndim - self.point_ndim])

    def values(self, x: Array) -> Array:
        """Return r(x)."""
        return self.call("values", self.own_values, x)

    def pull_back(self, x: Array, w: Array) -> Array:
        """Return the Euclidean gradient of Re⟨w, r(x)⟩."""
        return self.call("pull_back", self._pull_back, x, w)

    def push_forward(self, x: Array, r: Array, vectors: Components) -> Components:
        """Return Jv for each of the ambient `vectors`, given r = r(x)."""
        return self.call(f"push {len(vectors)}", self._push_forward, x, r, vectors)

    def own_values(self, x: Array, *data: Array) -> Array:
        """Return r(x) from a single call of the function."""
        function = self.backends[0].value if self.backends else self.function
        values = self.numbers(function(copied(x), *data), x, self.name)
        if self.vectorized and values.shape[:1] != first_array(x).shape[:1]:
            raise ValueError(
                f"the {self.name} have the shape {tuple(values.shape)}, but with "
                "vectorized=True the first axis must be that of the problems"
            )
        return values

    @staticmethod
    def numbers(answer: Any, x: Array, name: str) -> Array:
        """Return a copy of a function's answer, in the library and precision of `x`."""
        if type(answer) is np.ndarray is type(x) and answer.dtype == x.dtype:
            return answer.copy()
        return 1 * convert_like(as_floating(detached(answer), f"the {name}"), x)

    def call(self, kind: str, function: Function, *inputs: Tree) -> Tree:
        """Return `function(*inputs, *data)` for each problem, or NaN outside its domain."""
        batch = self.batch(inputs[0])
        if not (batch or self.vectorized):
            return self._on_one(kind, function, *inputs, *(d.array for d in self.data))
        data = [flatten_batch(array, ndim, batch) for array, ndim in self.data]
        if len(batch) == 1:
            return self._on_many(kind, function, *inputs, *data)
        flat = tree_map(lambda a: flatten_batch(a, a.ndim - len(batch), batch), inputs)
        return tree_map(
            lambda a: namespace(a).reshape(a, (*batch, *a.shape[1:])),
            self._on_many(kind, function, *flat, *data),
        )

    def _fed_through(self, convert: Function) -> Self:
        names = () if self.backends else ("function", "forward", "backward")
        return replace(self, **{n: fed(getattr(self, n), convert) for n in names})

    def _on_one(self, kind: str, function: Function, *arguments: Tree) -> Tree:
        try:
            answer = function(*arguments)
        except Exception as error:
            if not (outside_domain(error) and kind in self.blanks):
                raise
            return self.blanks[kind]
        if kind not in self.blanks and self.point_ndim is not None:
            self.blanks[kind] = blank(answer)
        return answer

    def _on_many(self, kind: str, function: Function, *arguments: Tree) -> Tree:
        apply = all_at_once if self.vectorized else one_by_one
        return apply(function, partial(self._lost, function, arguments, []), *arguments)

    def _lost(self, function: Function, arguments: Tree, found: list, *_: Tree) -> Tree:
        """Return NaN in the shape of the first answer that any problem gives."""
        count = first_array(arguments).shape[0]
        for i in range(0 if found else count):
            member = take(arguments, slice(i, i + 1))
            try:
                answer = function(*(member if self.vectorized else _first(member)))
            except Exception as error:
                if not outside_domain(error) or i == count - 1:
                    raise
            else:
                found.append(blank(_first(answer) if self.vectorized else answer))
                break
        return found[0]

    def _pull_back(self, x: Array, w: Array, *data: Array) -> Array:
        if self.backward is None:
            gradient = self.backends[1].both(copied(x), _conjugate(w), *data)[1]
        else:
            gradient = self.backward(*copied((x, w)), *data)
        gradient = own_copy(gradient, x, "pullback")
        return conformed_gradient(gradient, x, self.manifold, "pullback")

    def _push_forward(
        self, x: Array, r: Array, vectors: Components, *data: Array
    ) -> Components:
        if self.forward is not None:
            images = [self.forward(*copied((x, v)), *data) for v in vectors]
        else:
            # The product Re(w·r) is linear in w, so its mixed second derivative is J.
            at, still = Components((copied(x), 0 * r)), 0 * r
            product = partial(self.backends[2].hessian, at)
            images = [
                _conjugate(product(Components((v, still)), *data)[1]) for v in vectors
            ]
        for image in images:
            if np.shape(image) != tuple(r.shape):
                raise ValueError(
                    f"the Jacobian's product has the shape {tuple(np.shape(image))}, "
                    f"but the {self.name} have the shape {tuple(r.shape)}"
                )
        return Components(self.numbers(a, x, "Jacobian's product") for a in images)


def array_function(
    name: str,
    function: Function,
    products: tuple[Function | None, Function | None],
    data: Any,
    core_ndim: int | tuple[int, ...] | None,
    vectorized: bool,
    autodiff: str | None,
) -> ArrayFunction:
    """Make an `ArrayFunction` of arguments that mean what they do in `from_functions`."""
    arrays, core_ndims = declared_data(data, core_ndim)
    backends: tuple[Any, ...] = ()
    if autodiff is not None:
        from manifoldkit.criteria.autodiff import differentiated

        forms = function, partial(_weighted, function), partial(_paired, function)
        backends = tuple(differentiated(form, autodiff) for form in forms)
        arrays = tuple(map(backends[0].as_data, arrays))
    declared = tuple(map(Datum, arrays, core_ndims))
    made = ArrayFunction(
        name, function, *products, bool(vectorized), backends, declared
    )
    batch_of(made)  # Raises if the data do not broadcast.
    return made


def row_packing(model: Tree, batch_ndim: int) -> Packing:
    """Return a packing into real rows whose order does not depend on memory layout."""
    if type(model) is np.ndarray and model.flags.c_contiguous:
        return packing_for(model, batch_ndim)
    if namespace(model) is np:
        model = tree_map(lambda a: np.asarray(a, order="C"), model)
    return packing_for(model, batch_ndim)


def evened(estimates: Array, error: float) -> Array:
    """Give the median to those of a row that are zero, or within the factor `error` of it.

    Random probes would otherwise scatter sizes that are equal.
    """
    xp = namespace(estimates)
    middle = xp.sort(estimates, axis=-1)[..., estimates.shape[-1] // 2, None]
    middle = xp.where(middle > 0, middle, xp.max(estimates, axis=-1, keepdims=True))
    middle = xp.where(middle > 0, middle, 1.0)
    apart = (estimates > error * middle) | (middle > error * estimates)
    return xp.where(apart & (estimates > 0), estimates, middle)


def _weighted(function: Callable, x: Array, w: Array, *data: Array) -> Array:
    return w * function(x, *data)


def _paired(function: Callable, pair: Tree, *data: Array) -> Array:
    return _weighted(function, *pair, *data)


def _conjugate(x: Array) -> Array:
    return namespace(x).conj(x)


def _first(tree: Tree) -> Tree:
    return tree_map(lambda a: a[0, ...], tree)

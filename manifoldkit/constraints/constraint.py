"""The constraints that users write."""

from typing import Any, Self

import attrs

from manifoldkit._support.batching import nested, replace
from manifoldkit.criteria.array_function import ArrayFunction, array_function
from manifoldkit.criteria.function_criterion import Function


@attrs.frozen(eq=False, slots=False, init=False, repr=False)
class ArrayConstraint:
    """An array of conditions on the point. Make an `Inequality` or an `Equality`.

    Args:
        function: `function(x, *data)` is a number or an array c.
        pullback: `pullback(x, w, *data)` is the Euclidean gradient of Re⟨w, c(x)⟩, for
            weights w shaped like c.
        data: An array, or a tuple of them, that differs from problem to problem.
        core_ndim: How many axes one problem's data has: a number, or one for each array.
        vectorized: The functions take many problems at once, along the first axis.
        autodiff: "autograd", "torch" or "jax": the library in which `function` is
            written, and which then replaces `pullback`.
    """

    function: ArrayFunction = nested()

    def __init__(
        self,
        function: Function,
        pullback: Function | None = None,
        *,
        data: Any = (),
        core_ndim: int | tuple[int, ...] | None = None,
        vectorized: bool = False,
        autodiff: str | None = None,
    ) -> None:
        if (pullback is None) == (autodiff is None):
            raise TypeError(
                "give a constraint's function and pullback, or its function and "
                "autodiff='autograd', 'torch' or 'jax'"
            )
        for name, given in (("function", function), ("pullback", pullback)):
            if not callable(given) and (given is not None or name == "function"):
                raise TypeError(
                    f"{name} must be a function, not {type(given).__name__}"
                )
        options = data, core_ndim, vectorized, autodiff
        made = array_function("constraints", function, (None, pullback), *options)
        object.__setattr__(self, "function", made)

    def _fed_through(self, convert: Function) -> Self:
        return replace(self, function=self.function._fed_through(convert))


class Inequality(ArrayConstraint):
    """The conditions g(x) ≤ 0, for each entry of a real array."""


class Equality(ArrayConstraint):
    """The conditions h(x) = 0, for each entry of a real or complex array."""

"""Taking arrays as users of torch, JAX and CuPy hold them, at the door of a solve."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import attrs
import numpy as np

from manifoldkit._support.batching import data_of, map_data, replace
from manifoldkit.arrays import (
    Array,
    detached,
    epsilon,
    has_double,
    is_array,
    namespace,
    to_numpy,
    tree_map,
)

# Whoever holds their arrays has imported them.
_LIBRARIES = "torch", "jax", "cupy", "array_api_strict"
_PLAIN = frozenset({int, float, bool, str, type(None)})


def solved_on_host(x: Array) -> bool:
    """Tell whether an array's library or device is no place for a solve.

    JAX compiles each operation anew for each shape, and a batch changes its shape
    whenever a problem finishes. Devices without double precision lack factorisations.
    """
    if isinstance(x, np.ndarray | np.generic):
        return False
    return isinstance(
        x, getattr(sys.modules.get("jax"), "Array", ())
    ) or not has_double(x)


def workable(x: Array) -> Array:
    """Return an array cut from torch's graph, which would grow with every step."""
    return to_numpy(x) if solved_on_host(x) else detached(x)


def call_on_workable(function: Callable[..., Any], args: tuple, options: dict) -> Any:
    """Call a solving function on `workable` arrays, and answer in the user's kind."""
    if not any(map(sys.modules.__contains__, _LIBRARIES)):
        return function(*args, **options)
    given: list[Array] = []

    def take_in(x: Array) -> Array:
        if isinstance(x, np.ndarray | np.generic):
            return x
        given.append(x)
        return workable(x)

    args = _mapped(args, take_in)
    options = {name: _mapped(value, take_in) for name, value in options.items()}
    if not given:
        return function(*args, **options)
    if (model := next(filter(solved_on_host, given), None)) is None:
        with full_precision(given):
            return function(*args, **options)
    # A user's functions expect their own kind of array.
    back = partial(_moved_like, model)
    options = {name: _feeding(value, back) for name, value in options.items()}
    return _mapped(function(*_feeding(args, back), **options), back)


def fed(function: Any, convert: Callable[[Array], Array]) -> Any:
    """Return the function that gets `convert` of each array; None stays None."""
    return function and partial(_call_converted, function, convert)


def _call_converted(function: Callable, convert: Callable, *arguments: Any) -> Any:
    return function(*tree_map(convert, arguments))


def _feeding(thing: Any, convert: Callable[[Array], Array]) -> Any:
    if type(thing) in (tuple, list):
        return type(thing)(_feeding(member, convert) for member in thing)
    return thing._fed_through(convert) if hasattr(thing, "_fed_through") else thing


def _moved_like(model: Array, x: Array) -> Array:
    if not isinstance(x, np.ndarray | np.generic) or x.dtype == object:
        return x
    narrow = {"d": "f", "D": "F"} if not has_double(model) else {}
    x = np.array(x, narrow.get(x.dtype.char))
    return namespace(model).asarray(x, device=model.device)


def _mapped(thing: Any, function: Callable[[Array], Array]) -> Any:
    """Apply `function` to an array, or to those of a sequence, a part or a result."""
    if type(thing) in _PLAIN:
        return thing
    if is_array(thing):
        return function(thing)
    if isinstance(thing, tuple) or (
        type(thing) is list
        and thing
        and (is_array(thing[0]) or attrs.has(type(thing[0])))
    ):
        members = [_mapped(member, function) for member in thing]
        return (
            tuple.__new__(type(thing), members) if isinstance(thing, tuple) else members
        )
    if hasattr(type(thing), "converged"):
        names = attrs.fields_dict(type(thing)) if attrs.has(type(thing)) else {}
        fields = (name for name in names if name not in ("status", "history"))
        return replace(
            thing, **{n: _mapped(getattr(thing, n), function) for n in fields}
        )
    if next(data_of(thing), None) is None:
        return thing
    return map_data(thing, lambda array, _: function(array), shared=True)


@contextlib.contextmanager
def full_precision(arrays: list[Array]) -> Iterator[None]:
    """Keep matrix products from dropping digits, which no verdict could survive.

    Raises:
        ValueError: They do so all the same.
    """
    floating = ("real floating", "complex floating")
    single = [x for x in arrays if namespace(x).isdtype(x.dtype, floating)]
    single = [x for x in single if 1e-10 < epsilon(x) < 1e-6]
    with contextlib.ExitStack() as stack:
        if single and hasattr(single[0], "requires_grad"):
            torch = sys.modules["torch"]
            stack.enter_context(torch.autocast(single[0].device.type, enabled=False))
            if _drops_digits(single[0]):
                stack.callback(
                    torch.set_float32_matmul_precision,
                    torch.get_float32_matmul_precision(),
                )
                torch.set_float32_matmul_precision("highest")
        if single and _drops_digits(single[0]):
            raise ValueError(
                "single-precision matrix products lose digits here, as with TF32; "
                "switch that off, or pass arrays in double precision"
            )
        yield


def _drops_digits(model: Array) -> bool:
    # Large enough for the fast units to take it. TF32 and bfloat16 round the entries to 1.
    xp, entry = namespace(model), 1 + 2.0**-14
    square = xp.full((128, 128), entry, dtype=xp.float32, device=model.device)
    return abs(float(xp.max(square @ square)) / 128 - entry**2) > 2.0**-15

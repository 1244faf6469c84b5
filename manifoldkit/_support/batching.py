"""The per-problem data of criteria and manifolds, which the solver slices and reshapes."""

import copy
import math
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeVar

import attrs
import numpy as np

from manifoldkit.arrays import Array, Shape, is_array, namespace, take

Part = TypeVar("Part")
# mypy does not know that every class has a hash.
by_class: Callable[[Callable[[type], Any]], Callable[[type], Any]] = cache


class Datum(NamedTuple):
    """An array whose axes before the last `core_ndim` are batch axes."""

    array: Array
    core_ndim: int


def batched(core_ndim: int, **options: Any) -> Any:
    """Declare an attrs field whose axes before the last `core_ndim` are batch axes.

    The solver slices such fields of a criterion or a manifold as problems finish.
    `options` go to `attrs.field`.
    """
    return attrs.field(metadata={"core_ndim": core_ndim}, **options)


def nested(**options: Any) -> Any:
    """Declare an attrs field that holds a part, or a tuple of parts or of `Datum`."""
    return attrs.field(metadata={"core_ndim": None}, **options)


@by_class
def _declared(kind: type) -> dict[str, int | None]:
    fields = attrs.fields(kind) if attrs.has(kind) else ()
    return {
        f.name: f.metadata["core_ndim"] for f in fields if "core_ndim" in f.metadata
    }


def data_of(part: Any) -> Iterator[Datum]:
    """Yield each dense array of per-problem data that a part declares."""
    if isinstance(part, Datum):
        yield part
    elif isinstance(part, tuple):
        for member in part:
            yield from data_of(member)
    for name, core_ndim in _declared(type(part)).items():
        field = getattr(part, name)
        if core_ndim is None:
            yield from data_of(field)
        elif is_array(field):
            yield Datum(field, core_ndim)


def parts_of(part: Any) -> Iterator[Any]:
    """Yield a part, and each that it holds."""
    if isinstance(part, tuple):
        for member in () if isinstance(part, Datum) else part:
            yield from parts_of(member)
        return
    yield part
    for name, core_ndim in _declared(type(part)).items():
        if core_ndim is None:
            yield from parts_of(getattr(part, name))


def map_data(
    part: Part, function: Callable[[Array, int], Array], shared: bool = False
) -> Part:
    """Return a part with `function(array, core_ndim)` for its data with batch axes.

    `shared` includes the data without any, which all problems share.
    """
    changes = {}
    for name, core_ndim in _declared(type(part)).items():
        old = getattr(part, name)
        if (new := _mapped(old, core_ndim, function, shared)) is not old:
            changes[name] = new
    if not changes:
        return part
    twin = replace(part, **changes)
    # What a part derived from its old data is derived again.
    for name in _derived(type(part)):
        vars(twin).pop(name, None)
    return twin


def _mapped(
    field: Any, core_ndim: int | None, function: Callable[..., Array], shared: bool
) -> Any:
    if core_ndim is not None:
        in_batch = is_array(field) and (shared or field.ndim > core_ndim)
        return function(field, core_ndim) if in_batch else field
    if isinstance(field, Datum):
        array = _mapped(*field, function, shared)
        return field if array is field.array else Datum(array, field.core_ndim)
    if not isinstance(field, tuple):
        return map_data(field, function, shared)
    members = tuple(_mapped(member, None, function, shared) for member in field)
    return (
        field if all(a is b for a, b in zip(members, field, strict=True)) else members
    )


@by_class
def _derived(kind: type) -> set[str]:
    names = {
        name
        for base in kind.__mro__
        for name, member in vars(base).items()
        if isinstance(member, cached_property)
    }
    return names - {"shape", "is_complex"}


def replace(part: Part, **changes: Any) -> Part:
    """Return a copy of a part with some fields changed, without validating them again."""
    if not _keeps_a_dict(type(part)):
        twin = copy.copy(part)
    else:
        twin = object.__new__(type(part))
        vars(twin).update(vars(part))
    for name, value in changes.items():
        object.__setattr__(twin, name, value)
    return twin


@by_class
def _keeps_a_dict(kind: type) -> bool:
    """Tell whether all attributes are in `__dict__`, which is copied many times faster."""
    return not any(vars(base).get("__slots__") for base in kind.__mro__)


def sliced(part: Part, rows: Array) -> Part:
    """Return the problems of a flat batch at `rows`, an index array or a slice."""
    return map_data(part, lambda array, _: take(array, rows))


def flattened(part: Part, batch: Shape) -> Part:
    """Return a part with its data broadcast to `batch`, along a single batch axis."""
    return map_data(part, lambda array, ndim: flatten_batch(array, ndim, batch))


def batch_of(part: Any) -> Shape:
    """Return the batch axes that a part's data broadcast to."""
    if not (isinstance(part, tuple) or _declared(type(part))):
        return ()
    shapes = [tuple(a.shape[: a.ndim - ndim]) for a, ndim in data_of(part)]
    return common_batch(shapes, f"the data of {type(part).__name__}")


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

"""Fitting users' input to the shape of a point, which may be a tuple of arrays."""

from typing import Any

import numpy as np

from manifoldkit._support.batching import common_batch
from manifoldkit.arrays import (
    Array,
    Components,
    Shape,
    Tree,
    as_floating,
    convert_like,
    epsilon,
    is_complex,
    namespace,
    tree_map,
)


def has_parts(shape: Any) -> bool:
    """Tell whether points of this shape are tuples of arrays."""
    return bool(shape) and isinstance(shape[0], tuple)


def own_ndim(shape: Any) -> int:
    """Return how many axes the first array of one point has."""
    return own_ndim(shape[0]) if has_parts(shape) else len(shape)


def check_parts(manifold: object, x: Any, count: int, name: str) -> None:
    """Raise unless a user's input `x` is a tuple of `count` parts."""
    if not isinstance(x, tuple | list) or len(x) != count:
        raise ValueError(
            f"{name} must be a tuple of {count} parts, as the points of {manifold} are"
        )


def joined(parts: list[Array], batches: list[Shape], name: str) -> Components:
    """Give the parts of a point one batch shape, library and precision."""
    batch = common_batch(batches, f"the parts of {name}")
    # Lists become NumPy doubles, so any other library or precision was chosen.
    model = max(parts, key=lambda a: (namespace(a) is not np, epsilon(a)))
    return Components(
        expanded(convert_like(part, model), len(own), batch)
        for part, own in zip(parts, batches, strict=True)
    )


def expanded(x: Tree, batch_ndim: int, batch: Shape) -> Tree:
    """Broadcast the first `batch_ndim` axes of a tree's arrays to `batch`."""
    xp = namespace(x)
    return tree_map(lambda a: xp.broadcast_to(a, (*batch, *a.shape[batch_ndim:])), x)


def fitted(manifold: object, x: Any, shape: Any, fields: Any, name: str) -> Array:
    """Return a user's input as floating arrays of `shape`, complex where `fields` holds."""
    if has_parts(shape):
        check_parts(manifold, x, len(shape), name)
        rows = enumerate(zip(x, shape, fields, strict=True))
        parts = [fitted(manifold, *row, f"part {i} of {name}") for i, row in rows]
        return joined(parts, list(map(leading_axes, parts, shape)), name)
    x, shape = as_floating(x, name), tuple(shape)
    if x.ndim < len(shape) or tuple(x.shape[x.ndim - len(shape) :]) != shape:
        raise ValueError(
            f"{name} has the shape {tuple(x.shape)}, but on {manifold} it must "
            f"have the shape {shape}, after any batch axes"
        )
    if is_complex(x) and not fields:
        raise too_real(manifold, f"{name} is")
    return convert_like(x, x, fields)


def leading_axes(x: Tree, shape: Any) -> Shape:
    """Return the axes of `x` that come before `shape`."""
    if has_parts(shape):
        return leading_axes(x[0], shape[0])
    return tuple(x.shape[: x.ndim - len(shape)])


def too_real(manifold: object, subject: str) -> ValueError:
    """Return the error for complex input on a real manifold."""
    return ValueError(
        f"{subject} complex, but {manifold} is real; use a complex manifold, "
        "such as ComplexHypersphere"
    )

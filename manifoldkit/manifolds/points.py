"""Points as users give them, and their batch axes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from manifoldkit._support.batching import batch_of, map_data
from manifoldkit.arrays import Array, Shape, tree_map
from manifoldkit.manifolds.layout import has_parts, too_real
from manifoldkit.manifolds.manifold import Manifold

__all__ = [
    "as_ambient",
    "batch_shape",
    "count_entries",
    "dimension_of",
    "drawn_on_each",
    "mirror_images",
    "too_real",
]


def batch_shape(manifold: Manifold, x: Array) -> Shape:
    """Return the batch axes of the points `x`."""
    return manifold._batch_shape(x)


def as_ambient(manifold: Manifold, x: Any, name: str = "x") -> Array:
    """Return a user's input as a floating array of the manifold's shape and field.

    Raises:
        ValueError: The shape is wrong, or `x` is complex on a real manifold. The
            message calls it `name`.
    """
    return manifold._as_ambient(x, name)


def count_entries(shape: tuple) -> int:
    """Count the entries of a point, whose shape may be a tuple of shapes."""
    if has_parts(shape):
        return sum(map(count_entries, shape))
    return math.prod(shape)


def dimension_of(manifold: Manifold) -> int:
    """Return the real dimension or, if the manifold states none, that around it."""
    try:
        return manifold.dimension
    except NotImplementedError:
        return count_entries(manifold.shape) * (2 if manifold.is_complex else 1)


def drawn_on_each(manifold: Manifold, draw: Callable[[Manifold], Array]) -> Array:
    """Return `draw(manifold)`, stacked over the problems if it holds a flat batch."""
    if not (batch := batch_of(manifold)):
        return draw(manifold)

    def one(i: int) -> Array:
        return draw(map_data(manifold, lambda a, _: a[i, ...]))

    return tree_map(lambda *parts: np.stack(parts), *map(one, range(batch[0])))


def mirror_images(manifold: Manifold, x: Array) -> list[Array]:
    """Return `x` moved to each neighbouring piece, if no path joins all the points."""
    return manifold._mirror_images(x)

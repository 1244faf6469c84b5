"""Points as users give them, and their batch axes."""

import math
from typing import Any

from manifoldkit.arrays import Array, Shape
from manifoldkit.manifolds.manifold import Manifold, too_real

__all__ = [
    "as_ambient",
    "batch_shape",
    "count_entries",
    "dimension_of",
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
    if shape and isinstance(shape[0], tuple):
        return sum(map(count_entries, shape))
    return math.prod(shape)


def dimension_of(manifold: Manifold) -> int:
    """Return the real dimension or, if the manifold states none, that around it."""
    try:
        return manifold.dimension
    except NotImplementedError:
        return count_entries(manifold.shape) * (2 if manifold.is_complex else 1)


def mirror_images(manifold: Manifold, x: Array) -> list[Array]:
    """Return `x` moved to each neighbouring piece, if no path joins all the points."""
    return manifold._mirror_images(x)

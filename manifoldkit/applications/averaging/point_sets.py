"""Weighted sets of points: reading them, and sums over them."""

import math
from typing import Any

import numpy as np

from manifoldkit._support.batching import common_batch
from manifoldkit.arrays import (
    Array,
    Shape,
    Tree,
    all_true,
    any_true,
    as_floating,
    convert_like,
    epsilon,
    filled,
    finite,
    first_array,
    is_complex,
    matvec,
    namespace,
    real_inner,
    scale,
    select,
    tree_map,
)
from manifoldkit.manifolds.layout import expanded

# Vectors of at most this length are quickest when stored entry by entry.
SHORT = 8


def squared_norms(vectors: Array) -> Array:
    """Return the squared length of each vector."""
    xp, n = namespace(vectors), vectors.shape[-1]
    if n > SHORT or is_complex(vectors):
        return real_inner(vectors, vectors, 1)
    # Three times as fast as a dot product for each short vector.
    return (vectors * vectors) @ xp.ones(n, dtype=vectors.dtype, device=vectors.device)


def in_range(points: Array) -> tuple[Array, Array]:
    """Return the vectors, scaled if their squared lengths need it, and those."""
    xp, squares = namespace(points), squared_norms(points)
    least = float(xp.finfo(squares.dtype).smallest_normal) ** 0.5
    if 0 in squares.shape or least < xp.min(squares) <= xp.max(squares) < 1 / least:
        return points, squares
    points = points / xp.max(xp.abs(points), axis=-1, keepdims=True)
    return points, squared_norms(points)


def combine(weights: Array, vectors: Array) -> Array:
    """Return Σ wᵢvᵢ for weights `(..., m)` and vectors `(..., m, n)`."""
    if weights.dtype != vectors.dtype:
        weights = namespace(weights).astype(weights, vectors.dtype)
    if vectors.ndim == 2 and weights.ndim == 1:
        return matvec(vectors.mT, weights)
    return (weights[..., None, :] @ vectors)[..., 0, :]


def weighted_sum(weights: Array, tree: Tree) -> Tree:
    """Return Σ wᵢaᵢ for each array of a tree, without the terms of weight 0, even NaN.

    The arrays have the batch axes of the weights, `(..., m)`.
    """
    xp, unused = namespace(weights), weights == 0

    def total(array: Array) -> Array:
        shape = array.shape[weights.ndim :]
        rows = xp.reshape(array, (*weights.shape, math.prod(shape)))
        if any_true(unused):
            rows = xp.where(unused[..., None], 0.0, rows)
        sums = xp.reshape(combine(weights, rows), (*weights.shape[:-1], *shape))
        return sums if sums.ndim else sums[()]

    return tree_map(total, tree)


def spread_scale(variance: Array, squared_size: Array) -> Array:
    """Return a gradient's scale: the spread of the points, until rounding sets a limit."""
    floor = min(1e10 * epsilon(variance), 1) ** 2
    return 2 * (variance + floor * squared_size) ** 0.5


def with_weights(points: Tree, weights: Any, batch: Shape) -> tuple[Tree, Array]:
    """Return points of the batch shape `batch`, `(..., m)`, and their shares, broadcast."""
    xp, model = namespace(points), first_array(points)
    weights = shares(weights, convert_like(np.zeros(batch), model))
    shape = np.broadcast_shapes(batch, weights.shape)
    return expanded(points, len(batch), shape), xp.broadcast_to(weights, shape)


def flat_points(points: Any, ndim: int) -> tuple[Array, Shape]:
    """Return the points as vectors `(..., m, size)`, and the shape of each."""
    points = as_floating(points, "points")
    if points.ndim <= ndim or 0 in points.shape[-ndim - 1 :]:
        raise ValueError(
            f"points must have the shape (..., m, {'n, p' if ndim == 2 else 'n'}), "
            f"with at least one point, not {tuple(points.shape)}"
        )
    shape = tuple(points.shape[-ndim:])
    flat = (*points.shape[:-ndim], math.prod(shape))
    points = namespace(points).reshape(points, flat)
    if type(points) is np.ndarray and flat[-1] <= SHORT:
        points = np.ascontiguousarray(points.mT).mT
    return points, shape


def shares(weights: Any, model: Array) -> Array:
    """Return weights that add up to 1, or NaN for the unusable sets of a batch.

    `model` holds one real number for each point.
    """
    if weights is None:
        return filled(model, 1 / model.shape[-1])
    weights = as_floating(weights, "weights")
    if is_complex(weights):
        raise TypeError("weights must be real")
    if weights.shape[-1:] != model.shape[-1:]:
        raise ValueError(
            f"weights has the shape {tuple(weights.shape)}, but there must be one for "
            f"each of the {model.shape[-1]} points"
        )
    shapes = [tuple(model.shape[:-1]), tuple(weights.shape[:-1])]
    batch = common_batch(shapes, "the points and the weights")
    weights = convert_like(weights, model)
    xp = namespace(weights)
    total = xp.sum(weights, axis=-1)
    usable = (xp.min(weights, axis=-1) >= 0) & (total > 0) & finite(total)
    if not (batch or all_true(usable)):
        raise ValueError("weights must be finite, at least 0, and not all 0")
    return scale(select(usable, 1 / total, filled(total, math.nan)), weights)

"""Matrices that are cut into one block for each user.

With one or two antennas or streams, closed forms are many times faster than a call of
LAPACK for each block.
"""

import math

import numpy as np

from manifoldkit._support import linalg
from manifoldkit.arrays import Array, Shape, adjoint, namespace, real_inner, scale

# Stands in for a gain of 0. Its inverse can still be squared.
TINY = 1e-150


def reshaped(array: Array, shape: Shape) -> Array:
    """Do as the array API's `reshape`, whose NumPy version takes five times as long."""
    if type(array) is np.ndarray:
        return array.reshape(shape)
    return namespace(array).reshape(array, shape)


def total(array: Array) -> Array:
    """Return the sum of each problem's numbers."""
    xp, array = namespace(array), flat(array)
    # A product sums short rows several times faster than `sum` does.
    return array @ xp.ones(array.shape[-1], dtype=array.dtype, device=array.device)


def by_user(matrix: Array, users: int) -> Array:
    """Split the rows, from `(..., users * a, b)` to `(..., users, a, b)`."""
    *batch, rows, columns = matrix.shape
    return reshaped(matrix, (*batch, users, rows // users, columns))


def stacked(blocks: Array) -> Array:
    """Undo `by_user`."""
    *batch, users, rows, columns = blocks.shape
    return reshaped(blocks, (*batch, users * rows, columns))


def flat(array: Array) -> Array:
    """Put all of each problem's numbers along one axis."""
    return reshaped(array, (array.shape[0], math.prod(array.shape[1:])))


def own_blocks(matrix: Array, users: int) -> Array:
    """Return the blocks on the diagonal, along axis −3."""
    xp, (*batch, rows, columns) = namespace(matrix), matrix.shape
    if rows == columns == users:
        return xp.linalg.diagonal(matrix)[..., None, None]
    block = rows // users, columns // users
    grid = reshaped(matrix, (-1, users, block[0], users, block[1]))
    own = xp.linalg.diagonal(xp.permute_dims(grid, (0, 2, 4, 1, 3)))
    return reshaped(xp.permute_dims(own, (0, 3, 1, 2)), (*batch, users, *block))


def product(a: Array, b: Array) -> Array:
    """Return a @ b."""
    return a * b if a.shape[-1] == 1 else a @ b


def apply(blocks: Array, matrix: Array) -> Array:
    """Multiply `matrix` from the left by the block-diagonal matrix of `blocks`."""
    return stacked(product(blocks, by_user(matrix, blocks.shape[-3])))


def whitener(blocks: Array) -> Array:
    """Return the triangular F with FᴴF = B⁻¹, for positive definite blocks B."""
    if blocks.shape[-1] > 2:
        return linalg.inverse(linalg.cholesky(blocks))
    xp = namespace(blocks)
    if blocks.shape[-1] == 1:
        return xp.astype(1 / xp.sqrt(xp.real(blocks)), blocks.dtype)
    first, second, below = _entries(blocks)
    ratio = below / first
    last = 1 / xp.sqrt(second - xp.real(ratio * xp.conj(below)))
    return _two_by_two(blocks, 1 / xp.sqrt(first), 0.0, -last * ratio, last)


def leading_modes(blocks: Array, count: int, rows: Array = None) -> tuple[Array, Array]:
    """Return Hermitian blocks' leading eigenvalues, and Uᴴ @ rows for their vectors U."""
    xp = namespace(blocks)
    if blocks.shape[-1] == 1:
        values = xp.maximum(xp.real(blocks)[..., 0], TINY)
        return values, xp.ones_like(blocks) if rows is None else rows
    if blocks.shape[-1] == 2:
        values, modes = _rotation(blocks)
    else:
        values, vectors = (xp.flip(part, axis=-1) for part in linalg.eigh(blocks))
        modes = adjoint(vectors)
    values, modes = xp.maximum(values[..., :count], TINY), modes[..., :count, :]
    return values, modes if rows is None else modes @ rows


def _rotation(blocks: Array) -> tuple[Array, Array]:
    """Return the falling eigenvalues and the conjugate eigenvectors of 2×2 blocks."""
    xp, (first, second, below) = namespace(blocks), _entries(blocks)
    half, size = (first - second) / 2, abs(below)
    mean, radius = first - half, xp.sqrt(half * half + size * size)
    # The tangent of the smaller turn, which has no cancellation.
    tangent = below / (abs(half) + radius + TINY)
    cosine = (1 + abs(tangent) ** 2) ** -0.5
    sine, upright = tangent * cosine, half >= 0
    cosine = xp.astype(cosine, blocks.dtype)
    a, b = xp.where(upright, cosine, sine), xp.where(upright, xp.conj(sine), cosine)
    values = xp.concat(
        [(mean + radius)[..., None], (mean - radius)[..., None]], axis=-1
    )
    return values, _two_by_two(blocks, a, b, -xp.conj(b), xp.conj(a))


def _entries(blocks: Array) -> tuple[Array, Array, Array]:
    real = namespace(blocks).real(blocks)
    return real[..., 0, 0], real[..., 1, 1], blocks[..., 1, 0]


def _two_by_two(model: Array, *entries: Array) -> Array:
    blocks = namespace(model).empty(model.shape, dtype=model.dtype, device=model.device)
    for place, entry in enumerate(entries):
        blocks[..., place // 2, place % 2] = entry
    return blocks


def squares(rows: Array) -> Array:
    """Return the squared length of each row."""
    if rows.shape[-1] == 1:
        xp = namespace(rows)
        return xp.real(xp.conj(rows) * rows)[..., 0]
    return real_inner(rows, rows, 1)


def at_unit_power(x: Array) -> Array:
    """Scale each problem of a flat batch to the norm 1, unless it is 0."""
    return scale((real_inner(x, x, x.ndim - 1) + TINY) ** -0.5, x)


def pick(array: Array, places: Array) -> Array:
    """Return the entries at `places`, of shape `(*batch, n)`, of the axis after `batch`."""
    xp, axis = namespace(array), places.ndim - 1
    size, core = array.shape[axis], array.shape[axis + 1 :]
    rows = reshaped(places, (-1, places.shape[-1]))
    count = rows.shape[0] * size
    rows = rows + xp.arange(0, count, size, device=array.device)[:, None]
    picked = xp.take(reshaped(array, (count, *core)), reshaped(rows, (-1,)), axis=0)
    return reshaped(picked, (*places.shape, *core))

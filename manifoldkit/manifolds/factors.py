"""A matrix of low rank as its factors, and products with it that never form it."""

from typing import Any

from manifoldkit.arrays import (
    Array,
    Components,
    Tree,
    adjoint,
    as_floating,
    convert_like,
    detached,
    is_complex,
    is_sparse,
    matmul,
    namespace,
)


class Factors(Components):
    """A point of `FixedRank`: the matrix u diag(s) vh, as the tuple `(u, s, vh)`."""

    __slots__ = ()

    def toarray(self) -> Array:
        """Return the dense matrix."""
        u, s, vh = self
        return (u * s[..., None, :]) @ vh


def as_pair(x: Array, v: Array) -> tuple[Array, Array]:
    """Return two matrices whose product is the tangent `v`."""
    xp, (u, _, vh), (p, m, q) = namespace(x), x, v
    return xp.concat([matmul(u, m) + p, u], axis=-1), xp.concat(
        [vh, adjoint(q)], axis=-2
    )


def both_sides(x: Array, z: Tree) -> tuple[Array, Array]:
    """Return Zv and Zᴴu, for a dense or sparse Z, or a pair whose product it is."""
    u, _, vh = x
    if isinstance(z, tuple):
        left, right = z
        rows = matmul(matmul(adjoint(u), left), right)
        return matmul(left, matmul(right, adjoint(vh))), adjoint(rows)
    return z @ adjoint(vh), adjoint(adjoint(u) @ z)


def in_factors(gradient: Any, x: Tree, name: str) -> Any:
    """Return a criterion's `gradient` as derivatives in the arrays of the point `x`.

    It is that already, unless `x` is `Factors` and it is taken in the whole matrix.
    """
    if not isinstance(x, Factors):
        return gradient
    (u, s, vh), parts = (
        x,
        gradient if isinstance(gradient, tuple | list) else [gradient],
    )
    if len(parts) == 3:
        return gradient
    parts = [
        z
        if is_sparse(z)
        else convert_like(as_floating(detached(z), f"the {name}"), u, is_complex(u))
        for z in parts
    ]
    batch, shapes = tuple(s.shape[:-1]), [tuple(z.shape) for z in parts]
    m, n, inner = u.shape[-2], vh.shape[-1], shapes[0][-1:]
    if shapes not in ([(*batch, m, n)], [(*batch, m, *inner), (*batch, *inner, n)]):
        raise ValueError(
            f"the {name} must be a matrix of the shape {(*batch, m, n)}, a pair whose "
            f"product is one, or the derivatives in u, s and vh; its shapes are {shapes}"
        )
    columns, rows = both_sides(x, tuple(parts) if len(parts) == 2 else parts[0])
    xp, across = namespace(u), s[..., None, :]
    slopes = xp.real(xp.vecdot(u, columns, axis=-2))
    return columns * across, slopes, adjoint(rows * across)

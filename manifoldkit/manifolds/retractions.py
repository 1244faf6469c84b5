"""The ways to step from a matrix x with orthonormal columns, along a tangent v."""

from collections.abc import Callable

from manifoldkit._support import linalg
from manifoldkit.arrays import (
    Array,
    adjoint,
    all_true,
    matmul,
    namespace,
    scale,
    select,
)
from manifoldkit.manifolds.matrix_functions import (
    from_spectrum,
    is_far,
    polar_factor,
    q_factor,
    skew_exp,
    skew_part,
)


def frame_geodesic(x: Array, v: Array, t: Array) -> tuple[Array, Array]:
    """Return exp(t(vxᴴ − xvᴴ)) x exp(−t xᴴv) and its velocity, in 2p dimensions."""
    xp = namespace(x)
    spin = skew_part(adjoint(x) @ v)
    basis, lift = xp.linalg.qr(v - x @ spin)
    top = xp.concat([2 * spin, -adjoint(lift)], axis=-1)
    bottom = xp.concat([lift, xp.zeros_like(lift)], axis=-1)
    turn = skew_exp(scale(t, xp.concat([top, bottom], axis=-2)))
    r, unspin = x.shape[-1], skew_exp(scale(t, -spin))
    turned = x @ turn[..., :r, :] + basis @ turn[..., r:, :]
    # Without orthogonalising, rounding errors grow from step to step.
    y = q_factor(turned[..., :r] @ unspin)
    velocity = turned @ (xp.concat([spin, lift], axis=-2) @ unspin)
    return y, velocity


def _polar(x: Array, v: Array) -> Array:
    stepped = x + v
    squares, axes = linalg.eigh(matmul(adjoint(stepped), stepped))
    frame, near = matmul(stepped, from_spectrum(axes, squares**-0.5)), ~is_far(stepped)
    return frame if all_true(near) else select(near, frame, polar_factor(stepped))


def _cayley(x: Array, v: Array) -> Array:
    """Return (I − W/2)⁻¹(I + W/2)x for the least skew W with Wx = v, in p dimensions."""
    spin = skew_part(matmul(adjoint(x), v))
    lift = v - matmul(x, spin)
    core = linalg.identity_like(x) - 0.5 * spin + 0.25 * matmul(adjoint(lift), lift)
    return q_factor(matmul(2 * x + lift, linalg.inverse(core)) - x)


RETRACTIONS: dict[str, Callable[[Array, Array], Array]] = {
    "qr": lambda x, v: q_factor(x + v),
    "polar": _polar,
    "cayley": _cayley,
    "exp": lambda x, v: frame_geodesic(x, v, 1.0)[0],
}

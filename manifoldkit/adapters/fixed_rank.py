"""Pymanopt's fixed-rank matrices, with batched operations of our own.

A point X = U diag(s) Vᵀ is the tuple (U, s, Vᵀ). A tangent UMVᵀ + PVᵀ + UQᵀ is the tuple
(P, M, Q), with UᵀP = 0 and VᵀQ = 0. The geometry is that of B. Vandereycken, "Low-rank
matrix completion by Riemannian optimization", SIAM Journal on Optimization 23(2), 2013.
"""

import numpy as np

from manifoldkit.adapters.imported import ImportedManifold
from manifoldkit.arrays import Array, Components, epsilon, real_inner, scale
from manifoldkit.manifolds.manifold import Traits
from manifoldkit.manifolds.matrix_functions import svd


class FixedRank(ImportedManifold):
    """What `from_pymanopt` makes of `FixedRankEmbedded`."""

    _traits = Traits(broadcasts=True)

    def inner(self, x: Array, u: Array, v: Array) -> Array:
        return real_inner(u[0], v[0]) + real_inner(u[1], v[1]) + real_inner(u[2], v[2])

    def project(self, x: Array, v: Array) -> Array:
        (u, _, vt), (p, m, q) = x, v
        return Components((p - u @ (u.mT @ p), m, q - vt.mT @ (vt @ q)))

    def transport(self, x: Array, y: Array, v: Array) -> Array:
        (u, _, vt), (new_u, _, new_vt), (p, m, q) = x, y, v
        left, new_v = p + u @ m, new_vt.mT
        columns = left @ (vt @ new_v) + u @ (q.mT @ new_v)
        rows = vt.mT @ (left.mT @ new_u) + q @ (u.mT @ new_u)
        m = new_u.mT @ columns
        return Components((columns - new_u @ m, m, rows - new_v @ m.mT))

    def retract(self, x: Array, v: Array) -> Array:
        """Return the truncated singular value decomposition of X plus the tangent."""
        (u, s, vt), (p, m, q) = x, v
        middle = m + s[..., None] * np.eye(s.shape[-1])
        left = np.concat([u @ middle + p, u], axis=-1)
        return _truncated(left, np.concat([vt.mT, q], axis=-1), s.shape[-1])

    def nearest_point(self, x: Array) -> Array:
        u, s, vt = x
        u, s, vt = _truncated(u * s[..., None, :], vt.mT, s.shape[-1])
        full_rank = s[..., -1] > epsilon(s) * s[..., 0]
        return scale(np.where(full_rank, 1, np.nan), Components((u, s, vt)))

    def length_scale(self, x: Array) -> Array:
        return real_inner(x[1], x[1], 1) ** 0.5

    def convert_gradient(self, x: Array, gradient: Array) -> Array:
        """Convert the gradients in U, s and Vᵀ, which is how Pymanopt takes them."""
        (u, s, vt), (du, ds, dvt) = x, gradient
        across, down = s[..., None, :], s[..., None]
        a, b = u.mT @ du, vt @ dvt.mT
        gaps = (across - down) * (across + down)
        # Where singular values coincide, only a cost of U diag(s) Vᵀ tells their mixing.
        apart = abs(gaps) > epsilon(s) ** 0.5 * across * down
        turns = (a - a.mT) * across + down * (b - b.mT)
        m = np.where(apart, turns / np.where(apart, gaps, 1), a / across)
        m = np.where(np.eye(s.shape[-1], dtype=bool), ds[..., None], m)
        return Components(((du - u @ a) / across, m, (dvt.mT - vt.mT @ b) / across))


def _truncated(left: Array, right: Array, rank: int) -> Components:
    """Return the leading singular triples of left rightᵀ."""
    basis, triangle = np.linalg.qr(right)
    u, s, vt = svd(left @ triangle.mT)
    return Components((u[..., :rank], s[..., :rank], vt[..., :rank, :] @ basis.mT))

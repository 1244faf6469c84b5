"""Matrices of one rank, held as their singular value decompositions."""

from functools import cached_property
from typing import Any

import attrs
import numpy as np

from manifoldkit._support import linalg, validators
from manifoldkit.arrays import (
    Array,
    Components,
    Seed,
    Shape,
    adjoint,
    epsilon,
    is_sparse,
    matmul,
    namespace,
    real_inner,
)
from manifoldkit.manifolds.factors import Factors, as_pair, both_sides
from manifoldkit.manifolds.layout import fitted
from manifoldkit.manifolds.manifold import Manifold, Traits, gaussian
from manifoldkit.manifolds.matrix_functions import svd

# Lanczos is quicker than a whole decomposition for one in this many singular values.
FEW = 50


@attrs.frozen(slots=False)
class _LowRank(Manifold):
    """With v = vhᴴ, the tangent uMvᴴ + Pvᴴ + uQᴴ is held as (P, M, Q): uᴴP = vᴴQ = 0.

    The geometry is that of B. Vandereycken, "Low-rank matrix completion by Riemannian
    optimization", SIAM Journal on Optimization 23(2), 2013.
    """

    m: int = attrs.field(validator=validators.count())
    n: int = attrs.field(validator=validators.count())
    rank: int = attrs.field(validator=validators.count())

    # The factors change continuously, so directions can keep (P, M, Q) as it is.
    _traits = Traits(plain_tangents=True, ambient_tangents=False)

    def __attrs_post_init__(self) -> None:
        if self.rank > (most := min(self.m, self.n)):
            raise ValueError(f"rank must be at most {most}, not {self.rank}")

    @cached_property
    def shape(self) -> Any:
        return (self.m, self.rank), (self.rank,), (self.rank, self.n)

    @property
    def dimension(self) -> int:
        return (self.m + self.n - self.rank) * self.rank * (1 + self.is_complex)

    def inner(self, x: Array, u: Array, v: Array) -> Array:
        return real_inner(u[0], v[0]) + real_inner(u[1], v[1]) + real_inner(u[2], v[2])

    def project(self, x: Array, v: Array) -> Array:
        """Return the tangent nearest to a dense or sparse matrix, a pair, or a tangent."""
        u, _, vh = x
        if isinstance(v, tuple) and len(v) == 3:
            p, m, q = v
            p = p - matmul(u, matmul(adjoint(u), p))
            return Components((p, m, q - matmul(adjoint(vh), matmul(vh, q))))
        return _tangent(x, *both_sides(x, v))

    def convert_gradient(self, x: Array, gradient: Array) -> Array:
        if isinstance(gradient, tuple) and len(gradient) == 3:
            return _from_partials(x, gradient)
        return self.project(x, gradient)

    def convert_hessian(
        self, x: Array, gradient: Array, product: Array, v: Array
    ) -> Array:
        """Convert derivatives in the whole matrix; those in its factors do not suffice."""
        if isinstance(gradient, tuple) and len(gradient) == 3:
            raise self._lacks("Hessian conversion for derivatives in u, s and vh")
        (_, s, _), (p, _, q) = x, v
        columns, rows = both_sides((p, s, adjoint(q)), gradient)
        bend = columns / s[..., None, :], 0 * v[1], rows / s[..., None, :]
        return self.project(x, product) + self.project(x, bend)

    def transport(self, x: Array, y: Array, v: Array) -> Array:
        return _tangent(y, *both_sides(y, as_pair(x, v)))

    def retract(self, x: Array, v: Array) -> Array:
        """Return the truncated singular value decomposition of x + v."""
        (_, s, _), (p, m, q) = x, v
        middle = m + s[..., None] * linalg.identity_like(m)
        return _truncated(*as_pair(x, (p, middle, q)), x[0])

    def random_point(self, rng: Seed, batch: Shape = ()) -> Array:
        generator = np.random.default_rng(rng)
        u, v = (
            linalg.orthonormal_basis(
                gaussian(generator, (*batch, size, self.rank), self.is_complex)
            )
            for size in (self.m, self.n)
        )
        s = -np.sort(-generator.uniform(0.5, 1, (*batch, self.rank)))
        return Factors((u, s, adjoint(v)))

    def nearest_point(self, x: Array) -> Array:
        """Truncate a matrix, or tidy its factors; NaN for the zero matrix."""
        u, s, vh = self._as_ambient(x)
        return _truncated(u * s[..., None, :], vh, u)

    def length_scale(self, x: Array) -> Array:
        return real_inner(x[1], x[1], 1) ** 0.5

    def _as_ambient(self, x: Any, name: str = "x") -> Array:
        """Take the triple (u, s, vh), or decompose a dense or sparse matrix."""
        parts = isinstance(x, tuple | list) and len(x) == 3
        if not (parts and np.ndim(x[0]) > 1):
            x = self._decomposed(x, name)
        fields = self.is_complex, False, self.is_complex
        return Factors(fitted(self, x, self.shape, fields, name))

    def _decomposed(self, x: Any, name: str) -> tuple[Array, Array, Array]:
        shape, r = (self.m, self.n), self.rank
        if not (is_sparse(x) and x.shape == shape and r < min(shape) - 1):
            x = fitted(self, x, shape, self.is_complex, name)
            few = type(x) is np.ndarray and x.ndim == 2 and FEW * r < min(shape)
            if not few:
                u, s, vh = svd(x)
                return u[..., :r], s[..., :r], vh[..., :r, :]
        from scipy.sparse.linalg import svds

        if not 0 < (peak := abs(x).max()) < np.inf:
            raise ValueError(f"{name} is zero, NaN or infinite")
        u, s, vh = svds(x / peak, r, v0=gaussian(0, (min(shape),), False))
        return u[:, ::-1], peak * s[::-1], vh[::-1]


def _truncated(left: Array, right: Array, model: Array) -> Factors:
    """Return the leading singular triples of left @ right, with u like `model`."""
    xp, r = namespace(left), model.shape[-1]
    basis, triangle = xp.linalg.qr(adjoint(right))
    u, s, vh = svd(matmul(left, adjoint(triangle)))
    u, s, vh = u[..., :r], s[..., :r], matmul(vh[..., :r, :], adjoint(basis))
    # Each pair of vectors has a free phase, and the model's keeps the factors continuous.
    overlaps = xp.vecdot(u, model, axis=-2)
    phases = xp.sign(xp.where(overlaps == 0, 1.0, overlaps))
    # A lower rank is no point, and one a rounding error away serves for it.
    least = xp.where(s[..., :1] > 0, epsilon(s) * s[..., :1], xp.nan)
    return Factors(
        (
            u * phases[..., None, :],
            xp.maximum(s, least),
            xp.conj(phases)[..., None] * vh,
        )
    )


def _tangent(x: Array, columns: Array, rows: Array) -> Components:
    """Return the tangent part of the matrix Z, given Zv and Zᴴu."""
    u, _, vh = x
    m = matmul(adjoint(u), columns)
    return Components((columns - matmul(u, m), m, rows - adjoint(matmul(m, vh))))


def _from_partials(x: Array, partials: Array) -> Components:
    """Return the Riemannian gradient, given the derivatives in u, s and vh."""
    xp, (u, s, vh), (du, ds, dvh) = namespace(x), x, partials
    across, down = s[..., None, :], s[..., None]
    a, b = matmul(adjoint(u), du), matmul(vh, adjoint(dvh))
    gaps = (across - down) * (across + down)
    # Where singular values coincide, only a cost of u diag(s) vh tells their mixing.
    apart = abs(gaps) > epsilon(s) ** 0.5 * across * down
    turns = (a - adjoint(a)) * across + down * (b - adjoint(b))
    m = xp.where(apart, turns / xp.where(apart, gaps, 1.0), a / across)
    m = m + (ds - linalg.diagonal(m))[..., None] * linalg.identity_like(m)
    p, q = du - matmul(u, a), adjoint(dvh) - matmul(adjoint(vh), b)
    return Components((p / across, m, q / across))


class FixedRank(_LowRank):
    """The real m×n matrices of one rank, as `(u, s, vh)` for u diag(s) vh.

    A criterion's gradient is the one in the whole matrix: dense, SciPy sparse, or a pair
    `(left, right)` for `left @ right`. Or it is a triple: the derivatives in u, s and vh.
    """

    is_complex = False


class ComplexFixedRank(_LowRank):
    """The complex m×n matrices of one rank; see `FixedRank`. `s` is real."""

    is_complex = True

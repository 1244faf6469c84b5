"""The Rayleigh quotient and the relative uncertainty, which depend only on a span."""

from typing import Any, ClassVar, Self

import attrs

from manifoldkit._support.batching import batched
from manifoldkit._support.linalg import diagonal, inverse, orthonormal_basis
from manifoldkit._support.soundness import require
from manifoldkit.arrays import (
    Array,
    Tree,
    adjoint,
    epsilon,
    filled,
    namespace,
    real_inner,
    select,
)
from manifoldkit.criteria.columns import on_circle, plus_adjoint
from manifoldkit.criteria.criterion import Evaluation, Restriction
from manifoldkit.criteria.log_determinants import LogDeterminants
from manifoldkit.criteria.quadratic.pencil import Pencil, as_pencil_matrix
from manifoldkit.manifolds import ComplexGrassmann, Grassmann
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.stiefel import Frames


def _as_metric(metric: Any) -> Any:
    return None if metric is None else as_pencil_matrix(metric, "metric")


@attrs.frozen(eq=False)
class SubspaceCriterion(Pencil):
    """A sum Σⱼ φ(θⱼ) over the Ritz values of a point's span, whatever its basis."""

    metric: Any = batched(core_ndim=2, default=None, converter=_as_metric)

    def __attrs_post_init__(self) -> None:
        if self.metric is not None and self.metric.shape[-1] != self.matrix.shape[-1]:
            raise ValueError(
                f"matrix has the shape {tuple(self.matrix.shape)}, but metric has the "
                f"shape {tuple(self.metric.shape)}"
            )

    def typical(self, mean: Array) -> Array:
        """Return the θ at which φ is `mean`."""
        return mean

    def flatness(self, theta: Array) -> Array:
        """Return 1/φ′(θ)."""
        return filled(theta, 1)

    def eigenpairs(self, x: Array) -> tuple[Array, Array]:
        """Return the ascending Ritz values in `x`'s span, and vectors with yᴴBy = I."""
        x = self.columns(x)
        return self.ritz(x, *self.products(x))[0][:2]

    def bind(self, manifold: Manifold) -> tuple[Self, Manifold]:
        shape = manifold.shape
        dead = isinstance(manifold, Frames) and 0 in (manifold.diagonal or ())
        if dead or (len(shape) == 2 and shape[1] > shape[0]):
            raise ValueError(
                f"{type(self).__name__} needs independent columns, which the points of "
                f"{manifold} do not have"
            )
        return super().bind(manifold)

    def arrange(self, manifold: Manifold, values: Array, columns: Array) -> Array:
        if self.metric is not None:
            columns = orthonormal_basis(columns)
        if isinstance(manifold, Grassmann | ComplexGrassmann):
            return columns
        return manifold.nearest_point(columns[..., 0] if self.vectors else columns)

    def preconditioner(self, x: Array, shared: Tree = None) -> Tree:
        products, x = (shared or self.evaluate(x).shared)[0], self.columns(x)
        ritz, _ = self.ritz(x, *products)
        newton = self.newton(ritz)
        factors = newton.factors * abs(self.flatness(ritz.values))[..., None, :]
        return newton._replace(factors=factors), adjoint(ritz.images) @ x

    def precondition(self, x: Array, v: Array, preconditioner: Tree) -> Array:
        newton, back = preconditioner
        step = self.newton_step(self.columns(v) @ adjoint(back), newton)
        return self.like(x, step @ back)

    def gradient_scale(self, x: Array, value: Array) -> Array | None:
        if self.sizes is None:
            return None
        x = self.columns(x)
        p, size, weight = x.shape[-1], real_inner(x, x), 1.0
        if self.metric is not None:
            stretch = diagonal(inverse(adjoint(x) @ self.products(x)[1]))
            weight = p * p / (size * namespace(x).sum(stretch, axis=-1))
        theta = self.typical(value / p)
        residual = self.residual_scale(theta, weight)
        return residual * p / (size**0.5 * weight * self.flatness(theta))


class RayleighQuotient(SubspaceCriterion):
    """tr((xᴴBx)⁻¹ xᴴAx), which for a vector is xᴴAx / xᴴBx.

    Its maximum is the sum of the p largest eigenvalues of Av = λBv, and its minimum that
    of the p smallest. It depends only on the span, so it suits a hypersphere, a Grassmann
    manifold or a Stiefel manifold.

    Attributes:
        matrix: Hermitian A of shape `(..., n, n)`, a sparse matrix or a `LinearOperator`.
        metric: Positive definite B, likewise; by default I.
    """

    def evaluate(self, x: Array) -> Evaluation:
        columns = self.columns(x)
        ax, bx = products = self.products(columns)
        left = adjoint(columns)
        unscale = inverse(left @ bx)
        quotient = unscale @ (left @ ax)
        gradient = (ax - bx @ quotient) @ (2 * unscale)
        value = namespace(x).sum(diagonal(quotient), axis=-1)
        shared = products, unscale, quotient, gradient
        return Evaluation(value, self.like(x, gradient), shared)

    def withheld(self) -> tuple[str, ...]:
        blurs = self.metric is not None and self.sizes is not None
        return () if blurs else ("rounding",)

    def rounding(self, x: Array, shared: Tree = None) -> Array:
        """Return how far the value moves with the last digits of an ill-conditioned B."""
        _, unscale, quotient, _ = shared or self.evaluate(x).shared
        x = self.columns(x)
        stretch = self.sizes[..., 2] * real_inner(adjoint(x) @ x, unscale)
        error = epsilon(x) * stretch * real_inner(quotient, quotient) ** 0.5
        return select(stretch > 1e4, error, filled(error, 0))

    def hessian(self, x: Array, v: Array, shared: Tree = None) -> Array:
        (ax, bx), unscale, quotient, gradient = shared or self.evaluate(x).shared
        v = self.columns(v)
        av, bv = self.products(v)
        da, db = (plus_adjoint(adjoint(v) @ product) for product in (ax, bx))
        moved = av - bv @ quotient - bx @ (unscale @ (da - db @ quotient))
        return self.like(x, (2 * moved - gradient @ db) @ unscale)

    def restrict(self, x: Array, u: Array, shared: Tree = None) -> Restriction:
        products = (shared or self.evaluate(x).shared)[0]
        xp, x, u = namespace(x), self.columns(x), self.columns(u)
        grams = LogDeterminants.grams
        near, far = grams(x, products), grams(u, self.products(u))
        cross = plus_adjoint(grams(u, products))

        def along(angle: Array) -> tuple[Array, Array]:
            pair, rates = on_circle(near, cross, far, angle[..., None, None, None])
            unscale = inverse(pair[..., 1, :, :])
            quotient = unscale @ pair[..., 0, :, :]
            change = rates[..., 0, :, :] - rates[..., 1, :, :] @ quotient
            return xp.sum(diagonal(quotient), axis=-1), real_inner(unscale, change)

        return along


class RelativeUncertainty(SubspaceCriterion, LogDeterminants):
    """Xu's relative uncertainty ln det(xᴴAx) − ln det(xᴴBx): the quotient at β = 1.

    Its maximum is the sum of the logarithms of the p largest eigenvalues of Av = λBv, and
    its minimum that of the p smallest, all of which must be positive. The arguments and
    the manifolds are those of `RayleighQuotient`.
    """

    weights: ClassVar[tuple[float, float]] = (1.0, -1.0)

    def typical(self, mean: Array) -> Array:
        return namespace(mean).exp(mean)

    def flatness(self, theta: Array) -> Array:
        return theta

    def evaluate(self, x: Array) -> Evaluation:
        value, gradient, shared = super().evaluate(self.columns(x))
        return Evaluation(value, self.like(x, gradient), shared)

    def hessian(self, x: Array, v: Array, shared: Tree = None) -> Array:
        return self.like(x, super().hessian(self.columns(x), self.columns(v), shared))

    def restrict(self, x: Array, u: Array, shared: Tree = None) -> Restriction:
        return super().restrict(self.columns(x), self.columns(u), shared)

    def arrange(self, manifold: Manifold, values: Array, columns: Array) -> Array:
        xp, (mean, deviation, width) = (
            namespace(values),
            (self.sizes[..., i] for i in range(3)),
        )
        rounding = 8 * epsilon(values) * xp.hypot(mean, deviation / width)
        positive = require(
            xp.min(values, axis=-1) > rounding,
            "matrix is singular or indefinite: the eigenvalues that are sought must be "
            "positive for RelativeUncertainty, but not for RayleighQuotient",
        )
        x = super().arrange(manifold, values, columns)
        return select(positive, x, xp.nan * x)

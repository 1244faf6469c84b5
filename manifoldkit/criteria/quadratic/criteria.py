"""The Rayleigh quotient, the explained variance and the relative uncertainty."""

from typing import Any, ClassVar

import attrs
import numpy as np

from manifoldkit.arrays import (
    Array,
    Tree,
    adjoint,
    convert_like,
    epsilon,
    filled,
    namespace,
    real_inner,
    select,
)
from manifoldkit.criteria.base import Criterion, Evaluation, Restriction, batched
from manifoldkit.criteria.log_determinants import LogDeterminants
from manifoldkit.criteria.quadratic.pencil import Pencil, as_pencil_matrix
from manifoldkit.criteria.soundness import require
from manifoldkit.linalg import diagonal, inverse, orthonormal_basis
from manifoldkit.manifolds import ComplexGrassmann, Grassmann
from manifoldkit.manifolds.base import Manifold
from manifoldkit.manifolds.hypersphere import Hypersphere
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

    def bind(self, manifold: Manifold) -> tuple[Criterion, Manifold]:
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
        factors, top = self.newton_factors(ritz)
        factors = factors * abs(self.flatness(ritz.values))[..., None, :]
        return ritz, factors, top, adjoint(ritz.images) @ x

    def precondition(self, x: Array, v: Array, preconditioner: Tree) -> Array:
        *newton, back = preconditioner
        step = self.newton_step(self.columns(v) @ adjoint(back), *newton)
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

    Args:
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

    def hessian(self, x: Array, v: Array, shared: Tree = None) -> Array:
        (ax, bx), unscale, quotient, gradient = shared or self.evaluate(x).shared
        v = self.columns(v)
        av, bv = self.products(v)
        da, db = (_plus_adjoint(adjoint(v) @ product) for product in (ax, bx))
        moved = av - bv @ quotient - bx @ (unscale @ (da - db @ quotient))
        return self.like(x, (2 * moved - gradient @ db) @ unscale)

    def restrict(self, x: Array, u: Array, shared: Tree = None) -> Restriction:
        products = (shared or self.evaluate(x).shared)[0]
        xp, x, u = namespace(x), self.columns(x), self.columns(u)
        grams = LogDeterminants.grams
        near, far = grams(x, products), grams(u, self.products(u))
        cross = _plus_adjoint(grams(u, products))

        def along(angle: Array) -> tuple[Array, Array]:
            pair, rates = _on_circle(near, cross, far, angle[..., None, None, None])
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


@attrs.frozen(eq=False)
class ExplainedVariance(Pencil):
    """tr(xᴴAx), the variance of the outputs xᴴz of data z with the covariance A.

    Where xᴴx = D with distinct entries, the columns of an optimum are the eigenvectors
    themselves: the larger a column's entry, the nearer its eigenvalue is to the end of
    the spectrum. Where xᴴx = I, they span the principal or the minor subspace.

    Args:
        matrix: Hermitian A of shape `(..., n, n)`, a sparse matrix or a `LinearOperator`.
    """

    metric: None = attrs.field(default=None, init=False, repr=False)
    # The columns' squared lengths, on a manifold that keeps them orthogonal.
    powers: np.ndarray | None = attrs.field(default=None, init=False, repr=False)

    def evaluate(self, x: Array) -> Evaluation:
        columns = self.columns(x)
        product = self.products(columns)[0]
        return Evaluation(
            real_inner(columns, product), self.like(x, 2 * product), product
        )

    def hessian(self, x: Array, v: Array, shared: Tree = None) -> Array:
        return self.like(x, 2 * self.products(self.columns(v))[0])

    def restrict(self, x: Array, u: Array, shared: Tree = None) -> Restriction:
        ax = self.evaluate(x).shared if shared is None else shared
        x, u = self.columns(x), self.columns(u)
        near, far = real_inner(x, ax), real_inner(u, self.products(u)[0])
        cross = 2 * real_inner(u, ax)
        return lambda angle: _on_circle(near, cross, far, angle)

    def bind(self, manifold: Manifold) -> tuple[Criterion, Manifold]:
        powers = None
        if isinstance(manifold, Frames):
            powers = np.array(manifold.diagonal or (1.0,) * manifold.p)
        elif isinstance(manifold, Grassmann | ComplexGrassmann):
            powers = np.ones(manifold.p)
        elif isinstance(manifold, Hypersphere) and manifold.p in (None, 1):
            powers = np.array([manifold.alpha], float)
        return super().bind(manifold)[0].replace(powers=powers), manifold

    def arrange(self, manifold: Manifold, values: Array, columns: Array) -> Array:
        p = 1 if self.vectors else manifold.shape[1]
        # Columns that need not be orthogonal all do best along the first eigenvector.
        choice = np.zeros((columns.shape[-1], p))
        if self.powers is None:
            choice[0] = 1
        else:
            order = np.argsort(-self.powers, kind="stable")[: len(choice)]
            choice[np.arange(len(order)), order] = self.powers[order] ** 0.5
        x = columns @ convert_like(choice, columns, manifold.is_complex)
        x = x[..., 0] if self.vectors else x
        exact = self.powers is not None and p < manifold.shape[0]
        return x if exact else manifold.nearest_point(x)

    def offers(self, method: str) -> bool:
        orthogonal = method != "precondition" or self.powers is not None
        return orthogonal and super().offers(method)

    def preconditioner(self, x: Array, shared: Tree = None) -> Tree:
        ax = self.evaluate(x).shared if shared is None else shared
        d = self.powers
        to_frame = convert_like(np.where(d > 0, d, np.inf) ** -0.5, x)
        frame, images = self.columns(x) * to_frame, ax * to_frame
        ritz, turn = self.ritz(frame, images, frame, orthonormal=True)
        newton = ritz, *self.newton_factors(ritz)
        if np.ptp(d) == 0:
            return newton, turn, None, None
        # Turning two columns into each other costs (dᵢ − dⱼ)(θᵢ − θⱼ) times the square.
        xp, gram = namespace(x), adjoint(frame) @ images
        theta = diagonal(gram)
        gaps = xp.hypot(theta[..., :, None] - theta[..., None, :], 2 * abs(gram))
        slack = abs(turn) ** 2 @ ritz.residuals[..., None]
        gaps = gaps + 0.25 * (slack + slack.mT)
        unequal = d[:, None] != d
        costs = np.where(unequal, 2 * abs(d[:, None] - d), np.inf)
        ease = convert_like((d[:, None] + d) / costs, x)
        return newton, turn, frame, ease / xp.where(gaps > 0, gaps, xp.inf)

    def precondition(self, x: Array, v: Array, preconditioner: Tree) -> Array:
        (newton, turn, frame, within), v = preconditioner, self.columns(v)
        step = self.newton_step(v @ turn, *newton) @ adjoint(turn)
        if within is not None:
            step = step + frame @ ((adjoint(frame) @ v) * within)
        return self.like(x, step)

    def gradient_scale(self, x: Array, value: Array) -> Array | None:
        if self.sizes is None or self.powers is None:
            return None
        size = float(self.powers.sum())
        return self.residual_scale(value / size) * size**0.5


def _plus_adjoint(matrices: Array) -> Array:
    return matrices + adjoint(matrices)


def _on_circle(
    near: Array, cross: Array, far: Array, angle: Array
) -> tuple[Array, Array]:
    """Return near cos²θ + cross cos θ sin θ + far sin²θ, and its θ-derivative."""
    xp = namespace(angle)
    c, s = xp.cos(angle), xp.sin(angle)
    rate = 2 * c * s * (far - near) + (c * c - s * s) * cross
    return c * c * near + c * s * cross + s * s * far, rate

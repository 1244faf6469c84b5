"""The Rayleigh quotient and the relative uncertainty, which depend only on a span."""

from typing import Any, ClassVar, Self

import attrs

from manifoldkit._support.batching import batched, replace
from manifoldkit._support.linalg import (
    diagonal,
    hermitian_part,
    inverse,
    orthonormal_basis,
)
from manifoldkit._support.operators import as_matrix, in_double
from manifoldkit._support.soundness import require
from manifoldkit.arrays import (
    Array,
    Tree,
    adjoint,
    convert_like,
    epsilon,
    is_array,
    matmul,
    namespace,
    real_inner,
)
from manifoldkit.criteria.columns import on_circle, plus_adjoint
from manifoldkit.criteria.criterion import Evaluation, Restriction
from manifoldkit.criteria.log_determinants import LogDeterminants
from manifoldkit.criteria.quadratic import dense
from manifoldkit.criteria.quadratic.ends import DECOMPOSITION_LIMIT
from manifoldkit.criteria.quadratic.pencil import Pencil
from manifoldkit.manifolds import ComplexGrassmann, Grassmann
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.stiefel import Frames


def _as_metric(metric: Any) -> Any:
    return None if metric is None else as_matrix(metric, "metric", DECOMPOSITION_LIMIT)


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

    def eigenpairs(self, x: Array) -> tuple[Array, Array]:
        """Return the ascending Ritz values in `x`'s span, and vectors with yᴴBy = I."""
        columns, a, b = map(in_double, (self.columns(x), self.matrix, self.metric))
        ax, bx = replace(self, matrix=a, metric=b).products(columns)
        left = adjoint(columns)
        values, turn = dense.eigenpairs(hermitian_part(left @ ax), left @ bx)
        return convert_like((values, columns @ turn), x)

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
        ritz = self.ritz(x, *products)
        return self.newton(ritz), matmul(adjoint(ritz.images), x)

    def precondition(self, x: Array, v: Array, preconditioner: Tree) -> Array:
        newton, back = preconditioner
        step = self.newton_step(matmul(self.columns(v), adjoint(back)), newton)
        return self.like(x, matmul(step, back))

    def gradient_scale(self, x: Array, value: Array) -> Array | None:
        if self.rows is None:
            return None
        x = self.columns(x)
        return self.unit_scale(x, value) * self.count / real_inner(x, x) ** 0.5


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
        unscale = inverse(matmul(left, bx))
        gram = matmul(left, ax)
        quotient = matmul(unscale, gram)
        gradient = matmul(ax - matmul(bx, quotient), 2 * unscale)
        value = real_inner(unscale, gram)
        shared = products, unscale, quotient, gradient
        return Evaluation(value, self.like(x, gradient), shared)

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

    def flatness(self, values: Array) -> Array:
        return values

    def evaluate(self, x: Array) -> Evaluation:
        value, gradient, shared = super().evaluate(self.columns(x))
        return Evaluation(value, self.like(x, gradient), shared)

    def hessian(self, x: Array, v: Array, shared: Tree = None) -> Array:
        return self.like(x, super().hessian(self.columns(x), self.columns(v), shared))

    def restrict(self, x: Array, u: Array, shared: Tree = None) -> Restriction:
        return super().restrict(self.columns(x), self.columns(u), shared)

    def aimed(self, maximize: bool) -> Self:
        aimed = super().aimed(maximize)
        if self.eigenvalues is None:
            return aimed
        positive = aimed._positive(*aimed.outermost(self.count, maximize))
        return replace(aimed, sound=self.sound & positive)

    def arrange(self, manifold: Manifold, values: Array, columns: Array) -> Array:
        if self.large:
            self._positive(values, columns)
        return super().arrange(manifold, values, columns)

    def _positive(self, values: Array, vectors: Array) -> Array:
        sizes = self.blur(values, vectors)
        rounding = epsilon(self.model) * sizes
        if is_array(self.matrix):
            # The data's own rounding is in proportion to each entry.
            given = namespace(values).vecdot(
                abs(vectors), abs(self.matrix) @ abs(vectors), axis=-2
            )
            rounding = epsilon(values) * sizes + epsilon(self.model) * given
        return require(
            namespace(values).all(values > 8 * rounding, axis=-1),
            "matrix is singular or indefinite: the eigenvalues that are sought must be "
            "positive for RelativeUncertainty, but not for RayleighQuotient",
        )

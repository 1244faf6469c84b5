"""The explained variance, whose optima on xᴴx = D are ordered components."""

from typing import Self

import attrs
import numpy as np

from manifoldkit._support.batching import replace
from manifoldkit._support.linalg import diagonal, eigh, lengths
from manifoldkit.arrays import (
    Array,
    Tree,
    adjoint,
    convert_like,
    namespace,
    real_inner,
)
from manifoldkit.criteria.columns import on_circle
from manifoldkit.criteria.criterion import Evaluation, Restriction
from manifoldkit.criteria.quadratic.pencil import Pencil, Ritz
from manifoldkit.manifolds import ComplexGrassmann, Grassmann
from manifoldkit.manifolds.hypersphere import Hypersphere
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.stiefel import Frames


@attrs.frozen(eq=False)
class ExplainedVariance(Pencil):
    """tr(xᴴAx), the variance of the outputs xᴴz of data z with the covariance A.

    Where xᴴx = D with distinct entries, the columns of an optimum are the eigenvectors
    themselves: the larger a column's entry, the nearer its eigenvalue is to the end of
    the spectrum. Where xᴴx = I, they span the principal or the minor subspace.

    Attributes:
        matrix: Hermitian A of shape `(..., n, n)`, a sparse matrix or a `LinearOperator`.
    """

    # The columns' squared lengths, on a manifold that keeps them orthogonal.
    powers: Array = attrs.field(default=None, init=False, repr=False)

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
        return lambda angle: on_circle(near, cross, far, angle)

    def bind(self, manifold: Manifold) -> tuple[Self, Manifold]:
        powers = None
        if isinstance(manifold, Frames):
            powers = np.array(manifold.diagonal or (1.0,) * manifold.p)
        elif isinstance(manifold, Grassmann | ComplexGrassmann):
            powers = np.ones(manifold.p)
        elif isinstance(manifold, Hypersphere) and manifold.p in (None, 1):
            powers = np.array([manifold.alpha], float)
        return replace(super().bind(manifold)[0], powers=powers), manifold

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

    def withheld(self) -> tuple[str, ...]:
        return ("precondition",) if self.powers is None else ()

    def preconditioner(self, x: Array, shared: Tree = None) -> Tree:
        ax = self.evaluate(x).shared if shared is None else shared
        d = self.powers
        to_frame = convert_like(np.where(d > 0, d, np.inf) ** -0.5, x)
        frame, images = self.columns(x) * to_frame, ax * to_frame
        xp, gram, unequal = namespace(x), adjoint(frame) @ images, d[:, None] != d
        # Only columns of one length can be mixed without a change of the value.
        values, turn = eigh(gram * convert_like(1.0 * ~unequal, x))
        vectors, residuals = frame @ turn, images - frame @ gram
        newton = self.newton(Ritz(values, vectors, vectors, residuals @ turn))
        if not unequal.any():
            return newton, turn, None, None
        # Turning two columns into each other costs (dᵢ − dⱼ)(θᵢ − θⱼ) times the square.
        theta = diagonal(gram)
        gaps = xp.hypot(theta[..., :, None] - theta[..., None, :], 2 * abs(gram))
        slack = lengths(residuals)[..., None]
        gaps = gaps + 0.25 * (slack + slack.mT)
        costs = np.where(unequal, 2 * abs(d[:, None] - d), np.inf)
        ease = convert_like((d[:, None] + d) / costs, x)
        return newton, turn, frame, ease / xp.where(gaps > 0, gaps, xp.inf)

    def precondition(self, x: Array, v: Array, preconditioner: Tree) -> Array:
        (newton, turn, frame, within), v = preconditioner, self.columns(v)
        step = self.newton_step(v @ turn, newton) @ adjoint(turn)
        if within is not None:
            step = step + frame @ ((adjoint(frame) @ v) * within)
        return self.like(x, step)

    def gradient_scale(self, x: Array, value: Array) -> Array | None:
        if self.rows is None or self.powers is None:
            return None
        xp, x, d = namespace(x), self.columns(x), self.powers
        if not d.all():
            x = xp.take(x, xp.asarray(np.flatnonzero(d), device=x.device), axis=-1)
        return self.unit_scale(x, value / float(d.max())) * float(d.sum()) ** 0.5

"""The quotient's value and derivatives, however A and B are stored."""

import math
from typing import Any

import attrs

from manifoldkit._support.linalg import diagonal, eigh, eigvalsh, identity_like
from manifoldkit.arrays import (
    Array,
    Tree,
    adjoint,
    all_true,
    convert_like,
    epsilon,
    filled,
    matmul,
    namespace,
    real_inner,
    scale,
    select,
)
from manifoldkit.criteria.criterion import Evaluation, Restriction
from manifoldkit.criteria.log_determinants import LogDeterminants
from manifoldkit.manifolds.manifold import Manifold, gaussian


class QuotientFormulas(LogDeterminants):
    """ln F or F, given `products` (Ax, Bx) and the settings `beta` and `log`."""

    beta: Any
    log: Any
    # What ln F gains by undoing a scaling of A and B.
    offset: Any = 0.0

    @property
    def weights(self) -> tuple[float, float]:
        return -1.0, self.beta

    def evaluate(self, x: Array) -> Evaluation:
        return self.evaluate_log(x) if self.log else self._evaluate_raw(x)

    def evaluate_log(self, x: Array) -> Evaluation:
        """Return ln F, whatever the setting `log`."""
        value, gradient, shared = super().evaluate(x)
        return Evaluation(value + self.offset, gradient, shared)

    def _evaluate_raw(self, x: Array) -> Evaluation:
        """Return F with Fiori's gradient, which exists where xᴴBx is singular."""
        xp, (ax, bx) = namespace(x), self.products(x)
        spectra, vectors = eigh(self.grams(x, (ax, bx)))
        spectra = xp.where(spectra < 0, 0.0, spectra)
        # The adjugate has, for each eigenvalue, the product of the others.
        others = xp.where(identity_like(spectra) > 0, 1.0, spectra[..., None, :])
        adjugates = (vectors * xp.prod(others, axis=-1)[..., None, :]) @ adjoint(
            vectors
        )
        a, b = (
            xp.prod(spectra[..., 0, :], axis=-1),
            xp.prod(spectra[..., 1, :], axis=-1),
        )
        factor = xp.exp(self.offset + filled(a, 0)) * b ** (self.beta - 1) / a
        gradient = scale(2 * self.beta * factor, bx @ adjugates[..., 1, :, :]) - scale(
            2 * factor * b / a, ax @ adjugates[..., 0, :, :]
        )
        return Evaluation(factor * b, gradient)

    def hessian(self, x: Array, v: Array, shared: Tree = None) -> Array:
        if self.log:
            return super().hessian(x, v, shared)
        value, gradient, shared = self.evaluate_log(x)
        product = super().hessian(x, v, shared) + scale(
            real_inner(gradient, v), gradient
        )
        return scale(namespace(x).exp(value), product)

    def restrict(self, x: Array, u: Array, shared: Tree = None) -> Restriction:
        restriction, xp = super().restrict(x, u, shared), namespace(x)

        def along(angle: Array) -> tuple[Array, Array]:
            value, slope = restriction(angle)
            if self.log:
                return value + self.offset, slope
            value = xp.exp(value + self.offset)
            return value, value * slope

        return along


@attrs.frozen(eq=False, kw_only=True, slots=False)
class BoundQuotient(QuotientFormulas):
    """The quotient on a manifold of n×p matrices that all have one norm.

    Attributes:
        width: The mean squared norm of a column, α/p.
        vectors: The user's points are vectors, which stand for single columns.
    """

    beta: float
    log: bool
    p: int
    width: float
    vectors: bool

    def encode(self, x: Array) -> Array:
        return x[..., None] if self.vectors else x

    def decode(self, x: Array) -> Array:
        return x[..., 0] if self.vectors else x

    def gradient_scale(self, x: Array, value: Array) -> Array:
        # ln F has no units, and its gradient is of the order of 1 / (a column's norm).
        natural = 10 / math.sqrt(self.width)
        return filled(value, natural) if self.log else natural * value

    def log_rounding(self, x: Array, shared: Tree, norms: tuple[float, float]) -> Array:
        """Return how far ln F moves with the last digits of A and B, of these norms."""
        inverses = (shared or self.evaluate_log(x).shared)[2]
        weights = norms[0] * inverses[..., 0, :, :]
        weights = weights + self.beta * norms[1] * inverses[..., 1, :, :]
        # The Gram matrices round by as much, even where x's columns are far from even.
        return (
            epsilon(x) * self.width * abs(namespace(x).sum(diagonal(weights), axis=-1))
        )

    def repair_start(self, manifold: Manifold, x: Array) -> Array:
        """Perturb a start at which xᴴBx is singular, where F has no slope to follow."""
        spectrum = eigvalsh(self.grams(x, self.products(x)))[..., 1, :]
        reference = gaussian(0, x.shape[-2:], manifold.is_complex)
        nudge = convert_like(manifold.nearest_point(reference), x)
        typical = real_inner(nudge, self.products(nudge)[1])
        sound = ~(spectrum[..., 0] <= 16 * epsilon(x) * (spectrum[..., -1] + typical))
        if all_true(sound):
            return x
        return select(sound, x, manifold.nearest_point(x + 0.1 * nudge))

    def precondition(self, x: Array, v: Array, preconditioner: Tree) -> Array:
        """Precondition `v`; `preconditioner.apply` takes its part orthogonal to x."""
        left = adjoint(x) if self.width == 1 else adjoint(x) / self.width
        inside = matmul(left, v)
        image = preconditioner.apply(v - matmul(x, inside))
        # Along x's own columns the curvature is 4(β − 1)/width, and at β = 1 none.
        # Dividing by a tiny one would let rounding walk x towards a loss of rank.
        along = 0.25 * self.width / max(self.beta - 1, 1e-2) if self.beta > 1 else 0.0
        image += matmul(x, along * inside - matmul(left, image))
        return image if self.log else scale(1 / self.value(x), image)

"""The dense quotient in A's eigenbasis, where A is diagonal and cheap to invert."""

import math
from typing import Any, ClassVar, Self

import attrs

from manifoldkit._support.batching import batched, sliced
from manifoldkit._support.linalg import inverse_and_log_determinant, orthonormal_basis
from manifoldkit.arrays import (
    Array,
    Tree,
    adjoint,
    all_true,
    any_true,
    epsilon,
    matmul,
    namespace,
    real_inner,
    rows_where,
    stretch,
    take,
)
from manifoldkit.criteria.quotient import guesses
from manifoldkit.criteria.quotient.formulas import BoundQuotient
from manifoldkit.criteria.quotient.series import LARGE_FROM, InverseHessian
from manifoldkit.criteria.quotient.spectra import Spectra
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.traits import traits_of

# The sum of the squared sines between two subspaces on one hill: about 23° in all.
SAME_HILL = 0.15


@attrs.frozen(eq=False, kw_only=True, slots=False)
class EigenbasisQuotient(BoundQuotient):
    """What a dense `DeterminantQuotient` becomes once it is bound to a manifold."""

    a: Array = batched(core_ndim=2)
    b: Array = batched(core_ndim=2)
    offset: Array = batched(core_ndim=0)
    # Only the ends of a solve need the spectra, so their rows are sliced instead.
    rows: Array = batched(core_ndim=0)
    spectra: Spectra

    preconditioner_lifetime: ClassVar[int] = 3
    curvature_memory: ClassVar[int] = 2

    @classmethod
    def build(cls, spectra: Spectra, p: int, **settings: Any) -> Self:
        """Make the criterion; `settings` are the other fields of `BoundQuotient`."""
        xp, a, b = namespace(spectra.a), spectra.a, spectra.b
        return cls(
            # In b's dtype, so that no product has to convert it again.
            a=xp.astype(a[..., None], b.dtype),
            b=b,
            offset=p * spectra.log_scale,
            rows=xp.arange(a.shape[0], device=a.device) if a.ndim == 2 else None,
            spectra=spectra,
            p=p,
            **settings,
        )

    @property
    def _many(self) -> bool:
        return self.rows is not None

    def _inverted(self, grams: Array) -> tuple[Array, Array]:
        return inverse_and_log_determinant(grams, self._many)

    def products(self, x: Array) -> tuple[Array, Array]:
        return self.a * x, matmul(self.b, x)

    def encode(self, x: Array) -> Array:
        return adjoint(self._basis()) @ super().encode(x)

    def decode(self, x: Array) -> Array:
        return super().decode(matmul(self._basis(), x))

    def _basis(self) -> Array:
        basis = self.spectra.basis
        return basis if self.rows is None else take(basis, self.rows)

    def faults(self, manifold: Manifold) -> Array:
        return self.spectra.faults_at(self.p)

    def upper_bound(self, manifold: Manifold) -> Array:
        """Return β Σᵢ ln λᵢ over the p largest ratios, with an allowance for rounding."""
        xp, a, rounding = namespace(self.a), self.spectra.a, 8 * epsilon(self.a)
        bound = self._bound(8 * self.spectra.ratio_error[..., None])
        condition = xp.sum(a[..., -1:] / a[..., : self.p], axis=-1)
        bound = bound + rounding * (abs(bound) + abs(self.offset) + condition)
        return bound if self.log else xp.exp(bound)

    def _bound(self, allowance: Array) -> Array:
        xp = namespace(self.a)
        logs = xp.log(abs(self.spectra.ratios[..., : self.p]) + allowance)
        stretch = self.p * (self.beta - 1) * math.log(self.width)
        return self.beta * xp.sum(logs, axis=-1) + (self.offset + stretch)

    def start(self, manifold: Manifold, maximize: bool) -> Array:
        """Span the p directions with the largest ratios, which attain a tight bound."""
        directions = self.spectra.directions
        chosen = directions[..., : self.p] if maximize else directions[..., -self.p :]
        resolved = self.spectra.ratios[..., self.p - 1] > 100 * self.spectra.ratio_error
        if not (maximize and all_true(resolved)):
            chosen = self.repair_start(manifold, self._place(manifold, chosen))
        return self._place(manifold, chosen, 2 * maximize)

    def further_starts(
        self, manifold: Manifold, maximize: bool, x: Array, value: Array
    ) -> tuple[Array, Array] | None:
        if not maximize or self.beta == 1:
            return None
        xp = namespace(x)
        reached = value if self.log else xp.log(value)
        slack = self._bound(0.0) - reached
        found = guesses.other_guesses(self.spectra, self.beta, self.p, x, slack)
        if found is None:
            return None
        rows, y = found[0], orthonormal_basis(found[1])
        top = adjoint(take(x, rows) if x.ndim > 2 else x)
        # Most guesses only climb back to the same maximum, which is soon plain.
        for _ in range(3):
            y = sliced(self, rows)._sharpen(y, 1)
            overlap = matmul(top, y)
            apart = real_inner(overlap, overlap) < self.width * (self.p - SAME_HILL)
            if not any_true(apart):
                return None
            if not all_true(apart):
                kept = rows_where(apart)
                rows, y = take((rows, y), kept)
                top = take(top, kept) if x.ndim > 2 else top
        return rows, self._scaled(manifold, y)

    def _place(self, manifold: Manifold, columns: Array, rounds: int = 0) -> Array:
        """Return a point with the span of `columns`, after `rounds` of sharpening."""
        return self._scaled(manifold, self._sharpen(orthonormal_basis(columns), rounds))

    def _scaled(self, manifold: Manifold, frame: Array) -> Array:
        x = stretch(math.sqrt(self.width), frame)
        return x if traits_of(manifold).great_circles else manifold.nearest_point(x)

    def _sharpen(self, x: Array, rounds: int) -> Array:
        if self.beta == 1:
            return x  # The start is the maximum.
        for _ in range(rounds):
            x = guesses.sharpened(self.a, self.b, self.beta, x, self._many)
        return x

    def preconditioner(self, x: Array, shared: Tree = None) -> Tree:
        shared = shared or self.evaluate_log(x).shared
        series = InverseHessian.at(x, shared, self.a, self.b, self.beta, self.width)
        return series.in_single_precision() if self._forgiving else series

    @property
    def _forgiving(self) -> bool:
        """Whether products take the time, and all numbers suit single precision."""
        # In a batch, a stiff neighbour would decide it, and so change the last digits.
        large = self.a.shape[-2] >= 2 * LARGE_FROM and not self._many
        return large and self.log and 1e-6 < self.width < 1e6

"""The dense quotient in A's eigenbasis, where A is diagonal and cheap to invert."""

import math
from typing import ClassVar

import attrs

from manifoldkit.arrays import (
    Array,
    Tree,
    adjoint,
    epsilon,
    namespace,
    real_inner,
    scale,
    take,
)
from manifoldkit.criteria.base import batched
from manifoldkit.criteria.quotient.formulas import QuotientFormulas
from manifoldkit.criteria.quotient.spectra import Spectra, flag
from manifoldkit.linalg import eigh, orthonormal_basis
from manifoldkit.manifolds.base import Manifold
from manifoldkit.status import Status


@attrs.frozen(eq=False)
class EigenbasisQuotient(QuotientFormulas):
    """What a dense `DeterminantQuotient` becomes once it is bound to a manifold."""

    a: Array = batched(core_ndim=2)
    b: Array = batched(core_ndim=2)
    offset: Array = batched(core_ndim=0)
    # Only the ends of a solve need the spectra, so their rows are sliced instead.
    rows: Array = batched(core_ndim=0)
    spectra: Spectra
    beta: float
    log: bool
    p: int
    vectors: bool

    preconditioner_lifetime: ClassVar[int] = 4

    @classmethod
    def build(
        cls, spectra: Spectra, beta: float, log: bool, p: int, vectors: bool
    ) -> "EigenbasisQuotient":
        xp, a = namespace(spectra.a), spectra.a
        rows = xp.arange(a.shape[0], device=a.device) if a.ndim > 1 else None
        return cls(
            a[..., None],
            spectra.b,
            p * spectra.log_scale,
            rows,
            spectra,
            beta,
            log,
            p,
            vectors,
        )

    def products(self, x: Array) -> tuple[Array, Array]:
        return self.a * x, self.b @ x

    def encode(self, x: Array) -> Array:
        return adjoint(self._basis()) @ (x[..., None] if self.vectors else x)

    def decode(self, x: Array) -> Array:
        x = self._basis() @ x
        return x[..., 0] if self.vectors else x

    def _basis(self) -> Array:
        basis = self.spectra.basis
        return basis if self.rows is None else take(basis, self.rows)

    def start(self, manifold: Manifold, maximize: bool) -> Array:
        directions = self.spectra.directions
        chosen = directions[..., : self.p] if maximize else directions[..., -self.p :]
        return manifold.nearest_point(orthonormal_basis(chosen))

    def faults(self, manifold: Manifold) -> Array:
        ratios = self.spectra.ratios
        floor = ratios.shape[-1] * epsilon(ratios) * ratios[..., 0]
        return flag(
            self.spectra.faults, ratios[..., self.p - 1] > floor, Status.B_RANK_TOO_LOW
        )

    def upper_bound(self, manifold: Manifold) -> Array:
        xp, s, p = namespace(self.a), self.spectra, self.p
        bound = self.beta * xp.sum(xp.log(s.ratios[..., :p]), axis=-1) + self.offset
        bound = bound + p * (self.beta - 1) * math.log(
            getattr(manifold, "alpha", p) / p
        )
        bound = bound + 100 * epsilon(bound) * (abs(bound) + s.a[..., -1] / s.a[..., 0])
        return bound if self.log else xp.exp(bound)

    def preconditioner(self, x: Array, shared: Tree = None) -> Tree:
        width = real_inner(x, x) / self.p
        w, turn = eigh(adjoint(x) @ (self.a * x))
        w = w / width[..., None]
        factors = scale(width / 2, 1 / (self.a / w[..., None, :] + (self.beta - 1)))
        along = width * (0.25 / (self.beta - 1) if self.beta > 1 else 0.0)
        if not self.log:
            value = self.value(x)
            factors, along = scale(1 / value, factors), along / value
        return turn, adjoint(turn), factors, along, 1 / width

    def precondition(self, x: Array, v: Array, preconditioner: Tree) -> Array:
        turn, back, factors, along, inverse_width = preconditioner
        left = scale(inverse_width, adjoint(x))
        inside = left @ v
        image = ((v - x @ inside) @ turn * factors) @ back
        return image + x @ (scale(along, inside) - left @ image)

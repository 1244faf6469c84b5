"""The quotient as users make it."""

import attrs

from manifoldkit import validators
from manifoldkit.arrays import (
    Array,
    as_floating,
    convert_like,
)
from manifoldkit.criteria.base import Criterion, batched
from manifoldkit.criteria.quotient.eigenbasis import EigenbasisQuotient
from manifoldkit.criteria.quotient.formulas import QuotientFormulas
from manifoldkit.criteria.quotient.spectra import decompose
from manifoldkit.manifolds.base import Manifold


@attrs.frozen(eq=False)
class DeterminantQuotient(QuotientFormulas):
    """F(x) = det(xᴴBx)^β / det(xᴴAx) for n×p matrices x (Fiori, 2011), or ln F."""

    A: Array = batched(core_ndim=2, converter=lambda A: as_floating(A, "A"))
    B: Array = batched(core_ndim=2, converter=lambda B: as_floating(B, "B"))
    beta: float = attrs.field(default=2.0, validator=validators.number(1, closed=True))
    log: bool = True

    def products(self, x: Array) -> tuple[Array, Array]:
        return self.A @ x, self.B @ x

    def start(self, manifold: Manifold, maximize: bool) -> Array:
        bound, manifold = self.bind(manifold)
        return bound.decode(bound.start(manifold, maximize))

    def bind(self, manifold: Manifold) -> tuple[Criterion, Manifold]:
        A, B = convert_like((self.A, self.B), self.A, manifold.is_complex)
        spectra = decompose(A, B, self.beta)
        return EigenbasisQuotient.build(
            spectra, self.beta, self.log, manifold.shape[1], False
        ), manifold

"""The dense quotient where A or xᴴBx is ill-conditioned.

There ln F has narrow curved ridges, along which straight steps crawl, and rounding
blurs its value. The other problems of a batch are treated exactly as usual.
"""

import math
from typing import NamedTuple

import attrs

from manifoldkit._support.batching import batched, sliced
from manifoldkit._support.linalg import diagonal, inverse_and_log_determinant
from manifoldkit.arrays import (
    Array,
    Tree,
    any_true,
    epsilon,
    filled,
    namespace,
    put,
    real_inner,
    rows_where,
    select,
    take,
)
from manifoldkit.criteria.criterion import Evaluation
from manifoldkit.criteria.quotient import guesses
from manifoldkit.criteria.quotient.eigenbasis import EigenbasisQuotient
from manifoldkit.criteria.quotient.series import InverseHessian
from manifoldkit.criteria.quotient.spectra import Spectra

# The conditions from which a problem is stiff, in double and in single precision.
STIFF_FROM, SINGLE_STIFF_FROM = 1e6, 1e4
MOST_ROUNDS = 100
# A Gram matrix that leaves ln F more uncertain than this is as good as singular.
BLURRED = 0.5


def stiff_problems(spectra: Spectra, p: int, beta: float) -> Array:
    """Tell where A, or xᴴBx at the first start, is ill-conditioned."""
    xp, a, v = namespace(spectra.a), spectra.a, spectra.directions[..., :p]
    limit = STIFF_FROM if epsilon(a) < 1e-10 else SINGLE_STIFF_FROM
    inverses = real_inner(v.mT, v.mT, 1) / abs(spectra.ratios[..., :p])
    return (beta * xp.max(inverses, axis=-1) > limit) | (a[..., -1] > limit * a[..., 0])


class _GuardedInverse(NamedTuple):
    """The series, but only its first term where the others plainly diverge."""

    series: InverseHessian
    stiff: Array

    def apply(self, v: Array) -> Array:
        series, image = self.series, self.series.apply(v)
        first = (series.factors * (v @ series.turn)) @ series.back
        diverges = ~(abs(real_inner(v, image)) <= 50 * real_inner(v, first))
        return select(self.stiff & diverges, first, image)


@attrs.frozen(eq=False, kw_only=True, slots=False)
class StiffQuotient(EigenbasisQuotient):
    """An `EigenbasisQuotient` of which the problems marked `stiff` are ill-conditioned."""

    stiff: Array = batched(core_ndim=0)

    _forgiving = False

    def _inverted(self, grams: Array) -> tuple[Array, Array]:
        """Pivot for the stiff problems, whose gradients would be the noisier without."""
        usual = super()._inverted(grams)
        if not (self._many and any_true(self.stiff)):
            return usual
        pivoted = inverse_and_log_determinant(take(grams, rows_where(self.stiff)))
        return put(usual, self.stiff, pivoted)

    def evaluate_log(self, x: Array) -> Evaluation:
        """Return NaN where a Gram matrix is mere rounding, and could give any value."""
        value, gradient, shared = super().evaluate_log(x)
        size = namespace(x).sum(abs(diagonal(shared[2])), axis=(-2, -1))
        lost = self.stiff & (epsilon(x) * self.width * size > 2)
        return Evaluation(
            select(lost, filled(value, math.nan), value), gradient, shared
        )

    def rounding(self, x: Array, shared: Tree = None) -> Array:
        error = self.log_rounding(x, shared, (1, 1))
        error = select(self.stiff, error, filled(error, 0))
        return error if self.log else error * self.value(x)

    def preconditioner(self, x: Array, shared: Tree = None) -> Tree:
        return _GuardedInverse(super().preconditioner(x, shared), self.stiff)

    def _sharpen(self, x: Array, rounds: int) -> Array:
        """Go on with inverse iteration, which follows the ridges, while it gains."""
        if not rounds:
            return x
        x = select(self.stiff, x, super()._sharpen(x, rounds))
        single = x.ndim == 2
        x = x[None, ...] if single else x
        going = self.stiff[None] if single else self.stiff
        going = namespace(x).broadcast_to(going, x.shape[:1])
        for _ in range(MOST_ROUNDS):
            if not any_true(going):
                break
            rows = rows_where(going)
            part, y = sliced(self, rows), take(x, rows)
            before, z = part.evaluate_log(y).value, y
            for _ in range(4):
                z = guesses.iterated(part.a, part.b, self.beta, z)
            after, _, shared = part.evaluate_log(z)
            legible = part.log_rounding(z, shared, (1, 1)) < BLURRED
            gain = select(legible, after, before) - before
            x = put(x, going, select(gain > 0, z, y))
            going = put(going, going, gain > 1e-5)
        return x[0, ...] if single else x

"""Weighted sums of log-determinants, of which the determinant quotient is a case."""

import abc
import functools
import operator
from collections.abc import Iterable, Sequence

from manifoldkit._support.linalg import inverse_and_log_determinant
from manifoldkit.arrays import (
    Array,
    Tree,
    adjoint,
    constant,
    matmul,
    namespace,
    real_inner,
)
from manifoldkit.criteria.columns import on_circle, plus_adjoint
from manifoldkit.criteria.criterion import Evaluation, Restriction
from manifoldkit.criteria.hooks import TunedCriterion


def total(terms: Iterable[Array]) -> Array:
    """Add arrays, without the copy that `sum` makes by starting from 0."""
    return functools.reduce(operator.add, terms)


class LogDeterminants(TunedCriterion):
    """Σₖ wₖ ln det(xᴴKₖx) for Hermitian Kₖ; NaN unless each xᴴKₖx is positive definite.

    A subclass gives the weights and the products Kₖx. The shared work is the products,
    the Gram matrices xᴴKₖx and their inverses, the last two stacked along axis −3.
    """

    def _inverted(self, grams: Array) -> tuple[Array, Array]:
        return inverse_and_log_determinant(grams)

    @property
    @abc.abstractmethod
    def weights(self) -> Sequence[float]:
        """The weights wₖ."""

    @abc.abstractmethod
    def products(self, x: Array) -> tuple[Array, ...]:
        """Return each Kₖx."""

    def evaluate(self, x: Array) -> Evaluation:
        products = self.products(x)
        grams = self.grams(x, products)
        inverses, logs = self._inverted(grams)
        weighted = constant(tuple([((2.0 * w,),) for w in self.weights]), x) * inverses
        gradient = total(
            [matmul(kx, weighted[..., k, :, :]) for k, kx in enumerate(products)]
        )
        return Evaluation(self._weigh(logs), gradient, (products, grams, inverses))

    def hessian(self, x: Array, v: Array, shared: Tree = None) -> Array:
        products, _, inverses = shared or LogDeterminants.evaluate(self, x).shared
        cross = self.grams(v, products)
        turns = inverses @ plus_adjoint(cross)
        return total(
            (moved - products[k] @ turns[..., k, :, :])
            @ (2 * self.weights[k] * inverses[..., k, :, :])
            for k, moved in enumerate(self.products(v))
        )

    def restrict(self, x: Array, u: Array, shared: Tree = None) -> Restriction:
        products, near, _ = shared or LogDeterminants.evaluate(self, x).shared
        cross = self.grams(u, products)
        cross, far = plus_adjoint(cross), self.grams(u, self.products(u))

        def along(angle: Array) -> tuple[Array, Array]:
            grams, rates = on_circle(near, cross, far, angle[..., None, None, None])
            inverses, logs = inverse_and_log_determinant(grams)
            return self._weigh(logs), self._weigh(real_inner(inverses, rates))

        return along

    @staticmethod
    def grams(x: Array, products: tuple[Array, ...]) -> Array:
        """Return xᴴ times each product, stacked along axis −3."""
        left = adjoint(x)
        return namespace(x).concat(
            [matmul(left, k)[..., None, :, :] for k in products], axis=-3
        )

    def _weigh(self, terms: Array) -> Array:
        return terms @ constant(tuple(self.weights), terms)

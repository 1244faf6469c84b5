"""An inverse of the dense quotient's Hessian, made of a few matrix products.

Work in A's eigenbasis, with xᴴAx = V diag(w) Vᴴ and the columns turned by V. Across the
columns of x, half the Hessian of −ln F is D⁻¹ − T, where

    Dv = v ∘ 1/(aᵢ/wⱼ + c),                      c = (β − 1)/width,
    Tv = βSv(xᴴBx)⁻¹ + E(C ∘ Eᴴv + κ vᴴE),       κ = 1 − 1/β.

S is B less its part along x, E = Ax(xᴴAx)⁻¹ − x/width couples x to its complement, and
Cₖⱼ = (β − 1)/(1 + (β − 1)wⱼ/wₖ). At a maximum the spectrum of DT lies below 1, so a
Chebyshev polynomial in DT gives nearly a Newton step. It stays positive elsewhere.
"""

from functools import cache
from typing import NamedTuple, Self

import numpy as np

from manifoldkit._support.linalg import eigh
from manifoldkit.arrays import Array, Tree, adjoint, is_complex, matmul, namespace

# The polynomial's degree and range. Problems with LARGE_FROM rows or more have closer
# eigenvalues, and repay a higher degree.
SMALL, LARGE, LARGE_FROM = (4, -0.15, 0.7), (8, -0.4, 0.9), 24


class InverseHessian(NamedTuple):
    """The arrays of D and T at one point."""

    turn: Array
    back: Array
    factors: Array
    rows: Array
    b_weights: Array
    coupling: Array
    coupling_weights: Array

    @classmethod
    def at(
        cls, x: Array, shared: Tree, a: Array, b: Array, beta: float, width: float
    ) -> Self:
        """Prepare at `x`, given the `shared` work of ln F there."""
        xp, ((ax, bx), grams, inverses) = namespace(x), shared
        w, turn = eigh(grams[..., 0, :, :])
        w, back, level = abs(w)[..., None, :], adjoint(turn), (beta - 1) / width
        b_inverse = inverses[..., 1, :, :]
        along = matmul(bx, b_inverse)
        # The second term is 0 but for the inverse's rounding, which T would magnify.
        error = bx - matmul(along, grams[..., 1, :, :])
        remainder = b - matmul(along, adjoint(bx)) - matmul(error, adjoint(along))
        coupling = matmul(matmul(ax, inverses[..., 0, :, :]) - x * (1 / width), turn)
        return cls(
            turn=turn,
            back=0.5 * back,
            factors=xp.astype(1 / (xp.real(a) / w + level), x.dtype),
            # S above κEᴴ, so that one product serves both terms of T.
            rows=xp.concat([remainder, (1 - 1 / beta) * adjoint(coupling)], axis=-2),
            b_weights=beta * matmul(matmul(back, b_inverse), turn),
            coupling=coupling,
            coupling_weights=xp.astype(beta / (1 + (beta - 1) * (w / w.mT)), x.dtype),
        )

    def in_single_precision(self) -> Self:
        """Return it with half the digits, which are plenty, for products twice as fast."""
        xp = namespace(self.rows)
        single = xp.complex64 if is_complex(self.rows) else xp.float32
        return type(self)(*(xp.astype(part, single) for part in self))

    def apply(self, v: Array) -> Array:
        """Return about the inverse Hessian times `v`, which is orthogonal to x."""
        if v.dtype != self.rows.dtype:
            xp = namespace(v)
            return xp.astype(self.apply(xp.astype(v, self.rows.dtype)), v.dtype)
        n = v.shape[-2]
        first = self.factors * matmul(v, self.turn)
        leading, *others = _polynomial(*(SMALL if n < LARGE_FROM else LARGE))
        image = leading * first
        for coefficient in others:
            both = matmul(self.rows, image)
            overlap = both[..., n:, :]
            image = matmul(both[..., :n, :], self.b_weights)
            image += matmul(
                self.coupling, self.coupling_weights * overlap + adjoint(overlap)
            )
            image *= self.factors
            image += coefficient * first
        return matmul(image, self.back)


@cache
def _polynomial(degree: int, low: float, high: float) -> list[float]:
    """Return the best approximation of 1/(1 − t) on [low, high], highest power first.

    With an even degree it is positive for every t.
    """
    chebyshev = np.polynomial.Chebyshev.basis(degree + 1, domain=[low, high])
    residual = chebyshev.convert(kind=np.polynomial.Polynomial) / chebyshev(1)
    return ((1 - residual) // [1, -1]).coef[::-1].tolist()

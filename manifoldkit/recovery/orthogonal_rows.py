"""An operator in a basis where its rows are orthogonal."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from manifoldkit.recovery.vectors import Array, Products, inner, length


class OrthogonalRows(NamedTuple):
    """A = basis · diag(gains) · Q, where Q has orthonormal rows and no gain is zero.

    Attributes:
        products: Those of Q.
        gains: One for each row, or one for all.
        basis: Orthonormal columns, or None for the identity.
        matrix: Q itself, if it is stored.
    """

    products: Products
    gains: Array | float
    basis: Array | None = None
    matrix: Array | None = None

    @classmethod
    def detected(
        cls, products: Products, count: int, dtype: np.dtype, single: bool
    ) -> "OrthogonalRows | None":
        """Return an operator of `count` rows as it is, if A·Aᴴ acts as a diagonal."""
        apply, adjoint = products
        rounding = 1e-5 if single else 1e-11
        rng = np.random.default_rng(0)

        def diagonal() -> Array:
            draws = rng.random(count) - 0.5
            w = (draws + np.sign(draws)).astype(dtype)
            return apply(adjoint(w)) / w

        squares = diagonal()
        if not squares.real.min() > 0:
            return None
        gains: Array | float = float(squares.real.mean()) ** 0.5
        if np.abs(squares / gains**2 - 1).max() > rounding:
            gains = np.sqrt(squares.real)
            if (
                np.abs((diagonal() - squares.real) / gains).max()
                > rounding * gains.max()
            ):
                return None
        unit = Products(lambda x: apply(x) / gains, lambda w: adjoint(w / gains))
        return cls(unit, gains)

    def coordinates(self, y: Array) -> Array:
        """Return measurements in the basis."""
        return y if self.basis is None else (y.conj() @ self.basis).conj()

    def measurements(self, coordinates: Array) -> Array:
        """Undo `coordinates`."""
        return coordinates if self.basis is None else self.basis @ coordinates

    def reduced(
        self, y: Array, epsilon: float
    ) -> tuple[Array, float, Callable[[Array], Array]]:
        """Return y and ε in the basis, and the way back for a dual vector."""
        inside = self.coordinates(y)
        outside = y - self.measurements(inside)
        # Again, for the dual vector takes a large multiple of it.
        outside -= self.measurements(self.coordinates(outside))
        left = max(epsilon**2 - inner(outside, outside), 0) ** 0.5

        def lift(w: Array) -> Array:
            return self.measurements(w) + outside * (length(w) / left if left else 0)

        return inside, left, lift

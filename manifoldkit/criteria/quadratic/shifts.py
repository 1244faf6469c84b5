"""Factorising a sparse pencil at shifts beyond the ends of its spectrum."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import attrs
import numpy as np

from manifoldkit._support.operators import Band, least_definite, narrow_order
from manifoldkit.criteria.quadratic.arpack import LinearMap

# Up to this width, LAPACK's banded Cholesky is quicker than a sparse one.
NARROW = 40


@attrs.define(eq=False, slots=False)
class ShiftedPencil:
    """Sparse Hermitian A and B, None for I, and a typical distance between eigenvalues.

    A `sign` is 1 for the upper end of the spectrum, and −1 for the lower.
    """

    matrix: Any
    metric: Any
    spread: float

    @property
    def width(self) -> int:
        """The width of the band in a good order, which tells what a factor will cost."""
        return self._order[1]

    def shifts(self, sign: int) -> Iterator[tuple[float, LinearMap]]:
        """Yield σ beyond an end, with ±(σB − A)⁻¹: a guess, then one at the very end."""
        quotients = sign * self.matrix.diagonal().real.astype(float)
        if self.metric is not None:
            quotients /= self.metric.diagonal().real
        inside = float(quotients.max())
        # This is enough to factorise a singular matrix, such as a graph's Laplacian.
        margin = 1e-12 * float(abs(quotients[quotients != 0]).min(initial=self.spread))
        guesses = [0.0] if inside <= 0 else []
        if self.metric is None:
            radii = abs(self.matrix) @ np.ones(len(quotients)) - abs(quotients)
            guesses.append(float(np.max(quotients + radii)))
        for edge in sorted(guesses):
            edge += margin + 1e-12 * abs(edge)
            if solve := self.solver(edge, sign):
                yield sign * edge, solve
                break
        beyond = least_definite(
            lambda s: self.solver(inside + s, sign), self.spread, 30
        )
        edge = inside + beyond + margin
        if solve := self.solver(edge, sign):
            yield sign * edge, solve

    def solver(self, edge: float, sign: int) -> LinearMap | None:
        """Return the inverse of edge·B − sign·A, or None unless it is positive definite."""
        a, b = self._band.matrices if self._band else self._pair
        shifted = np.float64(edge) * b - sign * a
        if not self._band:
            return sparse_solver(shifted)
        factor = Band.cholesky(shifted)
        return None if factor is None else partial(self._band.solve, factor)

    @cached_property
    def _pair(self) -> tuple[Any, Any]:
        from scipy.sparse import eye_array

        if self.metric is None:
            return self.matrix, eye_array(self.matrix.shape[0], format="csr")
        return self.matrix, self.metric

    @cached_property
    def _order(self) -> tuple[np.ndarray, int]:
        return narrow_order(*self._pair)

    @cached_property
    def _band(self) -> Band | None:
        narrow = self.width <= NARROW
        return Band.in_order(self._pair, *self._order) if narrow else None


def sparse_solver(matrix: Any) -> LinearMap | None:
    """Return the inverse of a sparse Hermitian matrix, or None unless it is definite."""
    from scipy.sparse.linalg import splu

    diagonal = matrix.diagonal().real
    if matrix.nnz == len(diagonal) and np.all(diagonal > 0):
        return lambda v: (v.T / diagonal).T.astype(v.dtype, copy=False)
    # Pivots on the diagonal make this Cholesky's factorisation, with half of LU's fill.
    options = {"SymmetricMode": True, "Equil": False, "Relax": 1, "PanelSize": 1}
    matrix = matrix.tocsc().astype(np.result_type(matrix.dtype, float), copy=False)
    try:
        factors = splu(matrix, "MMD_AT_PLUS_A", 0, options=options)
    except RuntimeError:
        return None
    pivots = factors.U.diagonal().real
    if not (np.array_equal(factors.perm_r, factors.perm_c) and np.all(pivots > 0)):
        return None

    def solve(v: np.ndarray) -> np.ndarray:
        if v.dtype.kind == "c" != matrix.dtype.kind:
            return solve(v.real) + 1j * solve(v.imag)
        return factors.solve(v).astype(v.dtype, copy=False)

    return solve

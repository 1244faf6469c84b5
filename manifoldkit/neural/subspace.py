"""The constraints that a set of patterns obeys, and exact sparse rows among them."""

from typing import Self

import attrs
import numpy as np
import scipy.linalg

from manifoldkit.neural.rows import pieces, unit_rows


@attrs.frozen(eq=False)
class Subspace:
    """Orthonormal bases, as columns, of the patterns' span and of its complement.

    `noise` is the size below which an entry of a unit null vector may be zero.
    `spread` is the span scaled by the patterns' size, in units of their error: a unit
    row w holds on them if ‖w @ spread‖ ≤ 1.
    """

    span: np.ndarray
    null: np.ndarray
    spread: np.ndarray
    noise: float

    @classmethod
    def of(cls, x: np.ndarray, error: float, tol: float | None = None) -> Self:
        """Split by the singular values of `x`, whose rounding has the norm `error`."""
        count, n = x.shape
        square = np.linalg.qr(x, mode="r") if count > 1.5 * n else x
        _, values, vectors = np.linalg.svd(square, full_matrices=count < n)
        floor = 2 * error if tol is None else tol * values[0]
        rank = int((values > floor).sum())
        dropped = values[rank] if rank < len(values) else floor
        noise = 10 * dropped / values[rank - 1] if rank else 0
        span, null = vectors[:rank].T, vectors[rank:].T
        spread = span * values[:rank] / max(floor, 1e-10 * values[0])
        return cls(span, null, spread, min(max(noise, 1e-11), 0.05))

    def covered(self) -> np.ndarray:
        """Return whether each coordinate takes part in some constraint."""
        return np.linalg.norm(self.null, axis=1) > self.noise

    def restricted(self, keep: np.ndarray) -> Self:
        """Return the subspace without some coordinates that no constraint covers."""
        if keep.all():
            return self
        both, m = np.linalg.qr(self.null[keep], mode="complete")[0], self.null.shape[1]
        return type(self)(both[:, m:], both[:, :m], self.spread[keep], self.noise)

    def echelon_rows(self) -> np.ndarray:
        """Return a well-conditioned basis of constraints, by Gaussian elimination."""
        m = self.null.shape[1]
        pivots = scipy.linalg.qr(self.null.T, mode="r", pivoting=True)[1][:m]
        rows = unit_rows(np.linalg.solve(self.null[pivots].T, self.null.T))
        cleaned, holds = self._cleaned(rows)
        return np.where(holds[:, None], cleaned, rows)

    def exact_rows(self, rough: np.ndarray) -> np.ndarray:
        """Return an exact sparse constraint for each rough unit row that is near one.

        Coordinates are taken in order of falling magnitude until, over the patterns,
        the next depends on those before it. No threshold on the entries is needed.
        """
        n, rank = self.span.shape
        order = np.argsort(-abs(rough), axis=1)
        energy = np.cumsum(np.take_along_axis(rough, order, axis=1) ** 2, axis=1)
        # A zero column lets the factorisation show a dependence among rank + 1.
        span = np.pad(self.span, ((0, 0), (0, 1)))
        widest, width = min(rank + 1, max(64, n // 8)), 0
        rows, pending = np.zeros(rough.shape), np.ones(len(rough), bool)
        while width < widest:
            width = min(max(12, 2 * width), widest)
            near = np.flatnonzero(pending & (energy[:, width - 1] > 0.8))
            for part in pieces(len(near), width * rank, least=1):
                index, support = near[part], order[near[part], :width]
                values = _first_dependence(span[support].mT, self.noise)
                rows[index[:, None], support] = values
                pending[index] = ~values.any(axis=1)
        cleaned, holds = self._cleaned(unit_rows(rows[~pending]))
        return cleaned[holds]

    def _cleaned(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows without their tiny entries, and whether each still holds."""
        cleaned = np.where(abs(rows) > self.noise, rows, 0)
        return cleaned, np.linalg.norm(cleaned @ self.spread, axis=1) <= 1


def _first_dependence(matrices: np.ndarray, noise: float) -> np.ndarray:
    """Return each matrix's null vector on the fewest leading columns, or zeros."""
    factors = np.asarray(np.linalg.qr(matrices, mode="r"))
    dependent = abs(np.diagonal(factors, axis1=1, axis2=2)) <= noise
    seen = np.cumsum(dependent, axis=1)
    # From the first dependent column on, identity rows pin the solution to 1, 0, 0, …
    system = np.where(seen[..., None] > 0, np.eye(factors.shape[-1]), factors)
    return np.linalg.solve(system, (dependent & (seen == 1))[..., None] * 1.0)[..., 0]

"""The constraint ‖A(x) − y‖ ≤ ε, and what it takes to certify an answer.

Every vector w bounds the least norm from below by D(w) = (⟨y, w⟩ − ε‖w‖) / ‖A*(w)‖°,
where ‖·‖° is the dual norm.
"""

import math

import numpy as np

from manifoldkit.recovery.model import Iterate
from manifoldkit.recovery.vectors import Array, inner, length

# A measurement this far below the largest is zero but for rounding.
_ROUNDING = 1e-15
# The same, beside the median; single precision rounds at a tenth of it.
_NEGLIGIBLE = {False: 1e-15, True: 1e-6}
# Measurements may be this many times smaller than chance explains, and be of one scale.
_CHANCE = 10
# A number this many times the typical one dwarfs it.
_DOMINANT = 100


class Constraint:
    """‖A(x) − y‖ ≤ ε with y of unit length, to the relative tolerance `tol`.

    Attributes:
        scales: The size at which each measurement is judged: its own, or the typical
            one if it is smaller than that by chance.
        units: The user's unit of each measurement, if the rows were rescaled.
    """

    def __init__(
        self,
        y: Array,
        epsilon: float,
        tol: float,
        single: bool,
        units: Array | None = None,
    ) -> None:
        self.y, self.epsilon, self.tol = y, epsilon, tol
        self.single, self.units = single, units
        sizes = np.abs(y)
        typical = max(_typical_size(sizes, single), epsilon / math.sqrt(y.size))
        self.scales = np.maximum(sizes, typical)
        self._share = length(np.minimum(sizes, _DOMINANT * typical))

    def excess(self, point: Iterate) -> float:
        """Return the most that a measurement must move for x to fit, at its scale."""
        residual = self.y - point.image
        size = length(residual)
        if size <= self.epsilon:
            return 0.0
        worst = max(size, float((np.abs(residual) / self.scales).max()))
        if self.units is not None:
            worst = max(
                worst, length(self.units * residual) / length(self.units * self.y)
            )
        return worst * (1 - self.epsilon / size)

    def bound(self, w: Array, dual_norm: float) -> float:
        """Return D(w), or the trivial bound zero if that is better."""
        worth = inner(self.y, w) - self.epsilon * length(w)
        return worth / dual_norm if worth > 0 and dual_norm > 0 else 0.0

    def gap(self, point: Iterate, bound: float) -> float:
        """Return the gap, relative to the norm.

        If a few measurements and a few values of x both dwarf the rest, their part of the
        norm does not count: it would hide any error in the rest.
        """
        norm = point.norm
        counted = norm * self._share
        if self._share < 0.5 and norm > 0:
            sizes = np.abs(point.values[point.values != 0])
            small = np.partition(sizes, sizes.size // 10)[sizes.size // 10]
            counted = max(counted, float(np.minimum(sizes, _DOMINANT * small).sum()))
        # A norm below the bound shows that the small excess is buying too much.
        return abs(norm - bound) / counted if norm > 0 else 1.0

    def proves(self, point: Iterate, bound: float) -> bool:
        """Tell whether this bound certifies the point."""
        return self.gap(point, bound) <= self.tol and self.excess(point) <= self.tol

    def tightened(self, point: Iterate) -> Iterate:
        """Return the least multiple of the point that fits, if it has one."""
        gain = inner(point.image, point.image)
        if self.epsilon == 0 or gain == 0:
            return point
        along = inner(point.image, self.y) / gain
        across = self.y - along * point.image
        room = self.epsilon**2 - inner(across, across)
        if room < 0 or along <= 0:
            return point
        return point.times(along - math.sqrt(room / gain))


def _typical_size(sizes: Array, single: bool) -> float:
    """Return the median, or the scale of a group of far smaller measurements.

    Of p measurements of one scale, the k-th smallest is about k/p of that scale.
    """
    ordered = np.sort(sizes)
    ordered = ordered[ordered > _ROUNDING * ordered[-1]]
    median = ordered[ordered.size // 2]
    ordered = ordered[ordered > _NEGLIGIBLE[single] * median]
    implied = ordered.size * (ordered / np.arange(1, ordered.size + 1)).min()
    return float(min(median, _CHANCE * implied))

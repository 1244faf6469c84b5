"""One subproblem of the method of multipliers, with the scale of x minimised out."""

import math
from typing import NamedTuple

from manifoldkit.recovery.vectors import Array, inner, length


class Multiple(NamedTuple):
    """The best multiple of a point, for a `Subproblem`.

    Attributes:
        scale: The multiple.
        value: The subproblem's value there.
        residual: The target minus the multiple's image.
        level: At the minimum, A*(residual) / level is a subgradient of the norm.
    """

    scale: float
    value: float
    residual: Array
    level: float


class Subproblem(NamedTuple):
    """Minimise ‖x‖ + dist(target − A(x), ε-ball)² / 2μ."""

    target: Array
    epsilon: float
    mu: float

    def best_multiple(self, image: Array, norm: float) -> Multiple:
        """Minimise over the multiples of a point with this image and norm.

        That leaves a problem on the unit sphere of the norm, which stays well
        conditioned as μ vanishes, because the scale absorbs the constraint.
        """
        target, epsilon, mu = self
        gain = length(image)
        along = inner(image, target) / gain if gain > 0 else 0.0
        if along > 0:
            pull = mu * norm / gain
            # t, the residual's part along the image, solves t·(1 − ε/‖residual‖) = pull.
            t = pull + epsilon
            if epsilon > 0:
                across = length(target - (along / gain) * image)
                t = _newton_from_above(t, across, epsilon, pull)
            if t < along:
                scale = (along - t) / gain
                residual = target - scale * image
                distance = length(residual) * pull / t
                value = scale * norm + distance**2 / (2 * mu)
                return Multiple(scale, value, residual, t * gain / norm)
        size = length(target)
        distance = size - epsilon
        return Multiple(0.0, distance**2 / (2 * mu), target, mu * size / distance)


def _newton_from_above(t: float, across: float, epsilon: float, pull: float) -> float:
    """Find the root of the convex t − ε·t / hypot(t, across) − pull."""
    for _ in range(60):
        size = math.hypot(t, across)
        slope = 1 - (epsilon / size) * (across / size) ** 2
        step = (t - epsilon * t / size - pull) / slope
        t -= step
        if step <= 1e-15 * t:
            break
    return t

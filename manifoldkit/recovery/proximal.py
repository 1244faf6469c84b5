"""Accelerated proximal gradient steps (FISTA) on a subproblem."""

from collections.abc import Callable
from typing import Any

import numpy as np

from manifoldkit.recovery.model import Iterate, Shrunk
from manifoldkit.recovery.subproblem import Subproblem
from manifoldkit.recovery.vectors import Array, Products, inner

_MOST_STEPS = 500


def descend(
    products: Products,
    shrink: Callable[[Array, Any], Shrunk],
    energies: Any,
    point: Iterate,
    problem: Subproblem,
    accuracy: float,
    stop: Callable[[Iterate], bool],
) -> tuple[Iterate, bool]:
    """Take steps with restarts, each followed by the best rescaling.

    Args:
        energies: The squared norms of the operator's columns, or one number for all.

    Returns:
        The point, and whether the steps ran out before it was accurate.
    """
    best = problem.best_multiple(point.image, point.norm)
    point = point.times(best.scale)
    x = ahead = point.dense().ravel()
    image_ahead, t, run = point.image, 0.5, 0
    for _ in range(_MOST_STEPS):
        pull = products.adjoint(problem.target - image_ahead)
        t *= 1.1
        while True:
            steps = t / energies
            shrunk = shrink(ahead + steps * pull, steps * best.level)
            trial = Iterate(shrunk.values, products.apply(shrunk.x), shrunk.frame)
            move, image_move = shrunk.x - ahead, trial.image - image_ahead
            weighted = energies * move
            room, curvature = inner(move, weighted), inner(image_move, image_move)
            # The allowance covers rounding in the difference of the images.
            if t * (curvature - 1e-30) <= room or room == 0:
                break
            t = min(0.7 * t, room / curvature)
        # The dual norm of the move, or for a matrix a bound on it.
        size = np.linalg.norm(weighted) if trial.frame else np.abs(weighted).max()
        accurate = size <= accuracy * t * best.level
        best = problem.best_multiple(trial.image, trial.norm)
        trial = trial.times(best.scale)
        if stop(trial) or accurate:
            return trial, False
        x, last = best.scale * shrunk.x, x
        progress = x - last
        run = 0 if inner(weighted, progress) < 0 else run + 1
        momentum = run / (run + 3)
        ahead = x + momentum * progress
        image_ahead = trial.image + momentum * (trial.image - point.image)
        point = trial
    return point, True

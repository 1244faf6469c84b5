"""The loop that every memory's recall runs, each probe stopping on its own."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from manifoldkit._support.validators import check_count

# From the states of some probes, and their rows in the batch, to their next states
# and whether the present ones are settled.
Update = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


class RecallInfo(NamedTuple):
    """How the recall of each probe ended.

    Attributes:
        settled: Whether it reached a fixed point (`HebbianMemory`) or satisfies
            every constraint (`ConstraintNetwork`).
        iterations: The number of updates that changed it.
    """

    settled: np.ndarray
    iterations: np.ndarray

    def shaped(self, batch: tuple[int, ...]) -> "RecallInfo":
        """Return the same details with the given batch shape."""
        return RecallInfo(*(each.reshape(batch) for each in self))


def iterate(
    update: Update, probes: np.ndarray, max_iterations: int
) -> tuple[np.ndarray, RecallInfo]:
    """Update each row until it settles, sticks, or swings between two states."""
    check_count("max_iterations", max_iterations, least=0)
    final, active = probes.copy(), np.arange(len(probes))
    settled, iterations = np.zeros(len(probes), bool), np.zeros(len(probes), int)
    before = states = probes
    for iteration in range(max_iterations + 1):
        if not len(active):
            break
        after, done = update(states, active)
        go = ~done & (after != states).any(axis=1) & (after != before).any(axis=1)
        go &= iteration < max_iterations
        settled[active], iterations[active] = done, iteration
        if not go.all():
            final[active[~go]] = states[~go]
            active, states, after = active[go], states[go], after[go]
        before, states = states, after
    return final, RecallInfo(settled, iterations)

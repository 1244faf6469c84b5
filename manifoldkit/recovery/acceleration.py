"""Two ways to speed up an iteration z ← z + move(z) towards its fixed point."""

import numpy as np
import scipy.linalg

from manifoldkit.recovery.vectors import Array

_MEMORY = 5
# Keeps the combination bounded where the moves hardly change.
_RIDGE = 1e-8


class Anderson:
    """Combine the last few steps so that their moves cancel. Best near a smooth limit."""

    def __init__(self, z: Array) -> None:
        self.moves, self.ends = np.zeros((2, _MEMORY, z.view(float).size))
        self.gram = np.zeros((_MEMORY, _MEMORY))
        self.count = 0
        self.last: tuple[Array, Array] | None = None

    def next(self, z: Array, move: Array) -> Array:
        """Return the point to go on from."""
        move, end = move.view(float), (z + move).view(float)
        last, self.last = self.last, (move, end)
        if last is None:
            return end.view(z.dtype)
        slot = self.count % _MEMORY
        self.count += 1
        np.subtract(move, last[0], out=self.moves[slot])
        np.subtract(end, last[1], out=self.ends[slot])
        self.gram[slot] = self.gram[:, slot] = self.moves @ self.moves[slot]
        ridge = _RIDGE * (self.gram.trace() + move @ move) + 1e-300
        system = self.gram + ridge * np.eye(_MEMORY)
        weights = scipy.linalg.lapack.dposv(system, self.moves @ move)[1]
        return (end - weights @ self.ends).view(z.dtype)


class Halpern:
    """Pull each step back towards an anchor. It converges whatever the iteration does.

    Moving the anchor now and then makes that quick, even on a linear program.
    """

    def __init__(self, anchor: Array) -> None:
        self.anchor, self.count = anchor, 0
        self.first = self.last = np.inf

    def due(self, size: float, steps: int) -> bool:
        """Tell from the length of the move, and all steps so far, whether to restart."""
        if self.count == 0:
            self.first = size
        rising, self.last = size > self.last, size
        enough = size < self.first * (0.8 if rising else 0.2)
        return enough or self.count > 0.36 * steps

    def next(self, end: Array) -> Array:
        """Return the point to go on from."""
        self.count += 1
        return end + (self.anchor - end) / (self.count + 1)

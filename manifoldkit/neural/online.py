"""The online rule, by which each neuron finds a constraint one pattern at a time."""

import numpy as np
from numpy.typing import ArrayLike

from manifoldkit._support.validators import check_count
from manifoldkit.arrays import Seed
from manifoldkit.neural.patterns import read_array
from manifoldkit.neural.rows import unit_rows


def learn_online(
    patterns: ArrayLike, starts: int = 100, epochs: int = 300, rng: Seed = 0
) -> np.ndarray:
    """Return `starts` unit rows that are nearly sparse and nearly annul `patterns`.

    For each unit pattern x, with y = w·x and θ = 0.1 / (1 + epoch/10), each row takes
    the step w ← w − 0.5 [y (x − y w) + 0.02 w 1(|w| ≤ θ)] and is normalised. Rows may
    repeat. `ConstraintNetwork(learning="online")` makes them exact and independent.
    """
    check_count("starts", starts)
    check_count("epochs", epochs)
    given = read_array(patterns, "patterns")
    x = given.reshape(len(given), -1).astype(float)
    x = x[x.any(axis=1)]
    x = unit_rows(x / abs(x).max(axis=1, keepdims=True)).astype(np.float32)
    rng = np.random.default_rng(rng)
    w = unit_rows(rng.normal(size=(starts, x.shape[1]))).astype(np.float32)
    for epoch in range(epochs):
        threshold = 0.1 / (1 + epoch / 10)
        for pattern in x[rng.permutation(len(x))]:
            y = (w @ pattern)[:, None]
            w *= (1 + y * y / 2) - np.float32(0.01) * (abs(w) <= threshold)
            w -= y / 2 * pattern
            w = unit_rows(w)
    return unit_rows(w.astype(float))

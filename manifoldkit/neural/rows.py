"""Work on the rows of a matrix."""

from collections.abc import Iterator

import numpy as np

# Entries of one temporary array: few enough to stay in the processor's cache.
PIECE = 2**17


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Return the rows scaled to length 1."""
    return rows / np.sqrt(np.vecdot(rows, rows))[:, None]


def pieces(count: int, width: int, least: int = 64) -> Iterator[slice]:
    """Cut `count` rows, each needing `width` temporary entries, into slices.

    A slice has at least `least` rows, since thinner matrix products are slow.
    """
    size = max(least, PIECE // max(width, 1))
    return (slice(start, start + size) for start in range(0, count, size))

"""Groups of permutations, as index arrays: `x[g]` is the image of the pattern x."""

from typing import Any

import numpy as np

from manifoldkit._support.conversion import dense_array
from manifoldkit._support.validators import check_count

MAX_GROUP_ENTRIES = 20_000_000
MAX_GROUP_SIZE = 100_000


def shifts(shape: int | tuple[int, ...]) -> np.ndarray:
    """Return the permutations that move a flattened ring or torus by one place.

    Args:
        shape: The length of a ring, or the shape of an image.

    Returns:
        One row for each axis. Together they generate every cyclic shift.
    """
    for size in np.ravel(shape):
        check_count("each entry of shape", size)
    grid = np.arange(np.prod(shape)).reshape(shape)
    return np.stack([np.roll(grid, 1, axis).ravel() for axis in range(grid.ndim)])


def permutation_group(invariance: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Return every product of the given permutations, one a row, identity first.

    A sum over a set of permutations is invariant only if the set is a group.
    """
    n = int(np.prod(shape))
    limit = min(MAX_GROUP_SIZE, max(1, MAX_GROUP_ENTRIES // n))
    identity = np.arange(n, dtype=np.int32)
    group, seen = [identity], {identity.tobytes()}
    generators = []
    for candidate in _permutations(invariance, shape).astype(np.int32):
        if candidate.tobytes() in seen:
            continue
        generators.append(candidate)
        for element in group:
            for generator in generators:
                product = element[generator]
                if product.tobytes() not in seen:
                    seen.add(product.tobytes())
                    group.append(product)
            if len(group) > limit:
                raise ValueError(
                    f"invariance generates more than {limit:,} permutations, "
                    f"the limit for patterns of {n} entries"
                )
    return np.stack(group)


def _permutations(invariance: Any, shape: tuple[int, ...]) -> np.ndarray:
    n = int(np.prod(shape))
    if invariance is None:
        return np.empty((0, n), int)
    if isinstance(invariance, str) and invariance == "shifts":
        return shifts(shape)
    given = np.atleast_2d(dense_array(invariance, "invariance"))
    if (
        given.dtype.kind not in "iu"
        or given.shape[1:] != (n,)
        or (np.sort(given) != np.arange(n)).any()
    ):
        raise ValueError(
            f"invariance must be None, 'shifts' or rows that permute range({n})"
        )
    return given

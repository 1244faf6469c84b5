"""Random numbers for starts, which never repeat what users draw from the same seed."""

import numpy as np

from manifoldkit.arrays import Seed

# Any number would do that users are unlikely to spawn their own generators with.
_OUR_KEY = 0x6D6B


def fixed_seed(rng: Seed) -> int:
    """Return `rng` if it is a number, or else one drawn from it."""
    if isinstance(rng, int) and rng >= 0:
        return rng
    if isinstance(rng, np.integer) and rng >= 0:
        return int(rng)
    try:
        return int(np.random.default_rng(rng).integers(2**63))
    except (TypeError, ValueError):
        raise TypeError(
            f"rng must be a seed from 0 up, or a NumPy generator, not {rng!r}"
        ) from None


def start_generator(rng: Seed, stream: int = 0) -> "np.random.Generator":
    """Return the generator of a seed's random starts; each `stream` is independent.

    Planted problems are often drawn from the seed that the solve gets, and would
    otherwise start at their own data.
    """
    key = _OUR_KEY, stream
    return np.random.default_rng(np.random.SeedSequence(fixed_seed(rng), spawn_key=key))

"""Bad data, which is an error for a single problem and a status in a batch."""

from manifoldkit.arrays import Array, namespace
from manifoldkit.status import Status


def require(sound: Array, message: str) -> Array:
    """Return `sound`, but raise a ValueError for a single problem that is not."""
    if sound.ndim == 0 and not sound:
        raise ValueError(message)
    return sound


def data_faults(sound: Array) -> Array:
    """Return the status code of each problem: 0, or `BAD_DATA` if it is not sound."""
    xp = namespace(sound)
    return xp.astype(~sound, xp.int64) * int(Status.BAD_DATA)

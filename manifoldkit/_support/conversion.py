"""Reading what users pass in as NumPy arrays. Messages call the value `name`."""

from typing import Any

import numpy as np


def dense_array(value: Any, name: str) -> np.ndarray:
    """Return a list, an array or a sparse matrix as a plain array.

    Raises:
        ValueError: It is ragged, or has masked entries, whose values mean nothing.
    """
    if isinstance(value, np.ndarray) and hasattr(value, "mask") and value.mask.any():
        raise ValueError(f"{name} has masked entries, but all must be known")
    try:
        return np.asarray(value.toarray() if hasattr(value, "toarray") else value)
    except ValueError:
        raise ValueError(f"{name} has rows of different lengths") from None


def number_array(value: Any, name: str) -> np.ndarray:
    """Do as `dense_array`, but raise a TypeError unless `value` holds numbers."""
    array = dense_array(value, name)
    if array.dtype.kind == "O":
        # Data frames of mixed columns, and arrays of lists.
        array = dense_array(array.tolist(), name)
    if array.dtype.kind not in "biufc":
        raise TypeError(f"{name} must hold numbers, not {array.dtype}")
    return array

"""Reading what users pass in as NumPy arrays. Messages call the value `name`."""

import sys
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


def number_array(
    value: Any, name: str, ndim: int | None = None, real: bool = False
) -> np.ndarray:
    """Return `value` as an array of numbers in native byte order, with NaN for gaps.

    Raises:
        TypeError: It does not hold numbers, or holds complex ones but must be `real`.
        ValueError: As for `dense_array`, or it does not have `ndim` axes.
    """
    array = dense_array(value, name)
    if array.dtype.kind == "O":
        # Data frames of mixed or nullable columns, lists with None, arrays of lists.
        array = dense_array(np.where(_gaps(array), np.nan, array).tolist(), name)
    if array.dtype.kind not in ("biuf" if real else "biufc"):
        wanted = "real numbers" if real else "numbers"
        raise TypeError(f"{name} must hold {wanted}, not {array.dtype}")
    if ndim is not None and array.ndim != ndim:
        raise ValueError(f"{name} must be {ndim}-dimensional; got shape {array.shape}")
    if not array.dtype.isnative:
        return array.astype(array.dtype.newbyteorder("="))
    return array


def finite_array(
    value: Any, name: str, ndim: int | None = None, real: bool = False
) -> np.ndarray:
    """Do as `number_array`, but raise a ValueError for a gap, NaN or infinity."""
    array = number_array(value, name, ndim, real)
    if array.dtype.kind in "fc" and not np.isfinite(array).all():
        where = np.argwhere(~np.isfinite(array))[0].tolist()
        raise ValueError(f"{name} contains NaN or infinity, first at index {where}")
    return array


def _gaps(objects: np.ndarray) -> np.ndarray:
    # Whoever holds pandas' NA has imported pandas.
    na = getattr(sys.modules.get("pandas"), "NA", None)
    gaps = [entry is None or entry is na for entry in objects.flat]
    return np.array(gaps, bool).reshape(objects.shape)

"""Read users' patterns into checked arrays."""

from typing import Any

import numpy as np

from manifoldkit._support.conversion import number_array


def as_numbers(name: str, values: Any) -> np.ndarray:
    """Return `values` as a finite array of booleans, integers or floats."""
    array = number_array(values, name)
    if array.dtype.kind == "c":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        where = np.argwhere(~np.isfinite(array))[0].tolist()
        raise ValueError(f"{name} holds NaN or infinity, first at index {where}")
    return array


def as_patterns(name: str, values: Any) -> np.ndarray:
    """Return a training set of shape `(samples, *pattern)`."""
    array = as_numbers(name, values)
    if array.ndim < 2 or array.size == 0:
        raise ValueError(
            f"{name} must have one row for each sample and not be empty, "
            f"but has the shape {array.shape}"
        )
    return array


def as_probes(
    name: str, values: Any, shape: tuple[int, ...]
) -> tuple[np.ndarray, tuple[int, ...]]:
    """Return patterns of the shape `(*batch, *shape)` as rows, and `batch`."""
    array = as_numbers(name, values)
    if array.shape[-len(shape) :] != shape:
        raise ValueError(
            f"{name} has the shape {array.shape}, but each training pattern had {shape}"
        )
    return array.reshape(-1, int(np.prod(shape))), array.shape[: -len(shape)]


def binary_low(patterns: np.ndarray) -> int | None:
    """Return 0 for patterns coded 0/1, −1 for ±1, and None for any others."""
    others = patterns != 1
    for low in (0, -1):
        if np.array_equal(patterns == low, others):
            return low
    return None


def precision(values: np.ndarray) -> float:
    """Return the relative error of the entries, with room for sums made in float64."""
    rounded = values.dtype.kind == "f" and (values % 1).any()
    return max(float(np.finfo(values.dtype).eps) if rounded else 0, 1e-14)

"""Checks of the arrays and numbers that users pass in."""

from numbers import Real
from typing import Any

import numpy as np

from manifoldkit._support.conversion import number_array
from manifoldkit._support.validators import check_count
from manifoldkit.recovery.vectors import Array


def numeric_array(value: Any, name: str, ndim: int) -> Array:
    """Return `value` as an array of numbers with `ndim` axes."""
    array = number_array(value, name)
    if array.ndim != ndim:
        raise ValueError(f"{name} must be {ndim}-dimensional; got shape {array.shape}")
    return array


def finite_array(value: Any, name: str, ndim: int) -> Array:
    """Return `value` as a non-empty array of finite numbers with `ndim` axes."""
    array = numeric_array(value, name, ndim)
    if array.size == 0:
        raise ValueError(f"{name} is empty: its shape is {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity")
    return array


def whole_number(value: Any, name: str, most: float = np.inf) -> int:
    """Return `value` as an integer from 1 to `most`."""
    check_count(name, value)
    if value > most:
        raise ValueError(f"{name} must be at most {most}, not {value}")
    return int(value)


def real_number(value: Any, name: str, least: float, most: float) -> float:
    """Return `value` as a float from `least` to `most`."""
    if not isinstance(np.asarray(value)[()], Real):
        raise TypeError(f"{name} must be a real number; got {value!r}")
    if not least <= value <= most:
        raise ValueError(f"{name} must be from {least:g} to {most:g}; got {value}")
    return float(value)

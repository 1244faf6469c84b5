"""What the networks share: reading patterns, which may be images, and their coding."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from manifoldkit._support.conversion import dense_array


class PatternEstimator(BaseEstimator):
    """An estimator whose samples have any one shape, and keep their type."""

    _shape: tuple[int, ...]

    def _read_patterns(self, patterns: ArrayLike, name: str) -> np.ndarray:
        """Return a training set as rows, and note its shape and its columns' names."""
        array = read_array(patterns, name)
        self._shape, rows = array.shape[1:], array.reshape(len(array), -1)
        validate_data(
            self, patterns if array.ndim == 2 else rows, skip_check_array=True
        )
        return rows

    def _read_probes(
        self, probes: ArrayLike, name: str
    ) -> tuple[np.ndarray, tuple[int, ...]]:
        """Return probes of the shape `(*batch, *pattern)` as rows, and `batch`."""
        check_is_fitted(self)
        array = read_array(probes, name, ensure_2d=False, ensure_min_samples=0)
        axes = len(self._shape)
        if (array.ndim, axes) == (2, 1):
            validate_data(self, probes, reset=False, skip_check_array=True)
        if array.shape[-axes:] != self._shape:
            raise ValueError(
                f"{name} has the shape {array.shape}, but each training pattern had "
                f"{self._shape}"
            )
        return array.reshape(-1, math.prod(self._shape)), array.shape[:-axes]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        return tags


def read_array(values: ArrayLike, name: str, **checks: Any) -> np.ndarray:
    """Return finite booleans, integers or floats; `checks` go to `check_array`."""
    return check_array(
        dense_array(values, name), allow_nd=True, input_name=name, **checks
    )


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

"""Checking an operator and its measurements, and bringing them to working form."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import aslinearoperator

from manifoldkit._support.conversion import finite_array, number_array
from manifoldkit._support.validators import check_between
from manifoldkit.recovery.linear_maps import LinearMap
from manifoldkit.recovery.vectors import Array, in_double, is_single, result_dtype


class Measured(NamedTuple):
    """Checked measurements.

    Attributes:
        y: Their values in double precision, divided by `units`.
        dtype: The type of the answer.
        single: Whether any of the data has single precision.
        units: What the operator's rows were divided by, if they were.
    """

    y: Array
    dtype: np.dtype
    single: bool
    units: Array | None = None


def checked_problem(
    operator: Any,
    y: Any,
    epsilon: float,
    shape: tuple[int, int] | None = None,
    psd: bool = False,
) -> tuple[LinearMap, Measured]:
    """Check an operator and its measurements, of a vector or a matrix of this shape."""
    if hasattr(operator, "matvec"):
        operator = aslinearoperator(operator)
    elif not scipy.sparse.issparse(operator):
        operator = number_array(operator, "operator", ndim=2)
    y = finite_array(y, "y", ndim=1)
    if y.size == 0:
        raise ValueError("y is empty")
    if operator.shape[:-1] != y.shape or operator.shape[-1] == 0:
        raise ValueError(
            f"operator must have one row for each of the {y.size} entries of y, and a "
            f"column for each unknown; got shape {operator.shape}"
        )
    if shape and operator.shape[1] != shape[0] * shape[1]:
        raise ValueError(
            f"operator has {operator.shape[1]} columns, but a matrix of shape {shape} "
            f"has {shape[0] * shape[1]} entries"
        )
    dtypes = np.dtype(operator.dtype), y.dtype
    dtype, single = result_dtype(*dtypes), is_single(*dtypes)
    linear_map, units = LinearMap(operator, in_double(dtype), single, psd), None
    # Equations keep their meaning in any units.
    if check_between("epsilon", epsilon, 0, np.inf) == 0:
        linear_map, units = linear_map.balanced()
    y = y.astype(linear_map.dtype)
    return linear_map, Measured(y if units is None else y / units, dtype, single, units)

"""Checks and conversions of what users pass in, and small array helpers."""

import math
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from manifoldkit.manifolds import base
from manifoldkit.validators import check_count

Array = NDArray[Any]


def numeric_array(value: Any, name: str, ndim: int) -> Array:
    """Return `value` as an array of numbers with `ndim` axes."""
    if scipy.sparse.issparse(value):
        value = value.toarray()
    if np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries, but all must be known")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} has parts of different shapes") from error
    if array.dtype.kind not in "biufc":
        raise TypeError(f"{name} must hold numbers, not {array.dtype}")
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


def in_double(dtype: Any) -> np.dtype:
    """Return the type that all work is done in: float64 or complex128."""
    return np.dtype(complex if np.dtype(dtype).kind == "c" else float)


def result_dtype(*dtypes: Any) -> np.dtype:
    """Return the type of the answer: single precision only if all the data is."""
    common = np.result_type(*dtypes)
    return common if common in (np.float32, np.complex64) else in_double(common)


def is_single(*dtypes: Any) -> bool:
    """Tell whether any of the data was rounded to less than double precision."""
    return any(np.dtype(d).kind in "fc" and np.finfo(d).eps > 1e-10 for d in dtypes)


def magnitude(array: Array) -> float:
    """Return the Frobenius norm, without overflow or underflow in the squares."""
    peak = float(np.abs(array).max(initial=0))
    return peak * float(np.linalg.norm(array / peak)) if 0 < peak < np.inf else peak


def gaussian(rng: np.random.Generator, shape: tuple[int, ...], dtype: Any) -> Array:
    """Draw independent real or complex normal entries of unit variance."""
    is_complex = np.dtype(dtype).kind == "c"
    return base.gaussian(rng, shape, is_complex) * (0.5**0.5 if is_complex else 1)


def inner(u: Array, v: Array) -> float:
    """Return Re tr(uᴴv)."""
    return float(np.vdot(u, v).real)


def length(u: Array) -> float:
    """Return the Frobenius norm of an array of moderate scale."""
    return math.sqrt(inner(u, u))


def narrowed(values: Array, dtype: np.dtype) -> Array:
    """Return `values` in the precision of `dtype`, unless that cannot hold their scale."""
    limits = np.finfo(dtype)
    peak = magnitude(values)
    if peak > float(limits.max) or 0 < peak < float(limits.tiny / limits.eps):
        return values
    return values.astype(dtype if np.iscomplexobj(values) else limits.dtype, copy=False)


def rescaled(values: Array, scale: float) -> Array:
    """Return an answer in the user's units, if floating-point numbers can hold it."""
    if not values.any():
        return values
    if not 1e-300 < magnitude(values) * scale < 1e305:
        raise ValueError(
            "the measurements and the operator differ so much in scale that the answer "
            "is outside the range of floating-point numbers"
        )
    return scale * values

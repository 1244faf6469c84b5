"""The precision, size and scale of single NumPy arrays."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from manifoldkit.manifolds import manifold

Array = NDArray[Any]


class Products(NamedTuple):
    """x ↦ A·x and w ↦ Aᴴ·w."""

    apply: Callable[[Array], Array]
    adjoint: Callable[[Array], Array]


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
    return float(scipy.linalg.norm(array.ravel("K"), check_finite=False))


def gaussian(rng: np.random.Generator, shape: tuple[int, ...], dtype: Any) -> Array:
    """Draw independent real or complex normal entries of unit variance."""
    is_complex = np.dtype(dtype).kind == "c"
    return manifold.gaussian(rng, shape, is_complex) * (0.5**0.5 if is_complex else 1)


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

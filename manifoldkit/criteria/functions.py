"""Making a criterion of a user's plain functions."""

from functools import partial
from typing import Any

import numpy as np

from manifoldkit._support.batching import Datum, batch_of
from manifoldkit._support.validators import check_count
from manifoldkit.arrays import (
    Array,
    as_floating,
    copied,
    is_array,
)
from manifoldkit.criteria.criterion import Criterion
from manifoldkit.criteria.function_criterion import Function, FunctionCriterion


def from_functions(
    value: Function | None = None,
    gradient: Function | None = None,
    *,
    value_and_gradient: Function | None = None,
    hessian: Function | None = None,
    preconditioner: Function | None = None,
    data: Any = (),
    core_ndim: int | tuple[int, ...] | None = None,
    vectorized: bool = False,
    autodiff: str | None = None,
    riemannian: bool = False,
) -> Criterion:
    """Make a criterion of plain functions.

    Give `value` and `gradient`, or `value_and_gradient`, or `value` and `autodiff`. On
    a `Product`, points and gradients are tuples. Outside its domain a function may
    return NaN, or raise `LinAlgError`, `ArithmeticError` or a math domain error.

    Args:
        value: `value(x, *data)` is a real number.
        gradient: `gradient(x, *data)` is the g with f(x + y) ≈ f(x) + Re tr(gᴴy).
        value_and_gradient: Returns both as a pair, and so can share work.
        hessian: `hessian(x, v, *data)` is the derivative of the gradient along v.
        preconditioner: `preconditioner(x, v, *data)` applies a positive definite
            approximation of the inverse Hessian's magnitude to v.
        data: An array, or a tuple of them, that differs from problem to problem.
        core_ndim: How many axes one problem's data has: a number, or one for each
            array. The axes before those are batch axes.
        vectorized: The functions take many problems at once: x, v and all data then
            have exactly one batch axis, the first. It shrinks as problems finish.
        autodiff: "autograd", "torch" or "jax": the library in which `value` is
            written, and which then gives the gradient and the Hessian.
        riemannian: The gradient and Hessian are the Riemannian ones already.
    """
    functions = {
        "value": value,
        "gradient": gradient,
        "value_and_gradient": value_and_gradient,
        "hessian": hessian,
        "preconditioner": preconditioner,
    }
    for name, function in functions.items():
        if function is not None and not callable(function):
            raise TypeError(f"{name} must be a function, not {type(function).__name__}")
    sources = [gradient, value_and_gradient, autodiff]
    if sources.count(None) != 2 or (value is None and value_and_gradient is None):
        raise TypeError(
            "give value and gradient, or value_and_gradient, or value and "
            "autodiff='autograd', 'torch' or 'jax'"
        )
    arrays, core_ndims = declared_data(data, core_ndim)
    both = value_and_gradient or partial(_apart, value, gradient)
    backend = None
    if autodiff is not None:
        from manifoldkit.criteria.autodiff import differentiated

        if riemannian:
            raise ValueError("autodiff gives Euclidean derivatives: omit riemannian")
        backend = differentiated(value, autodiff)
        arrays = tuple(map(backend.as_data, arrays))
        value, both, hessian = backend.value, backend.both, hessian or backend.hessian
    data = tuple(map(Datum, arrays, core_ndims))
    settings = bool(vectorized), bool(riemannian), backend, data
    criterion = FunctionCriterion(both, value, hessian, preconditioner, *settings)
    batch_of(criterion)  # Raises if the data do not broadcast.
    return criterion


def _apart(value: Any, gradient: Any, x: Array, *data: Array) -> tuple[Array, Array]:
    return value(copied(x), *data), gradient(x, *data)


def declared_data(
    data: Any, core_ndim: Any
) -> tuple[tuple[Array, ...], tuple[int, ...]]:
    """Return the arrays of per-problem data, and the number of each one's own axes."""
    if isinstance(data, dict):
        raise TypeError("data must be an array or a tuple of arrays, not a dict")
    several = isinstance(core_ndim, tuple | list)
    listed = isinstance(data, tuple) or (several and isinstance(data, list))
    arrays = tuple(data) if listed else (data,)
    if arrays and core_ndim is None:
        raise TypeError(
            "data needs core_ndim, the number of axes of one problem's data: "
            "2 for a matrix, or (2, 1) for a matrix and a vector"
        )
    ndims = tuple(core_ndim) if several else (core_ndim,) * len(arrays)
    if len(ndims) != len(arrays):
        raise ValueError(f"core_ndim lists {len(ndims)} arrays, but data {len(arrays)}")
    arrays = tuple(map(_as_array, arrays))
    for array, ndim in zip(arrays, ndims, strict=True):
        check_count("core_ndim", ndim, least=0)
        if array.ndim < ndim:
            shape = tuple(array.shape)
            raise ValueError(f"core_ndim is {ndim}, but its data has the shape {shape}")
    return arrays, ndims


def _as_array(data: Any) -> Array:
    if is_array(data):
        return np.asarray(data) if isinstance(data, np.ndarray) else data
    floating = as_floating(data, "data")
    # Indices and labels keep their type.
    return floating if hasattr(data, "toarray") else np.asarray(data)

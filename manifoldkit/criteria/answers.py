"""Bringing what a criterion returns to the shape and type of its point."""

import math
from typing import Any

import numpy as np

from manifoldkit.arrays import (
    Array,
    Components,
    ambient_norm,
    any_true,
    as_floating,
    convert_like,
    is_complex,
    namespace,
)
from manifoldkit.manifolds.factors import in_factors
from manifoldkit.manifolds.layout import too_real
from manifoldkit.manifolds.manifold import Manifold


def alike(a: Any, b: Any) -> bool:
    """Tell whether two trees have the same types and shapes."""
    if type(a) is not type(b):
        return False
    if type(a) is np.ndarray:
        return a.shape == b.shape and a.dtype == b.dtype
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(alike, a, b))
    return isinstance(a, float) or (a.shape == b.shape and a.dtype == b.dtype)


def conformed_gradient(gradient: Any, x: Array, manifold: Manifold, name: str) -> Array:
    """Return a gradient or a Hessian product, called `name`, as arrays like `x`."""
    if isinstance(x, tuple):
        gradient = in_factors(gradient, x, name)
        if not isinstance(gradient, tuple | list) or len(gradient) != len(x):
            raise ValueError(f"the {name} must have {len(x)} parts, as the point has")
        pairs = zip(gradient, x, strict=True)
        return Components(conformed_gradient(g, y, manifold, name) for g, y in pairs)
    gradient = as_floating(gradient, f"the {name}")
    if tuple(gradient.shape) != tuple(x.shape):
        raise ValueError(
            f"the {name} has the shape {tuple(gradient.shape)}, "
            f"but the point has the shape {tuple(x.shape)}"
        )
    if is_complex(gradient) and not is_complex(x):
        xp = namespace(gradient)
        if xp.max(xp.abs(xp.imag(gradient))) > 1e-4 * xp.max(xp.abs(gradient)):
            raise too_real(manifold, f"the {name} is")
        gradient = xp.real(gradient)
    return convert_like(gradient, x, is_complex(x))


def conformed_value(value: Any, model: Array) -> Array:
    """Return a value as numbers shaped like `model`, in its library and precision."""
    value = as_floating(value, "the value")
    if tuple(value.shape) != tuple(model.shape):
        if model.ndim or math.prod(value.shape) != 1:
            raise ValueError(
                f"the value has the shape {tuple(value.shape)}, but there must be "
                f"one number for each problem: the shape {tuple(model.shape)}"
            )
        value = namespace(value).reshape(value, ())
    value = convert_like(value, model)
    return value[()] if isinstance(value, np.ndarray) else value


def require_real(value: Array, x: Array, gradient: Array) -> None:
    """Raise unless the imaginary part of a value is mere rounding."""
    size = ambient_norm(gradient, value.ndim) * ambient_norm(x, value.ndim)
    if any_true(abs(namespace(value).imag(value)) > 1e-3 * (abs(value) + size) + 1e-12):
        raise ValueError(
            "the value is complex, but a criterion must be real; "
            "is a conjugate missing?"
        )

"""The Jacobians that users give: arrays, sparse matrices and operators."""

import math
from typing import Any

import numpy as np

from manifoldkit.arrays import (
    Array,
    Components,
    Tree,
    convert_like,
    is_complex,
    leaves,
    namespace,
    tree_map,
)
from manifoldkit.criteria.array_function import ArrayFunction
from manifoldkit.criteria.calling import SEQUENCES
from manifoldkit.steppers.packing import Packing


def is_operator(jacobian: Tree) -> bool:
    """Tell whether `checked` found operators, for one problem or a batch."""
    return type(jacobian) is np.ndarray and jacobian.dtype.hasobject


def checked(answer: Any, r: Array, x: Array, batch_ndim: int) -> Tree:
    """Return what a user's function gave as arrays `(m, *point)`, or as an operator."""
    batch, count = tuple(r.shape[:batch_ndim]), math.prod(r.shape[batch_ndim:])
    if hasattr(answer, "rmatvec") or hasattr(answer, "tocsr"):
        if batch_ndim or namespace(x) is not np:
            raise TypeError(
                "a sparse Jacobian or an operator needs NumPy points and "
                "vectorized=False; give a pair of functions instead"
            )
        if answer.shape != (size := (count, sum(a.size for a in leaves(x)))):
            raise ValueError(
                f"the Jacobian has the shape {answer.shape}, but needs {size}: a row "
                "for each residual, and a column for each entry of the point"
            )
        # As the entry of an array, it is sliced along with its problem.
        box = np.empty(1, object)
        box[0] = answer.tocsr(copy=True) if hasattr(answer, "tocsr") else answer
        return box
    if isinstance(x, tuple):
        if not isinstance(answer, SEQUENCES) or len(answer) != len(x):
            raise ValueError(f"the Jacobian must have {len(x)} parts, as the point has")
        pairs = zip(answer, x, strict=True)
        return Components(checked(part, r, y, batch_ndim) for part, y in pairs)
    jacobian, point = ArrayFunction.numbers(answer, x, "Jacobian"), x.shape[batch_ndim:]
    if jacobian.shape == (shape := (*batch, count, *point)):
        return jacobian
    if jacobian.shape in ((*r.shape, *point), (*batch, count, math.prod(point))):
        return namespace(x).reshape(jacobian, shape)
    raise ValueError(
        f"the Jacobian has the shape {tuple(jacobian.shape)}, but needs {shape}: "
        "the number of residuals, then the shape of the point"
    )


def real_matrix(jacobian: Tree, r: Array, x: Array, packing: Packing) -> Array:
    """Return the matrix whose rows are the gradients of the residuals' real parts.

    Those of the imaginary parts, if there are any, alternate with them.
    """
    if not is_complex(r):
        return packing.pack(tree_map(_in_field, jacobian, x))
    xp = namespace(r)
    conjugate = tree_map(lambda a: xp.conj(convert_like(a, r, True)), jacobian)
    parts = [tree_map(_in_field, turn * conjugate, x) for turn in (1, 1j)]
    rows = xp.stack([packing.pack(part) for part in parts], axis=-2)
    return xp.reshape(rows, (*rows.shape[:-3], -1, rows.shape[-1]))


def transposed_product(matrix: Array, row: Array) -> Array:
    """Return Jᵀr for each problem, reading J in the order in which it is stored."""
    return row @ matrix if row.ndim == 1 else (row[..., None, :] @ matrix)[..., 0, :]


def push(x: Array, r: Array, vectors: Components, operator: Array, *_: Array) -> Tree:
    """Return Jv for each of one problem's `vectors`."""
    columns = np.array([np.concat([a.ravel() for a in leaves(v)]) for v in vectors]).T
    images = operator[0] @ (columns if is_complex(r) else columns.conj())
    return Components(_in_field(image.reshape(r.shape), r) for image in images.T)


def pull(x: Array, w: Array, operator: Array, *_: Array) -> Array:
    """Return the gradient of Re⟨w, r⟩ for one problem."""
    row = operator[0].T @ w.ravel().conj()
    edges = np.cumsum([a.size for a in leaves(x)])[:-1]
    parts = iter(np.split(row.conj() if is_complex(w) else row, edges))
    return tree_map(lambda a: _in_field(next(parts).reshape(a.shape), a), x)


def _in_field(array: Array, model: Array) -> Array:
    """Return an array, or its real part, with the dtype of `model`."""
    if array.dtype == model.dtype:
        return array
    if is_complex(array) and not is_complex(model):
        array = namespace(array).real(array)
    return convert_like(array, model, is_complex(model))

"""Per-problem arithmetic on the arrays of any array API library.

Batch axes come first, so a per-problem number broadcasts from the left. A *tree* is an
array or a nested tuple of trees; anything else in it belongs to the whole batch.
"""

import math
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from manifoldkit._support.conversion import number_array

Array: TypeAlias = Any
Tree: TypeAlias = Any
Shape: TypeAlias = tuple[int, ...]
Seed: TypeAlias = "int | np.random.Generator | None"

_NAMESPACES: dict[type, Any] = {np.ndarray: np, float: np, int: np, bool: np}
_FLOATING = frozenset(map(np.dtype, "fdFD"))
_SCALARS = frozenset(np.sctypeDict.values())
_MADE: dict[Hashable, Any] = {}
_DOUBLE = np.dtype(float)


class Components(tuple):
    """A point or tangent made of several arrays, which adds like a vector."""

    __slots__ = ()

    def __add__(self, other: Any) -> "Components":
        return Components([a + b for a, b in zip(self, other, strict=True)])

    def __sub__(self, other: Any) -> "Components":
        return Components([a - b for a, b in zip(self, other, strict=True)])

    def __neg__(self) -> "Components":
        return Components([-a for a in self])

    def __mul__(self, factor: Any) -> "Components":
        return Components([factor * a for a in self])

    __rmul__ = __mul__
    # Makes NumPy scalars defer to __rmul__ instead of converting the tuple.
    __array_ufunc__ = None


def namespace(x: Tree) -> Any:
    """Return the array API namespace of `x`, cached by type."""
    try:
        return _NAMESPACES[type(x)]
    except KeyError:
        if isinstance(x, tuple):
            return namespace(x[0])
        if isinstance(x, np.ndarray | np.generic):
            return _NAMESPACES.setdefault(type(x), np)
        from array_api_compat import array_namespace

        return _NAMESPACES.setdefault(type(x), array_namespace(x))


def is_array(x: Any) -> bool:
    """Tell whether `x` is a dense array: not a list, a sparse matrix or an operator."""
    return hasattr(x, "__array_namespace__") or hasattr(x, "__dlpack__")


def is_sparse(x: Any) -> bool:
    """Tell whether `x` is a sparse matrix."""
    return hasattr(x, "nnz")


def is_complex(x: Array) -> bool:
    """Tell whether `x` has a complex dtype."""
    if type(x) is np.ndarray:
        return x.dtype.char in "DF"
    xp = namespace(x)
    return x.dtype == xp.complex128 or x.dtype == xp.complex64


def first_array(tree: Tree) -> Array:
    """Return the first array of a tree, which stands for its library and precision."""
    return first_array(tree[0]) if isinstance(tree, tuple) else tree


def leaves(tree: Tree) -> list[Array]:
    """Return the arrays of a tree, in order."""
    if isinstance(tree, tuple):
        return [array for part in tree for array in leaves(part)]
    return [tree]


def epsilon(x: Tree) -> float:
    """Return the machine epsilon of a floating array."""
    x = first_array(x)
    return _epsilon(namespace(x), x.dtype)


@cache
def _epsilon(xp: Any, dtype: Any) -> float:
    return float(xp.finfo(dtype).eps)


def as_floating(x: Any, name: str) -> Array:
    """Return `x` as a single- or double-precision array, copied only if it is not one.

    Raises:
        TypeError: `x` does not hold numbers. The message calls it `name`.
        ValueError: `x` is ragged, or has masked entries.
    """
    if type(x) is np.ndarray and x.dtype in _FLOATING:
        return x
    if x is None:
        raise TypeError(f"{name} must hold numbers, not None")
    if not is_array(x) or isinstance(x, np.ndarray | np.generic):
        x = number_array(x, name)
    xp = namespace(x)
    if x.dtype in (xp.float64, xp.complex128, xp.float32, xp.complex64):
        return x
    if xp.isdtype(x.dtype, "complex floating"):
        return xp.astype(x, xp.complex128 if has_double(x) else xp.complex64)
    return xp.astype(x, xp.float64 if has_double(x) else xp.float32)


def has_double(x: Array) -> bool:
    """Tell whether the device of `x` has double precision, which Apple's GPUs lack."""
    return cached_like(_lists_double, None, x)


def _lists_double(_: None, xp: Any, dtype: Any, device: Any) -> bool:
    return "float64" in xp.__array_namespace_info__().dtypes(device=device)


def convert_like(tree: Tree, model: Tree, complex_valued: bool = False) -> Tree:
    """Move a tree to the library, device and precision of `model`.

    Real arrays stay real unless `complex_valued` is set.
    """
    model = first_array(model)
    xp = namespace(model)
    single = epsilon(model) > 1e-10

    def convert(x: Array) -> Array:
        if complex_valued or is_complex(x):
            dtype = xp.complex64 if single else xp.complex128
        else:
            dtype = xp.float32 if single else xp.float64
        if namespace(x) is not xp:
            host = np.array(to_numpy(x), "fdFD"[2 * is_complex(x) + (not single)])
            x = xp.asarray(host, device=model.device)
        return x if x.dtype == dtype else xp.astype(x, dtype)

    return tree_map(convert, tree)


def to_numpy(x: Array) -> np.ndarray:
    """Return `x` as a NumPy array, fetching it from its device if need be."""
    if namespace(x) is np:
        return np.asarray(x)
    if hasattr(x, "detach"):
        return x.detach().resolve_conj().resolve_neg().cpu().numpy()
    return x.get() if hasattr(x, "get") else np.from_dlpack(x)


def detached(x: Any) -> Any:
    """Cut a torch tensor from its graph, which would grow with every step of a solve."""
    return x.detach() if getattr(x, "requires_grad", False) else x


def copied(tree: Tree) -> Tree:
    """Return a copy of each array of a tree, laid out as it is."""
    if type(tree) is np.ndarray:
        return tree.copy("K")
    return tree_map(lambda x: 1 * x, tree)


def filled(model: Array, value: float) -> Array:
    """Return `value` for each problem, shaped and typed like `model`."""
    if (kind := type(model)) in _SCALARS:
        return kind(value)
    if type(model) is np.ndarray:
        array = np.empty(model.shape, model.dtype)
        array.fill(value)
        return array
    return namespace(model).full_like(model, value)


def constant(values: tuple, model: Array) -> Array:
    """Return nested numbers as an array like `model`. It is cached: never change it."""
    return cached_like(_as_array, values, model)


def _as_array(values: tuple, xp: Any, dtype: Any, device: Any) -> Array:
    return xp.asarray(values, dtype=dtype, device=device)


def cached_like(make: Callable[..., Tree], key: Hashable, model: Array) -> Tree:
    """Return `make(key, xp, dtype, device)` for those of `model`, made only once."""
    # CuPy's devices have no hash, but each has a name of its own.
    if not hasattr(model, "device"):
        # What is made while JAX traces a function must not outlive the trace.
        return make(key, namespace(model), model.dtype, None)
    place = None if type(model) is np.ndarray else (type(model), str(model.device))
    slot: Any = make, key, model.dtype, place
    if (made := _MADE.get(slot)) is None:
        if len(_MADE) >= 512:
            _MADE.clear()
        made = _MADE[slot] = make(key, namespace(model), model.dtype, model.device)
    return made


def conjugate(x: Array) -> Array:
    """Return the complex conjugate, without a copy if `x` is real."""
    return namespace(x).conj(x) if is_complex(x) else x


def adjoint(x: Array) -> Array:
    """Return the conjugate transpose of each matrix."""
    return x.mT.conj() if type(x) is np.ndarray else namespace(x).conj(x.mT)


def matmul(a: Array, b: Array) -> Array:
    """Return a @ b; for small single matrices, in half the time of NumPy's operator."""
    return a.dot(b) if type(a) is np.ndarray and a.ndim == 2 == b.ndim else a @ b


def matvec(matrix: Array, v: Array) -> Array:
    """Return each problem's matrix times its vector."""
    if type(v) is np.ndarray:
        if v.ndim == 1:
            return matrix.dot(v)
        if matrix.shape[-2] * matrix.shape[-1] < 128:
            # A call of BLAS for each problem would cost more than the arithmetic.
            return np.einsum("...ij,...j->...i", matrix, v)
    return (matrix @ v[..., None])[..., 0]


def real_inner(u: Array, v: Array, ndim: int = 2) -> Array:
    """Return Re tr(uᴴv), summed over the last `ndim` axes."""
    if type(u) is np.ndarray and u.ndim == ndim == v.ndim:
        if ndim == 1:
            return u.dot(v).real if u.dtype is _DOUBLE else np.vdot(u, v).real
        # vdot would copy a matrix that is stored by columns.
        return np.vdot(u.T, v.T).real if u.flags.fnc else np.vdot(u, v).real
    xp = namespace(u)
    if ndim != 1:
        split_u, split_v = u.ndim - ndim, v.ndim - ndim
        size = math.prod(u.shape[split_u:])
        u = xp.reshape(u, (*u.shape[:split_u], size))
        v = xp.reshape(v, (*v.shape[:split_v], size))
    return xp.real(xp.vecdot(u, v))


def ambient_norm(tree: Tree, batch_ndim: int) -> Array:
    """Return each problem's Frobenius norm over all the arrays of a tree."""
    if isinstance(tree, tuple):
        return sum(ambient_norm(part, batch_ndim) ** 2 for part in tree) ** 0.5
    return real_inner(tree, tree, tree.ndim - batch_ndim) ** 0.5


def spread(factor: Array, x: Array) -> Array:
    """Append axes to a per-problem array, so that it broadcasts against `x`."""
    return factor[(...,) + (None,) * (x.ndim - factor.ndim)]


def scale(factor: Array, v: Tree) -> Tree:
    """Multiply each problem's `v` by its own number, or all by one."""
    if type(v) is np.ndarray and isinstance(factor, float):
        return factor * v
    if isinstance(v, tuple):
        return tree_map(lambda part: scale(factor, part), v)
    return spread(factor, v) * v if getattr(factor, "ndim", 0) else factor * v


def stretch(t: Array, v: Tree) -> Tree:
    """Return `scale(t, v)`, without a product for the usual single factors ±1."""
    if isinstance(t, float):
        if t == 1:
            return v
        if t == -1 and type(v) is np.ndarray:
            return -v
    return scale(t, v)


def select(mask: Array, chosen: Tree, other: Tree) -> Tree:
    """Take `chosen` for the problems where `mask` holds, and `other` for the rest."""
    if mask.ndim == 0:
        return chosen if mask else other
    if type(chosen) is np.ndarray and chosen.ndim == mask.ndim:
        return np.where(mask, chosen, other)
    xp = namespace(mask)
    return tree_map(lambda a, b: xp.where(spread(mask, a), a, b), chosen, other)


def larger(a: Array, b: Array) -> Array:
    """Return the larger of two per-problem numbers, and `b` where either is NaN."""
    return select(a > b, a, b)


def smaller(a: Array, b: Array) -> Array:
    """Return the smaller of two per-problem numbers, and `b` where either is NaN."""
    return select(a < b, a, b)


def ratio(numerator: Array, denominator: Array) -> Array:
    """Divide per-problem numbers, giving 0 where the denominator is not positive."""
    usable = denominator > 0
    if usable.ndim == 0 and usable:
        return numerator / denominator
    quotient = numerator / select(usable, denominator, filled(denominator, 1))
    return select(usable, quotient, filled(quotient, 0))


def finite(value: Array) -> Array:
    """Tell for each problem whether its number is finite."""
    return abs(value) < math.inf


def all_true(mask: Array) -> bool:
    """Tell whether `mask` holds for every problem."""
    if mask is np.True_ or mask is np.False_:
        return mask is np.True_
    if type(mask) is np.ndarray:
        return int(np.count_nonzero(mask)) == mask.size
    return bool(mask if mask.ndim == 0 else namespace(mask).all(mask))


def any_true(mask: Array) -> bool:
    """Tell whether `mask` holds for any problem."""
    if mask is np.False_ or mask is np.True_:
        return mask is np.True_
    if type(mask) is np.ndarray:
        return bool(np.count_nonzero(mask))
    return bool(mask if mask.ndim == 0 else namespace(mask).any(mask))


def tree_map(function: Callable[..., Array], tree: Tree, *others: Tree) -> Tree:
    """Apply `function` to the matching arrays of trees, and keep all other leaves."""
    if type(tree) is np.ndarray:
        return function(tree, *others)
    if isinstance(tree, tuple):
        parts = [tree_map(function, *row) for row in zip(tree, *others, strict=True)]
        # Every kind of tuple, named or not, can be made this way.
        return tuple.__new__(type(tree), parts)
    return function(tree, *others) if is_array(tree) else tree


def rows_where(mask: Array) -> Array:
    """Return the positions in a flat batch at which `mask` holds."""
    return namespace(mask).nonzero(mask)[0]


def take(tree: Tree, rows: Array) -> Tree:
    """Return the problems of a flat batch at `rows`, an index array or a slice."""
    if isinstance(rows, slice):
        return tree_map(lambda x: x[rows, ...] if x.ndim else x, tree)
    pick = np.ndarray.take if type(rows) is np.ndarray else namespace(rows).take
    return tree_map(lambda x: pick(x, rows, axis=0) if x.ndim else x, tree)


def assign(x: Array, index: Any, value: Array) -> Array:
    """Return `x` after `x[index] = value`: a copy, if its library forbids changes."""
    if type(x) is not np.ndarray and hasattr(x, "at"):
        return x.at[index].set(value)
    x[index] = value
    return x


def put(tree: Tree, mask: Array, part: Tree, owned: bool = False) -> Tree:
    """Return a batch with the flat batch `part` in place of the masked problems.

    It is a copy, except for the vectors and matrices of a tree that is `owned`.
    """
    xp = namespace(mask)
    # NumPy would search the mask again for each array.
    places = mask.nonzero() if xp is np else mask

    def replace(x: Array, new: Array) -> Array:
        if x.ndim:
            x = x if owned and x.ndim > 1 else xp.asarray(x, copy=True)
            x = assign(x, places, new)
        return x

    return tree_map(replace, tree, part)


def concatenate(trees: list[Tree]) -> Tree:
    """Join flat batches end to end."""
    if len(trees) == 1:
        return trees[0]
    return tree_map(lambda *parts: namespace(parts[0]).concat(parts, axis=0), *trees)

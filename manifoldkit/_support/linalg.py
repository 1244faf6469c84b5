"""Batched factorisations in which a failed member gives NaN and spoils no other."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from manifoldkit._support.isolation import isolate
from manifoldkit.arrays import (
    Array,
    Tree,
    adjoint,
    all_true,
    any_true,
    cached_like,
    concatenate,
    constant,
    convert_like,
    epsilon,
    matmul,
    namespace,
    put,
    real_inner,
    spread,
    tree_map,
)

# The kernels behind numpy.linalg give a failed member NaN and go on, where their
# wrappers raise. They are not public, so without them NumPy is treated like the others.
_KERNELS = getattr(np.linalg, "_umath_linalg", None)
# cuSOLVER refuses a batch of much more.
MOST_EIGENPROBLEMS = 30_000


def isolated(factorise: Callable[[Array], Tree], matrices: Array) -> Tree:
    """Return `factorise(matrices)`, with NaN for each matrix on which it fails.

    Array libraries raise for the whole batch, so the batch is halved until the members
    to blame are alone. `factorise` must succeed on an identity matrix.
    """
    xp, (*batch, rows, columns) = namespace(matrices), matrices.shape

    def blank(member: Array) -> Tree:
        identity = xp.eye(rows, columns, dtype=member.dtype, device=member.device)
        return tree_map(lambda x: x * xp.nan, factorise(identity[None, ...]))

    flat = xp.reshape(matrices, (math.prod(batch), rows, columns))
    factors = isolate(factorise, blank, flat)
    return tree_map(lambda x: xp.reshape(x, (*batch, *x.shape[1:])), factors)


@np.errstate(all="ignore")
def _factorise(name: str, kernel_name: str, matrices: Array) -> Tree:
    kernel = getattr(_KERNELS, kernel_name, None)
    if kernel is None or type(matrices) is not np.ndarray:
        return _in_any_library(name, matrices)
    if matrices.dtype.char in "dD":
        return kernel(matrices)
    # Like numpy.linalg, work in double precision.
    wide = matrices.astype(np.result_type(matrices, float))
    return convert_like(kernel(wide), matrices)


def _in_any_library(name: str, matrices: Array) -> Tree:
    """Factorise with NaN for each failure, and as few waits for a GPU as can be."""
    xp, (*batch, _, size) = namespace(matrices), matrices.shape
    if name.startswith("eig") and math.prod(batch) > MOST_EIGENPROBLEMS:
        flat = xp.reshape(matrices, (-1, size, size))
        edges = range(0, flat.shape[0], MOST_EIGENPROBLEMS)
        pieces = (
            flat[i : min(i + MOST_EIGENPROBLEMS, flat.shape[0]), ...] for i in edges
        )
        factors = concatenate([_in_any_library(name, piece) for piece in pieces])
        return tree_map(lambda x: xp.reshape(x, (*batch, *x.shape[1:])), factors)
    if reporting := getattr(xp.linalg, f"{name}_ex", None):
        factors, failures = reporting(matrices)
        return xp.where(spread(failures == 0, factors), factors, xp.nan)
    sound = xp.all(xp.isfinite(matrices), axis=(-2, -1))
    matrices = xp.where(spread(sound, matrices), matrices, identity_like(matrices))
    function = getattr(xp.linalg, name)
    factors = isolated(lambda m: _plain(function(m)), matrices)
    if name == "cholesky":
        # CuPy does not raise, and leaves numbers that look like a factor.
        wanted, found = diagonal(matrices), real_inner(factors, factors, 1)
        fits = abs(found - wanted) <= epsilon(wanted) ** 0.5 * wanted
        sound = sound & xp.all(fits & (diagonal(factors) > 0), axis=-1)
    return tree_map(lambda x: xp.where(spread(sound, x), x, xp.nan), factors)


def _plain(factors: Tree) -> Tree:
    return tuple(factors) if isinstance(factors, tuple) else factors


def cholesky(matrices: Array) -> Array:
    """Return lower triangular L with LLᴴ = M, or NaN unless M is positive definite."""
    return _factorise("cholesky", "cholesky_lo", matrices)


def inverse(matrices: Array) -> Array:
    """Return each inverse, or NaN where the matrix is singular."""
    return _factorise("inv", "inv", matrices)


def eigh(matrices: Array) -> tuple[Array, Array]:
    """Return the ascending eigenvalues and the eigenvectors of Hermitian matrices."""
    return _factorise("eigh", "eigh_lo", matrices)


def eigvalsh(matrices: Array) -> Array:
    """Return the ascending eigenvalues of Hermitian matrices."""
    return _factorise("eigvalsh", "eigvalsh_lo", matrices)


def diagonal(matrices: Array) -> Array:
    """Return the real part of each diagonal."""
    if type(matrices) is np.ndarray:
        return matrices.diagonal(0, -2, -1).real
    xp = namespace(matrices)
    return xp.real(xp.linalg.diagonal(matrices))


def log_determinant(matrices: Array) -> Array:
    """Return ln det M, or NaN unless M is positive definite."""
    xp = namespace(matrices)
    logs = xp.log(diagonal(cholesky(matrices)))
    # A product sums short rows several times faster than `sum` does.
    return logs @ constant((2.0,) * logs.shape[-1], logs)


def hermitian_part(matrices: Array) -> Array:
    """Return (M + Mᴴ)/2."""
    return (matrices + adjoint(matrices)) * 0.5


def orthonormal_basis(matrices: Array, skewed: Array | None = None) -> Array:
    """Return Q of QR, with R's diagonal non-negative.

    Cholesky's way is the quicker, on a GPU by far, but it loses digits on `skewed`
    columns, which get Householder's. By default they are found from their Gram matrix.
    """
    xp, q = namespace(matrices), None
    if skewed is None or not all_true(skewed):
        gram = matmul(adjoint(matrices), matrices)
        unmixing = adjoint(inverse(cholesky(gram)))
        with np.errstate(all="ignore"):
            q = matmul(matrices, unmixing)
        if skewed is None:
            condition = real_inner(unmixing, diagonal(gram)[..., None] * unmixing)
            skewed = ~(condition < 50 * gram.shape[-1])
        if not any_true(skewed):
            return q
    everywhere = all_true(skewed)
    reflected, r = xp.linalg.qr(matrices if everywhere else matrices[skewed])
    reflected = xp.where(diagonal(r)[..., None, :] < 0, -reflected, reflected)
    return reflected if everywhere else put(q, skewed, reflected, owned=True)


def identity_like(matrices: Array) -> Array:
    """Return one identity matrix with as many columns as `matrices`. Never change it."""
    if (size := matrices.shape[-1]) <= 64:
        return cached_like(_identity, size, matrices)
    device = getattr(matrices, "device", None)  # What JAX traces has none.
    return _identity(size, namespace(matrices), matrices.dtype, device)


def _identity(size: int, xp: Any, dtype: Any, device: Any) -> Array:
    return xp.eye(size, dtype=dtype, device=device)


def or_identity(sound: Array, matrices: Array) -> Array:
    """Return the matrices, with I in place of those that are not `sound`."""
    if all_true(sound):
        return matrices
    xp = namespace(matrices)
    return xp.where(sound[..., None, None], matrices, identity_like(matrices))


def lengths(columns: Array) -> Array:
    """Return the length of each column, even where its square is out of range."""
    xp = namespace(columns)
    found = xp.real(xp.vecdot(columns, columns, axis=-2)) ** 0.5
    least = epsilon(columns) ** 2
    if all_true((found > least) & (found < math.inf)):
        return found
    peak = xp.max(abs(columns), axis=-2, keepdims=True)
    shrunk = abs(columns) / xp.where(peak > 0, peak, 1.0)
    return peak[..., 0, :] * xp.vecdot(shrunk, shrunk, axis=-2) ** 0.5


def inverse_and_log_determinant(
    matrices: Array, many: bool = False
) -> tuple[Array, Array]:
    """Return M⁻¹ and ln det M; the latter is NaN unless M is positive definite.

    `many` says that they belong to a batch of problems. It is not read from the shape,
    which changes as problems finish, since the two ways round differently.
    """
    if many and _sweepable(matrices):
        return _swept(matrices)
    return inverse(matrices), log_determinant(matrices)


def definite_inverse(matrices: Array, many: bool = False) -> Array:
    """Return the inverses of positive definite matrices; `many` is as above."""
    return _swept(matrices)[0] if many and _sweepable(matrices) else inverse(matrices)


def _sweepable(matrices: Array) -> bool:
    return type(matrices) is np.ndarray and matrices.shape[-1] <= 8


def _swept(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eliminate in all matrices at once: LAPACK's call costs four times the arithmetic.

    Positive definite matrices need no pivoting.
    """
    n = matrices.shape[-1]
    a = np.array(matrices.reshape(-1, n, n).transpose(1, 2, 0), order="C")
    logs = np.zeros(a.shape[-1], a.real.dtype)
    for k in range(n):
        column = a[:, k].copy()
        pivot = column[k].real
        logs += np.log(np.where(pivot > 0, pivot, np.nan))
        a[:, k] = 0
        a[k, k] = 1
        # The pivot's imaginary part is magnified rounding, which later pivots undo.
        a[k] *= 1 / column[k]
        column[k] = 0
        a -= column[:, None] * a[k]
    inverses = np.ascontiguousarray(a.transpose(2, 0, 1))
    return inverses.reshape(matrices.shape), logs.reshape(matrices.shape[:-2])

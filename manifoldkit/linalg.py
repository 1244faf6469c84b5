"""Batched factorisations in which a failed member gives NaN and spoils no other."""

from collections.abc import Callable

from manifoldkit.arrays import Array, Tree, adjoint, concatenate, namespace, tree_map


def isolated(factorise: Callable[[Array], Tree], matrices: Array) -> Tree:
    """Return `factorise(matrices)`, with NaN for each matrix on which it fails.

    Array libraries raise for the whole batch, so the batch is halved until the members
    to blame are alone. `factorise` must succeed on an identity matrix.
    """
    xp = namespace(matrices)
    try:
        return factorise(matrices)
    # NumPy's LinAlgError is a ValueError, and torch's is a RuntimeError.
    except (ValueError, RuntimeError) as error:
        if "LinAlgError" not in type(error).__name__:
            raise
    *batch, rows, columns = matrices.shape
    flat = xp.reshape(matrices, (-1, rows, columns))
    half = flat.shape[0] // 2
    if half:
        halves = flat[:half, ...], flat[half:, ...]
        factors = concatenate([isolated(factorise, part) for part in halves])
    else:
        identity = xp.eye(rows, columns, dtype=flat.dtype, device=flat.device)
        factors = tree_map(lambda x: x * xp.nan, factorise(identity[None, ...]))
    return tree_map(lambda x: xp.reshape(x, (*batch, *x.shape[1:])), factors)


def cholesky(matrices: Array) -> Array:
    """Return lower triangular L with LLᴴ = M, or NaN unless M is positive definite."""
    return isolated(namespace(matrices).linalg.cholesky, matrices)


def inverse(matrices: Array) -> Array:
    """Return each inverse, or NaN where the matrix is singular."""
    return isolated(namespace(matrices).linalg.inv, matrices)


def eigh(matrices: Array) -> tuple[Array, Array]:
    """Return the ascending eigenvalues and the eigenvectors of Hermitian matrices."""
    xp = namespace(matrices)
    return isolated(lambda m: tuple(xp.linalg.eigh(m)), matrices)


def eigvalsh(matrices: Array) -> Array:
    """Return the ascending eigenvalues of Hermitian matrices."""
    return isolated(namespace(matrices).linalg.eigvalsh, matrices)


def diagonal(matrices: Array) -> Array:
    """Return the real part of each diagonal."""
    xp = namespace(matrices)
    return xp.real(xp.linalg.diagonal(matrices))


def log_determinant(matrices: Array) -> Array:
    """Return ln det M, or NaN unless M is positive definite."""
    xp = namespace(matrices)
    return 2 * xp.sum(xp.log(diagonal(cholesky(matrices))), axis=-1)


def hermitian_part(matrices: Array) -> Array:
    """Return (M + Mᴴ)/2."""
    return (matrices + adjoint(matrices)) * 0.5


def orthonormal_basis(matrices: Array) -> Array:
    """Return orthonormal columns with the same span as the given ones."""
    return namespace(matrices).linalg.qr(matrices)[0]


def identity_like(matrices: Array) -> Array:
    """Return one identity matrix with as many columns as `matrices`."""
    return namespace(matrices).eye(
        matrices.shape[-1], dtype=matrices.dtype, device=matrices.device
    )


def inverse_and_log_determinant(matrices: Array) -> tuple[Array, Array]:
    """Return M⁻¹ and ln det M; the latter is NaN unless M is positive definite."""
    return inverse(matrices), log_determinant(matrices)

"""Principal and minor components, and extreme eigenpairs, in one call."""

import math
import time
from typing import Any, Unpack

import attrs
import numpy as np

from manifoldkit._support import validators
from manifoldkit._support.batching import batch_of, replace
from manifoldkit._support.linalg import (
    diagonal,
    identity_like,
    lengths,
    orthonormal_basis,
)
from manifoldkit._support.operators import model_of, probes
from manifoldkit._support.soundness import data_faults, require
from manifoldkit.applications.whitening import Solved
from manifoldkit.arrays import (
    Array,
    adjoint,
    all_true,
    any_true,
    as_floating,
    convert_like,
    epsilon,
    filled,
    finite,
    is_complex,
    namespace,
    real_inner,
    scale,
    select,
)
from manifoldkit.criteria.quadratic import RayleighQuotient, dense
from manifoldkit.criteria.quadratic.arpack import Pairs
from manifoldkit.criteria.quadratic.ends import checked_pencil
from manifoldkit.manifolds import Grassmann, twin
from manifoldkit.result import Result, statuses
from manifoldkit.solver import SolverOptions, maximize, minimize, solver_options

# From this many samples and channels, forming a covariance costs more than searching.
IMPLICIT_FROM = 5000


@attrs.frozen(eq=False)
class Eigenpairs(Solved):
    """Eigenpairs from one end of a spectrum inwards. A failed problem holds NaN.

    Attributes:
        values: The eigenvalues `(..., p)`; for components, their variances.
        vectors: The eigenvectors as columns `(..., n, p)`, orthonormal in the metric.
        result: The same as a result for `RayleighQuotient` on a Grassmann manifold.
    """

    values: Array
    vectors: Array
    result: Result


@attrs.frozen(eq=False)
class SampleAxes(Eigenpairs):
    """The eigenpairs of samples' covariance.

    Attributes:
        mean: The mean sample, `(..., n)`.
        total_variance: The sum of all the channels' variances.
    """

    mean: Array
    total_variance: Array


@solver_options()
@np.errstate(all="ignore")
def extreme_eigenpairs(
    matrix: Array,
    p: int = 1,
    metric: Array | None = None,
    *,
    smallest: bool = False,
    x0: Array | None = None,
    **options: Unpack[SolverOptions],
) -> Eigenpairs:
    """Find the p largest solutions of Av = λBv, or the p smallest.

    Args:
        matrix: Hermitian A of shape `(..., n, n)`, a sparse matrix or a `LinearOperator`.
        p: How many eigenpairs.
        metric: Positive definite B, likewise; by default I.
        smallest: Whether to take the lower end of the spectrum.
        x0: A start `(..., n, p)` to iterate from, instead of LAPACK's or ARPACK's answer.
        **options: Those of `maximize`. The solver runs only if it is given some, or `x0`.

    Raises:
        ValueError: A matrix is not finite or not Hermitian, or B is not positive
            definite. In a batch, such a problem gets a status instead.
    """
    criterion = RayleighQuotient(matrix, metric)
    subspaces = twin(Grassmann, criterion.is_complex)(criterion.matrix.shape[-1], p)
    if x0 is None and not options:
        if found := _without_solver(criterion, p, not smallest):
            return found
        x0 = convert_like(probes(*subspaces.shape), model_of(criterion.matrix))
    result = (minimize if smallest else maximize)(criterion, subspaces, x0, **options)
    pairs = Pairs(*criterion.eigenpairs(result.x))
    return Eigenpairs(*(pairs if smallest else dense.reversed_pairs(pairs)), result)


def _without_solver(
    criterion: RayleighQuotient, p: int, top: bool
) -> Eigenpairs | None:
    """Return LAPACK's or ARPACK's answer, if there is one."""
    started = time.monotonic()
    batch_of(criterion)
    a, b, sound, large = checked_pencil(
        criterion.matrix, criterion.metric, p, criterion.is_complex
    )
    pairs = large.outermost(p, top) if large else dense.eigenpairs(a, b, p, top)
    if pairs is None:
        return None
    values, vectors = convert_like(pairs, model_of(a))
    xp = namespace(values)
    av, bv = replace(criterion, matrix=a, metric=b).products(vectors)
    x, gradient = vectors, av - bv * values[..., None, :]
    if b is not None:
        x = orthonormal_basis(vectors)
        gradient = gradient @ (adjoint(vectors) @ x)
    norm = 2 * lengths(lengths(gradient)[..., None])[..., 0]
    sound = sound & finite(norm)
    if not all_true(sound):
        blank = select(sound, filled(norm, 1), filled(norm, math.nan))
        values, vectors, x, norm = scale(blank, (values, vectors, x, norm))
    faults = data_faults(sound)
    result = Result(
        *(x, xp.sum(values, axis=-1), norm, 0 * faults, statuses(faults), sound),
        seconds=time.monotonic() - started,
        evaluations=0 * faults + 1,
    )
    return Eigenpairs(values, vectors, result)


@solver_options()
def principal_components(
    samples: Array,
    p: int = 1,
    *,
    x0: Array | None = None,
    **options: Unpack[SolverOptions],
) -> SampleAxes:
    """Find the p directions v along which samples z vary most, as the outputs vᴴz.

    `samples` has the shape `(..., T, channels)`, and variances are divided by T − 1. All
    else is as in `extreme_eigenpairs`.
    """
    return _components(samples, p, {"smallest": False, "x0": x0, **options})


@solver_options()
def minor_components(
    samples: Array,
    p: int = 1,
    *,
    x0: Array | None = None,
    **options: Unpack[SolverOptions],
) -> SampleAxes:
    """Find the p directions along which samples vary least; see `principal_components`."""
    return _components(samples, p, {"smallest": True, "x0": x0, **options})


@np.errstate(all="ignore")
def _components(samples: Array, p: int, options: dict[str, Any]) -> SampleAxes:
    samples = as_floating(samples, "samples")
    if samples.ndim < 2 or samples.shape[-2] < 2 or samples.shape[-1] == 0:
        raise ValueError(
            f"too few samples in the shape {tuple(samples.shape)}: it must be "
            "(..., samples, channels), with at least 2 samples of a channel"
        )
    xp, (count, n) = namespace(samples), samples.shape[-2:]
    validators.check_count("p", p, most=n)
    rows, unit, mean, squares = _centred(samples)
    direct, wide = options["x0"] is None, n > 2 * count
    dual = direct and wide and p <= count and not options["smallest"]
    huge = min(count, n) > IMPLICIT_FROM and not options["smallest"]
    implicit = huge or (wide and n > 1000 and not dual)
    if implicit and type(rows) is np.ndarray and rows.ndim == 2:
        from scipy.sparse.linalg import aslinearoperator

        gram = aslinearoperator(adjoint(rows)) @ aslinearoperator(rows)
        pairs = extreme_eigenpairs(gram, p, **options)
        vectors = pairs.vectors
    else:
        # The products of wide rows with each other have the same nonzero eigenvalues.
        tall = adjoint(rows) if dual else rows
        pairs = _singular_pairs(tall, p, direct and epsilon(samples) < 1e-10, options)
        vectors = orthonormal_basis(tall @ pairs.vectors) if dual else pairs.vectors
    # Rounding can put a variance of zero just below it.
    values = xp.where(pairs.values < 0, 0.0, pairs.values)
    numbers = values, pairs.result.value, pairs.result.gradient_norm, squares
    numbers = scale(unit / (count - 1), scale(unit, numbers))
    values, value, norm, total = convert_like(numbers, samples)
    vectors, mean = convert_like((vectors, mean), samples)
    result = attrs.evolve(pairs.result, x=vectors, value=value, gradient_norm=norm)
    return SampleAxes(values, vectors, result, mean, total)


def _centred(samples: Array) -> tuple[Array, Array, Array, Array]:
    """Return the centred samples' conjugates in some unit, it, the mean, and Σ|row|².

    Sums of squares lose half the digits, so the rows are in double precision.
    """
    xp = namespace(samples)
    double = xp.complex128 if is_complex(samples) else xp.float64
    # Unlike the mean, the first sample leaves a constant channel exactly 0.
    first = xp.astype(samples[..., :1, :], double)
    rows = samples - first
    offset = xp.full_like(rows[..., 0], 1 / rows.shape[-2])[..., None, :] @ rows
    rows -= offset
    squares = real_inner(rows, rows)
    unit, usual = filled(squares, 1), (squares > 1e-200) & (squares < 1e200)
    if not all_true(usual):
        peak = xp.max(abs(rows), axis=(-2, -1))
        require(finite(peak), "samples must be finite, without NaN")
        unit = select(usual | (peak == 0), unit, peak)
        rows = scale(1 / unit, rows)
        squares = real_inner(rows, rows)
    rows = xp.conj(rows) if is_complex(rows) else rows
    return rows, unit, (first + offset)[..., 0, :], squares


def _singular_pairs(
    rows: Array, p: int, careful: bool, options: dict[str, Any]
) -> Eigenpairs:
    """Return eigenpairs of rowsᴴ rows; if `careful`, as accurate as an SVD's."""
    gram = adjoint(rows) @ rows
    pairs = extreme_eigenpairs(gram, p, **options)
    xp, sizes = namespace(rows), diagonal(gram)[..., None, :] @ abs(pairs.vectors) ** 2
    cancelled = xp.any(pairs.values < epsilon(rows) ** 0.5 * sizes[..., 0, :], axis=-1)
    if not (careful and any_true(cancelled)):
        return pairs
    # Along its rough axes, small variances no longer come from large ones that cancel.
    axes = dense.decompose(gram, None).vectors
    axes = xp.where(cancelled[..., None, None], axes, identity_like(axes))
    pairs = _singular_pairs(rows @ axes, p, False, options)
    return attrs.evolve(pairs, vectors=axes @ pairs.vectors)

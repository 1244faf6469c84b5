"""Principal and minor components, and extreme eigenpairs, in one call."""

import math
import time
from collections.abc import Callable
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
from manifoldkit._support.operators import in_double, model_of, probes
from manifoldkit._support.soundness import data_faults, require
from manifoldkit.applications.whitening import Solved
from manifoldkit.arrays import (
    Array,
    adjoint,
    all_true,
    any_true,
    as_floating,
    conjugate,
    convert_like,
    epsilon,
    filled,
    finite,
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
# An eigenvalue below this share of another is lost in the rounding of their sum, which
# is all that the solver sees.
LOST = 1e-10
# A block of this many entries stays in the processor's cache.
BLOCK_ENTRIES = 32_768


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
    pairs = pairs if smallest else dense.reversed_pairs(pairs)
    xp, sizes = namespace(pairs.values), abs(pairs.values)
    lost = result.converged & (xp.min(sizes, axis=-1) < LOST * xp.max(sizes, axis=-1))
    if any_true(lost) and (found := _without_solver(criterion, p, not smallest)):
        exact = convert_like(Pairs(found.values, found.vectors), sizes)
        pairs = select(lost, exact, pairs)
    return Eigenpairs(*pairs, result)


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
    direct, wide = options["x0"] is None, n > 2 * count
    # The products of wide rows with each other have the same nonzero eigenvalues.
    dual = direct and wide and p <= count and not options["smallest"]
    huge = min(count, n) > IMPLICIT_FROM and not options["smallest"]
    implicit = huge or (wide and n > 1000 and not dual)
    implicit = implicit and type(samples) is np.ndarray and samples.ndim == 2
    summarise = _centred if dual or implicit else _scatter
    summary, mean, squares = summarise(samples)
    data, unit = samples, filled(squares, 1)
    if not all_true(usual := (squares > 1e-200) & (squares < 1e200)):
        data = samples - in_double(samples[..., :1, :])
        peak = xp.max(abs(data), axis=(-2, -1))
        require(finite(peak), "samples must be finite, without NaN or infinity")
        unit = select(usual | (peak == 0), unit, peak)
        summary, _, squares = summarise(data := scale(1 / unit, data))
    careful = direct and epsilon(samples) < 1e-10
    if implicit:
        from scipy.sparse.linalg import aslinearoperator

        gram = aslinearoperator(adjoint(summary)) @ aslinearoperator(summary)
        pairs = extreme_eigenpairs(gram, p, **options)
        vectors = pairs.vectors
    elif dual:
        tall = adjoint(summary)
        pairs = _singular_pairs(
            summary @ tall, lambda axes: _gram(tall @ axes), p, careful, options
        )
        vectors = orthonormal_basis(tall @ pairs.vectors)
    else:
        pairs = _singular_pairs(
            summary, lambda axes: _scatter(data, axes)[0], p, careful, options
        )
        vectors = pairs.vectors
    # Rounding can put a variance of zero just below it.
    values = xp.where(pairs.values < 0, 0.0, pairs.values)
    numbers = values, pairs.result.value, pairs.result.gradient_norm, squares
    numbers = scale(unit / (count - 1), scale(unit, numbers))
    values, value, norm, total = convert_like(numbers, samples)
    vectors, mean = convert_like((vectors, mean), samples)
    result = attrs.evolve(pairs.result, x=vectors, value=value, gradient_norm=norm)
    return SampleAxes(values, vectors, result, mean, total)


def _gram(rows: Array) -> Array:
    return adjoint(rows) @ rows


def _centred(samples: Array) -> tuple[Array, Array, Array]:
    """Return the centred samples' conjugates, the mean, and Σ|row|².

    Sums of squares lose half the digits, so the rows are in double precision.
    """
    # Unlike the mean, the first sample leaves a constant channel exactly 0.
    first = in_double(samples[..., :1, :])
    rows = samples - first
    rows -= (offset := _sum(rows) / rows.shape[-2])
    return conjugate(rows), (first + offset)[..., 0, :], real_inner(rows, rows)


def _scatter(samples: Array, axes: Array = None) -> tuple[Array, Array, Array]:
    """Do as `_centred`, but return the Gram matrix of the rows, or of rows @ `axes`.

    Block by block, the samples are read once and never copied whole.
    """
    count, n = samples.shape[-2:]
    # About a point this near the mean, the final correction cancels no digits.
    origin = _centred(samples[..., :: 1 + count // 64, :])[1][..., None, :]
    gram = total = 0
    size = max(BLOCK_ENTRIES // n, 4 * n)
    for first in range(0, count, size):
        rows = conjugate(samples[..., first : min(first + size, count), :] - origin)
        rows = rows if axes is None else rows @ axes
        gram, total = gram + _gram(rows), total + _sum(rows)
    gram = gram - _gram(total) / count
    mean = (origin + conjugate(total) / count)[..., 0, :]
    return gram, mean, namespace(gram).sum(diagonal(gram), axis=-1)


def _sum(rows: Array) -> Array:
    return namespace(rows).ones_like(rows[..., 0])[..., None, :] @ rows


def _singular_pairs(
    gram: Array,
    along: Callable[[Array], Array],
    p: int,
    careful: bool,
    options: dict[str, Any],
) -> Eigenpairs:
    """Return a Gram matrix's eigenpairs; if `careful`, as accurate as an SVD's.

    `along` forms the matrix anew, from the rows' coordinates along the given axes.
    """
    pairs = extreme_eigenpairs(gram, p, **options)
    xp, sizes = namespace(gram), diagonal(gram)[..., None, :] @ abs(pairs.vectors) ** 2
    cancelled = xp.any(pairs.values < epsilon(gram) ** 0.5 * sizes[..., 0, :], axis=-1)
    if not (careful and any_true(cancelled)):
        return pairs
    # Along its rough axes, small variances no longer come from large ones that cancel.
    axes = dense.decompose(gram, None).vectors
    axes = xp.where(cancelled[..., None, None], axes, identity_like(axes))
    pairs = extreme_eigenpairs(along(axes), p, **options)
    return attrs.evolve(pairs, vectors=axes @ pairs.vectors)

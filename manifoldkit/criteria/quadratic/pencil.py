"""What the quadratic criteria share: the pencil Av = λBv, starts and preconditioning."""

import abc
import math
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from manifoldkit._support.batching import batched, replace
from manifoldkit._support.linalg import hermitian_part
from manifoldkit._support.operators import as_matrix, multiply
from manifoldkit._support.soundness import data_faults, require
from manifoldkit.arrays import (
    Array,
    adjoint,
    as_floating,
    convert_like,
    epsilon,
    is_array,
    namespace,
    real_inner,
    smaller,
)
from manifoldkit.criteria.columns import Columns
from manifoldkit.criteria.hooks import TunedCriterion
from manifoldkit.criteria.quadratic import dense, large
from manifoldkit.criteria.quadratic.resolvents import Resolvents
from manifoldkit.manifolds.manifold import Manifold, gaussian
from manifoldkit.manifolds.points import too_real

# Up to this size, decomposing a matrix costs less than iterating on it.
DECOMPOSITION_LIMIT = 150


class Ritz(NamedTuple):
    """The best eigenpairs within a point's span.

    Attributes:
        values: The values θ, ascending.
        vectors: The vectors y, with yᴴBy = I.
        images: By.
        residuals: The lengths of Ay − θBy.
    """

    values: Array
    vectors: Array
    images: Array
    residuals: Array


class Newton(NamedTuple):
    """An approximate inverse of 2|A − θⱼB| for each Ritz vector j.

    It is `factors` in the eigenbasis if `exact`, or else `factors` times any `resolvent`.
    """

    ritz: Ritz
    factors: Array
    exact: bool = False
    resolvent: Any = None


def as_pencil_matrix(matrix: Any, name: str) -> Any:
    """Return `matrix` as `as_matrix` does, made dense if it is small."""
    return as_matrix(matrix, name, DECOMPOSITION_LIMIT)


def _prepared(core_ndim: int) -> Any:
    return batched(core_ndim, default=None, init=False, repr=False)


@attrs.frozen(eq=False)
class Pencil(Columns, TunedCriterion):
    """A criterion whose optima span eigenvectors at one end of the pencil's spectrum.

    `metric` is None for B = I, unless a subclass takes it. Binding fills the other fields.
    """

    matrix: Any = batched(
        core_ndim=2, converter=lambda m: as_pencil_matrix(m, "matrix")
    )
    metric: Any = attrs.field(default=None, init=False, repr=False)
    sound: Array = _prepared(0)
    # The mean eigenvalue, and the root mean square singular values of A − mean B and B.
    sizes: Array = _prepared(1)
    eigenvalues: Array = _prepared(1)
    eigenvectors: Array = _prepared(2)
    resolvents: Resolvents | None = attrs.field(default=None, init=False, repr=False)
    postponed: large.Postponed | None = attrs.field(
        default=None, init=False, repr=False
    )
    vectors: bool = attrs.field(default=False, init=False, repr=False)

    @abc.abstractmethod
    def arrange(self, manifold: Manifold, values: Array, columns: Array) -> Array:
        """Return the point that is best for these eigenpairs, given outermost first."""

    def products(self, x: Array) -> tuple[Array, Array]:
        """Return Ax and Bx."""
        bx = x if self.metric is None else large.apply(self.metric, x)
        return large.apply(self.matrix, x), bx

    @property
    def matrix_ndim(self) -> int:
        return len(self.matrix.shape)

    @property
    def is_complex(self) -> bool:
        """Whether A or B is complex."""
        parts = (part for part in (self.matrix, self.metric) if part is not None)
        return any("complex" in str(part.dtype) for part in parts)

    @np.errstate(all="ignore")
    def bind(self, manifold: Manifold) -> tuple[Self, Manifold]:
        n, shape = self.matrix.shape[-1], manifold.shape
        if shape[:1] != (n,) or len(shape) > 2:
            raise ValueError(
                f"matrix is {n}×{n}, but the points of {manifold} have the shape {shape}"
            )
        if self.is_complex and not manifold.is_complex:
            raise too_real(manifold, "a matrix is")
        p = math.prod(shape[1:])
        # For a large share of the eigenvectors, a dense copy is the quicker.
        stored = is_array(self.matrix) or is_array(self.metric) or n < 8 * p
        prepare = self._prepare_dense if stored else self._prepare_sparse
        bound, model = prepare(p, manifold.is_complex)
        probes = convert_like(gaussian(0, (n, 2), False), model, manifold.is_complex)
        images = bound.products(probes)
        if bound.eigenvalues is None:
            large.check_range(images[0], "matrix")
            large.check_range(images[1], "metric")
        require(real_inner(probes, images[1]) > 0, "metric is not positive definite")
        sizes = _sizes(probes, *images)
        return replace(bound, sizes=sizes, vectors=len(shape) == 1), manifold

    def _prepare_dense(self, p: int, complex_valued: bool) -> tuple[Self, Array]:
        """Return the checked criterion, and an array in its library and precision."""
        n = self.matrix.shape[-1]
        matrix = as_matrix(self.matrix, "matrix", n)
        metric = None if self.metric is None else as_matrix(self.metric, "metric", n)
        matrix, metric = convert_like((matrix, metric), matrix, complex_valued)
        plain = isinstance(matrix, np.ndarray) and matrix.ndim == 2 and metric is None
        if plain and n > max(DECOMPOSITION_LIMIT, 30 * p):
            matrix = large.checked(matrix, "matrix")
            return replace(
                self, matrix=matrix, postponed=large.Postponed(matrix)
            ), matrix
        matrix, sound = dense.hermitian(matrix, "matrix")
        if metric is not None:
            metric, definite = dense.positive_definite(metric)
            sound = sound & definite
        values, vectors = dense.decompose(matrix, metric)
        bound = replace(self, matrix=matrix, metric=metric, sound=sound)
        return replace(bound, eigenvalues=values, eigenvectors=vectors), matrix

    def _prepare_sparse(self, p: int, complex_valued: bool) -> tuple[Self, Array]:
        model = as_floating(np.zeros(1, self.matrix.dtype), "matrix")
        model = convert_like(model, model, complex_valued)
        matrix = large.checked(self.matrix, "matrix")
        metric = None if self.metric is None else large.checked(self.metric, "metric")
        resolvents = Resolvents.of(matrix, metric, p, model.dtype)
        return replace(self, matrix=matrix, metric=metric, resolvents=resolvents), model

    def faults(self, manifold: Manifold) -> Array | None:
        return None if self.sound is None else data_faults(self.sound)

    def start(self, manifold: Manifold, maximize: bool) -> Array:
        """Return the outermost eigenvectors, as well as they can cheaply be had."""
        if self.sizes is None:
            return self.bind(manifold)[0].start(manifold, maximize)
        p = min(math.prod(manifold.shape[1:]), manifold.shape[0])
        values, vectors = self.eigenvalues, self.eigenvectors
        if self.resolvents is not None:
            return self.arrange(manifold, *self.resolvents.at(maximize)[2:])
        if values is None:
            dtype = convert_like(self.sizes, self.sizes, manifold.is_complex).dtype
            if self.metric is not None:
                # Without B⁻¹ there is no Krylov space to search.
                x = large.random_block(manifold.shape[0], p, dtype)
                return self.arrange(manifold, *self.ritz(x, *self.products(x))[0][:2])
            values, vectors, good = large.krylov_start(self.matrix, p, maximize, dtype)
            if good or self.postponed is None:
                return self.arrange(manifold, values, vectors)
            values, vectors = self.postponed.now()
        if maximize:
            xp = namespace(values)
            values, vectors = xp.flip(values, axis=-1), xp.flip(vectors, axis=-1)
        return self.arrange(manifold, values[..., :p], vectors[..., :p])

    def ritz(
        self, x: Array, ax: Array, bx: Array, orthonormal: bool = False
    ) -> tuple[Ritz, Array]:
        """Return the Ritz pairs in the span of `x`, and the matrix S with y = xS."""
        left = adjoint(x)
        values, turn = dense.decompose(
            hermitian_part(left @ ax), None if orthonormal else left @ bx
        )
        vectors = x @ turn
        images = vectors if bx is x else bx @ turn
        rest = ax @ turn - images * values[..., None, :]
        return Ritz(values, vectors, images, _lengths(rest)), turn

    def newton(self, ritz: Ritz) -> Newton:
        """Return the best inverse Hessian that is at hand, for the span of `ritz`."""
        xp, theta = namespace(ritz.values), ritz.values[..., None, :]
        mean, deviation, width = (self.sizes[..., i, None, None] for i in range(3))
        values, basis = self.eigenvalues, self.eigenvectors
        if self.postponed is not None:
            values, basis = self.postponed.once_it_pays()
        if values is not None:
            gaps, residuals = values[..., None] - theta, ritz.residuals
            if self.metric is not None:
                residuals = _lengths(gaps * (adjoint(basis) @ ritz.images))
            # A residual bounds the distance to an eigenvalue, and keeps steps short.
            floor = 0.5 * residuals[..., None, :] + epsilon(theta) * deviation / width
            return Newton(ritz, 0.5 / xp.hypot(gaps, floor), exact=True)
        factors = 0.5 / np.hypot(deviation, (theta - mean) * width)
        if self.resolvents is None:
            return Newton(ritz, factors)
        resolvent = self.resolvents.at(bool(np.mean(theta - mean) > 0))
        factors = factors * np.hypot(deviation, (resolvent.shift - mean) * width)
        return Newton(ritz, factors, resolvent=resolvent.operator)

    def newton_step(self, v: Array, newton: Newton) -> Array:
        """Apply the inverse Hessian to the part of `v` that changes the span."""
        ritz, factors, exact, resolvent = newton
        v = v - ritz.images @ (adjoint(ritz.vectors) @ v)
        if exact:
            basis = self.postponed.pairs[1] if self.postponed else self.eigenvectors
            v = basis @ (factors * adjoint(adjoint(v) @ basis))
        else:
            v = factors * (v if resolvent is None else multiply(resolvent, v))
        return v - ritz.vectors @ (adjoint(ritz.images) @ v)

    def residual_scale(self, theta: Array, weight: Any = 1.0) -> Array:
        """Return the size against which Ay − θBy is small, for unit y with yᴴBy = `weight`.

        An eigenvalue's error goes with the square of its residual, so the geometric mean
        of θ and ‖A‖ gives minor eigenvalues as many digits as the matrix holds.
        """
        xp, eps = namespace(self.sizes), epsilon(self.sizes)
        mean, deviation, width = (self.sizes[..., i] for i in range(3))
        norm, own = xp.hypot(deviation, mean * width), abs(theta) * weight
        shifted = xp.hypot(deviation, (theta - mean) * width)
        rounding = (norm + abs(theta) * width) * min(0.5, 5e8 * eps)
        tiny = float(xp.finfo(self.sizes.dtype).smallest_normal) ** 0.8
        return smaller(own**0.5 * (norm + own) ** 0.5, shifted) + rounding + tiny


def _lengths(columns: Array) -> Array:
    xp = namespace(columns)
    return xp.real(xp.vecdot(columns, columns, axis=-2)) ** 0.5


def _sizes(z: Array, az: Array, bz: Array) -> Array:
    xp = namespace(z)
    mean = real_inner(z, az) / real_inner(z, bz)
    rest = az - mean[..., None, None] * bz
    norms = (real_inner(v, v) ** 0.5 / real_inner(z, z) ** 0.5 for v in (rest, bz))
    return xp.stack(xp.broadcast_arrays(mean, *norms), axis=-1)

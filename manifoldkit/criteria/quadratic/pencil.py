"""What the quadratic criteria share: the pencil Av = λBv, starts and preconditioning."""

import abc
import math
from typing import Any, NamedTuple

import attrs
import numpy as np

from manifoldkit.arrays import (
    Array,
    adjoint,
    convert_like,
    epsilon,
    is_array,
    namespace,
    real_inner,
    smaller,
    spread,
)
from manifoldkit.criteria.base import Criterion, batched
from manifoldkit.criteria.quadratic import dense, large
from manifoldkit.criteria.soundness import data_faults, require
from manifoldkit.linalg import hermitian_part
from manifoldkit.manifolds.base import Manifold, gaussian
from manifoldkit.operators import as_matrix, multiply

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


def as_pencil_matrix(matrix: Any, name: str) -> Any:
    """Return `matrix` as `as_matrix` does, made dense if it is small."""
    return as_matrix(matrix, name, DECOMPOSITION_LIMIT)


def _prepared(core_ndim: int) -> Any:
    return batched(core_ndim, default=None, init=False, repr=False)


@attrs.frozen(eq=False)
class Pencil(Criterion):
    """A criterion whose optima span eigenvectors at one end of the pencil's spectrum.

    A subclass has the field `metric`, which is None for B = I. Binding fills the rest.
    """

    matrix: Any = batched(
        core_ndim=2, converter=lambda m: as_pencil_matrix(m, "matrix")
    )
    sound: Array = _prepared(0)
    # The mean eigenvalue, and the root mean square singular values of A − mean B and B.
    sizes: Array = _prepared(1)
    eigenvalues: Array = _prepared(1)
    eigenvectors: Array = _prepared(2)
    resolvents: large.Resolvents | None = attrs.field(
        default=None, init=False, repr=False
    )
    vectors: bool = attrs.field(default=False, init=False, repr=False)

    @abc.abstractmethod
    def arrange(self, manifold: Manifold, values: Array, columns: Array) -> Array:
        """Return the point that is best for these eigenpairs, given outermost first."""

    def products(self, x: Array) -> tuple[Array, Array]:
        """Return Ax and Bx."""
        metric = self.metric
        return large.apply(self.matrix, x), x if metric is None else large.apply(
            metric, x
        )

    @np.errstate(all="ignore")
    def bind(self, manifold: Manifold) -> tuple[Criterion, Manifold]:
        matrix, metric, shape = self.matrix, self.metric, manifold.shape
        n, p = matrix.shape[-1], math.prod(shape[1:]) if len(shape) < 3 else 0
        if shape[:1] != (n,) or not p:
            raise ValueError(
                f"matrix is {n}×{n}, but the points of {manifold} have the shape {shape}"
            )
        for name, part in (("matrix", matrix), ("metric", metric)):
            if (
                part is not None
                and "complex" in str(part.dtype)
                and not manifold.is_complex
            ):
                raise manifold.too_real(f"{name} is")
        if is_array(matrix) or is_array(metric):
            matrix = as_matrix(matrix, "matrix", n)
            metric = None if metric is None else as_matrix(metric, "metric", n)
            model = convert_like(matrix[..., :1, :1], matrix, manifold.is_complex)
            matrix, metric = convert_like((matrix, metric), matrix, manifold.is_complex)
            plain = (
                isinstance(matrix, np.ndarray) and matrix.ndim == 2 and metric is None
            )
            exact = not (plain and n > max(DECOMPOSITION_LIMIT, 30 * p))
        else:
            model = np.zeros(1, np.result_type(matrix.dtype, np.float32))
            model, exact = convert_like(model, model, manifold.is_complex), False
        bound = (
            self._decomposed(matrix, metric)
            if exact
            else self._large(matrix, metric, p, model)
        )
        probes = convert_like(gaussian(0, (n, 2), False), model, manifold.is_complex)
        images = bound.products(probes)
        if not exact:
            require(
                real_inner(probes, images[1]) > 0, "metric is not positive definite"
            )
        sizes = _sizes(probes, *images)
        return bound.replace(sizes=sizes, vectors=len(shape) == 1), manifold

    def _decomposed(self, matrix: Array, metric: Array | None) -> "Pencil":
        matrix, sound = dense.hermitian(matrix, "matrix")
        if metric is not None:
            metric, definite = dense.positive_definite(metric)
            sound = sound & definite
        values, vectors = dense.decompose(matrix, metric)
        return self.replace(
            matrix=matrix,
            metric=metric,
            sound=sound,
            eigenvalues=values,
            eigenvectors=vectors,
        )

    def _large(self, matrix: Any, metric: Any, p: int, model: np.ndarray) -> "Pencil":
        matrix = large.checked(matrix, "matrix")
        metric = None if metric is None else large.checked(metric, "metric")
        resolvents = None
        if not is_array(matrix):
            resolvents = large.Resolvents.of(matrix, metric, p, model.dtype)
        return self.replace(matrix=matrix, metric=metric, resolvents=resolvents)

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
            if good or not is_array(self.matrix):
                return self.arrange(manifold, values, vectors)
            values, vectors = dense.decompose(self.matrix, None)
        if maximize:
            xp = namespace(values)
            values, vectors = xp.flip(values, axis=-1), xp.flip(vectors, axis=-1)
        return self.arrange(manifold, values[..., :p], vectors[..., :p])

    def ritz(
        self, x: Array, ax: Array, bx: Array, orthonormal: bool = False
    ) -> tuple[Ritz, Array]:
        """Return the Ritz pairs in the span of `x`, and the matrix S with y = xS."""
        xp, left = namespace(x), adjoint(x)
        values, turn = dense.decompose(
            hermitian_part(left @ ax), None if orthonormal else left @ bx
        )
        vectors = x @ turn
        images = vectors if bx is x else bx @ turn
        rest = ax @ turn - images * values[..., None, :]
        residuals = xp.real(xp.vecdot(rest, rest, axis=-2)) ** 0.5
        return Ritz(values, vectors, images, residuals), turn

    def newton_factors(self, ritz: Ritz) -> tuple[Array, bool | None]:
        """Return the scales with which `newton_step` inverts 2|A − θⱼB| for column j."""
        xp, theta = namespace(ritz.values), ritz.values
        mean, deviation, width = (self.sizes[..., i, None] for i in range(3))
        if self.eigenvalues is not None:
            # A residual bounds the distance to an eigenvalue, and keeps steps short.
            reach = xp.real(xp.vecdot(ritz.vectors, ritz.vectors, axis=-2)) ** 0.5
            floor = 0.5 * ritz.residuals * reach + epsilon(theta) * deviation / width
            gaps = abs(self.eigenvalues[..., :, None] - theta[..., None, :])
            return 0.5 / xp.hypot(gaps, floor[..., None, :]), None
        factors = 0.5 / np.hypot(deviation, (theta - mean) * width)[..., None, :]
        if self.resolvents is None:
            return factors, None
        top = bool(np.mean(theta) > mean[0])
        shift = self.resolvents.at(top).shift
        return factors * np.hypot(deviation, (shift - mean) * width), top

    def newton_step(
        self, v: Array, ritz: Ritz, factors: Array, top: bool | None
    ) -> Array:
        """Apply the inverse Hessian to the part of `v` that changes the span."""
        v = v - ritz.images @ (adjoint(ritz.vectors) @ v)
        if self.eigenvalues is not None:
            basis = self.eigenvectors
            v = basis @ (factors * adjoint(adjoint(v) @ basis))
        elif self.resolvents is not None and top is not None:
            v = factors * multiply(self.resolvents.at(top).operator, v)
        else:
            v = factors * v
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

    def columns(self, x: Array) -> Array:
        """Return the points as matrices, even where they are vectors."""
        return x[..., None] if self._are_vectors(x) else x

    def like(self, x: Array, columns: Array) -> Array:
        """Undo `columns`, for arrays shaped like the points `x`."""
        return columns[..., 0] if self._are_vectors(x) else columns

    def _are_vectors(self, x: Array) -> bool:
        # Before it is bound, only the shapes can tell.
        return self.vectors or x.ndim < len(self.matrix.shape)


def _sizes(z: Array, az: Array, bz: Array) -> Array:
    xp = namespace(z)
    mean = real_inner(z, az) / real_inner(z, bz)
    rest = az - spread(mean, az) * bz
    norms = (real_inner(v, v) ** 0.5 / real_inner(z, z) ** 0.5 for v in (rest, bz))
    return xp.stack(xp.broadcast_arrays(mean, *norms), axis=-1)

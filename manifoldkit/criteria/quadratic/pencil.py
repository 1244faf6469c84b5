"""What the quadratic criteria share: the pencil Av = λBv, starts and preconditioning."""

import abc
import math
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from manifoldkit._support.batching import batched, replace
from manifoldkit._support.linalg import diagonal, hermitian_part, lengths
from manifoldkit._support.operators import (
    as_matrix,
    in_double,
    model_of,
    multiply,
    probes,
)
from manifoldkit._support.overrides import overridden
from manifoldkit._support.soundness import data_faults
from manifoldkit.arrays import (
    Array,
    adjoint,
    any_true,
    convert_like,
    epsilon,
    is_array,
    is_complex,
    is_sparse,
    matmul,
    namespace,
    select,
    smaller,
)
from manifoldkit.criteria.columns import Columns
from manifoldkit.criteria.criterion import Criterion
from manifoldkit.criteria.hooks import Hooks, TunedCriterion, prototype_of
from manifoldkit.criteria.quadratic import dense
from manifoldkit.criteria.quadratic.arpack import Pairs
from manifoldkit.criteria.quadratic.ends import DECOMPOSITION_LIMIT, checked_pencil
from manifoldkit.criteria.quadratic.large import LargePencil
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.points import too_real

# The share of a residual that is added to each gap, to keep far steps short.
DAMPING = 0.6


class Ritz(NamedTuple):
    """The best eigenpairs within a point's span.

    Attributes:
        values: The values θ, ascending.
        vectors: The vectors y, with yᴴBy = I.
        images: By.
        residuals: Ay − θBy.
    """

    values: Array
    vectors: Array
    images: Array
    residuals: Array


class Newton(NamedTuple):
    """An approximate inverse of 2|A − λⱼB|, for the λⱼ that Ritz vector j heads for.

    It is `factors` in the eigenbasis if `exact`, or else `factors` times any `resolvent`.
    """

    vectors: Array
    images: Array
    factors: Array
    exact: bool = False
    resolvent: Any = None


def _prepared(core_ndim: int) -> Any:
    return batched(core_ndim, default=None, init=False, repr=False)


def _setting(default: Any) -> Any:
    return attrs.field(default=default, init=False, repr=False)


@attrs.frozen(eq=False)
class Pencil(Columns, TunedCriterion):
    """A criterion whose optima span eigenvectors at one end of the pencil's spectrum.

    `metric` is None for B = I, unless a subclass takes it. Binding fills the other fields.
    """

    matrix: Any = batched(
        core_ndim=2, converter=lambda m: as_matrix(m, "matrix", DECOMPOSITION_LIMIT)
    )
    metric: Any = _setting(None)
    sound: Array = _prepared(0)
    # The sizes of the rows of A and of B, side by side.
    rows: Array = _prepared(2)
    eigenvalues: Array = _prepared(1)
    eigenvectors: Array = _prepared(2)
    final_scales: Array = _prepared(1)
    large: LargePencil | None = _setting(None)
    # How many eigenvectors a point spans, and whether the largest are sought.
    count: int = _setting(0)
    top: bool | None = _setting(None)
    vectors: bool = _setting(False)
    # An array in the precision of the user's data, which may be below that of the work.
    model: Array = _setting(None)
    widens: bool = _setting(False)

    @abc.abstractmethod
    def arrange(self, manifold: Manifold, values: Array, columns: Array) -> Array:
        """Return the point that is best for these eigenpairs, given outermost first."""

    def flatness(self, values: Array) -> Array | float:
        """Return by how much an eigenvalue must change to change the criterion by 1."""
        return 1.0

    def products(self, x: Array) -> tuple[Array, Array]:
        """Return Ax and Bx."""
        bx = x if self.metric is None else multiply(self.metric, x)
        return multiply(self.matrix, x), bx

    @property
    def matrix_ndim(self) -> int:
        return len(self.matrix.shape)

    @property
    def is_complex(self) -> bool:
        """Whether A or B is complex."""
        parts = (part for part in (self.matrix, self.metric) if part is not None)
        return any(is_complex(model_of(part)) for part in parts)

    @np.errstate(all="ignore")
    def bind(self, manifold: Manifold) -> tuple[Self, Manifold]:
        n, shape = self.matrix.shape[-1], manifold.shape
        if shape[:1] != (n,) or len(shape) > 2:
            raise ValueError(
                f"matrix is {n}×{n}, but the points of {manifold} have the shape {shape}"
            )
        if self.is_complex and not manifold.is_complex:
            raise too_real(manifold, "a matrix is")
        p = min(math.prod(shape[1:]), n)
        a, b, sound, large = checked_pencil(
            self.matrix, self.metric, p, manifold.is_complex
        )
        model = convert_like(np.zeros(1), model_of(a), manifold.is_complex)
        # Operators, a manifold's data and a user's methods may need the data's precision.
        stored = all(m is None or is_array(m) or is_sparse(m) for m in (a, b))
        plain = prototype_of(manifold) is None and not overridden(type(self), Criterion)
        widens = epsilon(model) > 1e-10 and stored and plain
        settings = {"count": p, "vectors": len(shape) == 1, "widens": widens}
        bound = replace(self, sound=sound, model=model, **settings)
        return bound._prepared_for(a, b, large), manifold

    def _prepared_for(self, a: Any, b: Any, large: LargePencil | None) -> Self:
        bound = replace(self, matrix=a, metric=b, large=large)
        z = convert_like(probes(a.shape[-1], 2), model_of(a), is_complex(self.model))
        xp = namespace(z)
        sizes = [abs(m[..., :1]) + abs(m[..., 1:]) for m in bound.products(z)]
        # An empty row takes the least size, lest nothing short of 0 count as rounding.
        least = xp.min(xp.where(sizes[0] > 0, sizes[0], xp.inf), axis=-2, keepdims=True)
        sizes[0] = xp.maximum(sizes[0], xp.where(least < xp.inf, least, 0.0))
        values, basis = (None, None) if large else dense.eigenpairs(a, b)
        rows = xp.concat(xp.broadcast_arrays(*sizes), axis=-1)
        return replace(bound, rows=rows, eigenvalues=values, eigenvectors=basis)

    def aimed(self, maximize: bool) -> Self:
        if self.widens:
            # In single precision, the rounding of large rows hides the slope of the rest.
            a, b = in_double(self.matrix), in_double(self.metric)
            self = self._prepared_for(a, b, self.large and LargePencil(a, b))
        if self.eigenvalues is None:
            return replace(self, top=maximize)
        values, vectors = self.outermost(self.count + 1, maximize)
        scales = self._scales_at(values, vectors[..., : self.count])
        stacked = namespace(values).stack(scales, axis=-1)
        return replace(self, top=maximize, final_scales=stacked)

    def encode(self, x: Array) -> Array:
        return convert_like(x, self.rows) if self.widens and self.top is not None else x

    def decode(self, x: Array) -> Array:
        return (
            convert_like(x, self.model) if self.widens and self.top is not None else x
        )

    def repair_start(self, manifold: Manifold, x: Array) -> Array:
        return manifold.nearest_point(x) if self.widens else x

    def hooks(self) -> Hooks:
        if self.large and not (self.large.quick or self.large.pinned):
            return super().hooks()._replace(preconditioner_lifetime=4)
        # An exact preconditioner changes so much from step to step that old steps mislead.
        return super().hooks()._replace(curvature_memory=0)

    def faults(self, manifold: Manifold) -> Array | None:
        return None if self.sound is None else data_faults(self.sound)

    def start(self, manifold: Manifold, maximize: bool) -> Array:
        """Return the outermost eigenvectors, or a random point if SciPy finds none."""
        if self.rows is None:
            return self.bind(manifold)[0].start(manifold, maximize)
        if self.large is None:
            return self.arrange(manifold, *self.outermost(self.count, maximize))
        pairs = self.large.outermost(self.count, maximize)
        if pairs is None:
            x = convert_like(probes(self.large.n, self.count), self.rows)
            pairs = Pairs(*self.ritz(x, *self.products(x))[:2])
        values, vectors = convert_like(pairs, self.rows)
        vectors = convert_like(vectors, vectors, manifold.is_complex)
        return self.arrange(manifold, values, vectors)

    def outermost(self, p: int, top: bool) -> Pairs:
        """Return up to p of the known eigenpairs, from one end inwards."""
        pairs = Pairs(self.eigenvalues, self.eigenvectors)
        p = min(p, pairs.values.shape[-1])
        if top:
            return dense.reversed_pairs(Pairs(*(part[..., -p:] for part in pairs)))
        return Pairs(*(part[..., :p] for part in pairs))

    def ritz(self, x: Array, ax: Array, bx: Array) -> Ritz:
        """Return the Ritz pairs in the span of `x`."""
        left = adjoint(x)
        values, turn = dense.decompose(
            hermitian_part(matmul(left, ax)), matmul(left, bx)
        )
        vectors = matmul(x, turn)
        images = vectors if bx is x else matmul(bx, turn)
        rest = matmul(ax, turn) - images * values[..., None, :]
        return Ritz(values, vectors, images, rest)

    def newton(self, ritz: Ritz) -> Newton:
        """Return the best inverse Hessian that is at hand, for the span of `ritz`."""
        xp, (theta, vectors, images, residuals) = namespace(ritz.values), ritz
        gains = 0.5 * abs(self.flatness(theta[..., None, :]))
        values, basis = self.eigenvalues, self.eigenvectors
        if self.large and (due := self.large.decomposition_once_it_pays()):
            values, basis = due
        elif large := self.large:
            if self.top is not None and (
                found := large.resolvent(self.count, self.top)
            ):
                resolvent, shift = found
                if large.pinned:
                    # The length of inverse iteration, which huge entries do not inflate.
                    pull = xp.vecdot(images, multiply(resolvent, images), axis=-2)
                    gains = gains / abs(pull * (theta - shift))[..., None, :]
                return Newton(vectors, images, gains, resolvent=resolvent)
            bend = np.hypot(large.spread, theta[..., None, :] - large.centre)
            return Newton(vectors, images, gains / (bend * large.weight))
        if self.top is not None:
            theta = self._targets(values)
        if self.metric is not None:
            residuals = matmul(adjoint(basis), residuals)
        slack = DAMPING * lengths(residuals) + epsilon(theta) * abs(theta)
        gaps = xp.hypot(values[..., None] - theta[..., None, :], slack[..., None, :])
        return Newton(vectors, images, gains / xp.where(gaps > 0, gaps, xp.inf), True)

    def newton_step(self, v: Array, newton: Newton) -> Array:
        """Apply the inverse Hessian to the part of `v` that changes the span."""
        vectors, images, factors, exact, resolvent = newton
        v = v - matmul(images, matmul(adjoint(vectors), v))
        if exact:
            basis = (
                self.large.decomposition.vectors if self.large else self.eigenvectors
            )
            v = matmul(basis, factors * adjoint(matmul(adjoint(v), basis)))
        else:
            v = factors * (v if resolvent is None else multiply(resolvent, v))
        return v - matmul(vectors, matmul(adjoint(images), v))

    def unit_scale(self, x: Array, value: Array) -> Array:
        """Return the gradient scale for orthonormal columns with the span of `x`."""
        if self.final_scales is None:
            large = self.large if value.ndim == 0 else None
            last, gap, floor = large.last_scales if large else (np.nan, 0, 0)
            # The Ritz values cost a product with A, and barely move once the value rests.
            if not (large and abs(value - last) + floor < 0.3 * gap):
                gap, floor = self._scales_at(*self.ritz(x, *self.products(x))[:2])
                if large:
                    large.last_scales = value, gap, floor
            return gap + floor
        gap, floor = self.final_scales[..., 0], self.final_scales[..., 1]
        eps = epsilon(gap)
        if not any_true(blurred := floor * eps**0.25 > gap):
            return gap + floor
        # Large rows' rounding hides the others' slope, so the values must be right too.
        xp, (values, vectors, *_) = namespace(x), self.ritz(x, *self.products(x))
        sizes = abs(diagonal(self.matrix))[..., None, :] @ abs(vectors) ** 2
        rounding = 16 * eps * xp.max(sizes[..., 0, :] + abs(values), axis=-1)
        errors = abs(values - self._targets(self.eigenvalues)) - rounding[..., None]
        error = xp.max(errors / abs(self.flatness(values)), axis=-1)
        far = blurred & (error > eps**1.5 * floor)
        return gap + select(far, smaller(error, floor), floor)

    def _targets(self, values: Array) -> Array:
        return values[..., -self.count :] if self.top else values[..., : self.count]

    def _scales_at(self, values: Array, vectors: Array) -> tuple[Array, Array]:
        """Return the gradient scale that resolves the least of `values`, in two parts.

        The second, which is mostly rounding, holds only near the optimum.

        A residual moves its eigenvector by its share of the gap, which is taken to be
        the eigenvalue's size and the step to the next, but at most the spectrum's span.
        """
        xp, p, eps = namespace(values), vectors.shape[-1], epsilon(values)
        values = xp.concat([values, values[..., -1:]], axis=-1)
        own, following = values[..., :p], values[..., 1 : p + 1]
        if self.large:
            span = np.hypot(self.large.spread, own - self.large.centre)
        else:
            span = self.eigenvalues[..., -1:] - self.eigenvalues[..., :1]
        reach = abs(own) + abs(following - own)
        gaps, flatness = xp.minimum(reach, span), abs(self.flatness(own))
        # The default tolerance times this factor is 8 times the machine epsilon.
        rounding = min(0.08, 8e7 * eps) * xp.max(
            self.blur(own, vectors) / flatness, axis=-1
        )
        rounding = rounding + float(xp.finfo(own.dtype).smallest_normal) / eps
        # A logarithm curves far more at the optimum than it slopes anywhere else.
        gap = xp.min(gaps / self.flatness(reach), axis=-1)
        return gap, rounding + xp.min(gaps / flatness, axis=-1) - gap

    def blur(self, values: Array, vectors: Array) -> Array:
        """Return the rounding of each pair's gradient, over the machine epsilon."""
        sizes = self.rows[..., :1] + self.rows[..., 1:] * abs(values[..., None, :])
        return lengths(sizes * abs(vectors)) * lengths(vectors)

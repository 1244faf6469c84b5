"""The vectors or matrices of one Frobenius norm."""

import math
from functools import cached_property

import attrs

from manifoldkit._support import validators
from manifoldkit.arrays import (
    Array,
    Shape,
    any_true,
    convert_like,
    epsilon,
    namespace,
    ratio,
    real_inner,
    scale,
    select,
    spread,
)
from manifoldkit.manifolds.manifold import EMBEDDED, EmbeddedManifold, gaussian, root


@attrs.frozen(slots=False)
class Hypersphere(EmbeddedManifold):
    """The n×p matrices with tr(xᴴx) = α, or the n-vectors if `p` is omitted.

    The geometry follows S. Fiori, "Riemannian-gradient-based learning on the complex
    matrix-hypersphere", IEEE Transactions on Neural Networks 22(12), 2011.
    """

    n: int = attrs.field(validator=validators.count())
    p: int | None = attrs.field(
        default=None, validator=attrs.validators.optional(validators.count())
    )
    alpha: float = attrs.field(default=1.0, validator=validators.number())

    _traits = EMBEDDED._replace(great_circles=True, rotation_invariant=True)

    @cached_property
    def shape(self) -> Shape:
        return (self.n,) if self.p is None else (self.n, self.p)

    @cached_property
    def radius(self) -> float:
        """The norm √α of every point."""
        return math.sqrt(self.alpha)

    @cached_property
    def _alpha(self) -> float:
        return float(self.alpha)

    @property
    def dimension(self) -> int:
        return math.prod(self.shape) * (2 if self.is_complex else 1) - 1

    def project(self, x: Array, v: Array) -> Array:
        return v - scale(real_inner(x, v, self._ndim) / self._alpha, x)

    def retract(self, x: Array, v: Array) -> Array:
        return self._normalize(x + v)

    def nearest_point(self, x: Array) -> Array:
        # Dividing by the largest entry first keeps the squares in range.
        xp = namespace(x)
        peak = xp.max(abs(x), axis=tuple(range(-len(self.shape), 0)))
        return self._normalize(x / spread(peak, x))

    def convert_hessian(
        self, x: Array, gradient: Array, product: Array, v: Array
    ) -> Array:
        bend = self._dot(x, gradient) / self.radius**2
        return self.project(x, product - scale(bend, v))

    def geodesic(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        """Return x cos ωt + v sin(ωt)/ω, with ω = ‖v‖/√α, and its velocity."""
        xp = namespace(x)
        frequency = self._length(v) / self.radius
        cosine, sine = xp.cos(frequency * t), xp.sin(frequency * t)
        y = scale(cosine, x) + scale(ratio(sine, frequency), v)
        # Without normalising, rounding errors in the norm grow from step to step.
        return self._normalize(y), scale(cosine, v) - scale(frequency * sine, x)

    def period(self, x: Array, v: Array) -> Array:
        return 2 * math.pi * self.radius / self._length(v)

    def distance(self, x: Array, y: Array) -> Array:
        # Unlike arccos, this is exact for nearly equal and nearly opposite points.
        angle = 2 * namespace(x).atan2(self._length(y - x), self._length(y + x))
        return self.radius * angle

    def log(self, x: Array, y: Array) -> Array:
        near = self._dot(x, y) >= 0
        chord = select(near, y - x, y + x)
        heading = self.project(x, self.project(x, chord))
        opposite = ~near & (self._length(heading) <= self.radius * epsilon(x) ** 1.5)
        if any_true(opposite):
            # Every direction leads to the antipode. Of two fixed ones, x may be only one.
            fixed = convert_like(gaussian(0, (2, *self.shape), self.is_complex), x)
            u, v = (self.project(x, fixed[i, ...] + 0 * x) for i in range(2))
            longer = select(self._length(u) > self._length(v), u, v)
            heading = select(opposite, longer, heading)
        return scale(ratio(self.distance(x, y), self._length(heading)), heading)

    def _normalize(self, x: Array) -> Array:
        return scale(self.radius * real_inner(x, x, self._ndim) ** -0.5, x)

    # The points and tangents do not depend on a metric that a subclass may give them.

    def _dot(self, u: Array, v: Array) -> Array:
        return real_inner(u, v, self._ndim)

    def _length(self, v: Array) -> Array:
        return root(real_inner(v, v, self._ndim))


class RealHypersphere(Hypersphere):
    """The real n×p matrices with tr(xᵀx) = α, or the n-vectors if `p` is omitted."""

    is_complex = False


class ComplexHypersphere(Hypersphere):
    """The complex n×p matrices with tr(xᴴx) = α, or the n-vectors if `p` is omitted."""

    is_complex = True

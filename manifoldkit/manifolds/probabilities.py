"""Arrays of probabilities, with Fisher's metric Σ uv/x.

In the coordinates 2√x that metric is the Euclidean one, and an entry's zero is no edge
but a mirror. Steps are reflected there, so an optimum with zeros is reached like any other.
"""

import abc
import math
from functools import cached_property

import attrs
import numpy as np

from manifoldkit._support import linalg, validators
from manifoldkit.arrays import (
    Array,
    Seed,
    Shape,
    any_true,
    as_floating,
    epsilon,
    filled,
    namespace,
    real_inner,
    select,
    spread,
    stretch,
)
from manifoldkit.manifolds.hypersphere import RealHypersphere
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.stand_in import WhitenedForm

# Newton's method balances a matrix in a few steps, or gains a factor e in each where
# entries must vanish.
BALANCING_STEPS = 200


@attrs.frozen(slots=False)
class _Probabilities(Manifold):
    n: int = attrs.field(validator=validators.count())

    is_complex = False

    def inner(self, x: Array, u: Array, v: Array) -> Array:
        return real_inner(u / x, v, len(self.shape))

    def retract(self, x: Array, v: Array) -> Array:
        """Step in √x, and normalise."""
        return self._normalized(_squares(x, v)[0])

    def random_point(self, rng: Seed, batch: Shape = ()) -> Array:
        """Draw points whose entries are of about one size."""
        entries = np.random.default_rng(rng).uniform(1, 3, (*batch, *self.shape))
        return self._normalized(entries)

    def transport(self, x: Array, y: Array, v: Array) -> Array:
        return self.project(y, v * (y / x) ** 0.5)

    def convert_gradient(self, x: Array, gradient: Array) -> Array:
        return self.project(x, x * gradient)

    def convert_hessian(
        self, x: Array, gradient: Array, product: Array, v: Array
    ) -> Array:
        slopes = self.project(x, x * gradient) / x
        return self.project(x, x * product + 0.5 * slopes * v)

    def nearest_point(self, x: Array) -> Array:
        """Normalise; NaN if an entry is negative. Zeros are raised a little."""
        xp, x = namespace(x), as_floating(x, "x")
        x = x / spread(xp.max(abs(x), axis=tuple(range(-len(self.shape), 0))), x)
        # The gradient at a zero is zero, so no step would leave it.
        x = xp.where(x == 0, epsilon(x) ** 0.6 / self.n, x)
        return self._normalized(xp.where(x > 0, x, xp.nan))

    def length_scale(self, x: Array) -> Array:
        rows = math.prod(self.shape[:-1])
        return filled(real_inner(x, x, len(self.shape)), rows**0.5)

    def _retraction_curve(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        squares, growth = _squares(x, stretch(t, v))
        y = self._normalized(squares)
        return y, self.project(y, y / squares * growth * v)

    def _working_form(self, faster: bool) -> Manifold:
        return _Roots(self) if faster else self

    @abc.abstractmethod
    def _normalized(self, entries: Array) -> Array:
        """Scale positive entries to a point."""


def _squares(x: Array, v: Array) -> tuple[Array, Array]:
    """Return x·g², kept above 0, and g = 1 + v/2x."""
    growth = 1 + 0.5 * v / x
    return x * growth * growth + epsilon(x) ** 3, growth


class _Roots(WhitenedForm):
    """The tangent v is held as v/√x."""

    def _held(self, x: Array, v: Array) -> Array:
        return v / x**0.5

    def _released(self, x: Array, v: Array) -> Array:
        return v * x**0.5


class Simplex(_Probabilities):
    """The n-vectors of positive entries that add up to 1, with Fisher's metric Σ uv/x.

    An optimum may have zeros, which a solve approaches as quickly as any other entry.
    """

    @cached_property
    def shape(self) -> Shape:
        return (self.n,)

    @property
    def dimension(self) -> int:
        return self.n - 1

    def project(self, x: Array, v: Array) -> Array:
        return v - _sums(v) * x

    def geodesic(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        """Follow a great circle in √x."""
        roots, rates = self._sphere.geodesic(x**0.5, 0.5 * v / x**0.5, t)
        return roots * roots + epsilon(x) ** 3, 2 * roots * rates

    def log(self, x: Array, y: Array) -> Array:
        return 2 * x**0.5 * self._sphere.log(x**0.5, y**0.5)

    def distance(self, x: Array, y: Array) -> Array:
        return 2 * self._sphere.distance(x**0.5, y**0.5)

    @cached_property
    def _sphere(self) -> RealHypersphere:
        return RealHypersphere(self.n)

    def _normalized(self, entries: Array) -> Array:
        return entries / _sums(entries)


class DoublyStochastic(_Probabilities):
    """The n×n matrices of positive entries whose rows and columns each add up to 1.

    The metric is Fisher's, Σ uv/x.
    """

    @cached_property
    def shape(self) -> Shape:
        return self.n, self.n

    @property
    def dimension(self) -> int:
        return (self.n - 1) ** 2

    def project(self, x: Array, v: Array) -> Array:
        """Return v − x∘(α1ᵀ + 1βᵀ), whose rows and columns add up to 0."""
        v = v - _sums(v) * x
        shifted = x * _column_shifts(x, _sums(v.mT))
        return v - (shifted - _sums(shifted) * x)

    def _normalized(self, entries: Array) -> Array:
        """Scale the rows and columns, by Newton's method: Sinkhorn's crawls near zeros."""
        xp, x = namespace(entries), entries / _sums(entries)
        tolerance = 4 * epsilon(x) * math.sqrt(self.n)
        for _ in range(BALANCING_STEPS):
            going = xp.max(abs(_sums(x.mT) - 1), axis=(-2, -1)) > tolerance
            if not any_true(going):
                return x
            y = x / _sums(x.mT).mT
            y = y / _sums(y)
            shifts = _column_shifts(y, 1 - _sums(y.mT))
            longest = xp.max(abs(shifts), axis=-1, keepdims=True)
            y = y * xp.exp(shifts / (1 + 0.5 * longest))
            x = select(going, y / _sums(y), x)
        return select(going, xp.nan * x, x)


def _sums(x: Array) -> Array:
    return namespace(x).sum(x, axis=-1, keepdims=True)


def _column_shifts(x: Array, change: Array) -> Array:
    """Return the row β of log-scalings that moves the column sums by `change`.

    The rows are normalised again after it, and that holds to first order.
    """
    xp, identity = namespace(x), linalg.identity_like(x)
    links = x.mT @ x * (1 - identity)
    # A Laplacian's diagonal from its links has no cancellation, however weak they are.
    laplacian = (_sums(links) + 16 * epsilon(x)) * identity - links
    return xp.linalg.solve(laplacian, change).mT

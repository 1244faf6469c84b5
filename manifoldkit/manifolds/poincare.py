"""Hyperbolic space, in Poincaré's ball."""

from functools import cached_property

import attrs
import numpy as np

from manifoldkit._support import validators
from manifoldkit.arrays import (
    Array,
    Seed,
    Shape,
    all_true,
    filled,
    namespace,
    ratio,
    real_inner,
    scale,
    select,
)
from manifoldkit.manifolds.manifold import Manifold, Traits, gaussian, root
from manifoldkit.manifolds.stand_in import WhitenedForm


@attrs.frozen(slots=False)
class PoincareBall(Manifold):
    """The real n-vectors with ‖x‖ < 1, and the metric λ²uᵀv with λ = 2/(1 − ‖x‖²).

    The curvature is −1. The retraction is the geodesic.
    """

    n: int = attrs.field(validator=validators.count())

    is_complex = False
    _traits = Traits(broadcasts=True)

    @cached_property
    def shape(self) -> Shape:
        return (self.n,)

    @property
    def dimension(self) -> int:
        return self.n

    def inner(self, x: Array, u: Array, v: Array) -> Array:
        return _dot(u, v) * (2 / _room(x)) ** 2

    def project(self, x: Array, v: Array) -> Array:
        return v

    def retract(self, x: Array, v: Array) -> Array:
        return self.exp(x, v)

    def random_point(self, rng: Seed, batch: Shape = ()) -> Array:
        """Draw points at a distance of about 1 from the centre."""
        noise = gaussian(rng, (*batch, self.n), False) / (2 * self.n**0.5)
        return scale((1 + _dot(noise, noise)) ** -0.5, noise)

    def transport(self, x: Array, y: Array, v: Array) -> Array:
        """Keep the direction and the length."""
        return scale(_room(y) / _room(x), v)

    def convert_gradient(self, x: Array, gradient: Array) -> Array:
        return scale((0.5 * _room(x)) ** 2, gradient)

    def convert_hessian(
        self, x: Array, gradient: Array, product: Array, v: Array
    ) -> Array:
        half, g = 0.5 * _room(x), gradient
        bend = scale(_dot(g, x), v) - scale(_dot(x, v), g) - scale(_dot(g, v), x)
        return scale(half, scale(half, product) + bend)

    def geodesic(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        room = _room(x)
        y, w, heading, gain = _flow(x, room, scale(2 * t / room, v))
        along = _dot(w, v)
        turn = 2 * gain / room * (_dot(x, v) + (1 - room) * along)
        velocity = v + scale(2 * along, x) - scale(turn, heading)
        return y, scale(gain * _room(w) / room, velocity)

    def log(self, x: Array, y: Array) -> Array:
        room, chord = _room(x), y - x
        heading = scale(room, chord) - scale(_dot(chord, chord), x)
        length = 0.5 * room * self.distance(x, y)
        return scale(ratio(length, root(_dot(heading, heading))), heading)

    def distance(self, x: Array, y: Array) -> Array:
        chord = y - x
        return 2 * namespace(x).asinh(root(_dot(chord, chord) / (_room(x) * _room(y))))

    def nearest_point(self, x: Array) -> Array:
        """Return `x`, or NaN unless it is inside the ball."""
        return _inside(1.0 * x)

    def length_scale(self, x: Array) -> Array:
        return filled(_dot(x, x), 1)

    def _retraction_curve(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        return self.geodesic(x, v, t)

    def _working_form(self, faster: bool) -> Manifold:
        return _WhitenedBall(self) if faster else self


class _WhitenedBall(WhitenedForm):
    """The tangent v is held as λv."""

    _retraction_curve = Manifold._retraction_curve

    def retract(self, x: Array, v: Array) -> Array:
        return _flow(x, _room(x), v)[0]

    def transport(self, x: Array, y: Array, v: Array) -> Array:
        return v

    def project(self, x: Array, v: Array) -> Array:
        return v

    def convert_gradient(self, x: Array, gradient: Array) -> Array:
        return self._released(x, gradient)

    def _held(self, x: Array, v: Array) -> Array:
        return scale(2 / _room(x), v)

    def _released(self, x: Array, v: Array) -> Array:
        return scale(0.5 * _room(x), v)


def _flow(x: Array, room: Array, v: Array) -> tuple[Array, Array, Array, Array]:
    """Return the Möbius sum y = x ⊕ w = x + gh, w, h and g, for w = tanh(‖v‖/2) v/‖v‖."""
    length = root(_dot(v, v))
    reach = namespace(x).tanh(0.5 * length)
    w, square = scale(ratio(reach, length), v), reach * reach
    # Written with the sum x + w, the denominator keeps its digits near the edge.
    middle, heading = x + w, w + scale(square, x)
    gain = room / (_dot(middle, middle) + room * (1 - square))
    return _inside(x + scale(gain, heading)), w, heading, gain


def _dot(u: Array, v: Array) -> Array:
    return real_inner(u, v, 1)


def _room(x: Array) -> Array:
    return 1 - real_inner(x, x, 1)


def _inside(x: Array) -> Array:
    inside = _dot(x, x) < 1
    return x if all_true(inside) else select(inside, x, np.nan * x)

"""Unitary matrices that equal their transposes."""

from functools import cached_property

import attrs

from manifoldkit._support import validators
from manifoldkit.arrays import (
    Array,
    Seed,
    Shape,
)
from manifoldkit.manifolds.groups import Unitary
from manifoldkit.manifolds.manifold import EmbeddedManifold
from manifoldkit.manifolds.matrix_functions import polar_factor


@attrs.frozen(slots=False)
class SymmetricUnitary(EmbeddedManifold):
    """The complex n×n matrices with xᴴx = I and xᵀ = x: lossless, reciprocal scattering.

    Their geodesics are those of `Unitary(n)`, and Cayley's retraction keeps to them.
    """

    n: int = attrs.field(validator=validators.count())

    is_complex = True

    @cached_property
    def shape(self) -> Shape:
        return self.n, self.n

    @property
    def dimension(self) -> int:
        return self.n * (self.n + 1) // 2

    def project(self, x: Array, v: Array) -> Array:
        return _symmetric(self._group.project(x, v))

    def retract(self, x: Array, v: Array) -> Array:
        return _symmetric(self._group.retract(x, v))

    def random_point(self, rng: Seed, batch: Shape = ()) -> Array:
        unitary = self._group.random_point(rng, batch)
        return _symmetric(unitary @ unitary.mT)

    def convert_hessian(
        self, x: Array, gradient: Array, product: Array, v: Array
    ) -> Array:
        return _symmetric(
            self._group.convert_hessian(x, _symmetric(gradient), product, v)
        )

    def geodesic(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        y, velocity = self._group.geodesic(x, v, t)
        return _symmetric(y), _symmetric(velocity)

    def period(self, x: Array, v: Array) -> Array:
        return self._group.period(x, v) if self.n == 1 else super().period(x, v)

    def log(self, x: Array, y: Array) -> Array:
        return _symmetric(self._group.log(x, y))

    def distance(self, x: Array, y: Array) -> Array:
        return self._group.distance(x, y)

    def nearest_point(self, x: Array) -> Array:
        # On a null space the polar factor is arbitrary, and only the second is symmetric.
        return _symmetric(polar_factor(_symmetric(polar_factor(_symmetric(x)))))

    @cached_property
    def _group(self) -> Unitary:
        return Unitary(self.n)


def _symmetric(matrices: Array) -> Array:
    return 0.5 * (matrices + matrices.mT)

"""Unconstrained arrays."""

import math

import attrs

from manifoldkit._support.validators import check_count
from manifoldkit.arrays import Array, Shape, scale
from manifoldkit.manifolds.manifold import EMBEDDED, EmbeddedManifold


@attrs.frozen(slots=False, init=False)
class AnyShape(EmbeddedManifold):
    """A manifold whose arguments are the sizes of its points' axes."""

    sizes: Shape

    def __init__(self, *sizes: int | Shape) -> None:
        shape = sizes[0] if len(sizes) == 1 and isinstance(sizes[0], tuple) else sizes
        if not shape:
            raise TypeError(
                f"{type(self).__name__} needs the size of at least one axis"
            )
        for size in shape:
            check_count("the size of an axis", size)
        object.__setattr__(self, "sizes", shape)
        object.__setattr__(self, "shape", shape)


class _FlatSpace(AnyShape):
    _traits = EMBEDDED._replace(flat=True)

    @property
    def dimension(self) -> int:
        return math.prod(self.shape) * (2 if self.is_complex else 1)

    def project(self, x: Array, v: Array) -> Array:
        return v

    def retract(self, x: Array, v: Array) -> Array:
        return x + v

    def convert_gradient(self, x: Array, gradient: Array) -> Array:
        # A copy, since a user's function may fill the same buffer at each call.
        return 1.0 * gradient

    def convert_hessian(
        self, x: Array, gradient: Array, product: Array, v: Array
    ) -> Array:
        return product

    def geodesic(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        return x + scale(t, v), v

    def log(self, x: Array, y: Array) -> Array:
        return y - x


class Euclidean(_FlatSpace):
    """All real arrays of one shape, as in `Euclidean(3)` or `Euclidean(8, 5)`."""

    is_complex = False


class ComplexEuclidean(_FlatSpace):
    """All complex arrays of one shape, as in `ComplexEuclidean(8, 5)`."""

    is_complex = True

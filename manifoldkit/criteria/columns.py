"""What criteria of a point's columns share."""

import abc

from manifoldkit.arrays import Array, adjoint, namespace


class Columns(abc.ABC):
    """Lets a criterion of n×p matrices take vectors too. Binding sets `vectors`."""

    vectors: bool

    @property
    @abc.abstractmethod
    def matrix_ndim(self) -> int:
        """The axes of a point that is a matrix, with the batch axes of the data."""

    def columns(self, x: Array) -> Array:
        """Return the points as matrices, even where they are vectors."""
        return x[..., None] if self._are_vectors(x) else x

    def like(self, x: Array, columns: Array) -> Array:
        """Undo `columns`, for arrays shaped like the points `x`."""
        return columns[..., 0] if self._are_vectors(x) else columns

    def _are_vectors(self, x: Array) -> bool:
        # Before it is bound, only the shapes can tell.
        return self.vectors or x.ndim < self.matrix_ndim


def plus_adjoint(matrices: Array) -> Array:
    """Return M + Mᴴ."""
    return matrices + adjoint(matrices)


def on_circle(
    near: Array, cross: Array, far: Array, angle: Array
) -> tuple[Array, Array]:
    """Return near cos²θ + cross cos θ sin θ + far sin²θ, and its θ-derivative."""
    xp = namespace(angle)
    c, s = xp.cos(angle), xp.sin(angle)
    rate = 2 * c * s * (far - near) + (c * c - s * s) * cross
    return c * c * near + c * s * cross + s * s * far, rate

"""The linear model of the residuals, held as a matrix and factorised once a step."""

from typing import Any, NamedTuple

from manifoldkit._support import linalg
from manifoldkit.arrays import (
    Array,
    all_true,
    any_true,
    filled,
    matmul,
    matvec,
    namespace,
    put,
    real_inner,
    select,
)
from manifoldkit.criteria.array_function import row_packing
from manifoldkit.least_squares.jacobians import transposed_product
from manifoldkit.manifolds.matrix_functions import svd
from manifoldkit.manifolds.points import dimension_of
from manifoldkit.manifolds.traits import embed
from manifoldkit.problem import Point, Problem


class LinearModel(NamedTuple):
    """The residuals r + Az after a step with the coordinates z.

    The coordinates lie along the right singular vectors of the Jacobian, once its columns
    are scaled to a common length. That frees a step from the units of the point.

    Attributes:
        jacobian: The Jacobian along the members of the frame, if there is one.
        frame: Rows that span the tangents; None for the point's own entries.
        units: What each column is divided by.
        axes: The matrix that takes z to a combination of the frame's members.
        squares: The squared singular values; infinite where they are mere rounding.
        slopes: Aᵀr.
        promise: The fall of Σ|r|² that the undamped step promises.
        reach: About how much the residuals change if the point changes entirely.
        regular: The Jacobian has the rank of the manifold's dimension.
    """

    jacobian: Array | None
    frame: Array | None
    units: Array
    axes: Array
    squares: Array
    slopes: Array
    promise: Array
    reach: Array
    regular: Array

    def step(self, radius: Array) -> tuple[Array, Array, Array]:
        """Return a step z of at most about `radius`, its squared length, and its damping.

        That is found by Newton's method on 1/‖z‖, which is nearly linear (Moré, 1978).
        """
        squares, damping = self.squares, filled(radius, 0)
        for _ in range(30):
            z = self.slopes / squares
            size = real_inner(z, z, 1)
            if not any_true(longer := size > (1.1 * radius) ** 2):
                break
            rise = (size**0.5 / radius - 1) * size / real_inner(z, z / squares, 1)
            damping = select(longer, damping + rise, damping)
            squares = self.squares + damping[..., None]
        return -z, size, damping

    def tangent(self, point: Point, z: Array) -> Array:
        """Return the step with the coordinates `z`."""
        row = matvec(self.axes, z)
        if self.frame is not None:
            row = matvec(self.frame.mT, row)
        return row_packing(point.gradient, row.ndim - 1).unpack(row)

    def correction(
        self, point: Point, end: Point, z: Array, damping: Array
    ) -> tuple[Array, Array]:
        """Return the step that undoes what the model missed at `end`, and its gain."""
        jacobian = point.shared.matrix if self.jacobian is None else self.jacobian
        expected = point.shared.row + matvec(jacobian, matvec(self.axes, z))
        slopes = transposed_product(jacobian, end.shared.row - expected)
        slopes = matvec(self.axes.mT, slopes)
        bend = slopes / (self.squares + damping[..., None])
        return -bend, real_inner(bend, slopes, 1)


def linear_model(problem: Problem, point: Point, units: Array | None) -> LinearModel:
    """Return the model at `point`; `units` are those of the model before it."""
    xp, epsilon = namespace(point.value), problem.epsilon
    dimension = max(dimension_of(problem.manifold), 1)
    jacobian, frame, sizes = _along_frame(problem, point)
    gram = matmul(jacobian.mT, jacobian)
    lengths = linalg.diagonal(gram) ** 0.5
    # A parameter whose effect has faded would otherwise be free to run off.
    units = lengths if units is None else xp.maximum(lengths, units)
    weights = xp.where(units > 0, 1 / units, 0.0)
    squares, axes = linalg.eigh(gram * weights[..., None] * weights[..., None, :])
    skewed = ~(squares[..., -dimension] > 1e3 * epsilon**0.75 * squares[..., -1])
    least = 16 * epsilon * squares.shape[-1] * squares[..., -1:]
    if any_true(skewed):
        # The Gram matrix has lost half of the digits that these problems need.
        scaled = jacobian * weights[..., None, :]
        if all_true(skewed):
            squares, axes = _singular_pairs(scaled)
        else:
            found = _singular_pairs(scaled[skewed])
            squares, axes = put((squares, axes), skewed, found)
        least = select(skewed, 16 * epsilon * least, least)
    squares, axes = (
        xp.where(squares > least, squares, xp.inf),
        axes * weights[..., None],
    )
    slopes = matvec(axes.mT, transposed_product(jacobian, point.shared.row))
    effects = lengths * sizes
    return LinearModel(
        jacobian=None if frame is None else jacobian,
        frame=frame,
        units=units,
        axes=axes,
        squares=squares,
        slopes=slopes,
        promise=real_inner(slopes, slopes / squares, 1),
        reach=real_inner(effects, effects, 1) ** 0.5,
        regular=squares[..., -dimension] < xp.inf,
    )


def _singular_pairs(matrix: Array) -> tuple[Array, Array]:
    """Return what `eigh` would of the Gram matrix."""
    xp, (rows, columns) = namespace(matrix), matrix.shape[-2:]
    if rows < columns:
        zeros = xp.zeros_like(matrix[..., :1, :])
        matrix = xp.concat([matrix] + [zeros] * (columns - rows), axis=-2)
    _, values, right = svd(matrix)
    return xp.flip(values**2, axis=-1), xp.flip(right.mT, axis=-1)


def _along_frame(problem: Problem, point: Point) -> tuple[Array, Array | None, Array]:
    """Return the Jacobian along a frame, the frame, and the point's size along it."""
    manifold, x, shared = problem.manifold, point.x, point.shared
    xp, packing = namespace(x), row_packing(point.gradient, point.value.ndim)
    entries = packing.pack(x)
    if problem.traits.flat and shared.matrix is not None:
        return shared.matrix, None, entries
    zero, identity = xp.zeros_like(entries), linalg.identity_like(entries)
    tangents = [
        manifold.project(x, packing.unpack(zero + identity[j, :]))
        for j in range(packing.size)
    ]
    velocities = [embed(manifold, x, v) for v in tangents]
    criterion: Any = problem.criterion
    jacobian = criterion.images(x, shared, velocities)
    frame, moves = (
        xp.stack([*map(packing.pack, a)], axis=-2) for a in (tangents, velocities)
    )
    squares = real_inner(frame, frame, 1)
    # The projection of a normal vector is rounding, which scaling would blow up.
    kept = squares > problem.epsilon**0.5
    sizes = xp.where(
        kept, entries * (squares / real_inner(moves, moves, 1)) ** 0.5, 0.0
    )
    return xp.where(kept[..., None, :], jacobian, 0.0), frame, sizes

"""The whole Hessian of a small problem, measured so that every scale in it is resolved.

Tangents are rows of real numbers here. The Hessian is differenced along a basis, each
member with a step of its own, and scaled to a unit diagonal. Its flat eigenvectors,
whose curvature drowns in the errors of the others', are then differenced again.
"""

from typing import NamedTuple

import numpy as np

from manifoldkit._support import linalg
from manifoldkit.arrays import (
    Array,
    any_true,
    convert_like,
    filled,
    finite,
    larger,
    namespace,
    select,
    smaller,
)
from manifoldkit.manifolds.points import dimension_of
from manifoldkit.manifolds.traits import embed
from manifoldkit.problem import Point, Problem, follow, gradient_change
from manifoldkit.steppers.packing import Packing, inner_products, packing_for


class Curvature(NamedTuple):
    """The Hessian's eigenvectors in a basis that gives it a unit diagonal.

    Attributes:
        packing: The map between tangents and rows.
        directions: The eigenvectors, as rows.
        eigenvalues: The curvature along each.
        shares: How much of its own size each member of the basis moves along each.
    """

    packing: Packing
    directions: Array
    eigenvalues: Array
    shares: Array


def measure_curvature(problem: Problem, point: Point, noise: Array) -> Curvature:
    """Return the Hessian at `point`, whose value has the rounding `noise`."""
    xp, packing = namespace(noise), packing_for(point.gradient, noise.ndim)
    rows, sizes = _basis(problem, point, packing)
    share = 2 * problem.epsilon**0.5
    columns = [
        _adapted_response(
            problem, point, packing, rows, j, share * sizes[..., j], noise
        )
        for j in range(rows.shape[-2])
    ]
    responses, steps = zip(*columns, strict=True)
    hessian, steps = xp.stack(responses, axis=-1), xp.stack(steps, axis=-1)
    sizes = xp.maximum(sizes, steps / share)

    # A curvature counts only if it changes the value visibly over the member's size.
    diagonal = abs(linalg.diagonal(hessian)) + noise[..., None] / sizes**2
    units = xp.where(diagonal > 0, diagonal**-0.5, sizes)
    hessian = _symmetric(
        hessian * units[..., None] * units[..., None, :], steps / units
    )
    eigenvalues, turn = _eigenpairs(hessian)
    mix, largest = turn.mT * units[..., None, :], abs(eigenvalues[..., -1:])
    for _ in range(2):
        largest = 1e3 * share * largest
        flat = abs(eigenvalues) < largest
        if not any_true(flat):
            break
        directions, responses = mix @ rows, []
        lengths = xp.min(steps[..., None, :] / abs(mix), axis=-1)
        for j in range(flat.shape[-1]):
            known = eigenvalues * linalg.identity_like(eigenvalues)[j, :]
            if any_true(flat[..., j]):
                new = _response(
                    problem, point, packing, directions, j, lengths[..., j]
                )[0]
                known = select(flat[..., j], xp.where(finite(new), new, known), known)
            responses.append(known)
        hessian = _symmetric(xp.stack(responses, axis=-1), xp.astype(flat, mix.dtype))
        eigenvalues, turn = _eigenpairs(hessian)
        mix = turn.mT @ mix
    return Curvature(packing, mix @ rows, eigenvalues, mix / sizes[..., None, :])


def _basis(problem: Problem, point: Point, packing: Packing) -> tuple[Array, Array]:
    """Return rows that span the tangents, and the point's size along each."""
    manifold, x, xp = problem.manifold, point.x, namespace(point.value)
    entries, length = packing.size, problem.length[..., None]
    count = min(dimension_of(manifold), entries)
    # Where all entries are free, each may have a unit of its own, so none are mixed.
    seeds = np.eye(entries) if count == entries else _fixed_rows(count, entries)
    seeds = convert_like(seeds, length) + 0 * length[..., None]
    if problem.traits.flat:
        unit = packing.pack(
            embed(manifold, x, packing.unpack(xp.ones_like(seeds[..., 0, :])))
        )
        sizes = abs(packing.pack(x)) / unit
        return seeds, xp.where(sizes > 0, sizes, length)
    tangents = (
        manifold.project(x, packing.unpack(seeds[..., j, :])) for j in range(count)
    )
    rows = xp.stack([packing.pack(v) for v in tangents], axis=-2)
    squares, turn = linalg.eigh(rows @ rows.mT)
    # A manifold that states no dimension may have fewer than its entries.
    real = squares > 1e3 * problem.epsilon * squares[..., -1:]
    rows = xp.where(real, squares**-0.5, 0.0)[..., None] * (turn.mT @ rows)
    if problem.traits.plain_tangents:
        return rows, length + 0 * rows[..., 0]
    norms = [manifold.norm(x, packing.unpack(rows[..., j, :])) for j in range(count)]
    return rows, length / xp.where(real, xp.stack(norms, axis=-1), 1.0)


def _fixed_rows(count: int, entries: int) -> np.ndarray:
    return np.random.default_rng(entries).standard_normal((count, entries))


def _response(
    problem: Problem, point: Point, packing: Packing, rows: Array, j: int, step: Array
) -> tuple[Array, Array]:
    """Return the Hessian's column j in the basis `rows`, and the value a step along."""
    v, value = packing.unpack(rows[..., j, :]), None
    if problem.hooks.hessian:
        product = packing.pack(problem.hessian(point, v))
    else:
        end, _ = follow(problem, point, v, step)
        product = packing.pack(gradient_change(problem, point, end)) / step[..., None]
        value = end.value
    return inner_products(problem, point.x, packing, rows, product), value


def _adapted_response(
    problem: Problem,
    point: Point,
    packing: Packing,
    rows: Array,
    j: int,
    step: Array,
    noise: Array,
) -> tuple[Array, Array]:
    """Return a column, and a step for it that is above rounding and below any feature."""
    xp, v = namespace(step), packing.unpack(rows[..., j, :])
    slope = problem.manifold.inner(point.x, point.gradient, v)
    shortest = 200 * problem.epsilon**0.5 * step
    longest = larger(step, 2 * problem.epsilon**0.5 * problem.length)
    for retries in range(3, -1, -1):
        column, value = _response(problem, point, packing, rows, j, step)
        if value is None:
            break
        bend = column[..., j] * step**2
        misfit = abs(value - point.value - step * slope - bend / 2)
        allowed = 1e-3 * abs(bend) + 8 * (noise + (abs(bend) * noise) ** 0.5)
        coarse = ~(misfit <= allowed) & (step > shortest)
        faint = (abs(bend) < 1e-6 * noise) & (step < longest) & ~coarse
        if not (retries and any_true(coarse | faint)):
            break
        step = select(faint, smaller(1e4 * step, longest), step)
        step = select(coarse, larger(1e-2 * step, shortest), step)
        longest = select(coarse, step, longest)
    return xp.where(finite(column), column, 0.0), step


def _symmetric(hessian: Array, quality: Array) -> Array:
    """Take each entry mostly from the better of the two columns that hold it."""
    weights = quality[..., None, :] ** 2 + filled(hessian[..., :1, :1], 1e-30)
    weighted = weights * hessian
    return (weighted + weighted.mT) / (weights + weights.mT)


def _eigenpairs(hessian: Array) -> tuple[Array, Array]:
    xp = namespace(hessian)
    return linalg.eigh(xp.where(finite(hessian), hessian, 0.0))

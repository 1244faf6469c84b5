"""Checks of a manifold's metric, tangent spaces and retraction."""

import math
from collections.abc import Callable
from functools import cached_property

import attrs
import numpy as np

from manifoldkit._support.batching import batch_of, flattened, map_data
from manifoldkit.arrays import Array, Tree, convert_like, epsilon
from manifoldkit.checks.numerics import (
    coordinates,
    dense,
    differentiate,
    gap,
    leaves,
    random_ambient,
    random_tangent,
    size,
)
from manifoldkit.checks.report import DERIVATIVE, Checklist, Measurement
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.traits import traits_of, working_form

TANGENTS = Checklist()
# Counting dimensions takes as many projections, and a cubic time.
_MOST_DIMENSIONS_COUNTED = 300


@attrs.define(slots=False)
class Site:
    """A point x of a manifold, short tangents u and v there, and the retraction y of v.

    If `whole` holds a batch of data, the manifold is that of the problem at `index`.
    """

    whole: Manifold
    rng: np.random.Generator
    model: np.ndarray
    index: int = 0

    def problems(self, indices: Array) -> Manifold:
        """Return the manifold of the problems at `indices`, counted round the batch."""
        flat = flattened(self.whole, batch_of(self.whole))
        return working_form(map_data(flat, lambda a, _: a[indices % len(a)]), False)

    @cached_property
    def manifold(self) -> Manifold:
        return self.problems(self.index)

    @property
    def epsilon(self) -> float:
        return epsilon(self.model)

    @cached_property
    def x(self) -> Array:
        return convert_like(self.manifold.random_point(self.rng), self.model)

    @cached_property
    def short(self) -> float:
        """The share of the length scale that keeps a step well inside the cut locus."""
        return 0.3 / coordinates(self.x).size ** 0.25

    @cached_property
    def u(self) -> Array:
        return random_tangent(self.manifold, self.x, self.rng, self.short)

    @cached_property
    def v(self) -> Array:
        return random_tangent(self.manifold, self.x, self.rng, self.short)

    @cached_property
    def y(self) -> Array:
        return self.manifold.retract(self.x, self.v)

    def ambient(self) -> Array:
        return random_ambient(dense(self.x), self.rng)

    def off_tangent(self, x: Array, v: Array, floor: Tree = 0.0) -> float:
        """Return the share of `v` that is not tangent at `x`."""
        return gap(self.manifold.project(x, v), v, floor)

    def slope_error(
        self, curve: Callable[[float], Tree], claimed: Tree, floor: Tree
    ) -> Measurement:
        """Compare the derivative of `curve` at 0 with `claimed`."""
        derivative = differentiate(lambda t: coordinates(curve(t)), self.epsilon)
        return derivative.compare(coordinates(claimed), size(coordinates(floor)))


def dot(a: Tree, b: Tree) -> float:
    """Return the ambient product Re tr(aᴴb)."""
    return np.vdot(coordinates(a), coordinates(b)).real


@TANGENTS.add("inner product", "inner is not symmetric and bilinear")
def _inner(site: Site) -> float | Measurement:
    manifold, x = site.manifold, site.x
    u, v = (manifold.project(x, site.ambient()) for _ in range(2))
    uu, uv = manifold.inner(x, u, u), manifold.inner(x, u, v)
    if np.iscomplexobj(uv) or np.ndim(uv):
        cause = "inner must return one real number, such as Re tr(uᴴv)"
        return Measurement(math.inf, cause)
    tangents = [manifold.project(x, site.ambient()) for _ in range(20)]
    if any(manifold.inner(x, w, w) < 0 for w in tangents):
        return Measurement(math.inf, "inner is not positive: a conjugate is missing")
    if (
        traits_of(manifold).embedded
        and gap(uv, dot(u, v), uu) > site.epsilon**DERIVATIVE
    ):
        cause = "inner must be Re tr(uᴴv) when embedded; is a conjugate missing?"
        return Measurement(math.inf, cause)
    if gap(manifold.norm(x, u) ** 2, uu) > site.epsilon**DERIVATIVE:
        return Measurement(math.inf, "norm is not the square root of inner")
    return max(
        gap(manifold.inner(x, v, u), uv, uu),
        gap(manifold.inner(x, u, u - 2 * v), uu - 2 * uv, uu),
    )


@TANGENTS.add(
    "projection",
    "project is not a linear projection: a conjugate or a factor may be missing, or "
    "random_point may miss the manifold",
)
def _projection(site: Site) -> float | Measurement:
    project, x, a, b = site.manifold.project, site.x, site.ambient(), site.ambient()
    error = max(
        site.off_tangent(x, project(x, a), a),
        gap(project(x, a - 2 * b), project(x, a) - 2 * project(x, b), a),
    )
    if error > site.epsilon**0.5 or not traits_of(site.manifold).embedded:
        return error
    slant = gap(dot(project(x, a), b), dot(a, project(x, b)), dot(a, a))
    cause = "project must be orthogonal when embedded; is a conjugate missing?"
    return Measurement(max(error, slant), cause)


@TANGENTS.add("dimension", "dimension must be a whole number")
def _dimension(site: Site) -> Measurement:
    stated = site.manifold.dimension
    entries = sum(a.size * (1 + np.iscomplexobj(a)) for a in leaves(site.x))
    if entries > _MOST_DIMENSIONS_COUNTED:
        raise NotImplementedError
    tangents = [
        site.manifold.project(site.x, site.ambient()) for _ in range(entries + 8)
    ]
    rows = np.concatenate([coordinates(v) for v in tangents])
    floor = site.epsilon**0.5 * entries**0.5
    found = np.linalg.matrix_rank(np.hstack([rows.real, rows.imag]), tol=floor)
    cause = f"dimension is {stated}, but the tangents span {found} real dimensions"
    return Measurement(abs(stated - found), cause)


@TANGENTS.add(
    "retraction",
    "retract(x, tv) does not leave x with the velocity v: a factor or a sign may be "
    "wrong, or project may keep a normal part",
    DERIVATIVE,
)
def _retraction(site: Site) -> Measurement:
    retract, x, v = site.manifold.retract, site.x, site.v
    if not gap(dense(retract(x, 0 * v)), dense(x)) <= site.epsilon**0.5:
        cause = (
            "retract(x, 0) is not x: random_point may miss the manifold, or a "
            "factorisation may flip signs"
        )
        return Measurement(math.inf, cause)
    return site.slope_error(lambda t: dense(retract(x, t * v)), dense(x, v), 0.0)


@TANGENTS.add("closure", "retract leaves the manifold, or nearest_point moves a point")
def _closure(site: Site) -> float:
    manifold, a = site.manifold, site.ambient()
    return max(
        max(
            gap(manifold.nearest_point(y), y),
            site.off_tangent(y, manifold.project(y, a), a),
        )
        for y in (site.y, manifold.retract(site.x, 4 * site.u))
    )


@TANGENTS.add(
    "gradient conversion",
    "convert_gradient does not fit the metric: inner(x, converted, v) must be "
    "Re tr(gᴴv) for each tangent v",
)
def _gradient_conversion(site: Site) -> float:
    x, v, g = site.x, site.v, site.ambient()
    converted = site.manifold.convert_gradient(x, g)
    floor = (dot(g, g) * dot(v, v) / coordinates(x).size) ** 0.5
    return max(
        site.off_tangent(x, converted, g),
        gap(site.manifold.inner(x, converted, v), dot(g, dense(x, v)), floor),
    )


@TANGENTS.add(
    "transport", "transport must be linear, give a tangent at y, and keep v if y = x"
)
def _transport(site: Site) -> float:
    transport, x, y, u, v = site.manifold.transport, site.x, site.y, site.u, site.v
    moved = transport(x, y, u)
    return max(
        site.off_tangent(y, moved),
        gap(transport(x, x, u), u),
        gap(transport(x, y, u - 2 * v), moved - 2 * transport(x, y, v), u),
    )

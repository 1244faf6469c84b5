"""The short cuts that a manifold allows, less any that would bypass a user's methods."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import TypeAlias

from manifoldkit._support.overrides import is_built_in, overridden
from manifoldkit.arrays import Array, stretch
from manifoldkit.manifolds.layout import has_parts
from manifoldkit.manifolds.manifold import Manifold, Traits

Curve: TypeAlias = Callable[[Array, Array, Array], tuple[Array, Array]]

# A subclass that overrides only these has the geometry that it inherits.
_NOT_GEOMETRY = {"shape", "is_complex", "dimension", "random_point"}


@cache
def _changed(kind: type) -> frozenset[str]:
    return overridden(kind) - _NOT_GEOMETRY


def traits_of(manifold: Manifold) -> Traits:
    """Return the traits that a manifold declares, as far as its overrides leave them."""
    traits, changed = manifold._traits, _changed(type(manifold))
    if not changed:
        return traits
    if changed & {"inner", "norm", "transport"}:
        return Traits(ambient_tangents=traits.ambient_tangents)
    circles = traits.great_circles and not changed & {"geodesic", "exp"}
    return traits._replace(great_circles=circles, rotation_invariant=False, flat=False)


def shared_traits(factors: Iterable[Manifold]) -> Traits:
    """Return the traits of a product of manifolds."""
    traits = Traits(*map(all, zip(*map(traits_of, factors), strict=True)))
    return traits._replace(
        great_circles=False, rotation_invariant=False, broadcasts=False
    )


def working_form(manifold: Manifold, faster: bool = True) -> Manifold:
    """Return the same geometry with tangents that add like vectors.

    If `faster`, a built-in manifold holds them in the coordinates quickest to use.
    """
    kind = type(manifold)
    form = manifold if _changed(kind) else manifold._working_form(faster)
    if form is manifold and not is_built_in(kind) and has_parts(manifold.shape):
        from manifoldkit.manifolds.stand_in import StandIn

        return StandIn(manifold)
    return form


def retraction_curve(manifold: Manifold) -> Curve:
    """Return the function from x, v, t to retract(x, tv) and its velocity in t."""
    if _changed(type(manifold)):
        return partial(_transported_curve, manifold, manifold.retract)
    return manifold._retraction_curve


def geodesic_curve(manifold: Manifold) -> Curve:
    """Return `geodesic`, or a curve through `exp` if a user wrote that alone."""
    if _changed(type(manifold)) & {"geodesic", "exp"} == {"exp"}:
        return partial(_transported_curve, manifold, manifold.exp)
    return manifold.geodesic


def _transported_curve(
    manifold: Manifold, step: Callable[..., Array], x: Array, v: Array, t: Array
) -> tuple[Array, Array]:
    y = step(x, stretch(t, v))
    return y, manifold.transport(x, y, v)


def embed(manifold: Manifold, x: Array, v: Array) -> Array:
    """Return the ambient velocity that the tangent `v` stands for."""
    return manifold._embed(x, v)

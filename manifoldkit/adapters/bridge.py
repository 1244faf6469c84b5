"""A manifold of Pymanopt's beside its counterpart here."""

from typing import Any

from pymanopt import manifolds as theirs
from pymanopt.manifolds.manifold import Manifold as PymanoptManifold

from manifoldkit import manifolds as ours
from manifoldkit.adapters.conventions import as_tree, packed_like, seeded, stock_class
from manifoldkit.adapters.exported import ExportedManifold
from manifoldkit.adapters.imported import ImportedManifold
from manifoldkit.arrays import Components, Tree, adjoint

# By Pymanopt's class: ours, the axes of one point, and how many of them are arguments.
_TWINS: dict[type | None, tuple[Any, int, int]] = {
    theirs.Stiefel: (ours.Stiefel, 2, 2),
    theirs.Grassmann: (ours.Grassmann, 2, 2),
    theirs.ComplexGrassmann: (ours.ComplexGrassmann, 2, 2),
    theirs.Oblique: (ours.Oblique, 2, 2),
    theirs.ComplexCircle: (ours.ComplexCircle, 1, 1),
    theirs.PoincareBall: (ours.PoincareBall, 1, 1),
    theirs.SpecialOrthogonalGroup: (ours.SpecialOrthogonal, 2, 1),
    theirs.UnitaryGroup: (ours.Unitary, 2, 1),
    theirs.SymmetricPositiveDefinite: (ours.PositiveDefinite, 2, 1),
    theirs.HermitianPositiveDefinite: (ours.HermitianPositiveDefinite, 2, 1),
}
_OF_ANY_SHAPE: dict[type | None, Any] = {
    theirs.Euclidean: ours.Euclidean,
    theirs.ComplexEuclidean: ours.ComplexEuclidean,
}
# These have the ambient metric, so their slow products and transports can be left out.
_EMBEDDED = (
    theirs.Sphere,
    theirs.SphereSubspaceIntersection,
    theirs.SphereSubspaceComplementIntersection,
    theirs.Symmetric,
    theirs.SkewSymmetric,
    theirs.PSDFixedRank,
    theirs.PSDFixedRankComplex,
    theirs.Elliptope,
)
_GROUPS = theirs.SpecialOrthogonalGroup, theirs.UnitaryGroup


class Bridge:
    """Converts points and tangents between `theirs` and `ours`.

    With `native`, `ours` is our own class of the same geometry wherever there is one.
    A subclass, or an instance with a method of its own, is always wrapped.
    """

    def __init__(self, manifold: PymanoptManifold, native: bool = True) -> None:
        self.theirs, self.native = manifold, native
        with seeded(0):
            self._point = manifold.random_point()
        self._zero = manifold.zero_vector(self._point)
        self._factors: list[Bridge] = []
        self.ours: ours.Manifold
        if (kind := stock_class(manifold)) is ExportedManifold:
            self.ours = manifold.original
        elif kind is theirs.Product:
            self._factors = [Bridge(factor, native) for factor in manifold.manifolds]
            self.ours = ours.Product(*(factor.ours for factor in self._factors))
        else:
            twin = _twin(manifold, self._point) if native else None
            self.ours = twin or ImportedManifold(manifold)
        # Pymanopt keeps a group's tangent xΩ as Ω.
        self._spun = kind in _GROUPS and not isinstance(self.ours, ImportedManifold)

    def their_point(self, x: Tree) -> Any:
        """Return one of our points as theirs."""
        return packed_like(self._point, x)

    def their_tangent(self, x: Tree, v: Tree) -> Any:
        """Return our tangent `v` at our point `x` as theirs."""
        if self._factors:
            rows = zip(self._factors, x, v, strict=True)
            return type(self._zero)(m.their_tangent(*pair) for m, *pair in rows)
        return adjoint(x) @ v if self._spun else packed_like(self._zero, v)

    def our_tangent(self, x: Tree, v: Any) -> Tree:
        """Return their tangent `v` at our point `x` as ours."""
        if self._factors:
            rows = zip(self._factors, x, v, strict=True)
            return Components(m.our_tangent(*pair) for m, *pair in rows)
        return x @ v if self._spun else as_tree(v)


def _twin(manifold: PymanoptManifold, point: Any) -> ours.Manifold | None:
    kind = stock_class(manifold)
    if kind in _OF_ANY_SHAPE:
        return _OF_ANY_SHAPE[kind](*point.shape)
    if kind is theirs.Sphere and point.ndim <= 2:
        return ours.RealHypersphere(*point.shape)
    if kind is theirs.FixedRankEmbedded:
        return ours.FixedRank(len(point.u), point.vt.shape[1], len(point.s))
    if kind in _EMBEDDED:
        return ImportedManifold(manifold, embedded=True)
    if kind not in _TWINS:
        return None
    (twin, ndim, arguments), options = _TWINS[kind], {}
    if asked := getattr(manifold, "_retraction", None):
        names = {getattr(kind, f"_retraction_{name}"): name for name in ("qr", "polar")}
        if (name := names.get(getattr(asked, "__func__", None))) is None:
            return None
        options["retraction"] = name
    single = twin(*point.shape[-arguments:], **options)
    return single if point.ndim == ndim else ours.Power(single, len(point))

"""Conversion of parts to and from Pymanopt."""

from typing import Any

import pymanopt
from pymanopt.manifolds.manifold import Manifold as PymanoptManifold

from manifoldkit.adapters.bridge import Bridge
from manifoldkit.adapters.exported import ExportedManifold
from manifoldkit.adapters.imported import ImportedManifold
from manifoldkit.adapters.imported_problem import imported_criterion
from manifoldkit.adapters.searcher import LineSearcher
from manifoldkit.linesearch import PeriodicGeodesicSearch, StepsizeRule
from manifoldkit.manifolds import Manifold


def to_pymanopt(part: Manifold | StepsizeRule, *, geodesic: bool | None = None) -> Any:
    """Return a manifold as a Pymanopt manifold, or a step-size rule as a line searcher.

    For a criterion, see `pymanopt_problem`.

    Args:
        part: The manifold or the rule.
        geodesic: Whether the rule searches geodesics, not retractions. By default only
            `PeriodicGeodesicSearch` does.
    """
    if isinstance(part, StepsizeRule):
        periodic = isinstance(part, PeriodicGeodesicSearch)
        return LineSearcher(part, periodic if geodesic is None else geodesic)
    if not isinstance(part, Manifold):
        raise TypeError(
            f"to_pymanopt takes a Manifold or a StepsizeRule, not {_kind(part)}; "
            "for a criterion, use pymanopt_problem"
        )
    if geodesic is not None:
        raise TypeError("geodesic applies to a step-size rule, not to a manifold")
    return (
        part.original if isinstance(part, ImportedManifold) else ExportedManifold(part)
    )


def from_pymanopt(part: Any, *, native: bool = True) -> Any:
    """Return a Pymanopt manifold as ours, or a problem as a criterion and a manifold.

    So `mk.minimize(*from_pymanopt(problem), x0)` solves a `pymanopt.Problem`. Points
    keep their arrays; those made of several are tuples.

    Args:
        part: The manifold or the problem.
        native: Use our own class where one has the same geometry, and our own
            automatic differentiation of a cost, which are faster. False runs
            Pymanopt's operations throughout.
    """
    if isinstance(part, PymanoptManifold):
        return Bridge(part, native).ours
    if not isinstance(part, pymanopt.Problem):
        raise TypeError(
            f"from_pymanopt takes a Pymanopt manifold or Problem, not {_kind(part)}"
        )
    bridge = Bridge(part.manifold, native)
    return imported_criterion(part, bridge), bridge.ours


def _kind(part: Any) -> str:
    return (
        f"the class {part.__name__}" if isinstance(part, type) else type(part).__name__
    )

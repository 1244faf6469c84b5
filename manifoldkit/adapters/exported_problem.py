"""One of our criteria, as a problem for Pymanopt's optimisers."""

import math
from typing import Any

import numpy as np
import pymanopt
from pymanopt.manifolds.manifold import Manifold as PymanoptManifold

from manifoldkit._support import validators
from manifoldkit._support.batching import batch_of
from manifoldkit.adapters.bridge import Bridge
from manifoldkit.adapters.conventions import as_tree
from manifoldkit.adapters.exported import ExportedManifold
from manifoldkit.arrays import (
    Array,
    Components,
    Tree,
    convert_like,
    namespace,
    to_numpy,
    tree_map,
)
from manifoldkit.criteria.calling import SEQUENCES
from manifoldkit.criteria.criterion import Criterion
from manifoldkit.criteria.hooks import (
    TunedCriterion,
    bind,
    decode,
    encode,
    prototype_of,
)
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.points import as_ambient
from manifoldkit.manifolds.traits import working_form
from manifoldkit.problem import Point, Problem, pose
from manifoldkit.result import Status
from manifoldkit.solver.scales import calibrated
from manifoldkit.steppers.preconditioning import precondition, refresh


def pymanopt_problem(
    criterion: Criterion, manifold: Any, maximize: bool = False
) -> pymanopt.Problem:
    """Return a `pymanopt.Problem` that any of Pymanopt's optimisers can run.

    It has the criterion's Hessian, or else one from gradient differences, and its
    preconditioner. Its cost is infinite outside the criterion's domain.

    Args:
        criterion: A single problem, not a batch.
        manifold: One of ours, or of Pymanopt's.
        maximize: Make the cost the criterion's negative, as Pymanopt only minimises.
    """
    validators.check_part("criterion", criterion, Criterion)
    if isinstance(manifold, PymanoptManifold):
        manifold = Bridge(manifold).ours
    validators.check_part("manifold", manifold, Manifold)
    if batch := batch_of(criterion) or batch_of(manifold):
        raise ValueError(
            "Pymanopt solves one problem at a time, but this is a batch of "
            f"shape {batch}"
        )
    return ExportedProblem(criterion, manifold, maximize)


def _fingerprint(x: Any) -> Any:
    if isinstance(x, SEQUENCES):
        return [_fingerprint(part) for part in x]
    return np.asarray(x).tobytes()


class ExportedProblem(pymanopt.Problem):
    """What `pymanopt_problem` makes.

    Pymanopt asks for the cost, the gradient and each Hessian product apart, so the
    last evaluated point is kept. It serves Hessian products, preconditioning, and the
    one cost or gradient that an optimiser asks for next. All else is evaluated afresh,
    as the user's data may have changed.

    Attributes:
        bound: Our problem, whose coordinates may not be the user's.
    """

    def __init__(
        self, criterion: Criterion, manifold: Manifold, maximize: bool
    ) -> None:
        bound, fitted = bind(criterion, manifold)
        if isinstance(bound, TunedCriterion):
            bound = bound.aimed(maximize)
        self.bound = pose(bound, working_form(fitted, False), maximize)
        fault = self.bound.criterion.faults(self.bound.manifold)
        if fault is not None and int(fault):
            raise ValueError(Status(int(fault)).message)
        self._model = prototype_of(criterion)
        self._last: Any = None
        self._key: Any = None
        self._unread: set[str] = set()
        self._preconditioner: Any = None
        exported = ExportedManifold(manifold)
        super().__init__(
            exported,
            pymanopt.function.numpy(exported)(lambda *x: math.nan),
            preconditioner=self._precondition
            if self.bound.hooks.precondition
            else None,
        )

    @np.errstate(all="ignore")
    def cost(self, x: Any) -> float:
        """Return the value to minimise."""
        if self._handed_over("cost", x):
            value = self._last.value
        elif self.bound.hooks.value:
            self._unread.clear()
            value = self.bound.factor * self.bound.criterion.value(
                self._inward_point(x)
            )
        else:
            value = self.evaluate(x).value
            self._unread.add("gradient")
        if not isinstance(value, float):
            value = to_numpy(value).item().real
        # Pymanopt's searches take NaN for an improvement.
        return math.inf if math.isnan(value) else value

    def riemannian_gradient(self, x: Any) -> Any:
        """Return the Riemannian gradient of the cost."""
        point = self._last if self._handed_over("gradient", x) else self.evaluate(x)
        return self.outward(point.gradient)

    def riemannian_hessian(self, x: Any, v: Any) -> Any:
        """Return the Riemannian Hessian of the cost, applied to the tangent `v`."""
        point = self.point_at(x)
        return self.outward(self.calibrated(point).hessian(point, self.inward(v)))

    def euclidean_gradient(self, x: Any) -> Any:
        """Return the Euclidean gradient of the cost."""
        return self._euclidean(self.evaluate(x).euclidean_gradient)

    def euclidean_hessian(self, x: Any, v: Any) -> Any:
        """Return the Euclidean Hessian of the cost, applied to `v`."""
        point = self.point_at(x)
        product = self.bound.criterion.hessian(point.x, self.inward(v), point.shared)
        return self._euclidean(product)

    def point_at(self, x: Any) -> Point:
        """Return the evaluated point of the last gradient, if that was at `x`."""
        return self._last if self._key == _fingerprint(x) else self.evaluate(x)

    def calibrated(self, point: Point) -> Problem:
        """Return the bound problem, with its scales from the first point it was given."""
        if self.bound.length is None:
            with np.errstate(all="ignore"):
                self.bound = calibrated(self.bound, point)
        return self.bound

    def hand_over(self, point: Point) -> Any:
        """Return a point in Pymanopt's form, and keep its evaluation for the optimiser."""
        x = self.outward(point.x)
        self._keep(x, point, {"cost", "gradient"})
        return x

    def inward(self, x: Any) -> Tree:
        """Convert a point or tangent to the bound problem's arrays and coordinates."""
        x = as_tree(x)
        if self._model is not None and namespace(self._model) is not np:
            x = convert_like(x, self._model)
        return encode(self.bound.criterion, x)

    def outward(self, x: Tree) -> Tree:
        """Undo `inward`."""
        x = decode(self.bound.criterion, x)
        return x if type(x) is np.ndarray else tree_map(to_numpy, x)

    @np.errstate(all="ignore")
    def evaluate(self, x: Any) -> Point:
        """Evaluate the bound problem at Pymanopt's point `x`."""
        self._keep(x, self.bound.evaluate(self._inward_point(x)), set())
        return self._last

    def _inward_point(self, x: Any) -> Tree:
        # A start that the user made lacks the container of the manifold's own points.
        if isinstance(x, SEQUENCES) and not isinstance(x, Components):
            x = as_ambient(self.manifold.original, x)
        return self.inward(x)

    def _euclidean(self, derivative: Tree) -> Tree:
        if self.bound.hooks.riemannian:
            raise NotImplementedError("the criterion has only Riemannian derivatives")
        return self.outward(self.bound.factor * derivative)

    def _keep(self, x: Any, point: Point, unread: set[str]) -> None:
        self._key, self._last, self._unread = _fingerprint(x), point, unread
        self._preconditioner = None

    def _handed_over(self, what: str, x: Any) -> bool:
        unread = what in self._unread
        self._unread.discard(what)
        return unread and self._key == _fingerprint(x)

    def _precondition(self, x: Any, v: Any) -> Any:
        point = self.point_at(x)
        # Pymanopt's CG can stall on a preconditioner from an earlier point.
        if self._preconditioner is None:
            self._preconditioner = refresh(self.bound, point, None)
        image: Array = precondition(
            self.bound, point, self.inward(v), self._preconditioner
        )
        return self.outward(image)

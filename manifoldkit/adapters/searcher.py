"""One of our step-size rules, as a line searcher for Pymanopt's optimisers."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from manifoldkit.adapters.bridge import Bridge
from manifoldkit.adapters.conventions import as_tree
from manifoldkit.adapters.exported_problem import ExportedProblem
from manifoldkit.arrays import Array, Seed, Shape, Tree, epsilon
from manifoldkit.criteria.functions import from_functions
from manifoldkit.linesearch import StepsizeRule
from manifoldkit.manifolds import EmbeddedManifold
from manifoldkit.problem import Point, Problem, pose
from manifoldkit.solver.scales import calibrated
from manifoldkit.steppers import Direction, GeodesicStepper, Move, RetractionStepper

_SHORTEST_STEP = 1e-9


class _Given(Direction):
    """The optimiser's direction, which also notes the step that was taken along it."""

    # Conjugate gradients need the more exact search, and the optimiser is unknown.
    accuracy: ClassVar[float] = 0.1

    direction: Tree = None
    t: Array = 0.0

    def choose(
        self, problem: Problem, point: Point, memory: Tree
    ) -> tuple[Array, Tree]:
        return self.direction, None

    def learn(self, problem: Problem, move: Move, memory: Tree) -> Tree:
        self.t = move.t
        return None


class _Curve(EmbeddedManifold):
    """A curve as a manifold of its own, whose points are arc lengths.

    An optimiser gives its searcher no gradient, but on this line two more values give
    the whole of it.
    """

    shape = (1,)
    is_complex = False

    def __init__(self, objective: Any, bridge: Bridge, geodesic: bool) -> None:
        self._objective, self._bridge = objective, bridge
        self._reach = bridge.ours.exp if geodesic else bridge.ours.retract

    def aim(self, x: Any, d: Any, speed: float, value: float, slope: float) -> None:
        """Leave Pymanopt's point `x` along `d`, with the cost and its slope known."""
        self._x = as_tree(x)
        self._heading = (1 / speed) * self._bridge.our_tangent(self._x, d)
        self._length = self._bridge.ours.length_scale(self._x) or np.float64(1)
        self._at_start = value, np.array([slope / speed])

    def point(self, arc: float) -> Any:
        return self._bridge.their_point(self._reach(self._x, arc * self._heading))

    def evaluate(self, position: Array) -> tuple[float, Array]:
        arc, h = float(position[0]), epsilon(self._x) ** (1 / 3) * float(self._length)
        if arc == 0:
            return self._at_start
        behind, here, ahead = (
            float(np.real(self._objective(self.point(arc + shift))))
            for shift in (-h, 0, h)
        )
        return here, np.array([(ahead - behind) / (2 * h)])

    def project(self, x: Array, v: Array) -> Array:
        return v

    def retract(self, x: Array, v: Array) -> Array:
        return x + v

    def random_point(self, rng: Seed, batch: Shape = ()) -> Array:
        return np.zeros((*batch, 1))

    def geodesic(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        return x + t * v, v

    def period(self, x: Array, v: Array) -> Array:
        return self._bridge.ours.period(self._x, self._heading) / abs(v[0])

    def length_scale(self, x: Array) -> Array:
        return np.float64(self._length)


class LineSearcher:
    """What `to_pymanopt` makes of a step-size rule.

    On a problem from `pymanopt_problem` the rule gets exact slopes and the criterion's
    restriction. On any other, each slope costs two more values.
    """

    def __init__(self, rule: StepsizeRule, geodesic: bool) -> None:
        self.rule, self.geodesic = rule, geodesic
        self._objective: Any = None
        self._problem: Any = None

    def __deepcopy__(self, memo: dict) -> "LineSearcher":
        return LineSearcher(self.rule, self.geodesic)

    @np.errstate(all="ignore")
    def search(
        self,
        objective: Callable[[Any], float],
        manifold: Any,
        x: Any,
        d: Any,
        f0: float,
        df0: float,
    ) -> tuple[float, Any]:
        """Return the length of the step along `d` from `x`, and the point reached."""
        speed, df0 = float(np.real(manifold.norm(x, d))), float(np.real(df0))
        if not (speed > 0 and df0 < 0):
            return 0.0, x
        if objective != self._objective:
            self._begin(objective, manifold)
        self._speed = speed
        owner = getattr(objective, "__self__", None)
        if isinstance(owner, ExportedProblem):
            start = owner.point_at(x)
            end = self._step(owner.calibrated(start), start, owner.inward(d))
            return float(self._given.t) * speed, owner.hand_over(end)

        self._curve.aim(x, d, speed, float(np.real(f0)), df0)
        start = self._problem.evaluate(np.zeros(1))
        if self._problem.length is None:
            self._problem = calibrated(self._problem, start)
        arc = float(self._step(self._problem, start, np.array([speed])).x[0])
        return arc, self._curve.point(arc) if arc else x

    def _begin(self, objective: Any, manifold: Any) -> None:
        kind = GeodesicStepper if self.geodesic else RetractionStepper
        self._objective, self._given = objective, _Given()
        self._stepper = kind(direction=self._given, stepsize=self.rule)
        self._memory: Tree = None
        if not isinstance(getattr(objective, "__self__", None), ExportedProblem):
            self._curve = _Curve(objective, Bridge(manifold), self.geodesic)
            criterion = from_functions(value_and_gradient=self._curve.evaluate)
            self._problem = pose(*criterion.bind(self._curve))

    def _step(self, problem: Problem, start: Point, direction: Tree) -> Point:
        self._given.direction = direction
        end, self._memory, _ = self._stepper.step(problem, start, self._memory)
        # After a poor direction the next guess can be so short that Pymanopt would stop.
        if self._given.t * self._speed < _SHORTEST_STEP:
            end, self._memory, _ = self._stepper.step(problem, start, None)
        return end

"""One problem in the forms that the two libraries take, and each solver's run on it."""

import contextlib
import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import attrs
import numpy as np
import pymanopt
from pymanopt.optimizers.optimizer import Optimizer

from manifoldkit._support import validators
from manifoldkit._support.batching import flatten_batch
from manifoldkit._support.seeds import start_generator
from manifoldkit.adapters.bridge import Bridge
from manifoldkit.adapters.conventions import as_tree, seeded
from manifoldkit.adapters.counting import CallCount, CountedCriterion, CountedProblem
from manifoldkit.adapters.exported_problem import pymanopt_problem
from manifoldkit.adapters.imported_problem import imported_criterion
from manifoldkit.adapters.runs import Comparison, Run
from manifoldkit.arrays import Tree, copied, first_array, to_numpy, tree_map
from manifoldkit.criteria.calling import unstack
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.points import as_ambient, batch_shape
from manifoldkit.result import Status
from manifoldkit.solver.progress import Progress
from manifoldkit.solver.solving import Solver

# Every run is kept, and one takes a millisecond at the least.
_MOST_STARTS = 100_000
# Pymanopt gives its reason as prose; ours are the names of `Status`.
_REASONS = {
    "min grad norm": "converged",
    "max iterations": "max iterations",
    "max time": "max time",
    "min step_size": "stalled",
    "max cost evals": "max evaluations",
}


class _Ending(NamedTuple):
    status: str
    x: Tree = None
    iterations: int = 0
    # The gradient norm that "converged" must be borne out by.
    tolerance: float = np.inf


class Contest:
    """A problem with its starts. The arguments are those of `compare`."""

    def __init__(
        self,
        problem: Any,
        manifold: Manifold | None,
        x0: Tree,
        maximize: bool,
        starts: int,
        seed: int,
    ) -> None:
        self.maximize, self.seed, self.foreign = maximize, seed, None
        if isinstance(problem, pymanopt.Problem):
            if manifold is not None or maximize:
                raise TypeError(
                    "a pymanopt.Problem has its own manifold, and is minimised; "
                    "give the solvers by keyword"
                )
            self.foreign, bridge = problem, Bridge(problem.manifold)
            problem, manifold = imported_criterion(problem, bridge), bridge.ours
        self.criterion = problem
        self.referee = pymanopt_problem(problem, manifold, maximize)
        self.manifold = self.referee.manifold.original
        self.bridge = Bridge((self.foreign or self.referee).manifold)
        validators.check_count("starts", starts, most=_MOST_STARTS)
        if x0 is None:
            points = self.manifold.random_point(start_generator(seed), (starts,))
        else:
            points = _flat_starts(self.manifold, x0)
        self.starts = list(unstack(points))

    def run(self, solvers: dict[str, Any], clock: Callable[[], float]) -> Comparison:
        """Run each solver from each start."""
        # A first call may import or compile, which is no solver's time. If it raises,
        # so will the runs, which report it.
        x = self.starts[0]
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            gradient = self.referee.riemannian_gradient(x)
            if self.referee.bound.hooks.hessian:
                self.referee.riemannian_hessian(x, gradient)
            if self.foreign is not None:
                point = self.bridge.their_point(x)
                gradient = self.foreign.riemannian_gradient(point)
                self.foreign.riemannian_hessian(point, gradient)
        runs = [
            self._run(name, solver, start, CallCount(clock))
            for name, solver in solvers.items()
            for start in range(len(self.starts))
        ]
        return Comparison(tuple(runs), self.maximize)

    def _run(self, name: str, solver: Any, start: int, count: CallCount) -> Run:
        method = self._solve if isinstance(solver, Solver) else self._optimize
        value = norm = np.nan
        try:
            ending = method(solver, start, count)
            seconds = count.seconds()
            point = self.referee.evaluate(ending.x)
            value = float(self.referee.bound.factor * point.value)
            norm = float(point.gradient_norm)
        except Exception as error:
            ending, seconds = _Ending(_cause(error)), count.seconds()
        status, x, iterations, tolerance = ending
        if status == "converged" and not norm <= tolerance:
            status = "stopped above its tolerance"
        calls = count.values, count.gradients, count.hessians
        curve = count.curve(self.maximize)
        return Run(
            name, start, value, norm, *calls, seconds, status, x, curve, iterations
        )

    def _solve(self, solver: Solver, start: int, count: CallCount) -> _Ending:
        def watch(progress: Progress) -> None:
            count.note_norm(lambda: progress.gradient_norm)

        result = attrs.evolve(solver, callbacks=(*solver.callbacks, watch)).solve(
            CountedCriterion(count, self.criterion),
            self.manifold,
            self.starts[start],
            maximize=self.maximize,
            rng=self.seed,
        )
        status = result.status.name.lower().replace("_", " ")
        return _Ending(status, result.x, int(result.iterations))

    def _optimize(self, optimizer: Optimizer, start: int, count: CallCount) -> _Ending:
        if self.foreign is None:
            counted = CountedCriterion(count, self.criterion)
            problem = pymanopt_problem(counted, self.manifold, self.maximize)
        else:
            problem = CountedProblem(self.foreign, count)
        manifold, gradient = copy.copy(problem.manifold), problem.riemannian_gradient

        def watched(x: Any) -> Any:
            found = gradient(x)
            count.note_norm(lambda: manifold.norm(x, found))
            return found

        # Every optimiser starts from the manifold's first random point, and the
        # derivative-free ones would take no single point any other way.
        first = [self.bridge.their_point(copied(self.starts[start]))]
        draw = problem.manifold.random_point
        manifold.random_point = lambda: first.pop() if first else draw()
        vars(problem).update(manifold=manifold, riemannian_gradient=watched)
        with seeded(start_generator(self.seed, 1 + start)):
            result = copy.copy(optimizer).run(problem)
        prose = result.stopping_criterion
        status = next((word for key, word in _REASONS.items() if key in prose), prose)
        limits = (result.log or {}).get("stopping_criteria", {})
        tolerance = limits.get("min_gradient_norm", np.inf)
        return _Ending(status, as_tree(result.point), result.iterations, tolerance)


def _cause(error: Exception) -> str:
    line = str(error).partition("\n")[0]
    if isinstance(error, NotImplementedError):
        return f"cannot run: {line}"
    return f"failed: {type(error).__name__}: {line}"


@np.errstate(all="ignore")
def _flat_starts(manifold: Manifold, x0: Tree) -> Tree:
    x0 = tree_map(to_numpy, as_ambient(manifold, x0, "the start x0"))
    batch = batch_shape(manifold, x0)
    if 0 in batch:
        raise ValueError("x0 is an empty batch")
    flat = tree_map(lambda a: flatten_batch(a, a.ndim - len(batch), batch), x0)
    points = manifold.nearest_point(flat)
    if not np.isfinite(first_array(points)).all():
        raise ValueError(Status.BAD_START.message)
    return points

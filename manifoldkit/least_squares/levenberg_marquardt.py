"""The stepper for sums of squares."""

import math
from typing import NamedTuple

import attrs

from manifoldkit._support import validators
from manifoldkit.arrays import (
    Array,
    Tree,
    all_true,
    any_true,
    filled,
    finite,
    larger,
    real_inner,
    select,
    smaller,
)
from manifoldkit.criteria.array_function import row_packing
from manifoldkit.least_squares.gauss_newton import LinearModel, linear_model
from manifoldkit.least_squares.residuals import Linearization
from manifoldkit.least_squares.truncated import is_linearizable, truncated_step
from manifoldkit.problem import Point, Problem, follow, on_rows
from manifoldkit.steppers.stepper import Stepper
from manifoldkit.steppers.trust_region import TrustRegionStepper

# The most real entries of a point at which the Jacobian is factorised: if it is at hand
# as a matrix, and if each of its columns takes a call. Conjugate gradients do the rest.
DENSE_ENTRIES, CALLED_ENTRIES = 1000, 30


class _Course(NamedTuple):
    """The factorised model and its radius, or else the memory of truncated steps."""

    model: LinearModel | None
    region: Tree
    remaining: Array = None


@attrs.frozen(eq=False)
class LevenbergMarquardtStepper(Stepper):
    """Minimise a sum of squares by damped Gauss–Newton steps, on any manifold.

    The damping keeps each step within a radius, which is measured by the step's effect on
    the residuals, so the units of the parameters do not matter. A step that falls short
    of its promise is bent to follow the valley. On large points, truncated conjugate
    gradients find the step from products with the Jacobian.

    Attributes:
        initial_radius: The first step's greatest effect, as a share of the start's own.
        finish: Where it stalls or crawls, go on with the whole Hessian.
    """

    initial_radius: float = attrs.field(default=1.0, validator=validators.number())
    finish: bool = attrs.field(default=True, kw_only=True)

    def step(
        self, problem: Problem, point: Point, memory: Tree
    ) -> tuple[Point, Tree, Array]:
        old, radius, _ = memory or self._first_course(problem, point)
        if old is None:
            return _large_step(problem, point, radius)
        end, radius, moved = _descend(problem, point, old, radius)
        model = linear_model(problem, end, old.units)
        size = end.value / problem.factor
        rounding = _rounding(problem, model, size)
        if any_true(hidden := model.promise < 2 * rounding * size**0.5):
            # Values no longer show progress, so the model must.
            moved = moved & ~(hidden & (model.promise > 0.9 * old.promise))
        spent = model.promise <= rounding**2
        remaining = select(spent, filled(size, 0), model.promise / size) ** 0.5
        # A Jacobian that has lost rank may hide a slope, which the judge must look for.
        remaining = select(model.regular, remaining, filled(size, math.inf))
        return end, _Course(model, radius, remaining), ~moved | spent

    def _remaining(self, memory: Tree) -> Array | None:
        """Return the share of the residuals that the Jacobian's columns can explain."""
        return math.inf if memory is None else memory.remaining

    def _first_course(self, problem: Problem, point: Point) -> _Course:
        if not isinstance(point.shared, Linearization):
            raise TypeError(
                "LevenbergMarquardtStepper needs a criterion made by "
                "Criterion.from_residuals, and takes no constraints"
            )
        whole = point.shared.matrix is not None and problem.traits.flat
        entries = row_packing(point.gradient, point.value.ndim).size
        most = DENSE_ENTRIES if whole else CALLED_ENTRIES
        if entries > most or not is_linearizable(problem, point):
            return _Course(None, None)
        model = linear_model(problem, point, None)
        # From a start near zero, the residuals themselves are the measure.
        reach = larger(model.reach, 0.1 * (point.value / problem.factor) ** 0.5)
        return _Course(model, self.initial_radius * reach)


def _large_step(
    problem: Problem, point: Point, memory: Tree
) -> tuple[Point, _Course, Array]:
    linear = is_linearizable(problem, point)
    step = truncated_step if linear else TrustRegionStepper().step
    end, memory, stalled = step(problem, point, memory)
    # In a flat space the gradient's length means nothing, and these steps end by stalling.
    unknown = filled(end.value, math.inf) if linear and problem.traits.flat else None
    return end, _Course(None, memory, unknown), stalled


def _descend(
    problem: Problem, point: Point, model: LinearModel, radius: Array
) -> tuple[Point, Array, Array]:
    """Shrink the radius until a step is borne out; return its end, and who has moved."""
    z, extent, damping = model.step(radius)
    promise = damping * extent - real_inner(z, model.slopes, 1)
    size = point.value / problem.factor
    noise = 2 * _rounding(problem, model, size) * size**0.5
    end, visible = _reached(problem, point, model, z), promise > noise
    gain = size - end.value / problem.factor
    if any_true(poor := visible & (gain < 0.75 * promise)):
        end = on_rows(poor, _bent, end, problem, point, model, z, damping, end)
        gain = size - end.value / problem.factor
    moved = (gain > select(visible, 1e-3 * promise, -noise)) & finite(end.gradient_norm)
    length, fair = extent**0.5, moved & (gain > 0.25 * promise)
    kept = select(fair, radius, smaller(length, radius) / 2)
    good = moved & (~visible | (gain > 0.75 * promise))
    radius = select(good, larger(3 * length, radius), kept)
    if all_true(moved):
        return end, radius, moved
    # Far outside the model's reach, the value may be huge or NaN.
    radius = select(moved | (gain > -1e3 * size), radius, radius / 8)
    found = end, radius, moved
    return on_rows(~moved, _retried, found, problem, point, model, radius, visible)


def _retried(
    problem: Problem, point: Point, model: LinearModel, radius: Array, hopeful: Array
) -> tuple[Point, Array, Array]:
    stay = point, radius, filled(hopeful, False)
    return on_rows(hopeful, _descend, stay, problem, point, model, radius)


def _bent(
    problem: Problem,
    point: Point,
    model: LinearModel,
    z: Array,
    damping: Array,
    end: Point,
) -> Point:
    """Correct the step to `end` for the residuals' curvature along it, where that pays.

    This is geodesic acceleration (Transtrum and Sethna, 2012), at no extra evaluation
    for a step that keeps its promise.
    """
    bend, gain = model.correction(point, end, z, damping)
    short = real_inner(bend, bend, 1) < real_inner(z, z, 1) / 4
    if not any_true(pays := short & (gain > -0.1 * real_inner(z, model.slopes, 1))):
        return end
    bent = on_rows(pays, _reached, end, problem, point, model, z + bend)
    return select(bent.value < end.value, bent, end)


def _reached(problem: Problem, point: Point, model: LinearModel, z: Array) -> Point:
    return follow(problem, point, model.tangent(point, z), filled(point.value, 1))[0]


def _rounding(problem: Problem, model: LinearModel, size: Array) -> Array:
    """Return the length of the error in residuals whose squares sum to `size`."""
    return 4 * problem.epsilon * (model.reach + size**0.5)

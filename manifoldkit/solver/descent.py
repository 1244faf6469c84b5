"""Getting the most from the steps that a model proposes."""

from manifoldkit.arrays import (
    Array,
    ambient_norm,
    any_true,
    filled,
    finite,
    larger,
    ratio,
    scale,
    select,
    smaller,
)
from manifoldkit.criteria.answers import alike
from manifoldkit.problem import Point, Problem, follow, is_sound
from manifoldkit.solver.models import DenseModel, LocalModel, Step


def descend(
    model: LocalModel, trying: Array, radius: Array, tolerance: float
) -> tuple[Point, Array, Array]:
    """Take the model's step, within a radius that shrinks until the step is borne out."""
    problem, point, noise = model.problem, model.point, model.noise
    best, improved = point, filled(trying, False)
    while any_true(trying):
        v, share, promise = model.step(radius)
        end, _ = follow(problem, point, v, filled(radius, 1))
        if isinstance(model, DenseModel):
            end, v = _corrected(model, radius, Step(v, share, promise), end, trying)
        gain = point.value - end.value
        better = (gain > 2 * noise) & (gain > 1e-3 * promise)
        if any_true(hidden := trying & ~better & (abs(gain) <= 16 * noise)):
            # Where the gain drowns in rounding, a much flatter slope is the proof.
            far = problem.manifold.norm(point.x, v) > 10 * tolerance * problem.length
            better = better | (hidden & far & model.much_flatter(end))
        better = better & trying & is_sound(end)
        if any_true(longer := better & (gain > 1.1 * promise) & (promise > 16 * noise)):
            end = _extended(problem, point, v, end, longer)
        best, improved = select(better, end, best), improved | better
        kept = select(gain > 0.25 * promise, radius, smaller(share, radius) / 2)
        kept = select(gain > 0.75 * promise, larger(3 * share, radius), kept)
        kept = select(promise > 16 * noise, kept, radius)
        radius = select(
            better, kept, select(trying, smaller(share, radius) / 4, radius)
        )
        # At the origin, the size that a radius is a share of is only a guess.
        trying = (
            trying & ~better & (promise > 2 * noise) & (radius > problem.epsilon**2)
        )
    return (
        best,
        improved,
        select(improved, smaller(radius, filled(radius, 3)), filled(radius, 0.5)),
    )


def _corrected(
    model: DenseModel, radius: Array, step: Step, end: Point, going: Array
) -> tuple[Point, Array]:
    """Bend a step that gained too little along the valley that it has left."""
    problem, point, v = model.problem, model.point, step.v
    going = going & (step.promise > 16 * model.noise)
    for _ in range(4):
        going = going & (point.value - end.value < 0.75 * step.promise)
        if not any_true(going):
            break
        bent = v + model.correction(end, radius)
        other, _ = follow(problem, point, bent, filled(radius, 1))
        going = going & is_sound(other) & (other.value < end.value)
        end, v = select(going, (other, bent), (end, v))
    return end, v


def _extended(
    problem: Problem, point: Point, v: Array, end: Point, going: Array
) -> Point:
    """Go further along a step that gained more than promised, while that pays."""
    for t in (2, 4, 16, 256, 65536):
        further, _ = follow(problem, point, v, filled(point.value, t))
        gained, more = point.value - end.value, end.value - further.value
        going = going & is_sound(further) & (more > 0.1 * gained)
        if not any_true(going):
            break
        end = select(going, further, end)
    return end


def straight_step(problem: Problem, point: Point) -> Point:
    """Return the best of a few steps along the Euclidean gradient, or else `point`.

    A metric of its own can hold a run at the manifold's edge, where it makes every
    step inward or along it look long.
    """
    x, gradient, ndim, best = point.x, point.euclidean_gradient, point.value.ndim, point
    if problem.hooks.riemannian or not alike(gradient, x):
        return best
    size, nearest = ambient_norm(x, ndim), problem.manifold.nearest_point
    reach = ratio(size, ambient_norm(gradient, ndim))
    downhill = scale(-reach * problem.factor / abs(problem.factor), gradient)
    for share in (1.0, 0.2, 0.02, 1e-3):
        y = nearest(aim := x + share * downhill)
        if any_true(outside := ~finite(ambient_norm(y, ndim))):
            # What would leave a ball slides along its edge.
            shrink = (1 - 8 * problem.epsilon) * size / ambient_norm(aim, ndim)
            y = select(outside, nearest(scale(shrink, aim)), y)
        end = problem.evaluate(select(finite(ambient_norm(y, ndim)), y, x))
        best = select(is_sound(end) & (end.value < best.value), end, best)
    return best


def polish(
    model: DenseModel,
    end: Point,
    going: Array,
    radius: Array,
    tolerance: float,
) -> tuple[Point, Array]:
    """Take further steps with a model that still fits, which saves measuring another.

    Also tells where they have come to rest, near enough for the model to vouch for it.
    """
    problem, rest, left = (
        model.problem,
        filled(going, False),
        model.step(radius).promise,
    )
    for _ in range(4):
        v, share, promise = model.step_from(end)
        going = going & (promise < 0.05 * left) & (share <= radius)
        # Where the manifold bends sharply, a gradient can lie outside the model's tangents.
        manifold, x = problem.manifold, model.point.x
        seen = manifold.norm(x, manifold.transport(end.x, x, end.gradient))
        going = going & (2 * seen >= end.gradient_norm)
        level = promise <= tolerance**1.3 * abs(end.value)
        rest = rest | (going & level & (share <= 10 * tolerance))
        if not any_true(going := going & ~rest):
            break
        further, _ = follow(problem, end, v, filled(radius, 1))
        going = (
            going & is_sound(further) & (further.value <= end.value + 2 * model.noise)
        )
        end, left = select(going, further, end), promise
    return end, rest

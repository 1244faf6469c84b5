"""The test of whether a gradient is small, in whatever units."""

from manifoldkit.arrays import (
    Array,
    ambient_norm,
    any_true,
    filled,
    finite,
    put,
    ratio,
    rows_where,
    scale,
    take,
)
from manifoldkit.progress import Progress


def converged(progress: Progress, tolerance: float) -> Array:
    """Tell where the gradient is below `tolerance` of its scale, or is mere rounding."""
    problem, point, stalled = progress.problem, progress.point, progress.stalled
    norm, iteration = point.gradient_norm, progress.iteration
    known = problem.criterion.gradient_scale(point.x, problem.signed(point.value))
    any_stalled = any_true(stalled)
    if known is not None:
        small = norm < tolerance * known
    else:
        small = norm <= tolerance * problem.gradient_scale
        if any_true(small):
            if problem.ledger:
                # An estimate keeps the errors of the first, far larger values.
                value = problem.ledger.true_value(problem, point)
                progress = progress._replace(point=point._replace(value=value))
            small = _confirm(progress, small, tolerance)
        if iteration == 0 or (any_stalled and any_true(stalled & ~small)):
            small = small | _small_at_rest(progress, tolerance)
    if problem.criterion.offers("rounding"):
        small = small | _gain_is_rounding(progress, ~small)
    # Few problems come down to rounding, so it is seldom measured.
    due = iteration >= 16 and iteration.bit_count() == 1
    if (due or any_stalled) and any_true(~small if due else stalled & ~small):
        noise = problem.gradient_noise(point)
        lost = (stalled & (norm < 8 * noise)) | ((norm < 2 * noise) & due)
        # A gradient that keeps under a third of its digits is faulty, not rounded.
        sound = noise < problem.epsilon ** (1 / 3) * problem.gradient_scale
        small = small | (lost & sound)
    return small


def _confirm(progress: Progress, small: Array, tolerance: float) -> Array:
    """Guard against a scale that a far start or one stiff direction has inflated."""
    problem, point = progress.problem, progress.point
    norm, size = point.gradient_norm, abs(point.value)
    settled = norm * problem.length <= tolerance**0.5 * size
    small = small & (settled | _exact_fit(progress, tolerance))
    if not (progress.iteration and any_true(small)):
        return small
    ndim = norm.ndim
    length = problem.manifold.length_scale(point.x)
    step = ambient_norm(point.x - progress.previous_x, ndim)
    inflated = problem.gradient_scale * problem.length > 100 * size
    doubtful = (
        inflated
        | (length > 100 * problem.length)
        | (step > 1e4 * tolerance * ambient_norm(point.x, ndim))
    )
    if not any_true(small & doubtful):
        return small
    here = problem.recalibrate(point)
    reach = here.gradient_scale * here.length
    local = (norm <= 100 * tolerance * here.gradient_scale) & (
        settled | (size <= 32 * problem.epsilon * reach)
    )
    small = small & (~doubtful | local)
    masked = small & inflated & (settled | (size > problem.epsilon**1.25 * reach))
    if not any_true(masked):
        return small
    return small & ~(masked & _hides_a_slope(progress, tolerance))


def _hides_a_slope(progress: Progress, tolerance: float) -> Array:
    """Tell where the gradient, less its stiffest part, calls for a long step."""
    problem, point = progress.problem, progress.point
    inner, x, gradient = problem.manifold.inner, point.x, point.gradient
    stiff = problem.hessian(point, gradient)
    stiff = scale(ratio(filled(point.value, 1), problem.manifold.norm(x, stiff)), stiff)
    rest = gradient - scale(inner(x, gradient, stiff), stiff)
    size = problem.manifold.norm(x, rest)
    heading = scale(ratio(filled(size, 1), size), rest)
    curvature = abs(inner(x, heading, problem.hessian(point, heading)))
    return size > tolerance**0.5 * curvature * problem.length


def _exact_fit(progress: Progress, tolerance: float) -> Array:
    """Tell where the point has come to rest at a value of 0, which sets no scale."""
    problem, point, ndim = progress.problem, progress.point, progress.stalled.ndim
    rounding = 32 * problem.epsilon * problem.gradient_scale
    vanished = abs(point.value) <= rounding * problem.length
    if progress.previous_x is None:
        return point.gradient_norm <= rounding
    if not any_true(vanished):
        return vanished
    step = ambient_norm(point.x - progress.previous_x, ndim)
    return vanished & (step <= tolerance**1.5 * ambient_norm(point.x, ndim))


def _small_at_rest(progress: Progress, tolerance: float) -> Array:
    """Judge a start, or a point from which no step leads on, by what is measured there."""
    problem, point = progress.problem, progress.point
    norm, small = point.gradient_norm, progress.everywhere(False)
    if problem.manifold.embedded:
        # A projection cannot resolve less than the rounding of what it was given.
        given = ambient_norm(point.euclidean_gradient, norm.ndim)
        small = (norm <= 8 * problem.epsilon * given) & finite(given)
    if progress.iteration == 0:
        return small
    here = problem.calibrate(point)
    size, reach = abs(point.value), here.gradient_scale * here.length
    settled = (norm * here.length <= tolerance**0.5 * size) | (
        (size <= 32 * problem.epsilon * reach)
        & (norm <= tolerance**1.5 * here.gradient_scale)
    )
    flat = (norm <= tolerance * here.gradient_scale) & finite(reach)
    return progress.stalled & (small | (flat & settled))


def _gain_is_rounding(progress: Progress, asked: Array) -> Array:
    """Tell where a preconditioned step promises less than the value can show."""
    problem, point = progress.problem, progress.point
    rounding = problem.criterion.rounding(point.x, point.shared)
    # A value that is nearly all rounding proves nothing.
    legible = rounding < 0.02 * problem.gradient_scale * problem.length
    asked = asked & (rounding > 0) & legible
    if not (problem.criterion.offers("precondition") and any_true(asked)):
        return progress.everywhere(False)
    if asked.ndim:
        rows = rows_where(asked)
        problem, (point, rounding) = problem.take(rows), take((point, rounding), rows)
    criterion, x, gradient = problem.criterion, point.x, point.gradient
    step = criterion.precondition(
        x, gradient, criterion.preconditioner(x, point.shared)
    )
    lost = abs(problem.manifold.inner(x, gradient, step)) < 0.1 * rounding
    return put(asked, asked, lost) if asked.ndim else lost

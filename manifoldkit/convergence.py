"""The test of whether a gradient is small, in whatever units."""

from manifoldkit.arrays import Array, ambient_norm, any_true
from manifoldkit.progress import Progress


def converged(progress: Progress, tolerance: float) -> Array:
    """Tell where the gradient is below `tolerance` of its scale, or is mere rounding."""
    problem, point, stalled = progress.problem, progress.point, progress.stalled
    norm, iteration = point.gradient_norm, progress.iteration
    known = problem.criterion.gradient_scale(point.x, progress.value)
    if known is not None:
        small = norm < tolerance * known
    else:
        small = norm <= tolerance * problem.gradient_scale
        if any_true(small):
            if problem.ledger:
                # An estimate keeps the errors of the first, far larger values.
                value = problem.ledger.true_value(problem, point)
                progress = progress._replace(point=point._replace(value=value))
            small = small & (
                _settled(progress, tolerance) | _exact_fit(progress, tolerance)
            )
        if iteration == 0 or any_true(stalled & ~small):
            small = small | _small_at_rest(progress, tolerance)
    # Few problems come down to rounding, so it is seldom measured.
    due = iteration >= 16 and iteration.bit_count() == 1
    if any_true(~small if due else stalled & ~small):
        noise = problem.gradient_noise(point)
        small = small | (stalled & (norm < 8 * noise)) | ((norm < 2 * noise) & due)
    return small


def _settled(progress: Progress, tolerance: float) -> Array:
    """Guard against a scale that a far start or one stiff direction has inflated."""
    problem, norm, size = progress.problem, progress.gradient_norm, abs(progress.value)
    settled = norm * problem.length <= tolerance**0.5 * size
    inflated = problem.gradient_scale * problem.length > 100 * size
    if progress.iteration and any_true(settled & inflated):
        here = problem.calibrate(progress.point).gradient_scale
        return settled & (~inflated | (norm <= 100 * tolerance * here))
    return settled


def _exact_fit(progress: Progress, tolerance: float) -> Array:
    """Tell where the point has come to rest at a value of 0, which sets no scale."""
    problem, x, ndim = progress.problem, progress.point.x, progress.stalled.ndim
    rounding = 32 * problem.epsilon * problem.gradient_scale
    vanished = abs(progress.value) <= rounding * problem.length
    if progress.previous_x is None:
        return progress.gradient_norm <= rounding
    if not any_true(vanished):
        return vanished
    step = ambient_norm(x - progress.previous_x, ndim)
    return vanished & (step <= tolerance**1.5 * ambient_norm(x, ndim))


def _small_at_rest(progress: Progress, tolerance: float) -> Array:
    """Judge a start, or a point from which no step leads on, by what is measured there."""
    problem, point, norm = progress.problem, progress.point, progress.gradient_norm
    small = progress.everywhere(False)
    if problem.manifold.embedded:
        # A projection cannot resolve less than the rounding of what it was given.
        given = ambient_norm(point.euclidean_gradient, norm.ndim)
        small = norm <= 8 * problem.epsilon * given
    if progress.iteration == 0:
        return small
    here = problem.calibrate(point).gradient_scale
    return progress.stalled & (small | (norm <= tolerance * here))

"""The search for a flat point of a line, by narrowing a bracket around it."""

from collections.abc import Callable
from typing import NamedTuple

from manifoldkit.arrays import (
    Array,
    all_true,
    filled,
    finite,
    larger,
    select,
    smaller,
)
from manifoldkit.linesearch.line import Line

# A line counts as a parabola where its mean slope gives the change of value this well.
PARABOLIC = 0.2


class Sample(NamedTuple):
    """A step with the value and slope there; NaN stands for unknown."""

    t: Array
    value: Array
    slope: Array


def find_flat_point(
    line: Line,
    evaluate: Callable[[Array], tuple[Array, Array]],
    t: Array,
    *,
    decrease: float,
    flatness: float,
    max_trials: int,
    bracket: tuple[Sample, Sample] | None = None,
) -> Array:
    """Return a step that meets the strong Wolfe conditions, trying `t` first.

    `bracket` holds the samples between which to look; by default, all up to the greatest
    step. Where the trials run out, the lowest one that improves the value is returned,
    or else 0.
    """
    value, slope = evaluate(t)
    improves = line.improves(t, value, slope, decrease)
    done = improves & (abs(slope) <= -flatness * line.slope)
    if all_true(done):
        return t

    best = Sample(filled(t, 0), line.value, line.slope)
    unknown = filled(t, float("nan"))
    low, high = bracket or (best, Sample(filled(t, float("inf")), unknown, unknown))
    least, greatest = line.least_step, line.greatest_step
    for trial in range(1, max_trials + 1):
        sample = Sample(t, value, slope)
        best = select(improves & (value < best.value), sample, best)
        level = (value <= low.value + line.noise) & finite(value + slope)
        short = level & (slope < 0)
        previous = low
        low, high = select(short, sample, low), select(short, high, sample)
        # Below this width, rounding leaves no new point to try.
        hopeless = ~(high.t - low.t > least) | (~finite(high.t) & (low.t >= greatest))
        hopeless = hopeless | (high.t - low.t < 1e-4 * flatness * low.t)
        if trial == max_trials or all_true(done | hopeless):
            break
        inside = _interpolate(low, high, line.noise, bisect=trial % 4 == 0)
        beyond = smaller(_extrapolate(previous, low), greatest)
        proposal = select(finite(high.t), inside, beyond)
        t = select(done | hopeless, t, proposal)
        value, slope = evaluate(t)
        improves = line.improves(t, value, slope, decrease)
        lowest = value <= best.value + line.noise
        done = done | (improves & lowest & (abs(slope) <= -flatness * line.slope))
        if all_true(done):
            return t
    return select(done, t, best.t)


def _interpolate(low: Sample, high: Sample, noise: Array, bisect: bool) -> Array:
    width = high.t - low.t
    if bisect:
        return low.t + 0.5 * width
    # The minimum of the cubic through both ends. Slopes are in units of the lower one,
    # which keeps their squares in range.
    far = high.slope / -low.slope
    rise = high.value - low.value
    # Where the values are mere rounding or those of a parabola, the ends' mean slope
    # turns the cubic into a secant.
    mean, secant = rise / (width * -low.slope), 0.5 * (far - 1)
    cubic = (abs(rise) > 4 * noise) & ~(abs(mean - secant) < PARABOLIC * far)
    mean = select(cubic, mean, secant)
    bend = far - 1 - 3 * mean
    root = abs(bend * bend + far) ** 0.5
    share = 1 - (far + root - bend) / (far + 1 + 2 * root)
    fallback = select(finite(high.value), filled(share, 0.5), filled(share, 0.2))
    share = select((share > 0) & (share < 1), share, fallback)
    return (
        low.t + smaller(larger(share, filled(share, 0.01)), filled(share, 0.99)) * width
    )


def _extrapolate(previous: Sample, low: Sample) -> Array:
    flattening = low.slope - previous.slope
    secant = low.t - low.slope * (low.t - previous.t) / flattening
    farthest = 10 * low.t
    return select(
        flattening > 0, smaller(larger(secant, 1.1 * low.t), farthest), farthest
    )

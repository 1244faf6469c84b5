"""Measures of how far outputs of unit power are from Gaussian.

Outputs y have their samples along the last axis, and each row is measured alone.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from manifoldkit.arrays import Array, conjugate, epsilon, is_complex, namespace

# The work on one block of samples stays in a processor's cache.
BLOCK_BYTES = 160_000


class Contrast(NamedTuple):
    """A measure of each row of y.

    Attributes:
        value: The measure, which is 0 for a Gaussian row.
        score: The conjugate of its gradient in y, divided by `gain` / T.
        gain: A factor left out of the score, which is cheaper to apply later.
        curvature: Its second derivative as a row turns towards an independent one.
    """

    value: Array
    score: Array
    gain: float
    curvature: Array


def sample_blocks(count: int, model: Array) -> list[slice]:
    """Cut `count` samples into blocks, if the work on one takes an array like `model`."""
    size = math.prod(model.shape) * (4 if epsilon(model) > 1e-10 else 8)
    size *= 1 + is_complex(model)
    on_cpu = "cpu" in str(model.device).lower()
    width = max(512, BLOCK_BYTES // max(size, 1)) if on_cpu else count
    width = math.ceil(count / max(1, round(count / width)))
    return [slice(i, min(i + width, count)) for i in range(0, count, width)]


def mean_product(u: Array, v: Array) -> Array:
    """Return the mean of ūv over the samples."""
    return namespace(u).vecdot(u, v) / u.shape[-1]


def fourth_moment(y: Array) -> Contrast:
    """Measure E|y|⁴ less its value for a circular Gaussian, or for a real one."""
    xp, conjugated = namespace(y), conjugate(y)
    score = y * conjugated
    moment = xp.real(mean_product(score, score))
    score *= conjugated
    excess = moment - (2 if is_complex(y) else 3)
    return Contrast(excess, score, 4.0, -4 * excess)


def kurtosis(y: Array, pseudo: Array | None = None) -> Contrast:
    """Measure E|y|⁴ − 2 − |E y²|², which is 0 for any Gaussian, circular or not.

    `pseudo` is E y², to be given if `y` holds only some of the samples.
    """
    plain = fourth_moment(y)
    if not is_complex(y):
        return plain
    if pseudo is None:
        pseudo = mean_product(conjugate(y), y)
    excess, score = plain.value - abs(pseudo) ** 2, plain.score
    score -= conjugate(pseudo)[..., None] * y
    return Contrast(excess, score, 4.0, -4 * excess)


def gaussian_bell(y: Array) -> Contrast:
    """Measure E exp(−|y|²/2) less its value for a Gaussian, which outliers barely move."""
    xp, conjugated, axes = namespace(y), conjugate(y), 2 if is_complex(y) else 1
    bell = y * conjugated
    bell *= -0.5
    bell = xp.exp(xp.real(bell))
    mean = xp.sum(bell, axis=-1) / y.shape[-1]
    score = bell * conjugated
    spread = xp.real(mean_product(conjugated, score))
    gaussian = (1 + 1 / axes) ** (-axes / 2)
    return Contrast(mean - gaussian, score, -1.0, (1 + 1 / axes) * spread - mean)


def tilted_bell(y: Array) -> Contrast:
    """Measure E y exp(−y²/2) of real outputs: a skewness that outliers barely move.

    It is scaled to the sampling error of `gaussian_bell` (Hyvärinen, 1998).
    """
    xp, square, weight = namespace(y), y * y, 0.47
    bell = xp.exp(-0.5 * square)
    score = bell - square * bell
    value, pull = mean_product(y, bell), mean_product(y, score)
    return Contrast(weight * value, score, weight, -2 * weight * (value + pull))


def along_circle(
    y: Array, w: Array, improper: bool
) -> Callable[[Array], tuple[Array, Array]]:
    """Return a quartic contrast of the row y cos θ + w sin θ, and its θ-derivative.

    That is `kurtosis` if `improper` is set, and otherwise `fourth_moment`. The samples
    are read once, for the five coefficients of a polynomial in cos θ and sin θ.
    """
    xp = namespace(y)

    def coefficients(a: Array, b: Array, d: Array) -> Array:
        """Expand the mean of |a cos²θ + 2b cos θ sin θ + d sin²θ|²."""
        pairs = (a, a), (a, b), (b, b), (a, d), (b, d), (d, d)
        aa, ab, bb, ad, bd, dd = (xp.real(mean_product(*pair)) for pair in pairs)
        return xp.stack([aa, 4 * ab, 4 * bb + 2 * ad, 4 * bd, dd])

    pairs = (y, y), (y, w), (w, w)
    terms = coefficients(*(xp.real(conjugate(u) * v) for u, v in pairs))
    if improper and is_complex(y):
        pseudo = (mean_product(conjugate(u), v)[..., None] for u, v in pairs)
        terms = terms - coefficients(*pseudo)
    k0, k1, k2, k3, k4 = (terms[i, ...] for i in range(5))
    # Powers of cos θ and sin θ become waves in 2θ and 4θ.
    level = (3 * (k0 + k4) + k2) / 8 - (2 if is_complex(y) else 3)
    waves = (2, (k0 - k4) / 2, (k1 + k3) / 4), (4, (k0 - k2 + k4) / 8, (k1 - k3) / 8)

    def along(angle: Array) -> tuple[Array, Array]:
        value, slope = level, 0.0
        for order, even, odd in waves:
            c, s = xp.cos(order * angle), xp.sin(order * angle)
            value, slope = (
                value + even * c + odd * s,
                slope + order * (odd * c - even * s),
            )
        return value, slope

    return along

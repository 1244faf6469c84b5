"""How badly a linear projection retrieves samples of the same class."""

import math
from typing import Any, ClassVar

import attrs
import numpy as np

from manifoldkit._support import validators
from manifoldkit._support.batching import batched, replace
from manifoldkit._support.conversion import dense_array
from manifoldkit._support.linalg import identity_like, inverse
from manifoldkit._support.soundness import data_faults, require
from manifoldkit.arrays import (
    Array,
    Tree,
    adjoint,
    as_floating,
    convert_like,
    epsilon,
    finite,
    is_array,
    is_complex,
    namespace,
    real_inner,
    scale,
    to_numpy,
)
from manifoldkit.criteria.criterion import Criterion, Evaluation
from manifoldkit.criteria.hooks import TunedCriterion
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.points import too_real

MAX_SAMPLES = 50_000
# Pairs held at once: memory stays linear in the samples, and the work stays in cache.
BLOCK_PAIRS = 60_000
# Beside the best feature. One that tells nothing alone may still cancel another's noise.
LEAST_RELEVANCE = 0.02


@attrs.frozen(eq=False, init=False)
class RetrievalLoss(TunedCriterion):
    """The mean of −ln P(a sample retrieves its own class), under the n×p projection x.

    Each centred sample aᵢ maps to yᵢ = aᵢx / √(‖aᵢx‖² + σ²‖x‖²), and retrieves another
    with a probability in proportion to exp(⟨yᵢ, yⱼ⟩/τ). Here ⟨yᵢ, yⱼ⟩ is their correlation
    as if white noise of the variance σ² were added, which keeps x from fitting faint
    features. This is neighbourhood components analysis under a correlation metric.

    Args:
        samples: Real or complex rows, `(..., m, n)`.
        labels: The class of each row, `(m,)`, shared by the whole batch.
        temperature: τ. Lower values attend to the nearest neighbours only.
        noise: σ² as a share of a feature's mean variance. By default 0.5 + 10n/m, since
            few samples of many features are easily overfitted.
        rescale: First multiply each feature by one of `gains`, so that its variance is
            the share of it that lies between the classes. Units then do not matter.

    Raises:
        ValueError: The shapes or classes do not fit, or a single set of samples is
            constant or not finite. In a batch, that set gets a status instead.
    """

    # Below this bound, exp(1/τ) leaves the range of single precision.
    temperature: float = attrs.field(validator=validators.number(0.015, closed=True))
    noise: float = attrs.field(validator=validators.number())
    classes: np.ndarray
    # Centred, scaled to a mean variance of 1, and sorted by class, lone samples last.
    samples: Array = batched(core_ndim=2)
    mean: Array = batched(core_ndim=1)
    gains: Array = batched(core_ndim=1)

    preconditioner_lifetime: ClassVar[int] = 3

    @np.errstate(all="ignore")
    def __init__(
        self,
        samples: Any,
        labels: Any,
        temperature: float = 0.05,
        noise: float | None = None,
        *,
        rescale: bool = False,
    ):
        samples = as_floating(samples, "samples")
        if samples.ndim < 2 or samples.shape[-1] == 0:
            raise ValueError(
                "samples must have the shape (..., samples, features), "
                f"not {tuple(samples.shape)}"
            )
        xp = namespace(samples)
        order, classes = _sort_classes(labels, samples.shape[-2])
        samples = xp.take(samples, xp.asarray(order, device=samples.device), axis=-2)
        # Unlike the mean, the first sample leaves a constant feature exactly 0.
        centred = samples - samples[..., :1, :]
        offset = xp.sum(centred, axis=-2) / len(order)
        centred, mean = centred - offset[..., None, :], samples[..., 0, :] + offset
        peaks = xp.max(xp.abs(centred), axis=-2)
        peak = xp.max(peaks, axis=-1, keepdims=True)
        require(finite(peak[..., 0]), "samples holds NaN or infinity")
        require(
            peak[..., 0] > 0, "the samples are all the same, so no class stands out"
        )
        gains = xp.ones_like(peaks) / peak
        if rescale:
            # A feature that varies only in its last digits is constant.
            varies = peaks > 4 * epsilon(peaks) * abs(mean)
            gains = 1 / xp.where(varies | (peaks == peak), peaks, xp.inf)
            gains = gains * _relevance(centred * gains[..., None, :], classes)
        centred = centred * gains[..., None, :]
        variance = real_inner(centred, centred) / math.prod(samples.shape[-2:])
        centred = scale(variance**-0.5, centred)
        if noise is None:
            noise = 0.5 + 10 * samples.shape[-1] / len(order)
        self.__attrs_init__(temperature, noise, classes, centred, mean, gains)

    def evaluate(self, x: Array) -> Evaluation:
        xp, p = namespace(x), x.shape[-1]
        images = self.samples @ x
        if is_complex(images):
            images = xp.concat([xp.real(images), xp.imag(images)], axis=-1)
        floor = self.noise * real_inner(x, x)[..., None]
        gains = ((xp.vecdot(images, images) + floor) ** -0.5)[..., None]
        y = images * gains
        value, slopes = self._retrieve(y)
        radial = xp.vecdot(slopes, y)[..., None] * gains
        slopes = slopes * gains - y * radial
        if slopes.shape[-1] > p:
            real, imaginary = convert_like((slopes[..., :p], slopes[..., p:]), x, True)
            slopes = real + 1j * imaginary
        shrink = self.noise * real_inner(radial, gains)
        gradient = adjoint(self.samples) @ slopes - scale(shrink, x)
        strains = real_inner(slopes, slopes, 1)[..., None] ** 0.5 * gains
        return Evaluation(value, gradient, (strains, abs(shrink)))

    def withheld(self) -> tuple[str, ...]:
        # With many features, the preconditioner costs more than the steps that it saves.
        m, n = self.samples.shape[-2:]
        return () if n * n <= 100 * m else ("precondition",)

    def preconditioner(self, x: Array, shared: Tree = None) -> Tree:
        """Invert a covariance in which each sample counts by its share of the gradient.

        The loss is nearly exponential, so it curves where it slopes.
        """
        strains, shrink = shared or self.evaluate(x).shared
        curvature = adjoint(self.samples) @ (strains * self.samples)
        curvature = curvature * (0.1 / self.temperature)
        ridge = 5 * shrink + epsilon(x) ** 0.5 * real_inner(curvature, curvature) ** 0.5
        return inverse(curvature + ridge[..., None, None] * identity_like(curvature))

    def precondition(self, x: Array, v: Array, preconditioner: Tree) -> Array:
        return preconditioner @ v

    def gradient_scale(self, x: Array, value: Array) -> Array:
        return real_inner(x, x) ** -0.5 / self.temperature

    def start(self, manifold: Manifold, maximize: bool) -> Array:
        """Return the principal directions."""
        xp = namespace(self.samples)
        sound = xp.where(xp.isfinite(self.samples), self.samples, 0.0)
        axes = xp.linalg.svd(sound, full_matrices=False)[2]
        return manifold.nearest_point(adjoint(axes[..., : manifold.shape[1], :]))

    def faults(self, manifold: Manifold) -> Array:
        return data_faults(finite(real_inner(self.samples, self.samples)))

    def bind(self, manifold: Manifold) -> tuple[Criterion, Manifold]:
        (m, n), shape = self.samples.shape[-2:], manifold.shape
        if len(shape) != 2 or shape[0] != n:
            raise ValueError(
                f"a projection of {n} features is a matrix of {n} rows, but the points "
                f"of {manifold} have the shape {shape}"
            )
        if shape[1] > min(m, n):
            raise ValueError(
                f"the dimension {shape[1]} is too high for {m} samples of {n} features"
            )
        if is_complex(self.samples) and not manifold.is_complex:
            raise too_real(manifold, "the samples are")
        samples = convert_like(self.samples, self.samples, manifold.is_complex)
        return replace(self, samples=samples), manifold

    def _retrieve(self, y: Array) -> tuple[Array, Array]:
        """Return the loss, and its gradient with respect to the real rows `y`."""
        xp, classes = namespace(y), self.classes
        count = int(np.count_nonzero(classes < len(classes)))
        size = min(max(16, BLOCK_PAIRS // max(1, math.prod(y.shape[:-1]))), count)
        # The column of ones makes each product yield its row sums too.
        padded = xp.concat([y, xp.ones_like(y[..., :1])], axis=-1)
        columns = (y / self.temperature).mT
        others = 1 - xp.eye(size, dtype=y.dtype, device=y.device)
        labels = xp.asarray(classes, device=y.device)
        value, slopes = 0.0, xp.zeros_like(y)
        for first in range(0, count, size):
            last = min(first + size, count)
            low, high = np.searchsorted(
                classes, [classes[first], classes[last - 1] + 1]
            )
            rows, kin = slice(first, last), slice(int(low), int(high))
            queries = y[..., rows, :]
            odds = xp.exp(queries @ columns)
            odds[..., rows] *= others[: last - first, : last - first]
            hits = xp.where(labels[rows, None] == labels[kin], odds[..., kin], 0.0)
            for sign, pairs, span in ((1, odds, slice(None)), (-1, hits, kin)):
                sums = pairs @ padded[..., span, :]
                share = sign / sums[..., -1:]
                value = value + sign * xp.sum(xp.log(sums[..., -1]), axis=-1)
                slopes[..., rows, :] += share * sums[..., :-1]
                slopes[..., span, :] += pairs.mT @ (share * queries)
        return value / count, slopes / (count * self.temperature)


def _relevance(samples: Array, classes: np.ndarray) -> Array:
    """Return the gains that give centred features the variances that `rescale` states."""
    xp = namespace(samples)
    edges = np.r_[0, np.flatnonzero(np.diff(classes)) + 1, len(classes)]
    running = xp.cumulative_sum(samples, axis=-2, include_initial=True)
    running = xp.take(running, xp.asarray(edges, device=samples.device), axis=-2)
    sums = running[..., 1:, :] - running[..., :-1, :]
    between = convert_like(1 / np.diff(edges), samples) @ abs(sums) ** 2
    total = xp.sum(abs(samples) ** 2, axis=-2)
    total = xp.where(total > 0, total, xp.inf)
    shares = between / total
    floor = LEAST_RELEVANCE * xp.max(shares, axis=-1, keepdims=True) + epsilon(samples)
    return xp.sqrt((shares + floor) / total)


def _sort_classes(labels: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the order that sorts the samples by class, and their classes in it.

    A sample alone in its class can be retrieved but cannot query; its class is `count`.
    """
    labels = to_numpy(labels) if is_array(labels) else dense_array(labels, "labels")
    if labels.shape != (count,):
        raise ValueError(
            f"labels has the shape {labels.shape}, but there must be one for each of "
            f"the {count} samples"
        )
    if count > MAX_SAMPLES:
        raise ValueError(
            f"{count} samples are more than {MAX_SAMPLES}: the time grows with their "
            "square, so learn from a random subset"
        )
    if np.any(labels != labels):
        raise ValueError("labels holds NaN")
    try:
        _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    except TypeError:
        raise TypeError("labels must be all numbers or all strings") from None
    if len(sizes) < 2 or sizes.max() < 2:
        raise ValueError(
            "too few samples or classes: labels needs at least two classes, "
            "and two samples of one class"
        )
    classes = np.where(sizes[classes] > 1, classes, count)
    order = np.argsort(classes, kind="stable")
    return order, classes[order]

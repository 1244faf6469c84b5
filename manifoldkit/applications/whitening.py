"""Checking, centring and whitening recorded data, and the criteria that build on it."""

from typing import Self

import attrs
import numpy as np

from manifoldkit._support.batching import batched, replace
from manifoldkit._support.linalg import diagonal, eigh
from manifoldkit._support.operators import in_double
from manifoldkit._support.soundness import data_faults, require
from manifoldkit.applications.contrasts import mean_product
from manifoldkit.arrays import (
    Array,
    adjoint,
    all_true,
    conjugate,
    epsilon,
    finite,
    is_complex,
    namespace,
    select,
    to_numpy,
)
from manifoldkit.criteria.hooks import TunedCriterion
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.points import too_real
from manifoldkit.result import Result, Status

# From this many on, a sample's channels are a long enough row for fast array loops.
MANY_CHANNELS = 8


def centre(channels: Array, name: str) -> tuple[Array, Array]:
    """Return channels `(..., n, T)` less their means, and those means.

    Sums of squares lose half the digits, so the work is in double precision. A problem
    that is not finite becomes zero.
    """
    xp, (*batch, n, count) = namespace(channels), channels.shape
    if n < MANY_CHANNELS:
        # Flattening puts each channel's samples side by side in memory.
        channels = xp.reshape(xp.reshape(channels, (*batch, n * count)), channels.shape)
    channels = in_double(channels)
    ones = xp.ones(count, dtype=channels.dtype, device=channels.device)
    mean = channels @ ones / count
    sound = require(
        xp.all(abs(mean) < 1e150, axis=-1),
        f"{name} must be finite, without NaN, and below 1e150",
    )
    if not all_true(sound):
        mean = select(sound, mean, xp.zeros_like(mean))
        channels = select(sound, channels, xp.zeros_like(channels))
    return channels - mean[..., None], mean


def principal_axes(
    covariance: Array, mean: Array, rounding: float
) -> tuple[Array, Array, Array]:
    """Return axes W with WᴴCW = I, their directions U, and the rank.

    U holds the eigenvectors of the correlation matrix, strongest first, so the channels'
    units do not matter. Axes past the rank are 0. `rounding` is the machine epsilon of
    the recorded data.
    """
    xp, gain = namespace(covariance), _gain(abs(diagonal(covariance)), mean, rounding)
    correlation = covariance * (gain[..., :, None] * gain[..., None, :])
    power, directions = eigh(xp.where(xp.isfinite(correlation), -correlation, 0.0))
    return _axes(gain, -power, directions, mean, rounding)


def sample_axes(
    centred: Array, mean: Array, rounding: float
) -> tuple[Array, Array, Array]:
    """Return the `principal_axes` W of channels `(..., n, T)`, CW, and the rank."""
    xp, (n, count) = namespace(centred), centred.shape[-2:]
    if n <= count:
        covariance = centred @ conjugate(centred).mT / count
        axes, _, rank = principal_axes(covariance, mean, rounding)
        return axes, covariance @ axes, rank
    # The covariance would be larger than the samples.
    gain = _gain(xp.real(mean_product(centred, centred)), mean, rounding)
    directions, sizes, _ = xp.linalg.svd(gain[..., None] * centred, full_matrices=False)
    axes, _, rank = _axes(gain, sizes**2 / count, directions, mean, rounding)
    return axes, centred @ (adjoint(centred) @ axes / count), rank


def _gain(variance: Array, mean: Array, rounding: float) -> Array:
    """Return what scales each channel to unit variance, or 0 if it is constant."""
    xp, deviation = namespace(variance), variance**0.5
    varies = finite(deviation) & (deviation > (4 * rounding + 1e-13) * abs(mean))
    return 1 / xp.where(varies, deviation, xp.inf)


def _axes(
    gain: Array, power: Array, directions: Array, mean: Array, rounding: float
) -> tuple[Array, Array, Array]:
    xp = namespace(power)
    # An offset costs the recording digits, and the rounding that it leaves is no signal.
    noise = (2 * rounding) ** 2 * xp.sum(1 + abs(mean * gain) ** 2, axis=-1)
    usable = power > (64 * epsilon(power) * power[..., 0] + noise)[..., None]
    strength = xp.where(usable, power, xp.inf) ** -0.5
    axes = gain[..., :, None] * directions * strength[..., None, :]
    return axes, directions, xp.sum(xp.astype(usable, xp.int64), axis=-1)


def highest(rank: Array, most: int) -> int:
    """Return the dimension of a batch of such ranks: from 1 to `most`."""
    ranks = to_numpy(rank)
    return min(most, max(1, int(ranks.max()))) if ranks.size else most


@attrs.frozen(eq=False)
class Whitening:
    """Data with coordinates in which a point's norm is its output's power.

    Attributes:
        whitener: The matrices W that turn a point x into the filter Wx for the data.
        rank: How many leading entries of a point each problem's data can serve.
    """

    whitener: Array = batched(core_ndim=2)
    rank: Array = batched(core_ndim=0)

    @property
    def dimension(self) -> int:
        """The number of rows of a point."""
        return self.whitener.shape[-1]

    def within(self, basis: Array) -> Self:
        """Return the same for the points `basis` x, for orthonormal columns."""
        return replace(self, whitener=self.whitener @ basis)


class Whitened(Whitening, TunedCriterion):
    """A criterion of the outputs of whitened data."""

    def faults(self, manifold: Manifold) -> Array:
        return data_faults(self.rank >= self.dimension)

    def _check_fit(self, manifold: Manifold, fitting: bool, wanted: str) -> None:
        """Raise unless `manifold` is `fitting`, and has the data's size and field."""
        if is_complex(self.whitener) and not manifold.is_complex:
            raise too_real(manifold, "the data are")
        if manifold.is_complex and not is_complex(self.whitener):
            raise ValueError(f"the data are real, but {manifold} is complex")
        if not fitting or manifold.shape[0] != self.dimension:
            raise ValueError(
                f"{type(self).__name__} needs {wanted} with n = {self.dimension}, "
                f"not {manifold}"
            )


class Solved:
    """An answer that shows the verdict of the solve behind it."""

    result: Result

    @property
    def converged(self) -> Array:
        """Whether no point nearby is better."""
        return self.result.converged

    @property
    def status(self) -> Status | np.ndarray:
        """Why the search ended."""
        return self.result.status

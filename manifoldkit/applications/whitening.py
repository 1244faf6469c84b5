"""Checking, centring and whitening recorded data, and the criteria that build on it."""

import attrs
import numpy as np

from manifoldkit._support.batching import batched
from manifoldkit._support.linalg import diagonal, eigh
from manifoldkit._support.soundness import data_faults, require
from manifoldkit.arrays import (
    Array,
    all_true,
    epsilon,
    finite,
    is_complex,
    namespace,
    select,
)
from manifoldkit.criteria.hooks import TunedCriterion
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.points import too_real
from manifoldkit.result import Result, Status


def centre(channels: Array, name: str) -> tuple[Array, Array, Array]:
    """Return channels `(..., n, T)` less their means, those means, and which are sound.

    Sums of squares lose half the digits, so the work is in double precision. A problem
    that is not finite becomes zero.
    """
    xp = namespace(channels)
    double = xp.complex128 if is_complex(channels) else xp.float64
    *batch, n, count = channels.shape
    # Flattening puts each channel's samples side by side in memory.
    flat = xp.reshape(channels, (*batch, n * count), copy=True)
    channels = xp.reshape(xp.astype(flat, double, copy=False), channels.shape)
    mean = xp.sum(channels, axis=-1) / count
    sound = require(
        xp.all(abs(mean) < 1e150, axis=-1),
        f"{name} must be finite, without NaN, and below 1e150",
    )
    if not all_true(sound):
        mean = select(sound, mean, xp.zeros_like(mean))
        channels = select(sound, channels, xp.zeros_like(channels))
    channels -= mean[..., None]
    return channels, mean, sound


def principal_axes(
    covariance: Array, mean: Array, rounding: float
) -> tuple[Array, Array, Array]:
    """Return axes W with WᴴCW = I, their directions U, and which axes hold signal.

    U holds the eigenvectors of the correlation matrix, weakest first, so the channels'
    units do not matter. `rounding` is the machine epsilon of the recorded data.
    """
    xp = namespace(covariance)
    deviation = abs(diagonal(covariance)) ** 0.5
    varies = finite(deviation) & (deviation > (4 * rounding + 1e-13) * abs(mean))
    gain = 1 / xp.where(varies, deviation, xp.inf)
    correlation = covariance * (gain[..., :, None] * gain[..., None, :])
    power, directions = eigh(xp.where(xp.isfinite(correlation), correlation, 0.0))
    # An offset costs the recording digits, and the rounding that it leaves is no signal.
    noise = (2 * rounding) ** 2 * xp.sum(1 + abs(mean * gain) ** 2, axis=-1)
    floor = 64 * epsilon(power) * power[..., -1] + noise
    usable = power > floor[..., None]
    strength = xp.where(usable, power, xp.inf) ** -0.5
    return gain[..., :, None] * directions * strength[..., None, :], directions, usable


@attrs.frozen(eq=False)
class Whitened(TunedCriterion):
    """A criterion of the outputs of whitened data, whose power is the point's norm.

    Attributes:
        whitener: The matrices W that turn a point x into the filter Wx for the data.
        sound: Which problems have usable data.
    """

    whitener: Array = batched(core_ndim=2)
    sound: Array = batched(core_ndim=0)

    @property
    def dimension(self) -> int:
        """The number of rows of a point."""
        return self.whitener.shape[-1]

    def faults(self, manifold: Manifold) -> Array:
        return data_faults(self.sound)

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

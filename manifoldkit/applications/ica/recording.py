"""Recorded channels, with the map that whitens them."""

from typing import Self

import attrs
import numpy as np

from manifoldkit._support.batching import batched, replace
from manifoldkit._support.soundness import require
from manifoldkit.applications.contrasts import sample_blocks
from manifoldkit.applications.whitening import Whitening, centre, highest, sample_axes
from manifoldkit.arrays import (
    Array,
    adjoint,
    as_floating,
    convert_like,
    epsilon,
    namespace,
)

# With fewer samples for each direction, any data have outputs that look far from Gaussian.
SAMPLES_PER_SOURCE = 4


@attrs.frozen(eq=False)
class Recording(Whitening):
    """Samples in double precision, of which only the directions in use get whitened.

    Attributes:
        centred: The channels `(..., channels, T)`, less their means.
        colouring: What turns whitened samples back into those.
        mean: The means.
        model: An array of the precision that whitened samples are to have.
    """

    centred: Array = batched(core_ndim=2)
    colouring: Array = batched(core_ndim=2)
    mean: Array = batched(core_ndim=1)
    model: Array = None

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, samples: Array, p: int | None = None) -> Self:
        """Prepare samples `(..., T, channels)` for p sources, or for as many as can be.

        Few samples can tell only so many directions apart, so the strongest are kept.
        """
        samples = as_floating(samples, "samples")
        *_, count, channels = (0, 0, *samples.shape) if samples.ndim > 1 else (0, 0)
        most = min(channels, count // SAMPLES_PER_SOURCE)
        if not 0 < min(channels, p or channels) <= most:
            raise ValueError(
                f"too few samples in the shape {tuple(samples.shape)}: it must be (..., "
                f"samples, channels), with {SAMPLES_PER_SOURCE} samples or more a source"
            )
        centred, mean = centre(samples.mT, "samples")
        axes, colouring, rank = sample_axes(centred, mean, epsilon(samples))
        require(rank > 0, "samples are constant in every channel")
        n = highest(rank, most)
        if p is not None and p > n:
            raise ValueError(
                f"p must be at most {n}, the rank of the samples' covariance, not {p}"
            )
        return cls(axes[..., :n], rank, centred, colouring[..., :n], mean, samples)

    def within(self, basis: Array) -> Self:
        return replace(Whitening.within(self, basis), colouring=self.colouring @ basis)

    def in_single_precision(self) -> Self:
        """Return the recording for a search that takes about half the time."""
        xp = namespace(self.mean)
        return replace(
            self, model=xp.zeros((), dtype=xp.float32, device=self.mean.device)
        )

    def white(self) -> Array:
        """Return the whitened samples `(..., dimension, T)`."""
        left, count = adjoint(self.whitener), self.centred.shape[-1]
        empty = convert_like(left[..., :0], self.model)
        white = namespace(left).empty(
            (*left.shape[:-1], count), dtype=empty.dtype, device=empty.device
        )
        for block in sample_blocks(count, left[..., 0]):
            white[..., block] = convert_like(left @ self.centred[..., block], white)
        return white

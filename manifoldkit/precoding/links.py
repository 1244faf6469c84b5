"""The rates that any precoders give, straight from their definition."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from manifoldkit._support.batching import common_batch
from manifoldkit._support.linalg import (
    identity_like,
    inverse_and_log_determinant,
)
from manifoldkit.arrays import (
    Array,
    adjoint,
    as_floating,
    convert_like,
    namespace,
    real_inner,
)
from manifoldkit.precoding.arguments import (
    amounts,
    as_channels,
    in_double,
    stream_counts,
)


class Links(NamedTuple):
    """What each user receives. Every array has the users along one axis.

    Attributes:
        rates: In nats, of shape `(..., users)`.
        filters: Sₖ⁻¹CₖV, with Sₖ the covariance of all that user k receives. In the
            user's own columns, this is its MMSE filter.
        leaks: Nₖ⁻¹CₖV₋ₖ, with Nₖ the covariance of noise and interference.
        inverses: Sₖ⁻¹ and Nₖ⁻¹, along axis −3.
    """

    rates: Array
    filters: Array
    leaks: Array
    inverses: Array

    @property
    def bits(self) -> Array:
        """The rates in bit/s/Hz, which rounding cannot make negative."""
        nats = namespace(self.rates).where(self.rates < 0, 0.0, self.rates)
        return nats / math.log(2)


def ownership(counts: tuple[int, ...], model: Array) -> Array:
    """Return 1 where a user owns a stream, of shape `(users, 1, all streams)`."""
    return convert_like(np.repeat(np.eye(len(counts)), counts, axis=1)[:, None], model)


def links(channels: Array, precoders: Array, owned: Array) -> Links:
    """Return the rates and filters that `precoders` give, at unit noise."""
    received = channels @ precoders[..., None, :, :]
    parts = namespace(received).stack([received, received * (1 - owned)], axis=-3)
    covariances = parts @ adjoint(parts)
    inverses, logs = inverse_and_log_determinant(
        covariances + identity_like(covariances)
    )
    whitened = inverses @ parts
    rates = logs[..., 0] - logs[..., 1]
    return Links(rates, whitened[..., 0, :, :], whitened[..., 1, :, :], inverses)


@np.errstate(all="ignore")
def user_rates(
    channels: Array,
    precoders: Array,
    streams: int | Sequence[int],
    *,
    noise: ArrayLike = 1.0,
    channel_error: ArrayLike = 0.0,
    axes: str | Sequence[str] | None = None,
) -> Array:
    """Return the rates `(..., users)` in bit/s/Hz that any precoders give.

    The arguments and shapes are those of `design_precoders`. With torch tensors, the
    rates are differentiable in the channels and the precoders.
    """
    given, precoders = as_channels(channels, axes), as_floating(precoders, "precoders")
    counts = stream_counts(streams, given)
    if tuple(precoders.shape[-2:]) != (shape := (given.shape[-1], sum(counts))):
        raise ValueError(
            f"precoders must end in the shape {shape}, not {tuple(precoders.shape)}"
        )
    noise = amounts("noise", noise, (len(counts), "users"), zero=False)
    error = amounts("channel_error", channel_error, (len(counts), "users"))
    shapes = [tuple(given.shape[:-3]), tuple(precoders.shape[:-2])]
    common_batch([*shapes, noise.shape[:-1], error.shape[:-1]], "the arguments")
    channels = in_double(given)
    precoders = convert_like(precoders, channels, complex_valued=True)
    noise, error = convert_like((noise, error), channels)
    noise = noise + error * real_inner(precoders, precoders)[..., None]
    channels = channels * noise[..., None, None] ** -0.5
    return convert_like(
        links(channels, precoders, ownership(counts, channels)).bits, given
    )

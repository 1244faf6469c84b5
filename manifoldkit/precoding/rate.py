"""The downlink's weighted sum rate, as a criterion on the complex hypersphere."""

import math
from typing import Any, ClassVar, NamedTuple

import attrs
import numpy as np

from manifoldkit._support.batching import batch_of, batched, common_batch, flatten_batch
from manifoldkit._support.linalg import (
    identity_like,
    inverse,
    inverse_and_log_determinant,
)
from manifoldkit.arrays import (
    Array,
    Tree,
    adjoint,
    as_floating,
    convert_like,
    epsilon,
    namespace,
    real_inner,
    select,
)
from manifoldkit.criteria.criterion import Criterion, Evaluation
from manifoldkit.criteria.hooks import TunedCriterion
from manifoldkit.manifolds import ComplexHypersphere
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.precoding.arguments import (
    as_channels,
    channel_faults,
    in_double,
    stream_counts,
    user_weights,
)
from manifoldkit.precoding.uplink import solve_uplink
from manifoldkit.solver import GradientTolerance, SolverOptions

# Tight, as the uplink's steps gain far more than the downlink's.
_START: SolverOptions = {"stopping": GradientTolerance(3e-8)}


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


@attrs.frozen(eq=False, init=False)
class WeightedSumRate(TunedCriterion):
    """Σₖ wₖ [ln det(I + CₖVVᴴCₖᴴ) − ln det(I + CₖV₋ₖV₋ₖᴴCₖᴴ)], in nats.

    The points are precoders V = [V₁ … V_K] on `ComplexHypersphere(transmit, all
    streams, alpha=power)`, and V₋ₖ lacks user k's columns. The default start is the
    optimum of the dual uplink, which `design_precoders` finds too.

    Args:
        channels: The Cₖ, of shape `(..., users, receive, transmit)`, at unit noise.
        streams: One number for every user, or one for each.
        weights: The wₖ, of shape `(..., users)`; by default all 1.
    """

    streams: tuple[int, ...]
    _owned: Array = attrs.field(repr=False)
    channels: Array = batched(core_ndim=3)
    weights: Array = batched(core_ndim=1)

    preconditioner_lifetime: ClassVar[int] = 2

    def __init__(self, channels: Any, streams: Any, weights: Any = None) -> None:
        channels = as_channels(channels)
        channels = convert_like(channels, channels, complex_valued=True)
        counts = stream_counts(streams, channels)
        weights = convert_like(user_weights(weights, len(counts)), channels)
        self.__attrs_init__(counts, ownership(counts, channels), channels, weights)

    def evaluate(self, x: Array) -> Evaluation:
        xp, found = namespace(x), links(self.channels, x, self._owned)
        pulls = (found.filters - found.leaks) * (2 * self.weights[..., None, None])
        gradient = xp.sum(adjoint(self.channels) @ pulls, axis=-3)
        value = xp.sum(self.weights * found.rates, axis=-1)
        return Evaluation(value, gradient, (found.inverses, real_inner(x, gradient)))

    def bind(self, manifold: Manifold) -> tuple[Criterion, Manifold]:
        shape = self.channels.shape[-1], sum(self.streams)
        if not isinstance(manifold, ComplexHypersphere) or manifold.shape != shape:
            raise ValueError(
                f"these channels and streams need ComplexHypersphere({shape[0]}, "
                f"{shape[1]}, alpha=power), not {manifold}"
            )
        return self, manifold

    def faults(self, manifold: Any) -> Array:
        return channel_faults(self.channels, manifold.alpha)

    def gradient_scale(self, x: Array, value: Array) -> Array:
        # The value bounds its own slope in the power, and only grows like a logarithm.
        return 2 * (value + epsilon(x)) / real_inner(x, x) ** 0.5

    @np.errstate(all="ignore")
    def start(self, manifold: Any, maximize: bool) -> Array:
        """Return the optimum of the dual uplink, or to minimise a fixed random point."""
        xp, batch = namespace(self.channels), batch_of(self)
        fixed = convert_like(manifold.random_point(0), self.channels)
        if not maximize:
            return xp.broadcast_to(fixed, (*batch, *fixed.shape))
        channels = in_double(flatten_batch(self.channels, 3, batch))
        sound = channel_faults(channels, manifold.alpha) == 0
        channels = select(sound, manifold.radius * channels, xp.zeros_like(channels))
        weights = convert_like(flatten_batch(self.weights, 1, batch), channels)
        x = solve_uplink(channels, weights, self.streams, _START).x
        x = convert_like(xp.reshape(x, (*batch, *x.shape[1:])), self.channels)
        return manifold.nearest_point(select(real_inner(x, x) > 0, x, fixed))

    def preconditioner(self, x: Array, shared: Tree = None) -> Tree:
        """Invert 2(μ + Σⱼ wⱼCⱼᴴ(Nⱼ⁻¹ − Sⱼ⁻¹)Cⱼ) for each user, summing over the others.

        That is WMMSE's matrix less the user's own term, which is no true curvature and
        is what makes WMMSE crawl at high SNR.
        """
        xp, (inverses, slope) = namespace(x), shared or self.evaluate(x).shared
        losses = inverses[..., 1, :, :] - inverses[..., 0, :, :]
        prices = adjoint(self.channels) @ losses @ self.channels
        prices = prices * (2 * self.weights[..., None, None])
        others = xp.sum(prices, axis=-3, keepdims=True) - prices
        power = (slope / real_inner(x, x))[..., None, None, None]
        return inverse(others + power * identity_like(others))

    def precondition(self, x: Array, v: Array, preconditioner: Tree) -> Array:
        images = preconditioner @ v[..., None, :, :]
        return namespace(x).sum(images * self._owned, axis=-3)


@np.errstate(all="ignore")
def user_rates(channels: Any, precoders: Any, streams: Any) -> Array:
    """Return the rates `(..., users)` in bit/s/Hz that any precoders give, at unit noise.

    The shapes are those of `design_precoders`.
    """
    given, precoders = as_channels(channels), as_floating(precoders, "precoders")
    counts = stream_counts(streams, given)
    if tuple(precoders.shape[-2:]) != (shape := (given.shape[-1], sum(counts))):
        raise ValueError(
            f"precoders must end in the shape {shape}, not {tuple(precoders.shape)}"
        )
    shapes = [tuple(given.shape[:-3]), tuple(precoders.shape[:-2])]
    common_batch(shapes, "channels and precoders")
    channels = in_double(given)
    precoders = convert_like(precoders, channels, complex_valued=True)
    return convert_like(
        links(channels, precoders, ownership(counts, channels)).bits, given
    )

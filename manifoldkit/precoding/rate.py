"""The downlink's weighted sum rate, as a criterion on the complex hypersphere."""

from typing import Any, ClassVar

import attrs
import numpy as np

from manifoldkit._support.batching import batch_of, batched
from manifoldkit._support.linalg import (
    identity_like,
    inverse,
)
from manifoldkit.arrays import (
    Array,
    Tree,
    adjoint,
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
from manifoldkit.precoding.design import design_precoders
from manifoldkit.precoding.links import links, ownership

# Tight, as the uplink's steps gain far more than the downlink's.
_TIGHT = 3e-8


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
        # A batch of one gives bad data a status, which is for `faults` to report.
        channels = in_double(self.channels)[None, ...]
        design = design_precoders(
            channels,
            self.streams,
            manifold.alpha,
            self.weights,
            tolerance=_TIGHT,
            n_jobs=1,
        )
        x = convert_like(design.precoders[0, ...], self.channels)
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

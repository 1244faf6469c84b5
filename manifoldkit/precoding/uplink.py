"""The weighted sum rate of the dual uplink, which is well conditioned at any SNR."""

import attrs

from manifoldkit.arrays import Array, adjoint, namespace, ratio, real_inner, scale
from manifoldkit.criteria.base import Criterion, Evaluation, batched
from manifoldkit.linalg import cholesky, diagonal, eigh, identity_like, inverse
from manifoldkit.manifolds.base import Manifold
from manifoldkit.precoding.streams import Streams, stack_rows


@attrs.frozen(eq=False)
class UplinkRate(Criterion):
    """−Σₖ wₖ ln det Eₖₖ, where E = (I + GᴴG)⁻¹ and Gₖ = CₖᴴTₖ."""

    channels: Array = batched(core_ndim=3)
    weights: Array = batched(core_ndim=1)
    streams: Streams

    def evaluate(self, x: Array) -> Evaluation:
        xp, stacked = namespace(x), stack_rows(self.channels)
        arrivals = adjoint(stacked) @ self.streams.scatter(x)
        errors = inverse(identity_like(x) + adjoint(arrivals) @ arrivals)
        own = errors * self.streams.together
        value = -2 * xp.vecdot(self.weights, xp.log(diagonal(cholesky(own))))
        prices = inverse(own) * (2 * self.weights[..., None])
        gradient = stacked @ (arrivals @ errors @ prices @ errors)
        return Evaluation(value, self.streams.gather(gradient))

    def gradient_scale(self, x: Array, value: Array) -> Array:
        total = namespace(x).sum(self.weights, axis=-1)
        return 2 * total * value / (total + value) + 1e-12

    def start(self, manifold: Manifold, maximize: bool) -> Array:
        xp = namespace(self.channels)
        modes = xp.flip(eigh(self.channels @ adjoint(self.channels))[1], axis=-1)
        x = self.streams.join(modes[..., : max(self.streams.counts)])
        return manifold.nearest_point(x * self.weights[..., None, :] ** 0.5)

    def precoders(self, x: Array) -> Array:
        arrivals = adjoint(stack_rows(self.channels)) @ self.streams.scatter(x)
        errors = inverse(identity_like(x) + adjoint(arrivals) @ arrivals)
        roots = cholesky(inverse(errors * self.streams.together))
        v = arrivals @ errors @ roots * self.weights[..., None, :] ** 0.5
        size = real_inner(v, v) ** 0.5
        return scale(ratio(1 + 0 * size, size), v)

"""From channels to precoders, receive filters and rates."""

import math
from typing import Any

import attrs
import numpy as np

from manifoldkit.arrays import (
    Array,
    adjoint,
    as_floating,
    convert_like,
    namespace,
    to_numpy,
)
from manifoldkit.linalg import identity_like, inverse, log_determinant
from manifoldkit.manifolds import ComplexHypersphere
from manifoldkit.precoding.streams import Streams
from manifoldkit.precoding.uplink import UplinkRate
from manifoldkit.solver import maximize
from manifoldkit.stopping import GradientTolerance
from manifoldkit.validators import check_count, check_number


@attrs.frozen(eq=False)
class Design:
    """The transceivers of each problem of a batch. A failed problem holds NaN.

    Attributes:
        precoders: Shape `(*batch, transmit, all streams)`, user after user.
        receive_filters: Shape `(*batch, receive, all streams)`, in the same order.
        rates: Shape `(*batch, users)`, in bit/s/Hz.
        iterations: The solver's steps.
        status: A `Status`, or for a batch a NumPy array of them.
        converged: Whether the gradient test holds.
    """

    precoders: Array
    receive_filters: Array
    rates: Array
    iterations: Array
    status: Any
    converged: Array


@np.errstate(all="ignore")
def design_precoders(
    channels: Any,
    streams: Any,
    power: Any,
    weights: Any = None,
    *,
    n_jobs: int | None = None,
) -> Design:
    """Maximise the weighted sum rate of channels `(..., users, receive, transmit)`."""
    channels = as_floating(channels, "channels")
    if channels.ndim < 3:
        raise ValueError("channels must have the axes (..., users, receive, transmit)")
    xp, (users, receive, _) = namespace(channels), channels.shape[-3:]
    counts = (streams,) * users if np.ndim(streams) == 0 else tuple(streams)
    for count in counts:
        check_count("streams", count)
    weights = (
        np.ones(users) if weights is None else to_numpy(as_floating(weights, "weights"))
    )
    if len(counts) != users or weights.shape != (users,):
        raise ValueError(f"streams and weights need an entry for each of {users} users")
    if max(counts) > min(channels.shape[-2:]):
        raise ValueError("a user cannot have more streams than antennas")
    check_number("power", power)
    scaled = math.sqrt(power) * xp.astype(channels, xp.complex128)
    layout = Streams.like(counts, scaled)
    uplink = UplinkRate(scaled, convert_like(weights, scaled) @ layout.owned, layout)
    sphere = ComplexHypersphere(receive, sum(counts))
    best = maximize(uplink, sphere, stopping=GradientTolerance(1e-3), n_jobs=n_jobs)
    v = uplink.precoders(best.x)
    received = scaled @ v[..., None, :, :]
    leak = received * (1 - layout.owned[:, None, :])
    own = scaled @ layout.split(v)
    z = inverse(identity_like(leak.mT) + leak @ adjoint(leak)) @ own
    gains = identity_like(z) + adjoint(own) @ z
    arrays = (
        math.sqrt(power) * v,
        layout.join(z @ inverse(gains)),
        log_determinant(gains) / math.log(2),
    )
    return Design(
        *convert_like(arrays, channels), best.iterations, best.status, best.converged
    )

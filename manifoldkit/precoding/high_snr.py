"""One user's receive filter under block diagonalisation, as a criterion.

User k has the channel Cₖ and a filter Tₖ with orthonormal columns. With Gₖ = CₖᴴTₖ, its
rate at high SNR is a constant plus ln det(GᴴG) − ln det(G₋ₖᴴG₋ₖ).
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from manifoldkit._support.batching import common_batch
from manifoldkit._support.linalg import identity_like, isolated, orthonormal_basis
from manifoldkit._support.validators import check_count
from manifoldkit.arrays import (
    Array,
    adjoint,
    as_floating,
    convert_like,
    epsilon,
    is_complex,
    namespace,
)
from manifoldkit.precoding.arguments import as_channels, normalized, user_weights


class FilterTerms(NamedTuple):
    """The arguments of `WeightedLogDeterminants`, whose best x gives the filter.

    Attributes:
        matrices: One for each user, along axis −3. The user's own is the numerator.
        weights: The sum of all weights for the user itself, and −wₖ for the others.
        basis: The filter is `basis @ x`. It is the identity unless the user has more
            antennas than the base station.
    """

    matrices: Array
    weights: tuple[float, ...]
    basis: Array


class FilterQuotient(NamedTuple):
    """The arguments of `maximize_quotient`; the filter is `basis @ x`."""

    A: Array
    B: Array
    beta: float
    basis: Array


@np.errstate(all="ignore")
def filter_terms(
    channels: Any, filters: Sequence[Any], user: int = 0, weights: Any = None
) -> FilterTerms:
    """Return the weighted sum rate at high SNR, as a function of one user's filter.

    Args:
        channels: Shape `(..., users, receive, transmit)`.
        filters: A list of each user's filter, of shape `(..., receive, its streams)`.
            That of `user` is ignored, and may be None.
        user: Whose filter is sought.
        weights: One for each user; by default all 1.
    """
    channels = as_channels(channels)
    users, receive, transmit = channels.shape[-3:]
    check_count("user", user, least=0)
    if user >= users:
        raise ValueError(f"user must be below {users}, the number of users")
    if (weights := user_weights(weights, users)).ndim > 1:
        raise ValueError("weights must be one list, shared by the whole batch")
    channels, others = _seen_channels(channels, filters, user)
    if sum(seen.shape[-1] for seen in others.values()) >= transmit:
        raise ValueError(
            f"the other users' streams take up all {transmit} transmit antennas"
        )
    xp, own = namespace(channels), channels[..., user, :, :]
    basis = orthonormal_basis(own) if receive > transmit else identity_like(own.mT)
    own = adjoint(basis) @ own
    matrices = [
        _clear_of(own, [seen for j, seen in others.items() if j != k])
        for k in range(users)
    ]
    signed = -weights
    signed[user] = weights.sum()
    stack = xp.stack(xp.broadcast_arrays(*matrices), axis=-3)
    return FilterTerms(stack, tuple(signed.tolist()), basis)


def filter_quotient(
    channels: Any, other_filter: Any, user: int = 0, weights: Any = None
) -> FilterQuotient:
    """Return A, B and β for one of two users, given the other's filter T₂.

    For the first user, A = C₁C₁ᴴ, B = C₁(I − G₂G₂⁺)C₁ᴴ and β = 1 + w₁/w₂. The other
    arguments are those of `filter_terms`.
    """
    if (users := as_channels(channels).shape[-3]) != 2:
        raise ValueError(f"a quotient needs 2 users, not {users}; use filter_terms")
    matrices, signed, basis = filter_terms(channels, [other_filter] * 2, user, weights)
    if signed[1 - user] == 0:
        raise ValueError("a quotient needs the other user's weight to be above 0")
    A, B = matrices[..., 1 - user, :, :], matrices[..., user, :, :]
    return FilterQuotient(A, B, -signed[user] / signed[1 - user], basis)


def _seen_channels(
    channels: Array, filters: Sequence[Any], user: int
) -> tuple[Array, dict[int, Array]]:
    """Return the channels and, in the same dtype, each other user's Gₖ."""
    users, receive = channels.shape[-3:-1]
    if not isinstance(filters, list | tuple) or len(filters) != users:
        raise ValueError(
            f"filters must be a list with an entry for each of {users} users"
        )
    given = {k: as_floating(t, "a filter") for k, t in enumerate(filters) if k != user}
    for t in given.values():
        if t.ndim < 2 or t.shape[-2] != receive or not 0 < t.shape[-1] <= receive:
            raise ValueError(
                f"a filter must have the shape (..., {receive}, streams), with at most "
                f"{receive} streams, not {tuple(t.shape)}"
            )
    shapes = [tuple(t.shape[:-2]) for t in given.values()]
    common_batch([tuple(channels.shape[:-3]), *shapes], "channels and filters")
    complex_valued = any(map(is_complex, [channels, *given.values()]))
    channels = convert_like(channels, channels, complex_valued)
    return channels, {
        k: adjoint(channels[..., k, :, :]) @ convert_like(t, channels, complex_valued)
        for k, t in given.items()
    }


def _clear_of(channel: Array, others: list[Array]) -> Array:
    """Return C(I − GG⁺)Cᴴ, where G holds the columns of `others`."""
    if others:
        xp = namespace(channel)
        batch = common_batch([tuple(g.shape[:-2]) for g in others], "filters")
        columns = [
            xp.broadcast_to(normalized(g), (*batch, *g.shape[-2:])) for g in others
        ]
        taken = _range(xp.concat(columns, axis=-1))
        channel = channel - channel @ taken @ adjoint(taken)
    return channel @ adjoint(channel)


def _range(columns: Array) -> Array:
    """Return an orthonormal basis of the span, and zeros for dependent columns."""
    xp = namespace(columns)
    basis, gains = isolated(
        lambda g: tuple(xp.linalg.svd(g, full_matrices=False))[:2], columns
    )
    lacking = gains <= 4 * columns.shape[-2] * epsilon(gains)
    return xp.where(lacking[..., None, :], xp.zeros_like(basis), basis)

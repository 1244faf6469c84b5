"""Choosing greedily which users get streams, and in which directions."""

import math
from typing import NamedTuple

from manifoldkit._support.linalg import eigh
from manifoldkit.arrays import (
    Array,
    adjoint,
    namespace,
    real_inner,
)
from manifoldkit.precoding.arguments import normalized

# The score of a user with nothing to gain, who still ranks above one with no stream left.
_WORTHLESS = -1e300


class Schedule(NamedTuple):
    """Streams in the order of their choice, for a flat batch.

    Attributes:
        users: Each stream's user, of shape `(batch, streams)`.
        turns: How many streams that user had before.
        modes: That user's next eigenmode, of shape `(batch, streams, receive)`.
        filters: The best direction that is left to it by the earlier streams.
    """

    users: Array
    turns: Array
    modes: Array
    filters: Array


def schedule(
    channels: Array, weights: Array, counts: tuple[int, ...], bold: Array
) -> Schedule:
    """Hand out streams, each in the part of the channels that the earlier ones leave.

    Each goes to the user who adds most to the weighted rate, until all have their
    `counts` or the transmit antennas are used up.

    Args:
        channels: Shape `(batch, users, receive, transmit)`, at unit power and noise.
        weights: Shape `(batch, users)`.
        counts: The most streams for each user.
        bold: The problems that get an alternative schedule. It begins with the
            runner-up, as the first choice is blind to interference and often wrong.
    """
    xp, device = namespace(channels), channels.device
    total, receive = min(sum(counts), channels.shape[-1]), channels.shape[-2]
    limits = xp.asarray(counts, device=device)
    everyone = xp.arange(len(counts), device=device)
    given = xp.zeros(weights.shape, dtype=xp.int64, device=device)
    rest, grams = channels, channels @ adjoint(channels)
    spectra, modes = (xp.flip(part, axis=-1) for part in eigh(grams))
    ranks = xp.arange(receive, device=device)
    # Earlier streams lose to a newcomer what it loses to them, less what their filters
    # can dodge. The bold schedule counts none of that.
    caution = 0.5 * xp.astype(~bold, weights.dtype)[:, None]
    chosen, served = [], xp.zeros_like(weights[:, :1])
    for step in range(total):
        # A Frobenius norm stands in for the largest eigenvalue.
        unused = xp.where(ranks >= given[..., None], spectra, 0.0)
        alone = xp.log1p(xp.vecdot(unused, unused) ** 0.5 / total)
        left = xp.log1p(real_inner(grams, grams) ** 0.5 / total)
        scores = weights * left - caution * served / max(step, 1) * (alone - left)
        scores = xp.where(weights * left > 0, scores, _WORTHLESS)
        scores = xp.where(given < limits, scores, -math.inf)
        if step == 0:
            best = everyone == xp.argmax(scores, axis=-1, keepdims=True)
            scores = xp.where(best & bold[:, None], -math.inf, scores)
        user = xp.argmax(scores, axis=-1)
        direction = eigh(pick(grams, user))[1][..., -1]
        chosen.append((user, pick(given, user), direction))
        if step < total - 1:
            given = given + xp.astype(everyone == user[:, None], xp.int64)
            served = served + pick(weights, user)[:, None]
            rest = _without(rest, xp.conj(direction)[:, None, :] @ pick(rest, user))
            grams = rest @ adjoint(rest)
    users, turns, filters = (xp.stack(p, axis=1) for p in zip(*chosen, strict=True))
    modes = xp.reshape(modes.mT, (channels.shape[0], -1, receive))
    return Schedule(users, turns, pick(modes, users * receive + turns), filters)


def pick(array: Array, users: Array) -> Array:
    """Return each problem's entries at `users`, of shape `(batch,)` or `(batch, n)`."""
    xp, (count, size, *core) = namespace(array), array.shape
    firsts = xp.arange(0, count * size, size, device=array.device)
    rows = xp.reshape(firsts[:, None] + xp.reshape(users, (count, -1)), (-1,))
    picked = xp.take(xp.reshape(array, (count * size, *core)), rows, axis=0)
    return xp.reshape(picked, (*users.shape, *core))


def _without(channels: Array, row: Array) -> Array:
    """Remove from each row of the channels its part along `row`."""
    xp, row = namespace(row), normalized(row)
    rows = xp.reshape(channels, (channels.shape[0], -1, channels.shape[-1]))
    return xp.reshape(rows - xp.vecdot(row, rows)[..., None] * row, channels.shape)

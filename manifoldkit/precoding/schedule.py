"""Choosing greedily which users get streams, and in which directions."""

from typing import NamedTuple

from manifoldkit.arrays import (
    Array,
    adjoint,
    filled,
    namespace,
    ratio,
    real_inner,
    scale,
    select,
)
from manifoldkit.linalg import eigh


class Schedule(NamedTuple):
    """Streams in the order of their choice, for a flat batch.

    Attributes:
        users: Each stream's user, of shape `(batch, streams)`.
        turns: How many streams that user had before.
        filters: Unit receive filters `(batch, streams, receive)`, or zeros for a stream
            that can carry nothing.
    """

    users: Array
    turns: Array
    filters: Array


def schedule(
    channels: Array, weights: Array, counts: tuple[int, ...], skip_best: bool = False
) -> Schedule:
    """Hand out streams, each in the part of the channels that the earlier ones leave.

    The user with the largest weighted rate there gets its strongest eigenmode. That
    ends when all have their `counts`, or the transmit antennas are used up.

    Args:
        channels: Shape `(batch, users, receive, transmit)`, at unit power and noise.
        weights: Shape `(batch, users)`.
        counts: The most streams for each user.
        skip_best: Give the first stream to the runner-up. The first choice is made
            blind to interference, so it is the likeliest mistake.
    """
    xp, device = namespace(channels), channels.device
    total = min(sum(counts), channels.shape[-1])
    limits = xp.asarray(counts, device=device)
    everyone = xp.arange(len(counts), device=device)
    given = xp.zeros(weights.shape, dtype=xp.int64, device=device)
    rest, chosen = channels, []
    for step in range(total):
        grams = rest @ adjoint(rest)
        # The Frobenius norm stands in for each user's largest eigenvalue.
        gains = real_inner(grams, grams) ** 0.5
        scores = xp.where(given < limits, weights * xp.log1p(gains / total), -1.0)
        if skip_best and step == 0:
            best = xp.argmax(scores, axis=-1)
            scores = xp.where(everyone == best[:, None], -1.0, scores)
        user = xp.argmax(scores, axis=-1)
        mode = eigh(pick(grams, user))[1][..., -1]
        mode = select(pick(scores, user) > 0, mode, xp.zeros_like(mode))
        chosen.append((user, pick(given, user), mode))
        given = given + xp.astype(everyone == user[:, None], xp.int64)
        if step < total - 1:
            rest = _without(rest, xp.conj(mode)[:, None, :] @ pick(rest, user))
    return Schedule(*(xp.stack(parts, axis=1) for parts in zip(*chosen, strict=True)))


def pick(array: Array, users: Array) -> Array:
    """Return each problem's entries at `users`, of shape `(batch,)` or `(batch, n)`."""
    xp, (count, size, *core) = namespace(array), array.shape
    firsts = xp.arange(0, count * size, size, device=array.device)
    rows = xp.reshape(firsts[:, None] + xp.reshape(users, (count, -1)), (-1,))
    picked = xp.take(xp.reshape(array, (count * size, *core)), rows, axis=0)
    return xp.reshape(picked, (*users.shape, *core))


def _without(channels: Array, row: Array) -> Array:
    """Remove from each row of the channels its part along `row`."""
    xp, size = namespace(row), real_inner(row, row) ** 0.5
    row = scale(ratio(filled(size, 1), size), row)
    rows = xp.reshape(channels, (channels.shape[0], -1, channels.shape[-1]))
    return xp.reshape(rows - xp.vecdot(row, rows)[..., None] * row, channels.shape)

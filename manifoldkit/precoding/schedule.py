"""Choosing who gets streams in a crowded cell, by a beam search."""

import math
from typing import NamedTuple

from manifoldkit._support.linalg import diagonal
from manifoldkit.arrays import (
    Array,
    adjoint,
    any_true,
    namespace,
    select,
    tree_map,
)
from manifoldkit.precoding.user_blocks import (
    TINY,
    by_user,
    flat,
    pick,
    product,
    reshaped,
    squares,
    stacked,
)

# Of the rate that a new stream takes from the others, users with further antennas
# regain about this share by turning away.
_REGAINED = 0.5
# A search ends after so many streams that did not raise the rate.
_PATIENCE = 2


class _Beam(NamedTuple):
    """Partial schedules, along the axes (problems, schedules).

    Attributes:
        given: How many streams each user has.
        slots: Each stream's place among all the users' seats.
        directions: Each stream's row of X.
        weights: Each stream's.
        errors: The diagonal of E = (XΓXᴴ + δI)⁻¹.
        leaks: ΓXᴴE.
        factor: L, with LLᴴ = ΓXᴴEXΓ: the part of Γ that the streams have taken.
        left: Each user's block of Γ − LLᴴ.
    """

    given: Array
    slots: Array
    directions: Array
    weights: Array
    errors: Array
    leaks: Array
    factor: Array
    left: Array


def schedules(
    channels: Array, weights: Array, seats: Array, width: int, count: int
) -> list[Array]:
    """Return the `count` best schedules that a beam of `width` finds, as starts.

    Streams are added one by one, each in the direction that the earlier ones leave best,
    and a schedule is scored by its water-filled rate under MMSE reception.

    Args:
        channels: Shape `(problems, users, receive, transmit)`, at unit power and noise.
        weights: Shape `(problems, users)`.
        seats: Shape `(problems, users, streams)`: 1 for a stream that may be used.
        width: How many partial schedules are kept.
        count: At most `width`.
    """
    xp, (problems, users, receive, transmit) = namespace(channels), channels.shape
    streams, rows, device = seats.shape[-1], stacked(channels), channels.device
    none = weights[:, None, :0]
    beam = _Beam(
        0 * weights[:, None, :],
        none,
        channels[:, None, :0, :, 0],
        none,
        none,
        rows[:, None, :, :0],
        rows[:, None, :, :0],
        (channels @ adjoint(channels))[:, None, ...],
    )
    limits = xp.sum(seats, axis=-1)[:, None, :]
    everyone = xp.arange(users, dtype=weights.dtype, device=device)
    places = xp.arange(users * streams, dtype=weights.dtype, device=device)
    best = xp.full((problems, count), -math.inf, dtype=weights.dtype, device=device)
    shape = problems, count, users * streams, receive
    starts = xp.zeros(shape, dtype=rows.dtype, device=device)
    idle = xp.zeros_like(best[:, :1])
    for _ in range(transmit):
        directions, gains, leaks, errors, powers, scores = _extend(
            beam, weights, transmit
        )
        scores = xp.where(beam.given < limits, scores, -math.inf)
        chosen = _best_distinct(scores, beam.given, everyone, width)
        offers = tree_map(
            lambda a: reshaped(a, (problems, a.shape[1] * users, *a.shape[3:])),
            (directions, gains, leaks, errors, powers, scores),
        )
        direction, gain, leak, errors, powers, scores = tree_map(
            lambda a, chosen=chosen: pick(a, chosen), offers
        )
        user = chosen % users
        beam = tree_map(lambda a, chosen=chosen: pick(a, chosen // users), beam)
        number = xp.astype(user, weights.dtype)[..., None]
        slot = number * streams + pick(beam.given, user[..., None])
        beam = beam._replace(
            given=beam.given + xp.astype(everyone == number, weights.dtype),
            slots=xp.concat([beam.slots, slot], axis=-1),
            directions=xp.concat([beam.directions, direction], axis=-2),
            weights=xp.concat([beam.weights, pick(weights, user)[..., None]], axis=-1),
            errors=errors,
        )

        better = (scores[:, :count] > best) & (idle < _PATIENCE)
        seated = xp.where(
            places[:, None] == beam.slots[:, :count, None, :],
            xp.sqrt(powers[:, :count, None, :]),
            0.0,
        )
        x = xp.astype(seated, rows.dtype) @ beam.directions[:, :count, ...]
        starts, best = select(better, (x, scores[:, :count]), (starts, best))
        idle = xp.where(better[:, :1], 0.0, idle + 1)
        if beam.slots.shape[-1] == transmit or not any_true(idle < _PATIENCE):
            break
        beam = _take_out(beam, channels, user, gain[..., None, None], leak)
    return [by_user(starts[:, i, ...], users) for i in range(count)]


def _extend(beam: _Beam, weights: Array, loading: float) -> tuple[Array, ...]:
    """Try one more stream for each user of each schedule.

    Return its direction, its gain q, its row of the leaks, all streams' errors and
    powers, and the rate.
    """
    xp, users = namespace(weights), weights.shape[-1]
    directions = _strongest(beam.left)
    gains = (
        diagonal(product(product(directions, beam.left), adjoint(directions))) + loading
    )
    leaks = product(directions, by_user(beam.leaks, users))
    before, losses = beam.errors[..., None, :], squares(leaks.mT) / gains
    errors = xp.concat([before + losses, 1 / gains], axis=-1)
    own = xp.broadcast_to(weights[:, None, :, None], gains.shape)
    others = xp.broadcast_to(beam.weights[..., None, :], losses.shape)
    shares = xp.concat([others, own], axis=-1)
    sinrs = xp.maximum(1 / errors - loading, TINY)
    if directions.shape[-1] > 1:
        spared = xp.maximum(1 / before - loading, TINY) + 0 * losses
        spared = xp.concat([spared, sinrs[..., -1:]], axis=-1)
        sinrs = sinrs * (spared / sinrs) ** _REGAINED
    # One pass of water-filling: a stream that it leaves dry makes a poor schedule anyway.
    floors, ones = 1 / sinrs, xp.ones_like(sinrs[:1, :1, :1, :])
    level = (1 + xp.vecdot(floors, ones)) / (xp.vecdot(shares, ones) + TINY)
    powers = xp.maximum(level[..., None] * shares - floors, TINY)
    powers = powers / xp.vecdot(powers, ones)[..., None]
    rates = xp.vecdot(shares, xp.log1p(powers * sinrs))
    return directions, gains[..., 0], leaks, errors, powers, rates


def _strongest(blocks: Array) -> Array:
    """Return nearly the leading eigenvector of each block, conjugated, as a row."""
    xp, size = namespace(blocks), blocks.shape[-1]
    if size == 1:
        return xp.ones_like(blocks)
    # A fixed vector of unrelated phases, which no array's response is orthogonal to.
    turns = xp.arange(size, dtype=xp.float64, device=blocks.device) ** 2
    probe = xp.exp(1j * xp.astype(turns, blocks.dtype))[None, :]
    power = (
        blocks * (1 / (xp.sum(abs(diagonal(blocks)), axis=-1) + TINY))[..., None, None]
    )
    for _ in range(3):
        power = power @ power
    row = probe @ power + TINY * probe
    return row * (squares(row) ** -0.5)[..., None]


def _best_distinct(scores: Array, given: Array, everyone: Array, width: int) -> Array:
    """Return the places of the best offers that differ in who gets how many streams."""
    xp = namespace(scores)
    tags = xp.sin(everyone**2 + 1)
    marks = flat(xp.vecdot(given, tags)[..., None] + tags)
    order = xp.argsort(-flat(scores), axis=-1, stable=True)
    order = order[:, : min(4 * width, order.shape[-1])]
    marks, scores = pick(marks, order), pick(flat(scores), order)
    same = abs(marks[:, :, None] - marks[:, None, :]) < 1e-9
    rank = xp.arange(order.shape[-1], device=order.device)
    unfit = xp.any(same & (rank < rank[:, None]), axis=-1) | (scores == -math.inf)
    front = xp.argsort(xp.astype(unfit, xp.int64), axis=-1, stable=True)
    front = front[:, : min(width, front.shape[-1])]
    # Where too few are left, the best stands in.
    return xp.where(pick(unfit, front), order[:, :1], pick(order, front))


def _take_out(
    beam: _Beam, channels: Array, user: Array, gain: Array, leak: Array
) -> _Beam:
    """Remove from the channels what each schedule's newest stream has taken."""
    xp, users = namespace(channels), channels.shape[1]
    direction = beam.directions[..., -1:, :]
    sent = product(direction, pick(channels, user))[..., 0, :]
    own = pick(by_user(beam.factor, users), user[..., None])[:, :, 0, ...]
    column = (xp.conj(sent) @ stacked(channels).mT)[..., None]
    column = column - beam.factor @ adjoint(product(direction, own))
    new, blocks = column / gain, by_user(column / gain**0.5, users)
    return beam._replace(
        leaks=xp.concat([beam.leaks - new * leak, new], axis=-1),
        factor=xp.concat([beam.factor, stacked(blocks)], axis=-1),
        left=beam.left - blocks * adjoint(blocks),
    )

"""The greatest weighted sum rate: which starts are tried, and on which users."""

import math
from typing import NamedTuple

from manifoldkit._support.batching import sliced
from manifoldkit._support.linalg import diagonal
from manifoldkit._support.seeds import start_generator
from manifoldkit.arrays import (
    Array,
    all_true,
    any_true,
    convert_like,
    namespace,
    real_inner,
    rows_where,
    select,
    take,
)
from manifoldkit.manifolds.manifold import gaussian
from manifoldkit.precoding.ascent import climb, keep_better, replaced, thin_out
from manifoldkit.precoding.cell import Cell
from manifoldkit.precoding.effort import Effort
from manifoldkit.precoding.schedule import schedules
from manifoldkit.precoding.uplink import UplinkRate, live
from manifoldkit.precoding.user_blocks import (
    TINY,
    at_unit_power,
    flat,
    own_blocks,
    pick,
    squares,
)
from manifoldkit.precoding.water_filling import eigenmode_start
from manifoldkit.result import Status
from manifoldkit.solver.outcomes import Outcome

# Water-filling gives a mode with an SNR above 15 dB this share of the greatest power.
_STRONG = 0.97
# The spread of the logarithms of the factors by which a further start changes noises.
_SHAKE = 0.5
# The streams for each transmit antenna above which a cell is full.
_FULL = 0.7


class Starts(NamedTuple):
    """Where a search begins.

    Attributes:
        earlier: The uplink of an earlier design, 0 for a problem without one, or None.
        number: How many starts the user asked for; all but the first are random.
        seed: That of the random ones, which are the same for all problems.
        streams: How many the users may have in all.
    """

    earlier: Array
    number: int
    seed: int
    streams: int


def shortlist_length(users: int, streams: int, transmit: int) -> int:
    """Return how many users a solve covers: one for each antenna, and some in reserve."""
    return min(users, transmit + math.ceil(transmit / streams))


def best_sum_rate(cell: Cell, starts: Starts, effort: Effort) -> Outcome:
    """Return the best local maximum that the starts lead to, for a cell without a band."""
    if starts.earlier is None:
        found = _from_nothing(cell, starts, effort)
    elif all_true(known := real_inner(starts.earlier, starts.earlier, 4) > 0):
        found = _from_earlier(cell, starts, effort)
    else:
        found = _from_nothing(cell, starts, effort)
        if any_true(known):
            warm = _from_earlier(*take((cell, starts, effort), rows_where(known)))
            found = replaced(found, known, warm)
    for stream in range(1, starts.number):
        found = _challenge(found, cell, _random_start(cell, starts, stream), effort)
    return found


def _from_nothing(cell: Cell, starts: Starts, effort: Effort) -> Outcome:
    *_, receive, transmit = cell.channels.shape
    if starts.streams <= transmit:
        return _serve(cell, None, effort)
    if receive == 1:
        return _serve(cell, _scheduled(cell, _width(cell), 1)[0], effort)
    # A schedule's score only guesses at what users gain by turning their streams.
    found = _serve(cell, _eigenmodes(cell), effort)
    xp = namespace(found.value)
    # At low SNR water-filling leaves antennas to spare, and no hard choice.
    full = xp.count_nonzero(flat(live(found.x.x)), axis=-1) > int(_FULL * transmit)
    if not any_true(full):
        return found
    rows = rows_where(full)
    best, (cell, effort) = found.take(rows), take((cell, effort), rows)
    for x in _scheduled(cell, _width(cell), 2):
        best = _challenge(best, cell, x, effort, _differs(best, x))
    return replaced(found, full, best)


def _from_earlier(cell: Cell, starts: Starts, effort: Effort) -> Outcome:
    """Go on from the earlier choice of streams, unless a fresh start is better at once."""
    x = starts.earlier
    # A cell with a shortlist has no Gram matrix of all its users.
    if starts.streams > cell.channels.shape[-1] or cell.gram is None:
        fresh = _scheduled(cell, 2, 1)[0]
        x = select(_value(cell, x) >= _value(cell, fresh), x, fresh)
        return _serve(cell, x, effort, speculate=False)
    found, xp = _serve(cell, x, effort, speculate=False), namespace(x)
    on = live(found.x.x)
    if all_true(on | (cell.seats == 0)):
        return found
    # Water-filling overrates the harm of a strong stream, which the others would null.
    # So one that was switched off might stay off for good.
    fresh = _eigenmodes(cell)
    levels = squares(fresh) / (cell.weights[..., None] + TINY)
    missing = (levels > _STRONG * xp.max(levels, axis=(-2, -1), keepdims=True)) & ~on
    if not any_true(wanted := xp.any(flat(missing), axis=-1)):
        return found
    rows = rows_where(wanted)
    best, (cell, fresh, effort) = found.take(rows), take((cell, fresh, effort), rows)
    if starts.streams > _FULL * cell.channels.shape[-1]:
        fresh = _scheduled(cell, 2, 1)[0]
    best = _challenge(best, cell, fresh, effort, _value(cell, fresh) > best.value)
    return replaced(found, wanted, best)


def _value(cell: Cell, x: Array) -> Array:
    _, uplink, x = _seat(cell, x)
    return uplink.receive(x).value


def _serve(
    cell: Cell, x: Array, effort: Effort, rival: Array = None, speculate: bool = True
) -> Outcome:
    users, uplink, x = _seat(cell, x)

    def retry(rows: Array, x: Array, rival: Array) -> Outcome:
        return climb(sliced(uplink, rows), x, take(effort, rows), rival)

    found = climb(uplink, x, effort, rival)
    found = thin_out(found, retry, effort.tolerance, speculate)
    return found._replace(x=found.x._replace(users=users))


def _seat(cell: Cell, x: Array) -> tuple[Array, UplinkRate, Array]:
    """Return the shortlist for the start `x`, its uplink, and its part of `x`.

    None stands for the eigenmodes.
    """
    xp, (*_, count, streams), users = namespace(cell.seats), cell.seats.shape, None
    length = shortlist_length(count, streams, cell.channels.shape[-1])
    if length < count:
        x = _eigenmodes(cell) if x is None else x

        strength = xp.sum(diagonal(cell.own_grams()), axis=-1) * cell.gains() ** 2
        reserve = -1 / (1 + cell.weights * xp.log1p(strength))
        rank = xp.where(xp.any(live(x), axis=-1), real_inner(x, x), reserve)
        users = xp.argsort(-rank, axis=-1, stable=True)[..., :length]
        x = pick(x, users)
    cell = cell.only(users)
    uplink, seats = cell.uplink(cell.gains()), cell.seats[..., None]
    if x is None:
        own = own_blocks(uplink.gram, count)
        return (
            users,
            uplink,
            eigenmode_start(own, uplink.weights[..., None] * cell.seats),
        )
    x = x * seats
    if not all_true(usable := real_inner(x, x, 4) > 0):
        x = select(usable, x, xp.ones_like(x) * seats)
    return users, uplink, at_unit_power(x)


def _challenge(
    found: Outcome, cell: Cell, x: Array, effort: Effort, wanted: Array = True
) -> Outcome:
    """Return the better of `found` and of what the start `x` leads to, where wanted."""
    tried = (found.status == int(Status.CONVERGED)) & wanted
    if not any_true(tried):
        return found
    trial = _serve(*take((cell, x, effort, found.value), rows_where(tried)))
    return keep_better(found, tried, trial, effort.tolerance**2)[0]


def _differs(found: Outcome, x: Array) -> Array:
    """Tell where `x` gives some user another number of streams than `found` does."""
    xp = namespace(x)
    old, new = (xp.count_nonzero(live(y), axis=-1) for y in (found.x.x, x))
    listed = new if found.x.users is None else pick(new, found.x.users)
    unlisted = xp.sum(flat(new), axis=-1) != xp.sum(flat(listed), axis=-1)
    return xp.any(flat(old != listed), axis=-1) | unlisted


def _eigenmodes(cell: Cell) -> Array:
    own = cell.own_grams() * cell.gains()[..., None, None] ** 2
    return eigenmode_start(own, cell.weights[..., None] * cell.seats)


def _width(cell: Cell) -> int:
    """Return the beam's width: a wrong choice costs most where there are few streams."""
    return min(8, max(2, 128 // math.prod(cell.channels.shape[-2:])))


def _scheduled(cell: Cell, width: int, count: int) -> list[Array]:
    channels = cell.channels * cell.gains()[..., None, None]
    channels, weights, seats = (
        a[:, 0, ...] for a in (channels, cell.weights, cell.seats)
    )
    return [x[:, None, ...] for x in schedules(channels, weights, seats, width, count)]


def _random_start(cell: Cell, starts: Starts, stream: int) -> Array:
    """Return the schedule for noises that are shaken, or else random streams."""
    *_, users, receive, transmit = cell.channels.shape
    if starts.streams > transmit and (receive == 1 or stream % 2):
        shake = start_generator(starts.seed, stream).lognormal(0, _SHAKE, users)
        shaken = cell._replace(noise=cell.noise * convert_like(shake, cell.noise))
        return _scheduled(shaken, _width(cell), 1)[0]
    x = random_streams(cell, starts.seed, stream)
    return x * cell.weights[..., None, None] ** 0.5


def random_streams(cell: Cell, seed: int, stream: int) -> Array:
    """Return streams of random directions, whose powers differ widely."""
    rng, shape = start_generator(seed, stream), cell.seats.shape[-2:]
    x = gaussian(rng, (*shape, cell.channels.shape[-2]), complex_valued=True)
    return convert_like(x * rng.lognormal(0, 2, (*shape, 1)), cell.channels)

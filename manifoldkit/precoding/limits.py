"""Designs within limits on each antenna, in rounds of solving and pricing.

For any prices, the best design within the priced budget bounds the rate from above, and
scaled to the limits it is feasible. The rounds end once the two nearly agree. They also
follow the noise that power causes through the channel's error, where that can vary.
"""

from collections.abc import Callable
from typing import NamedTuple

from manifoldkit._support.linalg import diagonal
from manifoldkit.arrays import (
    Array,
    Tree,
    all_true,
    any_true,
    namespace,
    rows_where,
    scale,
    select,
    take,
)
from manifoldkit.precoding.arguments import MAX_SNR
from manifoldkit.precoding.ascent import climb
from manifoldkit.precoding.cell import Cell
from manifoldkit.precoding.downlink import Transceivers, beams, transceivers
from manifoldkit.precoding.effort import Effort
from manifoldkit.precoding.estimation_error import Spending, misjudged
from manifoldkit.precoding.fairness import MARGIN
from manifoldkit.precoding.limited_rate import LimitedRate
from manifoldkit.precoding.prices import Market
from manifoldkit.precoding.uplink import Solution, UplinkRate
from manifoldkit.precoding.user_blocks import (
    TINY,
    flat,
    reshaped,
    squares,
    stacked,
    total,
)
from manifoldkit.result import Status
from manifoldkit.solver.outcomes import Outcome, join

# Solves the uplink again after a change of prices, given the earlier solution.
Resolve = Callable[[Cell, UplinkRate, Solution, Effort], Outcome]

# Problems whose prices have not settled by then get Newton's method. That costs the cube
# of the antennas, so it waits one more round for each antenna that a stream has.
_QUICK_ROUNDS = 5
# With multipliers it is only approximate, and waits longer.
_FAIR_ROUNDS = 10
# After so many more, the best prices so far stay, and the budget shrinks until the
# floors hold within the limits.
_PATIENT_ROUNDS = 25
_LAST_ROUNDS = 10
# Slow prices forget their past this often: Newton's steps differ from those of the loads,
# and both shift with the multipliers and the estimation error.
_FRESH_ROUNDS = 4
# The least price, relative to the highest, unless that would raise the SNR past its limit.
_CHEAPEST = 1e-6


class _Bargaining(NamedTuple):
    """What is kept of each problem from round to round.

    Attributes:
        found: The last optimum, with the iterations of all rounds.
        first: The optimum without limits.
        spending: The power on which the noise of estimation depends, if any.
        thrift: The factor by which the budget has shrunk.
        place: The problem's position in the chunk.
        best: The least gap so far, with its prices' logarithms, solution and spending.
    """

    cell: Cell
    effort: Effort
    market: Market
    found: Outcome
    first: Array
    spending: Array
    thrift: Array
    place: Array
    best: Tree = None


def within_limits(
    cell: Cell,
    found: Outcome,
    resolve: Resolve,
    effort: Effort,
    loss: float,
    enough: Array = None,
) -> Outcome:
    """Return `Transceivers` within the share `loss` of the best that keep all limits.

    `found` is the optimum without them. Any design with the rates `enough` will do.
    """
    xp, x = namespace(cell.noise), found.x.x
    logs = xp.zeros_like(xp.real(cell.channels[:, 0, 0, 0, :]))
    limits = 1 + logs if cell.limits is None else cell.limits[:, 0, :]
    snrs = diagonal(cell.own_grams()) * cell.gains()[..., None] ** 2
    cheapest = xp.maximum(xp.max(flat(snrs), axis=-1) / MAX_SNR / 10, _CHEAPEST)
    market = Market(limits, logs, xp.log(cheapest), 1 + logs[:, 0])
    quick = _QUICK_ROUNDS + min(logs.shape[-1] // found.x.errors.shape[-1], 30)
    quick += 0 if found.x.multipliers is None else _FAIR_ROUNDS
    patient, place = quick + _PATIENT_ROUNDS, xp.arange(x.shape[0], device=x.device)
    bare = cell._replace(back=None, gram=None)
    spending = None if cell.error is None else Spending.even(cell)
    state = _Bargaining(bare, effort, market, found, x, spending, 1 + logs[:, 0], place)
    gains, share, proposal, finished = cell.gains(), state.thrift, None, []
    for turn in range(patient + _LAST_ROUNDS + 1):
        if turn:
            cell, gains, share, found, proposal = _solved(state, resolve, turn - quick)
        precoders = cell.back @ beams(cell, gains, found.x)[0]
        loads = squares(precoders)
        summed = xp.sum(loads, axis=1)
        excess = xp.maximum(
            xp.max(summed / state.market.limits, axis=-1), total(summed)
        )
        cost, gap, used, spending = 1.0, 0.0, None, state.spending
        if cell.error is not None:
            loads = scale(1 / (excess + TINY), loads)
            used = xp.sum(loads, axis=-1)
            # The first optimum has not yet paid for the noise that it causes.
            gap = misjudged(gains, cell.gains(used), share) + float(not turn)
            cost = xp.vecdot(state.market.prices(), summed)
            state = state._replace(spending=state.spending.towards(loads))
        gap = gap + share * abs(xp.log(excess / cost)) * _elasticity(found.x)
        going = (excess > 0) & (found.status == int(Status.CONVERGED))
        short = False
        if cell.floors is not None:
            design = _backed_off(state.cell, used, excess, precoders)
            short = ~design.reach(cell.floors * (1 + MARGIN / 10))
            if enough is not None:
                going = going & ~design.reach(take(enough, state.place))
        if turn >= patient:
            status = xp.where(going, int(Status.MAX_ITERATIONS), found.status)
            going = going & short & (turn < patient + _LAST_ROUNDS)
            state = state._replace(thrift=state.thrift * excess * (1 + 10 * loss))
        else:
            status, going = found.status, going & ((gap > loss) | short)
        if not all_true(going):
            ended = state.cell, used, excess, precoders, state.place
            last = found._replace(x=None, status=status)
            if any_true(going):
                ended, last = take(ended, rows := rows_where(~going)), last.take(rows)
            finished.append((ended[-1], last._replace(x=_backed_off(*ended[:-1]))))
            if not any_true(going):
                break
        if turn < patient:
            market = state.market
            if turn >= _QUICK_ROUNDS:
                now = gap, market.logs, found.x, spending
                best = state.best or now
                state = state._replace(best=select(gap < best[0], now, best))
            if turn >= quick and (turn - quick) % _FRESH_ROUNDS == 0:
                market = market._replace(past=None)
            state = state._replace(
                market=market.adjusted(summed, found.value, proposal)
            )
        state = state._replace(found=found._replace(history=None))
        if turn == patient - 1:
            _, logs, solution, spending = state.best
            state = state._replace(
                market=market._replace(logs=logs),
                found=state.found._replace(x=solution),
                spending=spending,
            )
        state = state if all_true(going) else take(state, rows_where(going))
    if len(finished) == 1:
        return finished[0][1]
    places, parts = zip(*finished, strict=True)
    return join(list(parts)).take(xp.argsort(xp.concat(places)))


def _solved(
    state: _Bargaining, resolve: Resolve, overdue: int
) -> tuple[Cell, Array, Array, Outcome, Array]:
    """Solve at the present prices, or with Newton's method from `overdue` = 0 on.

    Return the priced cell, its gains, the share of the budget's cost that is due to
    limits, the optimum, and Newton's next prices if they are wanted.
    """
    cell, effort, market, earlier, first, spending, thrift, *_ = state
    last, prices = earlier.x, market.prices()
    gains, share, surcharge = cell.gains(), thrift**0, 0 * thrift[:, None, None]
    if spending:
        gains, share, surcharge = spending.harm(cell, last.x, prices)
    prices = scale(share * thrift, prices)
    # Over a band, the error's surcharge shifts too much for Newton's exact answer to last.
    shifting = cell.error is not None and cell.error.shape[1] > 1
    newton = overdue >= 0 and cell.limits is not None and not shifting
    if newton and last.multipliers is None:
        # The rounds so far may have led astray, so they count only half.
        prices = prices + (share / total(market.limits))[:, None]
        rate = LimitedRate.of(cell, gains, cell.weights, prices, surcharge, share)
        found = climb(rate, last.x if overdue else first, effort)
        tolls = rate.best_tolls(found.x.x)
        priced = cell.with_gram(rate.prices(tolls))
    else:
        priced = cell.with_gram(prices[:, None, :] + surcharge)
        found = resolve(priced, priced.uplink(gains), last, effort)
        if newton:
            now = found.x
            rate = LimitedRate.of(cell, gains, now.weights, prices, surcharge, share)
            free = now.multipliers.free * now.weights
            tolls = rate.newton_step(now.x, rate.tolls, free)[0]
    proposal = tolls[:, :-1] + tolls[:, -1:] if newton else None
    found = found._replace(iterations=earlier.iterations + found.iterations)
    return priced, gains, share, found, proposal


def _backed_off(
    cell: Cell, used: Array, excess: Array, precoders: Array
) -> Transceivers:
    precoders = scale((excess + TINY) ** -0.5, precoders)
    return transceivers(cell.gains(used), precoders, stacked(cell.channels) @ precoders)


def _elasticity(solution: Solution) -> Array:
    """Return the most by which the rate's logarithm follows that of the power."""
    xp, weights = namespace(solution.x), solution.weights[..., None]
    errors = reshaped(diagonal(solution.errors), solution.x.shape[:-1])
    return total(weights * (errors - 1)) / total(weights * xp.log(errors))

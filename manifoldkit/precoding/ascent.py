"""From a start to a local maximum of the uplink's rate, and on to better choices."""

from collections.abc import Callable

from manifoldkit._support.batching import sliced
from manifoldkit._support.linalg import diagonal
from manifoldkit.arrays import (
    Array,
    any_true,
    filled,
    namespace,
    put,
    rows_where,
    select,
    take,
    to_numpy,
)
from manifoldkit.precoding.effort import Effort
from manifoldkit.precoding.uplink import Solution, UplinkRate, live
from manifoldkit.precoding.user_blocks import (
    at_unit_power,
    flat,
    reshaped,
    total,
)
from manifoldkit.precoding.water_filling import SURER, fill
from manifoldkit.result import Status
from manifoldkit.solver.outcomes import Outcome, best_of, join

# Once a stream is off, the others turn into the room that it leaves. So switching it off
# is tried if that would repay this share of its loss even without turning, …
_REPAID = 0.4
# … or this share with single antennas, which can only change their powers, …
_REPAID_UNTURNED = 0.8
# … and might gain this share of the rate.
_WORTH_A_TRIAL = 3e-3
# The streams that are tried side by side, which takes hardly longer than one.
_TRIALS = 2
# A gain below this share of the value may be rounding, whatever the tolerance.
_ROUNDING = 1e-10


def climb(uplink: UplinkRate, x: Array, effort: Effort, rival: Array = None) -> Outcome:
    """Return the local maximum from `x`: water-filling starts, and the solver finishes.

    A run ends early where it will plainly not reach the value `rival`.
    """
    found = fill(uplink, x, uplink.receive(x), effort.tolerance, rival)
    going = found.status == int(Status.MAX_ITERATIONS)
    if effort.settings:
        going = going | effort.overrules
        end = _finish(uplink, found.x.x, effort, rival, ~going)
        return end._replace(status=select(going, end.status, found.status))
    if not any_true(going):
        return found
    rows = rows_where(going)
    x, effort, rival = take((found.x.x, effort, rival), rows)
    return put(found, going, _finish(sliced(uplink, rows), x, effort, rival))


def _finish(
    uplink: UplinkRate, x: Array, effort: Effort, rival: Array, done: Array = None
) -> Outcome:
    end = effort.solve(uplink, x, done, rival)
    heard = uplink.receive(end.x)
    end = end._replace(x=Solution.at(x := end.x, heard))
    # The solver cannot see a stream that is off and should be on.
    off = namespace(x).any(flat(~live(x) & (uplink.seats > 0)), axis=-1)
    if not any_true(doubtful := off & (end.status == int(Status.CONVERGED))):
        return end
    check = fill(uplink, x, heard, 2 * effort.tolerance, rounds=1)
    rises = check.value > end.value * (1 + SURER * effort.tolerance**2 + _ROUNDING)
    if not any_true(missed := doubtful & rises):
        return end
    rows = rows_where(missed)
    again = climb(sliced(uplink, rows), *take((check.x.x, effort), rows))
    return replaced(end, missed, again)


def thin_out(
    found: Outcome,
    retry: Callable[[Array, Array, Array], Outcome],
    tolerance: float,
    speculate: bool = True,
    needy: Array = None,
) -> Outcome:
    """Switch off streams one by one, for as long as that raises the value.

    A stream that is on is nulled by the others, and so stays on even at a net loss.
    `retry(rows, x, rival)` climbs from `x` for the problems at `rows`.
    Users who are `needy` keep their last stream.
    """
    xp, hopeful = namespace(found.value), found.status == int(Status.CONVERGED)
    while True:
        gains, promising = _prospects(found, tolerance, speculate, needy)
        if not any_true(promising := promising & hopeful[:, None]):
            return found
        ranks = xp.argsort(
            xp.argsort(xp.where(promising, -gains, xp.inf), axis=-1), axis=-1
        )
        rows, streams = xp.nonzero(promising & (ranks < _TRIALS))
        x, rival = take((found.x.x, found.value), rows)
        places = xp.arange(gains.shape[-1], device=x.device)
        kept = reshaped(places != streams[:, None], (*x.shape[:-1], 1))
        trials = retry(rows, at_unit_power(xp.where(kept, x, xp.zeros_like(x))), rival)
        trial, hopeful = best_of(trials, to_numpy(rows), -1), xp.any(promising, axis=-1)
        found, hopeful = keep_better(found, hopeful, trial, tolerance**2)


def keep_better(
    old: Outcome, tried: Array, new: Outcome, margin: float
) -> tuple[Outcome, Array]:
    """Return the better outcomes, and where `new`, of the `tried` problems, clearly is."""
    before = take(old.value, rows_where(tried))
    wins = new.value > before + (margin + _ROUNDING) * abs(before)
    won = put(filled(tried, False), tried, wins)
    return replaced(old, won, new.take(rows_where(wins))), won


def replaced(old: Outcome, mask: Array, new: Outcome) -> Outcome:
    """Return `old` with `new` in place of the masked problems."""
    if not any_true(mask):
        return old
    xp, count = namespace(mask), mask.shape[0]
    places = count - 1 + xp.cumulative_sum(xp.astype(mask, xp.int64))
    rows = select(mask, places, xp.arange(count, device=mask.device))
    return join([old, new]).take(rows)


def _prospects(
    found: Outcome, tolerance: float, speculate: bool, needy: Array
) -> tuple[Array, Array]:
    """Return the sure gain of switching off each stream, and whether to try that.

    Both sides of the account leave out the price that the stream pays, and which at a
    stationary point it just earns.
    """
    xp, (x, errors, _, weights, *_) = namespace(found.value), found.x
    own, streams = diagonal(errors), x.shape[-2]
    owners = xp.arange(own.shape[-1], device=x.device) // streams
    weights = weights if streams == 1 else xp.repeat(weights, streams, axis=-1)
    rates = -weights * xp.log(own)
    surplus, rate = rates - weights * (1 - own), total(rates)[:, None]
    # Along the axes (s, j): the rate that stream s pays for to another user's stream j,
    # and the rate that j regains without it.
    paid = xp.where(
        owners == owners[:, None], 0.0, abs(errors) ** 2 / own[..., None, :]
    )
    regained = -xp.log1p(xp.maximum(paid / -own[..., None], 1e-15 - 1))
    excess = flat(xp.vecdot(regained - paid, weights[..., None, :]))
    # Two weak streams of like direction do better as one, which takes both powers. Of
    # the two, the weaker goes.
    merged = xp.max(2 * weights[..., None, :] * paid - surplus[..., None, :], axis=-1)
    merged, surplus = flat(merged - 1.01 * surplus), flat(surplus)
    net = xp.maximum(excess - surplus, merged)
    promising = net > SURER * tolerance**2 * rate
    if speculate:
        repaid = _REPAID if x.shape[-1] > 1 else _REPAID_UNTURNED
        promising = promising | (excess - repaid * surplus > _WORTH_A_TRIAL * rate)
    if needy is not None:
        rates = reshaped(rates, x.shape[:-1])
        last = rates > 0.99 * xp.sum(rates, axis=-1, keepdims=True)
        promising = promising & ~flat(last & needy[..., None])
    return net, promising

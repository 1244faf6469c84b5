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
)
from manifoldkit.precoding.effort import Effort
from manifoldkit.precoding.uplink import Solution, UplinkRate
from manifoldkit.precoding.user_blocks import (
    apply,
    at_unit_power,
    by_user,
    flat,
    reshaped,
    squares,
    total,
)
from manifoldkit.precoding.water_filling import SURER, fill
from manifoldkit.result import Status
from manifoldkit.solver.outcomes import Outcome, join

# Once a stream is off, the others turn into the room that it leaves. So switching it off
# is tried if that would repay this share of its loss even without turning, …
_REPAID = 0.5
# … and might gain this share of the rate.
_WORTH_A_TRIAL = 3e-3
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
        end = _finish(uplink, found.x.x, effort, ~going)
        return end._replace(status=select(going, end.status, found.status))
    if not any_true(going):
        return found
    rows = rows_where(going)
    return put(
        found, going, _finish(sliced(uplink, rows), *take((found.x.x, effort), rows))
    )


def _finish(
    uplink: UplinkRate, x: Array, effort: Effort, done: Array = None
) -> Outcome:
    end = effort.solve(uplink, x, done)
    heard = uplink.receive(end.x)
    # The solver cannot see a stream that is off and should be on.
    check = fill(uplink, end.x, heard, 2 * effort.tolerance, rounds=1)
    end = end._replace(x=Solution.at(end.x, heard))
    missed = check.value > end.value * (1 + SURER * effort.tolerance**2 + _ROUNDING)
    if not any_true(missed := missed & (end.status == int(Status.CONVERGED))):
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
        stream, promising = _weakest(found, tolerance, speculate, needy)
        if not any_true(hopeful := hopeful & promising):
            return found
        rows = rows_where(hopeful)
        x, stream = take((found.x.x, stream), rows)
        places = xp.arange(flat(x[..., 0]).shape[-1], device=x.device)
        kept = reshaped(places != stream[:, None], (*x.shape[:-1], 1))
        x = at_unit_power(xp.where(kept, x, xp.zeros_like(x)))
        trial = retry(rows, x, take(found.value, rows))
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


def _weakest(
    found: Outcome, tolerance: float, speculate: bool, needy: Array
) -> tuple[Array, Array]:
    """Return the stream that is best switched off, and whether that is worth a trial.

    Both sides of the account leave out the price that the stream pays, and which at a
    stationary point it just earns.
    """
    xp, (x, errors, whiteners, weights, *_) = namespace(found.value), found.x
    users, streams = x.shape[-3:-1]
    own = diagonal(errors)
    others = 1 - xp.eye(users, dtype=own.dtype, device=x.device)[..., None]
    # Along the axes (k, s): the rate that stream s pays for to another user k, and the
    # rate that k regains without it.
    paid = squares(by_user(apply(whiteners, errors), users).mT)
    paid = paid * flat(xp.broadcast_to(others, (users, users, streams)))
    regained = -xp.log1p(-xp.minimum(paid / own[..., None, :], 1 - 1e-15))
    excess = flat(weights[..., None, :] @ (regained - paid))
    own = reshaped(own, x.shape[:-1])
    rates = -weights[..., None] * xp.log(own)
    surplus = flat(rates - weights[..., None] * (1 - own))
    rate, net = total(rates)[:, None], excess - surplus
    promising = net > SURER * tolerance**2 * rate
    if speculate:
        promising = promising | (excess - _REPAID * surplus > _WORTH_A_TRIAL * rate)
    if needy is not None:
        last = rates > 0.99 * xp.sum(rates, axis=-1, keepdims=True)
        promising = promising & ~flat(last & needy[..., None])
    stream = xp.argmax(xp.where(promising, net, -xp.inf), axis=-1)
    return stream, xp.any(promising, axis=-1)

"""The design of a chunk for each objective, with its limits and minimum rates."""

from manifoldkit._support.batching import sliced
from manifoldkit.arrays import (
    Array,
    all_true,
    any_true,
    filled,
    namespace,
    put,
    real_inner,
    rows_where,
    scale,
    select,
    take,
    tree_map,
)
from manifoldkit.precoding.ascent import climb, keep_better, replaced, thin_out
from manifoldkit.precoding.cell import Cell
from manifoldkit.precoding.downlink import beams, transceivers
from manifoldkit.precoding.effort import Effort
from manifoldkit.precoding.fairness import MARGIN, balance, even_start
from manifoldkit.precoding.limits import Resolve, within_limits
from manifoldkit.precoding.selection import (
    Starts,
    best_sum_rate,
    random_streams,
)
from manifoldkit.precoding.uplink import Solution, UplinkRate
from manifoldkit.precoding.user_blocks import at_unit_power, flat, reshaped, total
from manifoldkit.result import Status
from manifoldkit.solver.outcomes import Outcome

# Scaling a design down to the antennas' limits may cost this multiple of the share of
# the rate that the tolerance leaves.
_BACK_OFF = 10
# The amplitude of an even start that is mixed into another, to switch all streams on.
_ADMIXED = 0.1


def best_designs(cell: Cell, fair: bool, starts: Starts, effort: Effort) -> Outcome:
    """Return the outcome for the least rate if `fair`, and else for the sum rate.

    Its points are `Transceivers`.
    """
    free = cell._replace(floors=None).serving(cell.weights)
    if fair:
        found = _balanced(free, True, starts, effort)
    else:
        found = _greatest_sum(free, starts, effort)
    if cell.floors is None or all_true(met := _meets_floors(found, cell)):
        return found
    starts = starts._replace(earlier=found.x.uplink())
    cell, starts, effort = take((cell, starts, effort), rows_where(~met))
    return replaced(found, ~met, _above_floors(cell, fair, starts, effort))


def _above_floors(cell: Cell, fair: bool, starts: Starts, effort: Effort) -> Outcome:
    """Find the greatest common share of the floors; if that is enough, optimise on.

    `starts.earlier` is the optimum without floors.
    """
    xp, floors, unbound = namespace(cell.floors), cell.floors, starts.earlier
    shares = scale(1 / xp.max(flat(floors), axis=-1), floors)
    needy = cell._replace(weights=shares, floors=None).serving(floors)
    ample = floors * (1 + 3 * MARGIN)
    safe = _balanced(needy, True, starts._replace(earlier=None), effort, ample)
    # Floors that can only just be met leave no choice. Otherwise this is the fallback.
    met, roomy = _meets_floors(safe, cell), safe.x.reach(ample)
    # Without a weight on any user who can be reached, there is nothing more to gain.
    wanted = total(cell.weights * real_inner(unbound, unbound)) > 0
    solved = safe.status == int(Status.CONVERGED)
    status = xp.where(solved & roomy & wanted, int(Status.MAX_ITERATIONS), safe.status)
    safe = safe._replace(status=xp.where(solved & ~met, int(Status.INFEASIBLE), status))
    if not any_true(roomy := roomy & wanted):
        return safe
    modest = safe.x.uplink()
    x = select(
        real_inner(unbound, unbound) > real_inner(modest, modest), unbound, modest
    )
    starts = starts._replace(earlier=x)
    cell, starts, effort = take((cell, starts, effort), rows_where(roomy))
    best = _balanced(cell.serving(cell.weights + cell.floors), fair, starts, effort)
    met = _meets_floors(best, cell)
    return replaced(safe, put(roomy, roomy, met), best.take(rows_where(met)))


def _meets_floors(found: Outcome, cell: Cell) -> Array:
    return found.x.reach((1 + MARGIN / 10) * cell.floors)


def _greatest_sum(cell: Cell, starts: Starts, effort: Effort) -> Outcome:
    if cell.weights.shape[1] == 1:
        found = best_sum_rate(cell, starts, effort)
        listed, served = found.x.users, cell.only(found.x.users)
    else:
        x, listed = _each_subcarrier(cell, starts, effort)
        served = cell.only(listed)
        found = climb(served.uplink(served.gains()), at_unit_power(x), effort)

    def resolve(_: Cell, uplink: UplinkRate, last: Solution, effort: Effort) -> Outcome:
        return climb(uplink, last.x, effort)

    found = _transmitted(
        served, found, resolve, effort, _BACK_OFF * effort.tolerance**2
    )
    if listed is None:
        return found
    return found._replace(x=found.x.among(listed, cell.weights.shape[-1]))


def _each_subcarrier(cell: Cell, starts: Starts, effort: Effort) -> tuple[Array, Array]:
    """Return the optima and shortlists of a band's subcarriers, at equal power."""
    count, band, _ = cell.weights.shape
    apart = cell._replace(noise=band * cell.noise, limits=None), starts
    cell, starts = tree_map(lambda a: reshaped(a, (-1, 1, *a.shape[2:])), apart)
    index = namespace(effort.index).repeat(effort.index, band)
    best = best_sum_rate(cell, starts, effort._replace(settings={}, index=index)).x
    return tree_map(
        lambda a: reshaped(a, (count, band, *a.shape[2:])), (best.x, best.users)
    )


def _balanced(
    cell: Cell, fair: bool, starts: Starts, effort: Effort, enough: Array = None
) -> Outcome:
    loss = _BACK_OFF * effort.tolerance**2
    if cell.floors is None:
        cell = cell._replace(floors=0 * cell.weights)
    else:
        loss = min(loss, MARGIN / 4)
    cell, floors, seats = cell.only(None), cell.floors, cell.seats[..., None]
    uplink, needy = cell.uplink(cell.gains()), floors + cell.weights * float(fair) > 0

    def retry(rows: Array, x: Array, _: Array) -> Outcome:
        rate, part = sliced(uplink, rows), take(effort, rows)
        return balance(rate, take(floors, rows), fair, x, None, part)

    def solve(x: Array) -> Outcome:
        found = balance(uplink, floors, fair, at_unit_power(x * seats), None, effort)
        if floors.shape[1] > 1:
            return found
        return thin_out(found, retry, effort.tolerance, needy=needy)

    def resolve(
        cell: Cell, uplink: UplinkRate, last: Solution, effort: Effort
    ) -> Outcome:
        return balance(uplink, cell.floors, fair, last.x, last.multipliers, effort)

    x = even = even_start(uplink, uplink.weights + floors)
    if starts.earlier is not None:
        x = at_unit_power(starts.earlier) + _ADMIXED * even
    found, sizes = solve(x), real_inner(even, even)[..., None, None] ** 0.5
    for stream in range(1, starts.number):
        other = solve(random_streams(cell, starts.seed, stream) * sizes)
        everywhere = filled(needy[:, 0, 0], True)
        found = keep_better(found, everywhere, other, effort.tolerance**2)[0]
    return _transmitted(cell, found, resolve, effort, loss, enough)


def _transmitted(
    cell: Cell,
    found: Outcome,
    resolve: Resolve,
    effort: Effort,
    loss: float,
    enough: Array = None,
) -> Outcome:
    """Turn the uplink's optimum at the whole budget into designs within all limits."""
    if cell.limits is not None or (cell.error is not None and cell.error.shape[1] > 1):
        return within_limits(cell, found, resolve, effort, loss, enough)
    gains = cell.gains()
    mix, received = beams(cell, gains, found.x)
    return found._replace(x=transceivers(gains, mix, received, cell.back))

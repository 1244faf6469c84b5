"""Max-min fairness and minimum rates, by multipliers on the logarithms of the rates.

The uplink has the same rates as the downlink, so they are balanced there.
"""

import math
from typing import ClassVar, NamedTuple

import attrs

from manifoldkit._support.batching import batched, replace, sliced
from manifoldkit._support.linalg import diagonal
from manifoldkit.arrays import (
    Array,
    all_true,
    filled,
    namespace,
    put,
    rows_where,
    scale,
    take,
)
from manifoldkit.precoding.ascent import replaced
from manifoldkit.precoding.effort import Effort
from manifoldkit.precoding.uplink import Solution, UplinkRate
from manifoldkit.precoding.user_blocks import (
    TINY,
    at_unit_power,
    flat,
    leading_modes,
    own_blocks,
    total,
)
from manifoldkit.result import Status
from manifoldkit.solver.outcomes import Outcome

MOST_UPDATES = 30
# Minimum rates are raised by this share, so that they hold after all approximations.
MARGIN = 2e-4
# The multipliers' error shrinks about by this factor with each update. More would slow
# the solver, so it grows only for problems that are still there after a few updates.
_STIFFNESS = 10
# The most by which a multiplier falls in one update, as a user would starve below it.
_STEEPEST_FALL = 0.03
# A floor with a multiplier below this hardly binds.
_IDLE = 1e-3
# The least tolerance that rounding leaves the stiff solves.
_FINEST = 1e-7


class Multipliers(NamedTuple):
    """Those of the least rate, None for the sum rate; and those of the minimum rates."""

    least: Array
    floors: Array

    @property
    def free(self) -> Array:
        """1 for each user whose rate is not held by a demand, else 0."""
        idle = namespace(self.floors).astype(self.floors < _IDLE, self.floors.dtype)
        return idle if self.least is None else 0 * idle


@attrs.frozen(eq=False)
class FairRate(UplinkRate):
    """The augmented Lagrangian of the logarithm of the sum rate or of the least rate.

    The least rate becomes a soft minimum. A shortfall s = ρ ln(floor / rate) pays the
    slope s + √(1 + s²) times its multiplier, which never vanishes and grows mildly.

    Attributes:
        floors: The minimum rates, 0 for none.
        least: The multipliers of the soft minimum, with the sum 1; None for the sum rate.
        tolls: Those of the minimum rates.
        stiffness: ρ.
    """

    floors: Array = batched(core_ndim=2)
    least: Array = batched(core_ndim=2)
    tolls: Array = batched(core_ndim=2)
    stiffness: Array = batched(core_ndim=2)

    # The preconditioner knows nothing of the stiffness.
    curvature_memory: ClassVar[int] = 12

    def utility(self, rates: Array) -> tuple[Array, Array]:
        xp, rates = namespace(rates), rates + TINY
        value, least, tolls, penalty = self.multiplied(rates)
        slopes = scale(xp.exp(-value), self.weights) if least is None else least / rates
        return value - penalty, slopes + tolls / rates

    def multiplied(self, rates: Array) -> tuple[Array, Array, Array, Array]:
        """Return the objective, the two kinds of updated multipliers, and the penalty."""
        xp, rho, least = namespace(rates), self.stiffness, None
        if self.least is None:
            value = xp.log(total(self.weights * rates))
        else:
            pulls = xp.log(self.least) + rho * xp.log((self.weights + TINY) / rates)
            top = xp.max(flat(pulls), axis=-1)
            least = xp.exp(pulls - top[:, None, None])
            value = -(top + xp.log(total(least))) / rho[:, 0, 0]
            least = scale(1 / total(least), least)
        shortfall = xp.where(self.floors > 0, rho * xp.log(self.floors / rates), 0.0)
        angle = xp.asinh(shortfall)
        growth = xp.exp(angle)
        penalty = total(self.tolls * (shortfall * growth + angle) / (2 * rho))
        return value, least, self.tolls * growth, penalty

    def gradient_scale(self, x: Array, value: Array) -> Array:
        return 1 + total(self.tolls)


def balance(
    uplink: UplinkRate,
    floors: Array,
    fair: bool,
    x: Array,
    multipliers: Multipliers | None,
    effort: Effort,
) -> Outcome:
    """Maximise the least rate if `fair`, and else the sum rate, above the floors.

    The outcome's value is that objective, or 0 where a floor is missed.
    """
    xp, weights = namespace(x), uplink.weights
    reachable = _reachable(uplink)
    weights, floors = weights * reachable, floors * reachable
    if warm := multipliers is not None:
        least, tolls = multipliers
    else:
        least, tolls = (_even(weights) if fair else None), _even(floors)
    aims = floors * (1 + MARGIN)
    rate = FairRate(uplink.gram, weights, uplink.seats, aims, least, tolls, None)
    rates = uplink.receive(x).rates
    running, steps = filled(rates[:, 0, 0] > 0, True), 0
    found = Outcome(None, None, None, None, None)
    # The rates follow the gradient itself, where a sum rate follows its square.
    tight = max(effort.tolerance**2, _FINEST)
    for update in range(MOST_UPDATES):
        mean = total(rates * _even(weights if fair else floors))
        stiffness = _STIFFNESS * 2 ** min(max(update - 3, 0), 5)
        rate = replace(rate, stiffness=stiffness * (1 + mean[:, None, None]))
        tolerance = tight if warm else max(tight, 1e-2 * 0.1**update)
        end = effort.solve(rate, x, aim=tolerance)
        x, heard, steps = end.x, rate.receive(end.x), steps + end.iterations
        rates = heard.rates + TINY
        value, least, tolls, _ = rate.multiplied(rates)
        # What the multipliers say is left to gain, or was gained by missing a floor.
        gap = total(tolls * abs(xp.log(xp.where(floors > 0, rate.floors / rates, 1.0))))
        if fair:
            levels = xp.log(rates / (weights + TINY))
            value = xp.min(flat(xp.where(weights > 0, levels, math.inf)), axis=-1)
            gap = gap + total(least * levels) - value
        met = xp.all(flat(rates >= floors * (1 + MARGIN / 2)), axis=-1)
        solved = end.status == int(Status.CONVERGED)
        close = gap < 5 * tight + MARGIN * total(tolls) / 4
        settled = met & close & (tolerance == tight)
        status = xp.where(solved & ~settled, int(Status.MAX_ITERATIONS), end.status)
        solution = Solution.at(x, heard)._replace(multipliers=Multipliers(least, tolls))
        value = xp.where(met, xp.exp(value), 0.0)
        end = end._replace(x=solution, value=value, iterations=steps, status=status)
        found = replaced(found, running, end) if update else end
        if all_true(done := settled | ~solved):
            break
        if fair:
            least = xp.maximum(least, _STEEPEST_FALL * rate.least)
        tolls = xp.maximum(tolls, _STEEPEST_FALL * rate.tolls)
        rows, running = rows_where(~done), put(running, running, ~done)
        rate = sliced(replace(rate, least=least, tolls=tolls), rows)
        kept = x, rates, steps, weights, floors, effort
        x, rates, steps, weights, floors, effort = take(kept, rows)
    return found


def even_start(uplink: UplinkRate, demands: Array) -> Array:
    """Return eigenmodes with which all users who demand a rate arrive equally strong."""
    users, streams = uplink.seats.shape[-2:]
    gains, modes = leading_modes(own_blocks(uplink.gram, users), streams)
    wanted = _even(demands * _reachable(uplink))[..., None] * uplink.seats
    return at_unit_power(modes * ((wanted / gains[..., :1]) ** 0.5)[..., None])


def _reachable(uplink: UplinkRate) -> Array:
    """Return 1 for each user who has a channel and a stream, else 0."""
    xp, users = namespace(uplink.gram), uplink.weights.shape[-1]
    gains = xp.sum(diagonal(own_blocks(uplink.gram, users)), axis=-1)
    return xp.astype(gains > 0, gains.dtype) * uplink.seats[..., 0]


def _even(demands: Array) -> Array:
    """Return equal shares, with the sum 1, for those who demand anything."""
    shares = namespace(demands).sign(demands)
    return scale(1 / (total(shares) + TINY), shares)

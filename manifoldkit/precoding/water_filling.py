"""Water-filling with prices on interference, which finds most optima in a few rounds.

Each user fills its modes against the others' signals, and pays for the rate that its
own takes from them. That also switches streams on and off, which no gradient step does.
It is slow to turn a stream away from the others, and leaves that to the solver.
"""

import math

from manifoldkit._support.batching import sliced
from manifoldkit._support.linalg import diagonal, identity_like
from manifoldkit.arrays import (
    Array,
    Tree,
    adjoint,
    all_true,
    any_true,
    namespace,
    put,
    real_inner,
    rows_where,
    select,
    take,
)
from manifoldkit.precoding.uplink import (
    Reception,
    Solution,
    UplinkRate,
    crossed,
    whitened,
)
from manifoldkit.precoding.user_blocks import (
    TINY,
    at_unit_power,
    by_user,
    flat,
    leading_modes,
    own_blocks,
    product,
    reshaped,
    squares,
    total,
    whitener,
)
from manifoldkit.result import Status
from manifoldkit.solver.outcomes import Outcome

# A round's own estimate of what is left is close, while the gradient's can be several
# times too low. So it may pass at this multiple of the gradient's threshold.
SURER = 3
# Where water-filling needs more rounds, or gains less than this share of what the
# gradient promises, the solver is the faster.
ROUNDS, _BRISK = 10, 0.25
# Hardly a run gains more than this multiple of what it promises.
_HOPE = 8
# The least share by which the gains are taken to fall from round to round.
_SLOWEST = 0.1


def water_filled(gains: Array, weights: Array, costs: Array = 1.0) -> Array:
    """Return the powers p = (νw − 1/g)₊, with each problem's ν such that Σcp = 1."""
    xp, floors = namespace(gains), 1 / gains
    depths, widths = flat(costs * floors), flat(costs * weights)
    wet = xp.astype(widths > 0, gains.dtype)
    # Each level is lower than the last, so a mode that it leaves dry stays dry.
    while True:
        level = (1 + xp.vecdot(wet, depths)) / xp.vecdot(wet, widths)
        dry = wet * depths > level[:, None] * widths
        if not any_true(dry):
            break
        wet = xp.where(dry, 0.0, wet)
    level = reshaped(level, (-1,) + (1,) * (gains.ndim - 1))
    return xp.maximum(level * weights - floors, 0.0)


def eigenmode_start(own_grams: Array, stream_weights: Array) -> Array:
    """Return the optimum as it would be without interference."""
    gains, modes = leading_modes(own_grams, stream_weights.shape[-1])
    return modes * namespace(gains).sqrt(water_filled(gains, stream_weights))[..., None]


def fill(
    uplink: UplinkRate,
    x: Array,
    heard: Reception,
    tolerance: float,
    rival: Array = None,
    rounds: int = ROUNDS,
    last_gain: Array = None,
) -> Outcome:
    """Take rounds from `x` for as long as they raise the value, and do so briskly.

    A problem has converged where neither a round nor the gradient promises a gain. It
    is stopped where it will plainly not reach the value `rival`.
    """
    xp, (proposal, surplus, promise) = namespace(x), _respond(uplink, x, heard)
    gain = total(surplus) - heard.value
    left, moving = gain / SURER, None
    if last_gain is not None:
        # Gains that fall slowly add up.
        left = left / xp.maximum(1 - gain / last_gain, _SLOWEST)
    if promise is not None:
        # The solver's test, which at high SNR is strict enough not to stop at a saddle.
        left = xp.maximum(left, promise * (1 + heard.value / math.prod(x.shape[1:-1])))
        if 1 < rounds < ROUNDS:
            moving = gain > _BRISK * promise
    unsettled = ~(left <= tolerance**2 * heard.value)
    status = xp.astype(unsettled, xp.int64) * int(Status.MAX_ITERATIONS)
    moving = unsettled if moving is None else moving & unsettled
    if rival is not None:
        hopeless = heard.value + _HOPE * left < rival
        status = xp.where(hopeless, int(Status.STOPPED), status)
        moving = moving & ~hopeless
    here = Outcome(Solution.at(x, heard), heard.value, None, 0 * status, status)
    if not (rounds and any_true(moving)):
        return here

    uplink, (proposal, rival, gain) = _among(moving, uplink, (proposal, rival, gain))
    tried, before = uplink.receive(proposal), heard.value[moving]
    if not all_true(rises := tried.value > before):
        # Users with like channels all rush into the same room, so one goes alone.
        failed = put(moving, moving, ~rises)
        rate, bold = _among(~rises, uplink, proposal)
        lone = _alone(
            bold, *take((x, surplus, heard.weights * heard.rates), rows_where(failed))
        )
        proposal, tried = put((proposal, tried), ~rises, (lone, rate.receive(lone)))
        if not any_true(rises := tried.value > before):
            return here
        moving, state = put(moving, moving, rises), (proposal, tried, rival, gain)
        uplink, (proposal, tried, rival, gain) = _among(rises, uplink, state)
    there = fill(uplink, proposal, tried, tolerance, rival, rounds - 1, gain)
    return there if all_true(moving) else put(here, moving, there)


def _among(mask: Array, uplink: UplinkRate, state: Tree) -> tuple[UplinkRate, Tree]:
    if all_true(mask):
        return uplink, state
    rows = rows_where(mask)
    return sliced(uplink, rows), take(state, rows)


def _alone(proposal: Array, x: Array, surplus: Array, earned: Array) -> Array:
    """Return `x` with the proposal of just the user who expects most from it."""
    xp = namespace(x)
    best = xp.argmax(xp.sum(surplus, axis=-1) - earned, axis=-1, keepdims=True)
    chosen = xp.arange(x.shape[-3], device=x.device) == best
    return at_unit_power(select(chosen, proposal, x))


def _respond(
    uplink: UplinkRate, x: Array, heard: Reception
) -> tuple[Array, Array, Array]:
    """Return each user's best response, its streams' worth, and the gradient's promise.

    User k maximises wₖ ln det(I + xQₖxᴴ) − tr(xΠₖxᴴ), where Qₖ is its gain against the
    others and Πₖ its price: that of power, μ, plus the others' loss.
    """
    xp, (*_, users, streams, receive) = namespace(x), x.shape
    beams, weights = heard.errors @ heard.arrivals, heard.weights[..., None]
    errors, leaks = (by_user(m.mT, users) for m in whitened(heard, beams))
    pull = crossed(errors, leaks)
    power_price = real_inner(x, pull, 4)

    mine = product(heard.whiteners, own_blocks(beams, users))
    mine = product(adjoint(mine), mine)
    taken = crossed(by_user(heard.arrivals.mT, users), by_user(beams.mT, users))
    gains = own_blocks(heard.gram, users) - taken + mine
    prices = crossed(leaks, leaks) - weights[..., None] * mine
    root = whitener(
        prices + power_price[:, None, None, None, None] * identity_like(mine)
    )
    gains, modes = leading_modes(
        product(product(root, gains), adjoint(root)), streams, root
    )
    powers = water_filled(gains, weights * uplink.seats, squares(modes))

    paid = 1 - diagonal(own_blocks(heard.errors, users))
    surplus = weights * (xp.log1p(powers * gains) + paid) - powers
    promise = None
    if receive > 1:
        # A price overstates the cost of turning a stream, which the others follow.
        turn = pull - power_price[:, None, None, None, None] * x
        promise = real_inner(turn, turn, 4) / (power_price + TINY)
    return modes * xp.sqrt(powers)[..., None], surplus, promise

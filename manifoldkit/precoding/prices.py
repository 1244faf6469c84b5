"""Prices on the antennas' power, and how they follow the loads."""

from typing import NamedTuple

from manifoldkit._support.linalg import diagonal, identity_like, inverse
from manifoldkit.arrays import Array, any_true, matvec, namespace, scale, select
from manifoldkit.precoding.user_blocks import TINY

# An antenna's load falls with the square of its price, or more slowly in a fuller cell.
_EXPONENT = 0.6
# The past rounds from which Anderson's method extrapolates.
_MEMORY = 5
# The greatest change of a price's logarithm in one round.
_STRIDE = 1.5
# The load of an antenna without a channel, whose price must still follow the others.
_IDLE = 1e-60
# A rise of the bound by this share doubles the caution, which then slowly wanes.
_OVERSHOOT, _RECOVERY = 3e-3, 1.1
# A rise of the bound by less than this share may be the inner solves' error.
_JITTER = 1e-4


class Market(NamedTuple):
    """The prices of a flat batch, along the axes (problems, antennas).

    Attributes:
        limits: Each antenna's share of the budget.
        logs: The logarithms of the prices, up to a constant.
        cheapest: That of the least price allowed, relative to the highest.
        caution: 1 plus the factor by which overshooting has shortened the stride.
        past: The logs of the last few rounds and their plain updates, along a further
            axis, and the last bound; None at first.
    """

    limits: Array
    logs: Array
    cheapest: Array
    caution: Array
    past: tuple[Array, Array, Array] | None = None

    def prices(self) -> Array:
        """Return the prices at which all loads within the limits cost at most 1."""
        xp = namespace(self.logs)
        prices = xp.exp(self.logs)
        least = xp.min(prices, axis=-1, keepdims=True)
        return prices / (xp.vecdot(prices - least, self.limits)[:, None] + least)

    def adjusted(self, loads: Array, bound: Array, proposal: Array = None) -> "Market":
        """Return the next prices, by Anderson's extrapolation of the loads or a `proposal`.

        `bound` is the optimum at the present prices. Where it rose, they go half back.
        """
        xp, logs = namespace(loads), self.logs
        loads = xp.maximum(loads, _IDLE)
        granted = _granted(loads * xp.exp(logs / _EXPONENT), self.limits)
        stakes = xp.exp(logs) * xp.maximum(loads, granted)
        stakes = stakes / xp.sum(stakes, axis=-1, keepdims=True)

        def centred(step: Array) -> Array:
            return step - xp.vecdot(stakes, step)[:, None]

        if proposal is None:
            update = _EXPONENT * xp.log(loads / granted)
        else:
            update = centred(xp.log(proposal) - logs)
        step = update = centred(_bounded(update))
        past = [logs[..., None], update[..., None]]
        caution = xp.maximum(self.caution / _RECOVERY, 1.0)
        if self.past:
            old_logs, old_updates, old_bound = self.past
            changes = update[..., None] - old_updates
            blend = _least_squares(changes, update, stakes)
            step = update - matvec(logs[..., None] - old_logs + changes, blend)
            downhill = xp.vecdot(stakes * update, step) > 0
            step = select(downhill, _bounded(step), update)
            rose = bound > old_bound * (1 + _JITTER)
            step = select(rose, (old_logs[..., 0] - logs) / 2, step)
            wild = bound > old_bound * (1 + _OVERSHOOT)
            caution = xp.where(wild, 2 * self.caution, caution)
            kept = min(_MEMORY - 1, old_logs.shape[-1])
            pairs = zip(past, self.past, strict=False)
            past = [xp.concat([new, old[..., :kept]], axis=-1) for new, old in pairs]
        longest = xp.max(abs(step), axis=-1) * (self.caution - 1) / _STRIDE
        logs = logs + scale(1 / xp.maximum(longest, 1.0), step)
        logs = xp.maximum(logs, (xp.max(logs, axis=-1) + self.cheapest)[:, None])
        return self._replace(logs=logs, caution=caution, past=(past[0], past[1], bound))


def _bounded(step: Array) -> Array:
    xp = namespace(step)
    return xp.minimum(xp.maximum(step, -_STRIDE), _STRIDE)


def _least_squares(columns: Array, target: Array, weights: Array) -> Array:
    weighted = (weights[..., None] * columns).mT
    normal = weighted @ columns
    ridge = (1e-6 * diagonal(normal) + TINY)[..., None] * identity_like(normal)
    return matvec(inverse(normal + ridge), matvec(weighted, target))


def _granted(wishes: Array, limits: Array) -> Array:
    """Share out the budget in proportion to the wishes, with none above its limit."""
    xp = namespace(wishes)
    full = xp.sum(limits, axis=-1, keepdims=True) + 0 * limits < 1 + 1e-9
    while True:
        left = 1 - xp.sum(xp.where(full, limits, 0.0), axis=-1)
        asked = xp.sum(xp.where(full, 0.0, wishes), axis=-1)
        shares = scale(left / (asked + TINY), wishes)
        if not any_true(over := (shares > limits) & ~full):
            return xp.where(full, limits, xp.maximum(shares, TINY))
        full = full | over

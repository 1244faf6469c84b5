"""The uplink's rate under antenna limits, as a criterion of its own.

In a full cell, prices on the antennas can flip streams on and off without ever settling.
Turning the order round cures that: the rate is convex in the prices, and the greatest of
its minima is the optimum within the limits.
"""

import attrs

from manifoldkit._support.batching import batched
from manifoldkit._support.linalg import identity_like, inverse
from manifoldkit.arrays import Array, adjoint, any_true, matvec, namespace, scale
from manifoldkit.precoding.cell import Cell
from manifoldkit.precoding.uplink import Reception, UplinkRate, whitened
from manifoldkit.precoding.user_blocks import apply, by_user, product, squares, stacked

_MOST_STEPS = 40
# A barrier keeps the prices above 0, and costs this share of the power.
_BARRIER = 2e-5
# Newton's method ends after a step that promises less than this share of the power.
_ENOUGH = 1e-7
# The share of the cost that one step may move between the limits.
_REACH = 0.5


@attrs.frozen(eq=False)
class LimitedRate(UplinkRate):
    """The least weighted sum rate over the prices of the limits; `gram` is not used.

    Attributes:
        rows: The rows of all users' channels, at unit noise.
        budgets: The limit of each antenna and, last, that of their sum.
        tolls: A guess at the price of each limit. The minimum has the same total cost.
        surcharge: A fixed price of each subcarrier's power.
    """

    rows: Array = batched(core_ndim=3)
    budgets: Array = batched(core_ndim=1)
    tolls: Array = batched(core_ndim=1)
    surcharge: Array = batched(core_ndim=2)

    @classmethod
    def of(
        cls,
        cell: Cell,
        gains: Array,
        weights: Array,
        prices: Array,
        surcharge: Array,
        cost: Array,
    ) -> "LimitedRate":
        """Return a cell's criterion, given a guess at the prices up to a factor."""
        xp, limits = namespace(gains), cell.limits[:, 0, :]
        budgets = xp.concat([limits, xp.ones_like(limits[:, :1])], axis=-1)
        common = 0.9 * xp.min(prices, axis=-1, keepdims=True)
        tolls = xp.concat([prices - common, common], axis=-1)
        tolls = scale(cost / xp.vecdot(tolls, budgets), tolls)
        rows = stacked(cell.channels) * cell.for_rows(gains)[..., None]
        return cls(None, weights, cell.seats, rows, budgets, tolls, surcharge)

    def receive(self, x: Array) -> Reception:
        return self._priced(x, self.best_tolls(x))[0]

    def prices(self, tolls: Array) -> Array:
        """Return the price of each antenna's power on each subcarrier."""
        return (tolls[:, :-1] + tolls[:, -1:])[:, None, :] + self.surcharge

    def best_tolls(self, x: Array) -> Array:
        """Return the minimum for `x`."""
        tolls = self.tolls
        for _ in range(_MOST_STEPS):
            tolls, promised = self.newton_step(x, tolls, self.weights)
            if not any_true(promised > _ENOUGH):
                break
        return tolls

    def newton_step(self, x: Array, tolls: Array, free: Array) -> tuple[Array, Array]:
        """Return better tolls of the same cost, and the share of the power that they save.

        `free` are the weights of the users whose rates follow the prices, and are not
        held by a demand. The unknowns are the tolls' relative changes.
        """
        xp, (loads, curvature) = namespace(x), self._derivatives(x, tolls, free)
        spent, shares = tolls * loads, tolls * self.budgets
        slope, cost = (xp.sum(a, axis=-1, keepdims=True) for a in (spent, shares))
        barrier = _BARRIER / tolls.shape[-1] * slope
        spare = shares * (slope * (1 + _BARRIER) / cost) - spent
        # With the spare power as its curvature, an idle limit's toll falls at once.
        damping = xp.maximum(spare, barrier)[..., None] * identity_like(curvature)
        solver = inverse(tolls[..., None] * curvature * tolls[:, None, :] + damping)
        step, shift = matvec(solver, barrier - spare), matvec(solver, shares)
        step = step - scale(xp.vecdot(shares, step) / xp.vecdot(shares, shift), shift)
        moved = xp.vecdot(shares / cost, abs(step))
        change = xp.maximum(scale(_REACH / xp.maximum(moved, _REACH), step), -0.95)
        tolls = tolls * (1 + change) * (cost / xp.vecdot(shares, 1 + change)[:, None])
        return tolls, xp.vecdot((barrier - spare) / slope, step)

    def _priced(self, x: Array, tolls: Array) -> tuple[Reception, Array]:
        cheapened = self.rows / self.prices(tolls)[..., None, :]
        uplink = UplinkRate(cheapened @ adjoint(self.rows), self.weights, self.seats)
        return uplink.receive(x), cheapened

    def _derivatives(self, x: Array, tolls: Array, free: Array) -> tuple[Array, Array]:
        """Return the load on each limit, which is minus the slope, and the Hessian."""
        xp, (heard, cheapened) = namespace(x), self._priced(x, tolls)
        arrivals = apply(x, cheapened)
        filters = heard.errors @ arrivals
        beams = whitened(heard, filters)[1]
        both = adjoint(beams) @ beams
        noise = identity_like(both) / self.prices(tolls)[..., None]
        hessian = 2 * xp.real((noise - adjoint(arrivals) @ filters) * xp.conj(both))
        own = product(heard.whiteners, by_user(filters, x.shape[-3]))
        own = own * free[..., None, None] ** 0.25
        pairs = stacked(stacked(xp.conj(own)[..., None, :] * own[..., None, :, :]))
        hessian = hessian + xp.real(adjoint(pairs) @ pairs)
        hessian, loads = xp.sum(hessian, axis=1), xp.sum(squares(beams.mT), axis=1)
        return _with_sum(loads), _with_sum(_with_sum(hessian).mT)


def _with_sum(array: Array) -> Array:
    xp = namespace(array)
    return xp.concat([array, xp.sum(array, axis=-1, keepdims=True)], axis=-1)

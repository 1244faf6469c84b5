"""The noise that power causes through the channel's error, where that power can vary."""

from typing import NamedTuple

from manifoldkit.arrays import Array, namespace, real_inner, scale
from manifoldkit.precoding.cell import Cell
from manifoldkit.precoding.user_blocks import TINY, total


class Spending(NamedTuple):
    """The power that the noise is reckoned with.

    Attributes:
        loads: Each antenna's on each subcarrier.
        miss: By how much more each subcarrier took in the last round.
        pace: The share of that by which its loads followed.
    """

    loads: Array
    miss: Array
    pace: Array

    @classmethod
    def even(cls, cell: Cell) -> "Spending":
        """Return the whole budget, spread evenly."""
        xp, (_, band, *_, transmit) = namespace(cell.noise), cell.channels.shape
        loads = xp.ones_like(xp.real(cell.channels[..., 0, 0, :])) / (band * transmit)
        none = 0 * loads[..., 0]
        return cls(loads, none, none + 0.5)

    def towards(self, loads: Array) -> "Spending":
        """Go part of the way, as more power brings more noise and so would overshoot."""
        xp, change = namespace(loads), loads - self.loads
        miss = xp.sum(change, axis=-1)
        secant = self.pace * self.miss / (self.miss - miss)
        pace = xp.where(miss * self.miss < 0, secant, xp.minimum(1.5 * self.pace, 1.0))
        return Spending(self.loads + pace[..., None] * change, miss, pace)

    def harm(self, cell: Cell, x: Array, prices: Array) -> tuple[Array, Array, Array]:
        """Return the users' gains, the limits' share of the cost, and a surcharge.

        The surcharge on each subcarrier's power pays for the noise that it causes. `x` is
        the last uplink, and `prices` are the antennas'.
        """
        xp, used = namespace(prices), namespace(prices).sum(self.loads, axis=-1)
        gains, powers = cell.gains(used), real_inner(x, x) + TINY
        # A user's power in the uplink is what its noise costs, and this share of the whole
        # noise grows with the power.
        rising = (
            xp.vecdot(cell.error * gains**2, powers) * used / xp.sum(powers, axis=-1)
        )
        extra = xp.vecdot(prices[:, None, :], self.loads) * rising / (1 - rising)
        share = 1 / (1 + total(extra))
        return gains, share, scale(share, extra / (used + TINY))[..., None]


def misjudged(assumed: Array, actual: Array, share: Array) -> Array:
    """Return about the share of the rate that is lost by designing for other gains."""
    xp = namespace(share)
    change = xp.max(xp.where(assumed > 0, xp.log(actual / assumed), 0.0) ** 2, axis=-1)
    # Where the error drowns the noise, the power hardly matters.
    return xp.mean(change, axis=-1) * xp.minimum(4 * share, 1.0)

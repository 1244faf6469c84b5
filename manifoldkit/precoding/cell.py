"""The data of a chunk of problems, in units of the power budget."""

from typing import NamedTuple

from manifoldkit._support.linalg import diagonal, identity_like
from manifoldkit.arrays import (
    Array,
    adjoint,
    any_true,
    namespace,
    scale,
    select,
    tree_map,
)
from manifoldkit.precoding.uplink import UplinkRate
from manifoldkit.precoding.user_blocks import TINY, flat, own_blocks, pick, stacked

# Below this SNR the best precoders no longer change, but the rates drown in rounding.
_FAINT = 1e-6


class Cell(NamedTuple):
    """A base station and its users. The arrays begin with the axes (problems, band).

    Attributes:
        channels: With the further axes (users, receive, transmit), in double precision.
        noise: Each user's, over the budget. It is infinite for one who is not served.
        weights: Each user's, at most 1.
        seats: 1 for each stream that a user may have, else 0.
        error: Each user's variance of the channel's error, or None.
        floors: Each user's minimum rate in nats, or None.
        limits: Each antenna's share of the budget, or None. The band axis has length 1.
        back: The adjoint of all the users' rows, with the antennas' prices divided out.
        gram: Those rows times `back`. Like it, None until `with_gram` is called.
    """

    channels: Array
    noise: Array
    weights: Array
    seats: Array
    error: Array = None
    floors: Array = None
    limits: Array = None
    back: Array = None
    gram: Array = None

    def with_gram(self, prices: Array = None) -> "Cell":
        """Return the cell with `back` and `gram`; `prices` are those of antennas' power."""
        rows = stacked(self.channels)
        back = adjoint(rows)
        if prices is not None:
            back = back * namespace(rows).astype(1 / prices, rows.dtype)[..., None]
        return self._replace(back=back, gram=rows @ back)

    def only(self, users: Array) -> "Cell":
        """Return the cell of a shortlist of users, or of all for None."""
        if users is None:
            return self if self.gram is not None else self.with_gram()
        listed = tree_map(lambda array: pick(array, users), self[:6])
        return Cell(*listed)._replace(limits=self.limits).with_gram()

    def serving(self, demands: Array) -> "Cell":
        """Return the cell in which the users without a demand hear nothing."""
        xp, served = namespace(demands), demands * self.seats[..., 0] > 0
        return self._replace(noise=xp.where(served, self.noise, xp.inf))

    def gains(self, used: Array = None) -> Array:
        """Return the factor that brings each user's noise to 1, at the power `used`.

        By default the subcarriers share the whole budget equally.
        """
        if self.error is None:
            return self.noise**-0.5
        used = 1 / self.noise.shape[1] if used is None else used[..., None]
        return (self.noise + self.error * used) ** -0.5

    def uplink(self, gains: Array) -> UplinkRate:
        """Return the dual uplink's weighted sum rate."""
        xp, rows = namespace(gains), self.for_rows(gains)
        peak = xp.max(flat(diagonal(self.gram) * rows**2), axis=-1)
        if faint := any_true(peak < _FAINT):
            rows = scale(xp.maximum(_FAINT / (peak + TINY), 1.0) ** 0.5, rows)
        gram, weights = self.gram * (rows[..., None] * rows[..., None, :]), self.weights
        if faint:
            # A problem with nobody to serve gets a stand-in, whose answer comes to nothing.
            served = peak > TINY
            gram = select(served, gram, xp.zeros_like(gram) + identity_like(gram))
            weights = select(served, weights, xp.ones_like(weights))
        return UplinkRate(gram, weights, self.seats)

    def for_rows(self, numbers: Array) -> Array:
        """Repeat each user's number for each of its receive antennas."""
        receive = self.channels.shape[-2]
        return (
            numbers
            if receive == 1
            else namespace(numbers).repeat(numbers, receive, axis=-1)
        )

    def own_grams(self) -> Array:
        """Return each user's CₖCₖᴴ."""
        if self.gram is None:
            return self.channels @ adjoint(self.channels)
        return own_blocks(self.gram, self.weights.shape[-1])

"""From the uplink's solution to precoders, and what the users receive of them."""

from typing import NamedTuple

from manifoldkit._support.linalg import diagonal, identity_like, inverse
from manifoldkit.arrays import Array, adjoint, matvec, namespace, real_inner, scale
from manifoldkit.precoding.cell import Cell
from manifoldkit.precoding.uplink import Solution, crossed, whitened
from manifoldkit.precoding.user_blocks import (
    TINY,
    apply,
    by_user,
    flat,
    leading_modes,
    own_blocks,
    pick,
    product,
    reshaped,
    squares,
    stacked,
    whitener,
)

# A stream of a lower SINR is lost in the rounding of E, and counts as off.
_INAUDIBLE = 1e-13


class Transceivers(NamedTuple):
    """A design at unit power, with the same number of columns for every user.

    Attributes:
        precoders: Shape `(problems, band, transmit, all streams)`.
        filters: The conjugates of the MMSE filters, with the axes of `Solution.x`.
        sinrs: Each stream's, of shape `(problems, band, users, streams)`.
    """

    precoders: Array
    filters: Array
    sinrs: Array

    @property
    def rates(self) -> Array:
        """Each user's, in nats."""
        logs = namespace(self.sinrs).log1p(self.sinrs)
        return (
            logs[..., 0] if logs.shape[-1] == 1 else namespace(logs).sum(logs, axis=-1)
        )

    def reach(self, rates: Array) -> Array:
        """Tell in which problems every user gets at least `rates`."""
        return namespace(rates).all(flat(self.rates >= rates), axis=-1)

    def uplink(self) -> Array:
        """Return nearly the dual uplink: the filters, with the precoders' powers."""
        xp, sizes = namespace(self.filters), squares(self.filters)
        powers = reshaped(squares(self.precoders.mT), sizes.shape)
        return (
            self.filters * xp.sqrt(powers / xp.where(sizes > 0, sizes, 1.0))[..., None]
        )

    def among(self, users: Array, count: int) -> "Transceivers":
        """Return the design for all `count` users, given the shortlist that it covers."""
        xp, length = namespace(users), users.shape[-1]
        listed = xp.arange(count, device=users.device)[:, None] == users[..., None, :]
        places = xp.argmax(xp.astype(listed, xp.int64), axis=-1)
        served = xp.astype(xp.any(listed, axis=-1), self.sinrs.dtype)[..., None]
        columns = pick(by_user(self.precoders.mT, length), places) * served[..., None]
        filters = pick(self.filters, places) * served[..., None]
        return Transceivers(
            stacked(columns).mT, filters, pick(self.sinrs, places) * served
        )


def beams(cell: Cell, gains: Array, solution: Solution) -> tuple[Array, Array]:
    """Return A and ΓA, where `cell.back @ A` are the precoders √wₖ (CᴴXᴴE)ₖ Fₖᴴ.

    They cost the whole budget, at the antennas' prices.
    """
    xp, x = namespace(gains), solution.x
    rows = whitened(solution)[0] if solution.multipliers is None else _matched(solution)
    mix = apply(adjoint(x) * gains[..., None, None], adjoint(rows))
    received = cell.gram @ mix
    spent = real_inner(mix, received, 3)
    factor = xp.astype(xp.where(spent > 0, spent**-0.5, 0.0), x.dtype)
    return scale(factor, mix), scale(factor, received)


def transceivers(
    gains: Array, mix: Array, received: Array, back: Array = None
) -> Transceivers:
    """Return the precoders `back @ mix`, or `mix`, with each user's streams uncoupled."""
    xp, users = namespace(gains), gains.shape[-1]
    own = own_blocks(received, users) * gains[..., None, None]
    mine = xp.eye(users, dtype=xp.bool, device=gains.device)[:, None, :, None]
    grid = reshaped(received, (*own.shape[:-1], users, own.shape[-1]))
    others = reshaped(xp.where(mine, 0.0, grid), (*own.shape[:-1], -1))
    covariance = crossed(others, others).mT * (gains**2)[..., None, None]
    root = whitener(covariance + identity_like(covariance))
    heard = adjoint(product(root, own))
    sinrs, turn = leading_modes(crossed(heard, heard).mT, own.shape[-1])
    filters = (
        product(product(turn, heard), root)
        * (gains[..., None] / (1 + sinrs))[..., None]
    )
    if own.shape[-1] > 1:
        mix = apply(xp.conj(turn), mix.mT).mT
    precoders = mix if back is None else back @ mix
    return Transceivers(precoders, filters, xp.where(sinrs > TINY, sinrs, 0.0))


def _matched(solution: Solution) -> Array:
    """Return the rows of E, scaled to give the downlink the uplink's very rates.

    The weights do that only at an exact optimum. With each user's streams uncoupled,
    the squared factors d solve (diag E − |E|²) d = p, for the uplink's powers p.
    """
    xp, (x, errors, *_) = namespace(solution.x), solution
    users, streams = x.shape[-3:-1]
    turn = leading_modes(-own_blocks(errors, users), streams)[1]
    rows = apply(turn, errors)
    errors = apply(turn, adjoint(rows))
    own, unit = diagonal(errors), identity_like(xp.real(errors))
    live = own < 1 - _INAUDIBLE
    powers = xp.where(live, reshaped(squares(product(turn, x)), own.shape), 0.0)
    balance = xp.where(live[..., None], own[..., None] * unit - abs(errors) ** 2, unit)
    return xp.sqrt(xp.maximum(matvec(inverse(balance), powers), 0.0))[..., None] * rows

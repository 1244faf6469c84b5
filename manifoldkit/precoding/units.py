"""A chunk of problems: from the user's units to a cell, and from its design back."""

import math

import numpy as np

from manifoldkit._support.linalg import diagonal
from manifoldkit.arrays import (
    Array,
    adjoint,
    all_true,
    any_true,
    convert_like,
    epsilon,
    namespace,
    real_inner,
    scale,
    select,
    tree_map,
)
from manifoldkit.precoding.arguments import (
    MAX_SNR,
    Amounts,
    channel_faults,
    in_double,
    seats_of,
)
from manifoldkit.precoding.bands import Request
from manifoldkit.precoding.cell import Cell
from manifoldkit.precoding.downlink import Transceivers
from manifoldkit.precoding.effort import Effort
from manifoldkit.precoding.links import links, ownership
from manifoldkit.precoding.objectives import best_designs
from manifoldkit.precoding.selection import Starts, shortlist_length
from manifoldkit.precoding.user_blocks import by_user, flat, reshaped, squares, stacked
from manifoldkit.result import Status
from manifoldkit.solver.outcomes import Outcome

# The share of the power by which a design stays below its limits, against rounding.
_RESERVE = 1e-12
# Stands in for the limit of an antenna that is off, and has no channel.
_NO_POWER = 1e-30


@np.errstate(all="ignore")
def design_chunk(
    request: Request,
    counts: tuple[int, ...],
    fair: bool,
    starts: Starts,
    effort: Effort,
) -> Outcome:
    """Return the outcome whose points are the precoders, filters, rates and SINRs."""
    given, seats = request.channels, seats_of(counts)
    xp = namespace(given)
    cell, power, faults = _as_cell(given, request.amounts, seats)
    if any(part is not None for part in request.earlier):
        starts = starts._replace(earlier=_earlier_uplink(cell, request.earlier, seats))
    found = best_designs(cell, fair, starts, effort)

    design, shrink = found.x, xp.where(power > 0, power**-0.5, 0.0)[..., None]
    reserve = max(_RESERVE, 16 * epsilon(given))
    precoders = _fitted(design.precoders, cell.limits, power * (1 - reserve))
    filters = adjoint(stacked(design.filters)) * shrink
    sinrs = reshaped(design.sinrs, (*faults.shape, -1))
    rates = design.rates / math.log(2)
    if min(counts) < max(counts):
        wanted = xp.asarray(np.flatnonzero(seats), device=given.device)
        precoders, filters, sinrs = (
            xp.take(array, wanted, axis=-1) for array in (precoders, filters, sinrs)
        )
    if reserve > _RESERVE:
        # The rates are those of what is returned, whose rounding leaks interference.
        unit = in_double(convert_like(precoders, given)) * shrink
        channels = cell.channels * cell.gains(real_inner(unit, unit))[..., None, None]
        rates = links(channels, unit, ownership(counts, channels)).bits
    arrays, status = (precoders, filters, rates, sinrs), found.status[:, None] + faults
    if any_true(failed := faults != 0):
        blank = xp.where(failed, math.nan, xp.ones_like(rates[..., 0]))
        arrays, status = scale(blank, arrays), select(failed, faults, status)
    arrays = convert_like(arrays, given) if reserve > _RESERVE else arrays
    iterations = found.iterations[:, None] + 0 * faults
    return found._replace(x=arrays, iterations=iterations, status=status)


def _as_cell(
    given: Array, amounts: Amounts, seats: np.ndarray
) -> tuple[Cell, Array, Array]:
    """Return the cell, the budgets, and each subcarrier's failing status code or 0.

    A subcarrier with a fault has no channels in the cell.
    """
    channels = in_double(given)
    xp, (count, band, users, _, transmit) = namespace(channels), channels.shape
    sound = np.ones((count, band, 1), bool)
    checked = [a for a in (*amounts, 1 / amounts.noise) if a is not None]
    if not np.isfinite(np.concatenate(checked, axis=None)).all():
        for array in checked:
            sound &= np.isfinite(array).all(axis=-1, keepdims=True)
        amounts = tree_map(lambda a: np.where(np.isfinite(a), a, 0.0), amounts)
    power, weights, noise, error, floors, limits = amounts
    present = sound * np.ones(users)
    if limits is not None:
        # Where the antennas' limits add up to less, they are the budget.
        limits = np.broadcast_to(np.minimum(limits, power), (count, 1, transmit))
        power = np.minimum(power, limits.sum(axis=-1, keepdims=True))
        limits = np.fmax(limits / power, _NO_POWER)
        if not (limits > _NO_POWER).all():
            off = xp.asarray(limits[:, :, None, None] == _NO_POWER, device=given.device)
            channels = xp.where(off, 0.0, channels)
    weights = (
        weights / np.fmax(weights.max(axis=(1, 2), keepdims=True), 1e-308) * present
    )
    numbers = (
        np.where(present, noise / power, np.inf),
        weights,
        np.broadcast_to(seats, (count, band, *seats.shape)),
        None if error is None else error * present,
        None if floors is None else floors * present * math.log(2),
        limits,
        power,
    )
    numbers = numbers if xp is np else convert_like(numbers, channels)
    cell, power = Cell(channels, *numbers[:-1]), numbers[-1]
    if shortlist_length(users, seats.shape[-1], transmit) == users:
        cell = cell.with_gram()

    faults = xp.asarray(~sound[..., 0] * int(Status.BAD_DATA), device=given.device)
    # The Gram matrix shows which chunks need a closer look.
    if not all_true(diagonal(cell.own_grams()) / cell.noise[..., None] < MAX_SNR):
        whitened = channels * (band * cell.noise[..., None, None]) ** -0.5
        faults = select(faults == 0, channel_faults(whitened, 1.0), faults)
        kept = tree_map(
            lambda a: select(faults == 0, a, xp.zeros_like(a)), (channels, cell.floors)
        )
        cell = cell._replace(channels=kept[0], floors=kept[1])
        cell = cell if cell.gram is None else cell.with_gram()
    return cell, power, faults


def _earlier_uplink(
    cell: Cell, earlier: tuple[Array, Array], seats: np.ndarray
) -> Array:
    """Return the uplink that an earlier design suggests, or 0 where it is not finite."""
    xp, users = namespace(cell.channels), len(seats)
    precoders, filters = convert_like(earlier, cell.channels, complex_valued=True)
    if not seats.all():
        spread = convert_like(
            np.eye(seats.size)[seats.ravel() > 0], cell.channels, True
        )
        precoders, filters = tree_map(lambda a: a @ spread, (precoders, filters))
    if filters is None:
        filters = adjoint(cell.channels @ by_user(precoders.mT, users).mT)
    else:
        filters = by_user(adjoint(filters), users)
    if precoders is None:
        scales = xp.where(cell.noise < math.inf, cell.weights**0.5 / cell.gains(), 0.0)
        x = filters * scales[..., None, None]
    else:
        x = Transceivers(precoders, filters, None).uplink()
    if all_true(usable := real_inner(x, x, 3) < math.inf):
        return x
    return select(usable, x, xp.zeros_like(x))


def _fitted(precoders: Array, limits: Array, power: Array) -> Array:
    """Bring precoders to the user's units, with every limit checked as it will be read."""
    xp = namespace(precoders)
    excess = real_inner(precoders, precoders, 3)
    if limits is not None:
        loads = xp.sum(squares(precoders), axis=1, keepdims=True)
        excess = xp.maximum(excess, xp.max(flat(loads / limits), axis=-1))
    factor = xp.sqrt(power[:, 0, 0] / xp.maximum(excess, 1.0))
    precoders *= xp.astype(factor, precoders.dtype)[:, None, None, None]
    return precoders

"""The classical designs, for comparison, in NumPy."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from manifoldkit._support.linalg import diagonal, inverse, orthonormal_basis
from manifoldkit._support.validators import check_count, check_number
from manifoldkit.arrays import Array, adjoint, real_inner, scale, to_numpy
from manifoldkit.precoding.arguments import (
    amounts,
    as_channels,
    seats_of,
    stream_counts,
    user_weights,
)
from manifoldkit.precoding.uplink import crossed
from manifoldkit.precoding.user_blocks import (
    TINY,
    apply,
    by_user,
    leading_modes,
    own_blocks,
    product,
    stacked,
)
from manifoldkit.precoding.water_filling import water_filled

# WMMSE never switches on a stream that is off, so its start gives each this much power.
_EMBER = 1e-7


def eigenmodes(channels: Array, streams: int) -> np.ndarray:
    """Return the matched filters of each user's strongest modes, as unscaled precoders."""
    channels = _checked(channels, streams)
    return adjoint(
        stacked(leading_modes(channels @ adjoint(channels), streams, channels)[1])
    )


def block_diagonalize(
    channels: Array, streams: int, power: float, regularize: bool = False
) -> np.ndarray:
    """Return equal-power precoders that null the other users' strongest modes.

    With `regularize` the nulling is traded against the noise, which also admits more
    streams than transmit antennas.
    """
    check_number("power", power)
    matched = eigenmodes(channels, streams)
    transmit, total = matched.shape[-2:]
    if total > transmit and not regularize:
        raise ValueError(f"{transmit} antennas cannot keep {total} streams apart")
    loading = regularize * total / power * np.eye(total)
    beams = matched @ inverse(adjoint(matched) @ matched + loading)
    if not (regularize or abs(adjoint(matched) @ beams - np.eye(total)).max() < 1e-3):
        raise ValueError(
            "the users' modes are linearly dependent, so they cannot be kept apart: "
            "set regularize=True"
        )
    blocks = orthonormal_basis(by_user(beams.mT, total // streams).mT)
    return stacked(blocks.mT).mT * (power / total) ** 0.5


@np.errstate(all="ignore")
def zero_forcing(
    channels: Array,
    streams: int | Sequence[int],
    power: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    noise: ArrayLike = 1.0,
) -> np.ndarray:
    """Return regularised zero forcing on each user's strongest modes, water-filled.

    The arguments are those of `design_precoders`. A problem with bad data gets NaN.
    """
    channels = to_numpy(as_channels(channels)).astype(complex, copy=False)
    seats, users = seats_of(stream_counts(streams, channels)), channels.shape[-3]
    power = amounts("power", power, zero=False)
    snrs = power / amounts("noise", noise, (users, "users"), zero=False)
    rows = stacked(channels * snrs[..., None, None] ** 0.5)
    mix = nulling(rows @ adjoint(rows), user_weights(weights, users)[..., None] * seats)
    return adjoint(rows) @ mix[..., seats.ravel() > 0] * power[..., None] ** 0.5


def nulling(gram: np.ndarray, weights: np.ndarray, ember: float = 0.0) -> np.ndarray:
    """Return the A of `zero_forcing`, whose precoders are CᴴA, from Γ = P·CCᴴ.

    `weights` has one for each stream of each user, and each stream gets `ember` extra.
    """
    users, streams = weights.shape[-2:]
    modes = (
        leading_modes(own_blocks(gram, users), streams)[1] * (weights > 0)[..., None]
    )
    reduced = _reduced(gram, modes)
    beams = inverse(reduced + users * streams * np.eye(users * streams))
    received = reduced @ beams
    sizes = np.vecdot(beams.mT, received.mT).real + TINY
    gains = np.maximum(diagonal(received) ** 2 / sizes, TINY).reshape(
        -1, users, streams
    )
    weights = (weights + 0 * sizes.reshape(*sizes.shape[:-1], users, streams)).reshape(
        gains.shape
    )
    powers = water_filled(gains, weights).reshape(sizes.shape) + ember
    return apply(adjoint(modes), beams * np.sqrt(powers / sizes)[..., None, :])


def wmmse(
    channels: Array, streams: int, power: float, start: np.ndarray | None = None
) -> Iterator[np.ndarray]:
    """Yield the start, then the precoders after each WMMSE iteration, without end.

    Streams and weights are equal. The default start is water-filled zero forcing.
    """
    check_number("power", power)
    channels = _checked(channels, streams)
    users, rows = channels.shape[-3], stacked(channels) * power**0.5
    gram, received = rows @ adjoint(rows), None
    if start is not None:
        start = scale(real_inner(start, start) ** -0.5, start)
        received = rows @ start
    for mix, _ in reduced_wmmse(gram, users, streams, received):
        yield (start if mix is None else adjoint(rows) @ mix) * power**0.5


def reduced_wmmse(
    gram: np.ndarray, users: int, streams: int, received: np.ndarray | None = None
) -> Iterator[tuple[np.ndarray | None, np.ndarray]]:
    """Yield each iterate's A, as in `nulling`, and the users' MMSE matrices.

    An iteration's cost does not depend on the transmit antennas. The noise is scaled
    with the power in use, which gives the power's multiplier with no bisection.
    `received` is CV for a start of one's own, for which A is None.
    """
    mix = (
        None
        if received is not None
        else nulling(gram, np.ones((users, streams)), _EMBER)
    )
    places = np.eye(users)[:, None, :, None]
    while True:
        if mix is not None:
            received = gram @ mix
            factor = real_inner(mix, received) ** -0.5
            mix, received = scale(factor, mix), scale(factor, received)
        own, heard = own_blocks(received, users), by_user(received, users)
        covariances = crossed(heard, heard).mT + np.eye(heard.shape[-2])
        filters = adjoint(_solved(covariances, own))
        errors = np.eye(streams) - product(filters, own)
        yield mix, errors
        price = real_inner(filters, _solved(errors, filters), 3)
        loading = (scale(price, errors)[..., None, :] * places).reshape(
            *gram.shape[:-2], users * streams, -1
        )
        mix = apply(adjoint(filters), inverse(_reduced(gram, filters) + loading))


def _reduced(gram: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return apply(rows, adjoint(apply(rows, gram)))


def _solved(blocks: np.ndarray, right: np.ndarray) -> np.ndarray:
    return right / blocks if blocks.shape[-1] == 1 else inverse(blocks) @ right


def _checked(channels: Array, streams: int) -> np.ndarray:
    channels = as_channels(channels)
    check_count("streams", streams)
    stream_counts(streams, channels)
    channels = to_numpy(channels).astype(complex, copy=False)
    energy = real_inner(channels, channels, 3)
    if not np.all((energy > 0) & (energy < np.inf)):
        raise ValueError("each problem's channels must be finite, and not all zero")
    return channels

"""Drawing a few sources out of many channels, without taking noise for one.

Whitening makes noise as strong as any source. Among many directions of noise, some look
less Gaussian than a true source does, by chance or because the noise is not Gaussian.
Keeping the strongest directions alone would lose weak sources, so both are weighed.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from manifoldkit.applications.contrasts import mean_product
from manifoldkit.applications.ica.measures import (
    measure,
    pseudo_covariance,
    sampling_error,
)
from manifoldkit.applications.ica.recording import Recording
from manifoldkit.applications.ranks import solve_within
from manifoldkit.arrays import Array, adjoint, convert_like, to_numpy
from manifoldkit.result import Result

# Sources that pervade a sensor inflate the estimate of its noise by up to about this.
FLOOR_WIDTH = 3
# Merely ill-conditioned mixing seldom puts two directions this far above a flat rest.
FLOOR_DEPTH = 10
# The slopes of heavy-tailed sources scatter this much more than `doubt` allows.
LEANING = 3
# These give the correlation of successive samples to within 0.02.
SAMPLES_FOR_MEMORY = 2500
# The contrasts of plain sources, which slow noise does not reach by chance.
UNMISTAKABLE = {"gauss": 0.04, "skew": 0.04, "kurtosis": 3.0}
# Shares of an output's power: one not worth a wider search, and one that always is.
NEGLIGIBLE, NOTABLE = 1e-3, 0.02


class Evidence(NamedTuple):
    """What the samples say of each output.

    Attributes:
        x: Its point, with the least noisy direction first.
        step: The Newton step towards a better one, likewise.
        real: Whether its contrast is more than a search finds in Gaussian noise.
        doubt: The share of its power that sampling error may have misplaced.
        solved: Whether its problem has an answer at all.
    """

    x: np.ndarray
    step: np.ndarray
    real: np.ndarray
    doubt: np.ndarray
    solved: np.ndarray


@np.errstate(all="ignore")
def draw_sources(
    recording: Recording, p: int, contrast: str, solve: Callable[[Recording], Result]
) -> Result:
    """Return what `solve` finds in a subspace that holds p sources, and little noise."""
    n, count = recording.dimension, recording.centred.shape[-1]
    if p == n:
        return solve(recording)
    noise, basis = _noise_shares(recording)
    above = _above_floor(noise, count)
    sizes = np.where(above > 0, np.maximum(above, p), n)
    result = solve_within(recording, solve, basis, sizes)
    # So deep a floor cannot leak into the outputs, and these are not all Gaussian.
    plain = p * _reach(p) * sampling_error(contrast, count) + UNMISTAKABLE[contrast]
    deep = noise[..., p - 1] < LEANING * NEGLIGIBLE * noise[..., p]
    if np.all(done := (above == p) & deep & (to_numpy(result.value) > plain)):
        return result
    found = _weigh(recording, contrast, result.x, basis, sizes)

    # The floor was no noise if strong outputs lean towards it, or if all are Gaussian.
    leaning = _beyond(sizes, found.step) > LEANING * found.doubt
    strong = _beyond(above, found.x) < 0.5
    above = above * (found.real.any(axis=-1) & ~np.any(strong & leaning, axis=-1))
    widen = (sizes < n) & ((above == 0) | leaning.any(axis=-1))
    if (widen := widen & found.solved & ~done).any():
        result = solve_within(recording, solve, basis, n * widen, result)
        sizes = np.where(widen, n, sizes)
        found = _weigh(recording, contrast, result.x, basis, sizes)
    # What lies in a true floor gets only the places that the directions above it leave.
    faint = found.real & (_beyond(above, found.x) > 0.5)
    real = found.real & ~(faint & (faint.cumsum(axis=-1) > p - above[..., None]))

    # A wide search stands if it found true sources that need the weaker directions.
    # Otherwise the true sources stay, and the least noisy directions join them.
    narrow = _up_to_gap(noise, p)
    needy = real & (_beyond(narrow, found.x) > found.doubt)
    again = (sizes > narrow) & ~needy.all(axis=-1) & found.solved
    if not again.any():
        return result
    inside = np.arange(n)[:, None] < narrow[..., None, None]
    x = found.x * (needy[..., None, :] | (real[..., None, :] & inside))
    x = np.nan_to_num(x / np.sqrt(_power(x))[..., None, :])
    sources = x @ adjoint(x)
    rest = np.eye(n) - sources
    ranking = np.linalg.eigh((rest * noise[..., None, :]) @ rest - sources)[1]
    return solve_within(recording, solve, basis @ ranking, narrow * again, result)


def _reach(n: Array) -> Array:
    """Bound the contrast of the best of n Gaussian directions: about 2√n errors."""
    return 2.5 * np.sqrt(n) + 1.5


def _power(columns: np.ndarray) -> np.ndarray:
    return np.sum(abs(columns) ** 2, axis=-2)


def _beyond(size: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the power of each column past its first `size` entries."""
    return _power(
        columns * (np.arange(columns.shape[-2])[:, None] >= size[..., None, None])
    )


def _noise_shares(recording: Recording) -> tuple[np.ndarray, np.ndarray]:
    """Return the share of sensor noise in each whitened direction, rising, and those.

    A sensor's noise is taken to be what the others cannot predict, so units cancel.
    """
    rows = to_numpy(recording.whitener)
    rows = np.nan_to_num(rows / np.sqrt(_power(rows.mT))[..., None])
    return np.linalg.eigh(adjoint(rows) @ rows)


def _above_floor(noise: np.ndarray, count: int) -> np.ndarray:
    """Count the directions above a wide, flat floor of noise; 0 if there is none.

    One strong direction above a flat rest does not count: like sources that leak
    evenly into every channel give the same.
    """
    n = noise.shape[-1]
    # Marchenko and Pastur's spread of the eigenvalues of white noise.
    spread = ((1 + math.sqrt(n / count)) / (1 - math.sqrt(n / count))) ** 2
    above = np.sum(noise * (FLOOR_WIDTH * spread) < noise[..., -1:], axis=-1)
    edge = np.take_along_axis(noise, above[..., None], axis=-1)[..., 0]
    # The floor must hold more numbers than the n noise levels that could be fitted to it.
    wide = (n - above) * (n - above + 1) / 2 > n
    return above * (wide & (noise[..., 1] * FLOOR_DEPTH < edge))


def _up_to_gap(noise: np.ndarray, p: int) -> np.ndarray:
    """Count the directions before the first deep gap past p of them; p if there is none.

    Gaps among the weakest directions are common, and mean nothing.
    """
    last = (noise.shape[-1] + p) // 2
    gaps = noise[..., p - 1 : last] * FLOOR_DEPTH < noise[..., p : last + 1]
    return p + gaps.argmax(axis=-1)


def _weigh(
    recording: Recording, name: str, x: Array, basis: np.ndarray, sizes: np.ndarray
) -> Evidence:
    """Judge the outputs of the points `x`, the best in subspaces of the given sizes."""
    data, x = recording.centred, convert_like(x, recording.mean)
    n, count, filters = sizes[..., None], data.shape[-1], recording.whitener @ x
    contrast, gradient, _ = measure(name, data, pseudo_covariance(name, data), filters)
    contrast, gradient = (
        to_numpy(contrast),
        to_numpy(adjoint(recording.whitener) @ gradient),
    )
    y = adjoint(filters) @ data[..., : min(count, SAMPLES_FOR_MEMORY)]
    # Slow noise has fewer independent samples. The contrasts are of the fourth order.
    lagged = mean_product(y[..., 1:], y[..., :-1]) / mean_product(y, y)
    memory = np.fmin(abs(to_numpy(lagged)), 0.999) ** 4
    slowness = (1 + memory) / (1 - memory)

    def allowing(error: Array, power: float, most: float) -> np.ndarray:
        return np.maximum(error, np.minimum(error * slowness**power, most))

    reach, error = _reach(n), sampling_error(name, count)
    bell = contrast
    if name == "kurtosis":
        bell = to_numpy(measure("gauss", data, None, filters)[0])
    chance = reach * sampling_error("gauss", count)
    real = abs(bell) > allowing(chance, 0.5, UNMISTAKABLE["gauss"])
    if name == "kurtosis":
        # Rare spikes show in this alone, but so does noise's own farthest sample.
        farthest = n + 2 * np.sqrt(n * math.log(count)) + math.log(count)
        chance = np.maximum(reach * error, farthest**2 / count)
        real |= contrast > allowing(chance, 0.5, UNMISTAKABLE[name])
    misplaced = recording.dimension * (error / contrast) ** 2
    doubt = np.maximum(allowing(misplaced, 1, NOTABLE), NEGLIGIBLE)
    step = adjoint(basis) @ gradient / (4 * abs(contrast[..., None, :]))
    solved = np.isfinite(contrast).all(axis=-1)
    return Evidence(adjoint(basis) @ to_numpy(x), step, real, doubt, solved)

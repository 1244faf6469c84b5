"""Blind deconvolution in one call."""

from typing import Unpack

import attrs
import numpy as np
from numpy.typing import ArrayLike

from manifoldkit._support import validators
from manifoldkit._support.batching import common_batch
from manifoldkit.applications.deconvolution.bussgang import Bussgang
from manifoldkit.applications.deconvolution.equalizers import ShalviWeinstein
from manifoldkit.applications.ranks import solve_at_own_rank
from manifoldkit.applications.whitening import Solved
from manifoldkit.arrays import Array, as_floating, to_numpy
from manifoldkit.result import Result
from manifoldkit.solver import (
    GradientTolerance,
    SolverOptions,
    maximize,
    minimize,
    solver_options,
)

_ROUGHLY = GradientTolerance(0.01)


@attrs.frozen(eq=False)
class Deconvolution(Solved):
    """A blind equaliser and its output. A failed problem holds NaN.

    Attributes:
        output: The estimate of the symbols, of unit power and up to a delay and a phase:
            `numpy.convolve(signal − mean, filter, "valid")[::samples_per_symbol]`,
            summed over the antennas. With several of either, the sum is centred.
        filter: The equaliser, of shape `(..., taps * samples_per_symbol)`, with an axis
            of antennas before the last if the signal has one.
        result: The solver's result.
    """

    output: Array
    filter: Array
    result: Result


@solver_options()
def deconvolve(
    signal: Array,
    taps: int = 21,
    *,
    alphabet: ArrayLike | None = None,
    samples_per_symbol: int = 1,
    antenna_axis: int | None = None,
    x0: Array | None = None,
    **options: Unpack[SolverOptions],
) -> Deconvolution:
    """Undo an unknown channel, given only that its source is white and not Gaussian.

    Args:
        signal: The received samples `(..., T)`, real or complex.
        taps: The length of the equaliser, in symbols.
        alphabet: The source's possible symbols, if they are known. The `Bussgang` cost
            then lowers the interference further, and locks the phase to the alphabet.
        samples_per_symbol: How many samples each antenna takes of a symbol.
        antenna_axis: The axis of antennas that hear the one source, if there is one.
            Time is the last of the other axes.
        x0: A start, as a point of `ShalviWeinstein`.
        **options: Those of `maximize`.

    Raises:
        ValueError: The signal is too short, constant, predictable or not finite. In a
            batch, such a problem gets a status instead.
    """
    criterion = ShalviWeinstein(
        signal, taps, samples_per_symbol=samples_per_symbol, antenna_axis=antenna_axis
    )

    def solve(part: ShalviWeinstein) -> Result:
        if alphabet is None:
            return maximize(part, part.sphere, x0, **options)
        refined = Bussgang.after(part, alphabet)
        rough = maximize(
            part,
            part.sphere,
            x0,
            stopping=_ROUGHLY,
            starts=options.get("starts", 1),
            rng=options.get("rng", 0),
            n_jobs=options.get("n_jobs"),
        )
        once: SolverOptions = {**options, "starts": 1}
        return minimize(refined, part.sphere, refined.align(rough.x), **once)

    result = solve_at_own_rank(criterion, solve, 1) if x0 is None else solve(criterion)
    return Deconvolution(criterion.output(result.x), criterion.filter(result.x), result)


def intersymbol_interference(
    channel: Array,
    filter: Array = (1.0,),
    *,
    samples_per_symbol: int = 1,
    antenna_axis: int | None = None,
) -> np.ndarray:
    """Return in dB the power of all other taps over the strongest, after both filters.

    Both have their taps along the last axis, and their other axes broadcast. Without
    `filter`, the figure is the channel's own. The responses are summed along
    `antenna_axis`, which is −2 for the filters of `deconvolve`, and read once a symbol;
    the channel's first tap must then meet the signal's first sample.
    """
    step = validators.check_count("samples_per_symbol", samples_per_symbol)
    channel = to_numpy(as_floating(channel, "channel"))
    filter = to_numpy(as_floating(filter, "filter"))
    for name, taps in (("channel", channel), ("filter", filter)):
        if taps.ndim == 0 or taps.shape[-1] == 0:
            raise ValueError(f"{name} must have at least one tap along its last axis")
    common_batch([channel.shape[:-1], filter.shape[:-1]], "channel and filter")
    convolve = np.vectorize(np.convolve, [complex], signature="(m),(n)->(k)")
    response = convolve(channel, filter)[..., (filter.shape[-1] - 1) % step :: step]
    if antenna_axis is not None:
        axis = validators.check_count(
            "antenna_axis", antenna_axis, -response.ndim, response.ndim - 2
        )
        if axis == -1:
            raise ValueError("antenna_axis must not be the last, which holds the taps")
        response = response.sum(axis=axis)
    power = np.sort(abs(response) ** 2, axis=-1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return 10 * np.log10(power[..., :-1].sum(axis=-1) / power[..., -1])

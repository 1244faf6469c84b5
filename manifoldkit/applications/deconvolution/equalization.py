"""Blind deconvolution in one call."""

from typing import Unpack

import attrs
import numpy as np
from numpy.typing import ArrayLike

from manifoldkit._support.batching import common_batch
from manifoldkit.applications.deconvolution.bussgang import Bussgang
from manifoldkit.applications.deconvolution.equalizers import ShalviWeinstein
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
        output: The estimate of the source, of unit power and up to a delay and a phase:
            `numpy.convolve(signal − mean, filter, "valid")`.
        filter: The equaliser's taps, of shape `(..., taps)`.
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
    x0: Array | None = None,
    **options: Unpack[SolverOptions],
) -> Deconvolution:
    """Undo an unknown channel, given only that its source is white and not Gaussian.

    Args:
        signal: The received samples `(..., T)`, real or complex, one for each symbol.
        taps: The length of the equaliser.
        alphabet: The source's possible symbols, if they are known. The `Bussgang` cost
            then lowers the interference further, and locks the phase to the alphabet.
        x0: A start, as a point of `ShalviWeinstein`.
        **options: Those of `maximize`.

    Raises:
        ValueError: The signal is too short, constant, predictable or not finite. In a
            batch, such a problem gets a status instead.
    """
    criterion = ShalviWeinstein(signal, taps)
    sphere = criterion.sphere
    if alphabet is None:
        result = maximize(criterion, sphere, x0, **options)
    else:
        refined = Bussgang.after(criterion, alphabet)
        rough = maximize(
            criterion,
            sphere,
            x0,
            stopping=_ROUGHLY,
            starts=options.pop("starts", 1),
            rng=options.get("rng", 0),
            n_jobs=options.get("n_jobs"),
        )
        result = minimize(refined, sphere, refined.align(rough.x), **options)
    return Deconvolution(criterion.output(result.x), criterion.filter(result.x), result)


def intersymbol_interference(channel: Array, filter: Array = (1.0,)) -> np.ndarray:
    """Return in dB the power of all other taps over the strongest, after both filters.

    Both have their taps along the last axis, and their batch axes broadcast. Without
    `filter`, the figure is the channel's own.
    """
    channel = to_numpy(as_floating(channel, "channel"))
    filter = to_numpy(as_floating(filter, "filter"))
    for name, taps in (("channel", channel), ("filter", filter)):
        if taps.ndim == 0 or taps.shape[-1] == 0:
            raise ValueError(f"{name} must have at least one tap along its last axis")
    common_batch([channel.shape[:-1], filter.shape[:-1]], "channel and filter")
    convolve = np.vectorize(np.convolve, [complex], signature="(m),(n)->(k)")
    power = np.sort(abs(convolve(channel, filter)) ** 2, axis=-1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return 10 * np.log10(power[..., :-1].sum(axis=-1) / power[..., -1])

"""Blind deconvolution in one call."""

from typing import Any

import attrs
import numpy as np

from manifoldkit._support.batching import common_batch
from manifoldkit.applications.deconvolution.bussgang import Bussgang
from manifoldkit.applications.deconvolution.equalizers import ShalviWeinstein
from manifoldkit.arrays import Array, as_floating, to_numpy
from manifoldkit.result import Result
from manifoldkit.solver.solving import maximize, minimize
from manifoldkit.solver.stopping import GradientTolerance

_ROUGHLY = GradientTolerance(0.01)


@attrs.frozen(eq=False)
class Deconvolution:
    """A blind equaliser and its output. A failed problem holds NaN.

    Attributes:
        output: The estimate of the source, of unit power and up to a delay and a phase:
            `numpy.convolve(signal − mean, filter, "valid")`.
        filter: The equaliser's taps, of shape `(..., taps)`.
        result: The solver's result, with `converged` and `status`.
    """

    output: Array
    filter: Array
    result: Result


def deconvolve(
    signal: Any, taps: int = 21, *, alphabet: Any = None, **options: Any
) -> Deconvolution:
    """Undo an unknown channel, given only that its source is white and not Gaussian.

    Args:
        signal: The received samples `(..., T)`, real or complex, one for each symbol.
        taps: The length of the equaliser.
        alphabet: The source's possible symbols, if they are known. The `Bussgang` cost
            then lowers the interference further, and locks the phase to the alphabet.
        **options: Those of `maximize`.

    Raises:
        ValueError: The signal is too short, constant, predictable or not finite. In a
            batch, such a problem gets a status instead.
    """
    criterion = ShalviWeinstein(signal, taps)
    sphere = criterion.sphere
    if alphabet is None:
        result = maximize(criterion, sphere, **options)
    else:
        refined = Bussgang.after(criterion, alphabet)
        first: dict[str, Any] = {"n_jobs": options.get("n_jobs"), "stopping": _ROUGHLY}
        for name in options.keys() & {"x0", "starts", "rng"}:
            first[name] = options.pop(name)
        rough = maximize(criterion, sphere, **first)
        result = minimize(refined, sphere, refined.align(rough.x), **options)
    return Deconvolution(criterion.output(result.x), criterion.filter(result.x), result)


def intersymbol_interference(channel: Any, filter: Any = (1.0,)) -> np.ndarray:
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

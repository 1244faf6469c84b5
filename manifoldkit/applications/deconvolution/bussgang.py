"""The Bussgang cost, which compares an equaliser's output with an alphabet."""

import math
from typing import ClassVar, Self

import attrs
import numpy as np
from numpy.typing import ArrayLike

from manifoldkit._support import validators
from manifoldkit.applications.contrasts import Contrast, sample_blocks
from manifoldkit.applications.deconvolution.equalizers import Equalizer
from manifoldkit.arrays import (
    Array,
    as_floating,
    conjugate,
    convert_like,
    is_complex,
    namespace,
    real_inner,
    to_numpy,
)
from manifoldkit.manifolds.manifold import Manifold


@attrs.frozen(eq=False, init=False)
class Bussgang(Equalizer):
    """The cost whose gradient is the Bussgang error y − E[s | y], to be minimised.

    The output is modelled as y = s + noise of unit total power, where s is drawn evenly
    from an alphabet. The cost is σ² times its mean negative log-likelihood,
    −σ² E ln meanₛ exp(−|y − s|²/2σ²), with the noise's variance σ² along each axis.

    Args:
        signal: The received samples.
        taps: The length of the equaliser, in symbols.
        alphabet: The source's symbols, at any scale. By default ±1, or ±1 ± i, which
            makes E[s | y] the classical κ tanh λy and serves sub-Gaussian sources.
        noise: The share of the output's power that is taken for noise and interference.
            A small share sharpens the optimum, but needs a start close to it.
        samples_per_symbol: As in `deconvolve`.
        antenna_axis: As in `deconvolve`.
    """

    # The symbols' `_moments`, and what turns an output's into each −|y − s|²/2σ².
    symbols: Array = attrs.field(init=False)
    exponents: Array = attrs.field(init=False)
    variance: float = attrs.field(init=False)

    # Turns of an output that are tried. An odd number finds new ones on every symmetry.
    turns: ClassVar[int] = 31

    def __init__(
        self,
        signal: Array,
        taps: int,
        alphabet: ArrayLike | None = None,
        noise: float = 0.8,
        *,
        samples_per_symbol: int = 1,
        antenna_axis: int | None = None,
    ) -> None:
        Equalizer.__init__(
            self,
            signal,
            taps,
            samples_per_symbol=samples_per_symbol,
            antenna_axis=antenna_axis,
        )
        self._model(alphabet, noise)

    @classmethod
    def after(cls, other: Equalizer, alphabet: ArrayLike | None) -> Self:
        """Return a sharp cost on another criterion's signal, to refine its optimum.

        The noise is taken to reach a third of the way to the nearest other symbol.
        """
        complex_valued = is_complex(other.frames)
        symbols = unit_alphabet(alphabet, complex_valued)
        spacing = np.sort(abs(symbols[:, None] - symbols), axis=-1)[:, 1].mean()
        ratio = (2 if complex_valued else 1) * float(spacing / 3) ** 2
        criterion = cls.__new__(cls)
        data = (getattr(other, field.name) for field in attrs.fields(Equalizer))
        Equalizer.__attrs_init__(criterion, *data)
        criterion._model(symbols, ratio / (1 + ratio))
        return criterion

    def _model(self, alphabet: ArrayLike | None, noise: float) -> None:
        validators.check_number("noise", noise, 0, 1)
        complex_valued = is_complex(self.frames)
        if alphabet is None:
            alphabet = [1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j] if complex_valued else [1, -1]
        symbols = unit_alphabet(alphabet, complex_valued) * math.sqrt(1 - noise)
        moments, variance = _moments(symbols), noise / (2 if complex_valued else 1)
        exponents = np.vstack([-0.5 * moments[1::-1], moments[2:]]).T / variance
        object.__setattr__(self, "symbols", convert_like(moments, self.frames))
        object.__setattr__(self, "exponents", convert_like(exponents, self.frames))
        object.__setattr__(self, "variance", variance)

    def cost(self, y: Array) -> Contrast:
        xp, axes, count = namespace(y), 2 if is_complex(y) else 1, y.shape[-1]
        value, pull, scores = 0.0, 0.0, []
        for block in sample_blocks(count, xp.real(y[..., :1]) * self.symbols[0, :]):
            inputs = _moments(y[..., block])
            sums = self.symbols @ xp.exp(self.exponents @ inputs)
            # The floor caps the cost of an outlier whose likelihood would underflow.
            total = (
                sums[..., :1, :] + float(xp.finfo(sums.dtype).smallest_normal) ** 0.9
            )
            sums /= total
            parts, estimate = inputs[..., 2:, :], sums[..., 2:, :]
            error = sums[..., :1, :] * parts - estimate
            scores.append(
                error[..., 0, :]
                if axes == 1
                else error[..., 0, :] - 1j * error[..., 1, :]
            )
            value = value + xp.sum(xp.log(total[..., 0, :]), axis=-1)
            # The mean slope of E[s | y] is the mean posterior variance over the noise's.
            doubt = xp.sum(sums[..., 1, :], axis=-1) - real_inner(estimate, estimate)
            pull = pull + real_inner(parts, estimate) - doubt / (self.variance * axes)
        value = self.variance * (math.log(self.symbols.shape[-1]) - value / count)
        return Contrast(value, xp.concat(scores, axis=-1), 1.0, pull / count)

    def start(self, manifold: Manifold, maximize: bool) -> Array:
        return self.align(super().start(manifold, maximize))

    def align(self, x: Array) -> Array:
        """Return `x` with the phase, or the sign, at which its output fits the alphabet."""
        xp = namespace(x)
        phases = np.exp(2j * np.pi * np.arange(self.turns) / self.turns)
        phases = convert_like(phases if is_complex(x) else np.array([1.0, -1.0]), x)
        y = self.output(x)[..., None, :: max(1, self.count // 200)]
        best = xp.argmin(self.cost(conjugate(phases)[:, None] * y).value, axis=-1)
        chosen = xp.reshape(xp.take(phases, xp.reshape(best, (-1,))), (*best.shape, 1))
        return chosen * x


def _moments(y: Array) -> Array:
    """Return the rows 1, |y|², Re y and, if y is complex, Im y."""
    xp, y = namespace(y), y[..., None, :]
    parts = [xp.real(y), xp.imag(y)] if is_complex(y) else [y]
    power = xp.real(y * conjugate(y))
    return xp.concat([xp.ones_like(power), power, *parts], axis=-2)


def unit_alphabet(alphabet: ArrayLike | None, complex_valued: bool) -> np.ndarray:
    """Return distinct symbols with zero mean and unit power, as the outputs have."""
    symbols = np.unique(to_numpy(as_floating(alphabet, "alphabet")))
    if symbols.size < 2 or not np.isfinite(symbols).all():
        raise ValueError("alphabet must hold at least two different, finite symbols")
    if not complex_valued and np.any(symbols.imag):
        raise ValueError("alphabet is complex, but the signal is real")
    symbols = symbols + 0j if complex_valued else symbols.real
    return (symbols - symbols.mean()) / symbols.std()

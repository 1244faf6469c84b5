"""The Bussgang cost, which compares an equaliser's output with an alphabet."""

import math
from typing import ClassVar, Self

import attrs
import numpy as np
from numpy.typing import ArrayLike

from manifoldkit._support import validators
from manifoldkit.applications.contrasts import Contrast, conjugate, sample_blocks
from manifoldkit.applications.deconvolution.equalizers import Equalizer
from manifoldkit.arrays import (
    Array,
    as_floating,
    convert_like,
    is_complex,
    namespace,
    real_inner,
    to_numpy,
)
from manifoldkit.manifolds.manifold import Manifold

_PAIRING = np.array([[0, -0.5, 0, 0], [-0.5, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


@attrs.frozen(eq=False, init=False)
class Bussgang(Equalizer):
    """The cost whose gradient is the Bussgang error y − E[s | y], to be minimised.

    The output is modelled as y = s + noise of unit total power, where s is drawn evenly
    from an alphabet. The cost is σ² times its mean negative log-likelihood,
    −σ² E ln meanₛ exp(−|y − s|²/2σ²), with the noise's variance σ² along each axis.

    Args:
        signal: The received samples, of shape `(..., T)`.
        taps: The length L of the equaliser.
        alphabet: The source's symbols, at any scale. By default ±1, or ±1 ± i, which
            makes E[s | y] the classical κ tanh λy and serves sub-Gaussian sources.
        noise: The share of the output's power that is taken for noise and interference.
            A small share sharpens the optimum, but needs a start close to it.
    """

    symbols: Array = attrs.field(init=False)
    variance: float = attrs.field(init=False)

    # Turns of an output that are tried. An odd number finds new ones on every symmetry.
    turns: ClassVar[int] = 31

    def __init__(
        self,
        signal: Array,
        taps: int,
        alphabet: ArrayLike | None = None,
        noise: float = 0.8,
    ) -> None:
        Equalizer.__init__(self, signal, taps)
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
        data = other.whitener, other.sound, other.frames, other.count
        Equalizer.__attrs_init__(criterion, *data)
        criterion._model(symbols, ratio / (1 + ratio))
        return criterion

    def _model(self, alphabet: ArrayLike | None, noise: float) -> None:
        validators.check_number("noise", noise, 0, 1)
        complex_valued = is_complex(self.frames)
        if alphabet is None:
            alphabet = [1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j] if complex_valued else [1, -1]
        symbols = unit_alphabet(alphabet, complex_valued) * math.sqrt(1 - noise)
        object.__setattr__(self, "symbols", convert_like(symbols, self.frames))
        object.__setattr__(self, "variance", noise / (2 if complex_valued else 1))

    def cost(self, y: Array) -> Contrast:
        xp, symbols, axes = namespace(y), self.symbols, 2 if is_complex(y) else 1
        moments = _moments(symbols, axes)
        # The rows 1, |·|², Re and Im of symbols and outputs pair up to form −|y − s|²/2σ².
        pairing = convert_like(
            _PAIRING[: axes + 2, : axes + 2] / self.variance, moments
        )
        inputs = _moments(y, axes)
        count, exponents = y.shape[-1], moments.mT @ pairing
        blocks = sample_blocks(
            count, math.prod(y.shape[:-1]) * symbols.shape[0], inputs
        )
        parts = [moments @ xp.exp(exponents @ inputs[..., block]) for block in blocks]
        sums = xp.concat(parts, axis=-1) if len(parts) > 1 else parts[0]
        # The floor caps the cost of an outlier whose likelihood would underflow.
        total = sums[..., 0, :] + float(xp.finfo(sums.dtype).smallest_normal) ** 0.9
        posterior = sums / total[..., None, :]
        error = posterior[..., :1, :] * inputs[..., 2:, :] - posterior[..., 2:, :]
        score = (
            error[..., 0, :] if axes == 1 else error[..., 0, :] - 1j * error[..., 1, :]
        )
        value = xp.sum(xp.log(total), axis=-1) / count - math.log(symbols.shape[0])
        # The mean slope of E[s | y] is the mean posterior variance over the noise's.
        estimate = posterior[..., 2:, :]
        doubt = xp.sum(posterior[..., 1, :], axis=-1) - real_inner(estimate, estimate)
        pull = real_inner(inputs[..., 2:, :], estimate) - doubt / (self.variance * axes)
        return Contrast(-self.variance * value, score, 1.0, pull / count)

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


def _moments(y: Array, axes: int) -> Array:
    """Return the rows 1, |y|², Re y and, on two axes, Im y."""
    xp = namespace(y)
    parts = [y] if axes == 1 else [xp.real(y), xp.imag(y)]
    power = xp.real(y * conjugate(y))
    return xp.concat(
        [a[..., None, :] for a in (xp.ones_like(power), power, *parts)], axis=-2
    )


def unit_alphabet(alphabet: ArrayLike | None, complex_valued: bool) -> np.ndarray:
    """Return distinct symbols with zero mean and unit power, as the outputs have."""
    symbols = np.unique(to_numpy(as_floating(alphabet, "alphabet")))
    if symbols.size < 2 or not np.isfinite(symbols).all():
        raise ValueError("alphabet must hold at least two different, finite symbols")
    if not complex_valued and np.any(symbols.imag):
        raise ValueError("alphabet is complex, but the signal is real")
    symbols = symbols + 0j if complex_valued else symbols.real
    return (symbols - symbols.mean()) / symbols.std()

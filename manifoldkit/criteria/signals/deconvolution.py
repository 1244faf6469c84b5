"""Blind deconvolution on the unit sphere of whitened equalisers."""

import abc
import math
from typing import Any, ClassVar, Self

import attrs
import numpy as np

from manifoldkit import validators
from manifoldkit.arrays import (
    Array,
    Tree,
    adjoint,
    as_floating,
    convert_like,
    epsilon,
    is_complex,
    larger,
    namespace,
    real_inner,
    scale,
    to_numpy,
)
from manifoldkit.criteria.base import Criterion, Evaluation, Restriction, batched
from manifoldkit.criteria.signals import contrasts, windows
from manifoldkit.criteria.signals.contrasts import Contrast, conjugate
from manifoldkit.criteria.signals.whitening import (
    Whitened,
    centre,
    principal_axes,
)
from manifoldkit.criteria.soundness import require
from manifoldkit.manifolds.base import Manifold
from manifoldkit.manifolds.hypersphere import (
    ComplexHypersphere,
    Hypersphere,
    RealHypersphere,
)

# With fewer windows for each tap, an equaliser fits the samples, not the channel.
WINDOWS_PER_TAP = 4
SHARPENING_STEPS = 6
_PAIRING = np.array([[0, -0.5, 0, 0], [-0.5, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


@attrs.frozen(eq=False, init=False)
class Equalizer(Whitened):
    """A cost of the output y of a filter of L taps, applied to a received signal.

    The signal's windows are centred and whitened, so the points of the unit sphere are
    the filters whose output has unit power. A subclass gives the cost of y.
    """

    frames: Array = batched(core_ndim=2)
    count: int

    @np.errstate(all="ignore")
    def __init__(self, signal: Any, taps: int) -> None:
        validators.check_count("taps", taps)
        signal = as_floating(signal, "signal")
        least = (WINDOWS_PER_TAP + 1) * taps
        if signal.ndim == 0 or signal.shape[-1] < least:
            raise ValueError(
                f"signal has too few samples: {taps} taps need at least {least} along "
                f"the last axis, but its shape is {tuple(signal.shape)}"
            )
        xp = namespace(signal)
        centred, mean, sound = centre(signal[..., None, :], "signal")
        centred = centred[..., 0, :]
        frames = windows.cut_frames(centred, taps)
        covariance = windows.window_covariance(centred, frames)
        axes, directions, usable = principal_axes(covariance, mean, epsilon(signal))
        sound = sound & require(usable[..., -1], "signal is constant")
        sound = sound & require(
            xp.all(usable, axis=-1),
            f"the covariance of {taps} successive samples is singular: the signal is "
            "predictable, as a sum of tones is; use fewer taps, or one sample a symbol",
        )
        # Turning back keeps the order of the taps, so a spike remains a plain delay.
        whitener, frames = convert_like((axes @ adjoint(directions), frames), signal)
        count = signal.shape[-1] - taps + 1
        Equalizer.__attrs_init__(self, whitener, sound, frames, count)

    @abc.abstractmethod
    def cost(self, y: Array) -> Contrast:
        """Return the cost of the outputs `y`, with its derivatives."""

    @property
    def sphere(self) -> Hypersphere:
        """The manifold of the whitened equalisers."""
        kind = ComplexHypersphere if is_complex(self.frames) else RealHypersphere
        return kind(self.dimension)

    def filter(self, x: Array) -> Array:
        """Return the taps `(..., L)` of `x`, in the order that `numpy.convolve` takes."""
        return namespace(x).flip(self._weights(x), axis=-1)

    def output(self, x: Array) -> Array:
        """Return the centred signal convolved with `filter(x)`: T − L + 1 samples."""
        return windows.slide(self.frames, self._weights(x), self.count)

    def _weights(self, x: Array) -> Array:
        return conjugate((self.whitener @ x[..., None])[..., 0])

    def evaluate(self, x: Array) -> Evaluation:
        cost = self.cost(self.output(x))
        gradient = self._pull(cost)
        return Evaluation(cost.value, gradient, (abs(cost.curvature), gradient))

    def _pull(self, cost: Contrast) -> Array:
        """Return the gradient in x of a cost of the output."""
        pull = windows.correlate(self.frames, cost.score)[..., None]
        return (adjoint(self.whitener) @ pull)[..., 0] * (cost.gain / self.count)

    def preconditioner(self, x: Array, shared: Tree = None) -> Tree:
        # Whitening makes the Hessian a multiple of I. The slope keeps the step short.
        curvature, gradient = shared or self.evaluate(x).shared
        tangent = gradient - scale(real_inner(x, gradient, 1), x)
        return 1 / larger(curvature, real_inner(tangent, tangent, 1) ** 0.5)

    def precondition(self, x: Array, v: Array, preconditioner: Tree) -> Array:
        return scale(preconditioner, v)

    def start(self, manifold: Manifold, maximize: bool) -> Array:
        """Return the centre tap, sharpened by the super-exponential method.

        Its steps cost less than the solver's, and aim at the same maximum of |kurtosis|.
        """
        spike = np.arange(self.dimension) == self.dimension // 2
        x = convert_like(spike * 1.0, self.frames, manifold.is_complex)
        for _ in range(SHARPENING_STEPS):
            gradient = self._pull(contrasts.kurtosis(self.output(x)))
            # Less what a Gaussian output would give, this cubes each tap of the response.
            x = gradient - (8 if manifold.is_complex else 12) * x
            x = scale(real_inner(x, x, 1) ** -0.5, x)
        return x

    def gradient_scale(self, x: Array, value: Array) -> Array:
        return 1 + abs(value)

    def bind(self, manifold: Manifold) -> tuple[Criterion, Manifold]:
        unit = isinstance(manifold, Hypersphere) and manifold.alpha == 1
        self._check_fit(
            manifold, unit and len(manifold.shape) == 1, "a unit hypersphere of vectors"
        )
        return self, manifold


class ConstantModulus(Equalizer):
    """Godard's cost E(|y|² − 1)² of an equaliser's output, to be minimised.

    At unit power this is E|y|⁴ − 1, so the source's own modulus need not be known. The
    source must be sub-Gaussian and, if the signal is complex, circular, as QAM is.

    Args:
        signal: The received samples, of shape `(..., T)`.
        taps: The length L of the equaliser.
    """

    def cost(self, y: Array) -> Contrast:
        moment = contrasts.fourth_moment(y)
        return moment._replace(value=moment.value + self._gaussian_cost)

    def restrict(self, x: Array, u: Array, shared: Tree = None) -> Restriction:
        excess = contrasts.along_circle(self.output(x), self.output(u), improper=False)

        def along(angle: Array) -> tuple[Array, Array]:
            value, slope = excess(angle)
            return value + self._gaussian_cost, slope

        return along

    @property
    def _gaussian_cost(self) -> int:
        return 1 if is_complex(self.frames) else 2


class ShalviWeinstein(Equalizer):
    """The magnitude of the output's kurtosis, |E|y|⁴ − 2 − |E y²|²|, to be maximised.

    It has the optima of `ConstantModulus` where that applies, and also serves
    super-Gaussian sources, and real ones in a complex signal.

    Args:
        signal: The received samples, of shape `(..., T)`.
        taps: The length L of the equaliser.
    """

    def cost(self, y: Array) -> Contrast:
        return contrasts.kurtosis(y)

    def evaluate(self, x: Array) -> Evaluation:
        value, gradient, shared = super().evaluate(x)
        return Evaluation(abs(value), scale(namespace(x).sign(value), gradient), shared)

    def restrict(self, x: Array, u: Array, shared: Tree = None) -> Restriction:
        kurtosis = contrasts.along_circle(self.output(x), self.output(u), improper=True)

        def along(angle: Array) -> tuple[Array, Array]:
            value, slope = kurtosis(angle)
            return abs(value), namespace(x).sign(value) * slope

        return along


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

    symbols: Array
    variance: float

    # Turns of an output that are tried. An odd number finds new ones on every symmetry.
    turns: ClassVar[int] = 31

    def __init__(
        self, signal: Any, taps: int, alphabet: Any = None, noise: float = 0.8
    ) -> None:
        Equalizer.__init__(self, signal, taps)
        self._model(alphabet, noise)

    @classmethod
    def after(cls, other: Equalizer, alphabet: Any) -> Self:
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

    def _model(self, alphabet: Any, noise: float) -> None:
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
        sums = moments @ xp.exp((moments.mT @ pairing) @ inputs)
        # The floor caps the cost of an outlier whose likelihood would underflow.
        total = sums[..., 0, :] + float(xp.finfo(sums.dtype).smallest_normal) ** 0.9
        posterior = sums / total[..., None, :]
        error = posterior[..., :1, :] * inputs[..., 2:, :] - posterior[..., 2:, :]
        score = (
            error[..., 0, :] if axes == 1 else error[..., 0, :] - 1j * error[..., 1, :]
        )
        count = y.shape[-1]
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


def unit_alphabet(alphabet: Any, complex_valued: bool) -> np.ndarray:
    """Return distinct symbols with zero mean and unit power, as the outputs have."""
    symbols = np.unique(to_numpy(as_floating(alphabet, "alphabet")))
    if symbols.size < 2 or not np.isfinite(symbols).all():
        raise ValueError("alphabet must hold at least two different, finite symbols")
    if not complex_valued and np.any(symbols.imag):
        raise ValueError("alphabet is complex, but the signal is real")
    symbols = symbols + 0j if complex_valued else symbols.real
    return (symbols - symbols.mean()) / symbols.std()

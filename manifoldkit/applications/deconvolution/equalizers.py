"""Blind deconvolution on the unit sphere of whitened equalisers."""

import abc

import attrs
import numpy as np

from manifoldkit._support import validators
from manifoldkit._support.batching import batched
from manifoldkit._support.soundness import require
from manifoldkit.applications import contrasts
from manifoldkit.applications.contrasts import Contrast, conjugate
from manifoldkit.applications.deconvolution import windows
from manifoldkit.applications.whitening import (
    Whitened,
    centre,
    principal_axes,
)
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
)
from manifoldkit.criteria.criterion import Criterion, Evaluation, Restriction
from manifoldkit.manifolds import RealHypersphere, twin
from manifoldkit.manifolds.hypersphere import Hypersphere
from manifoldkit.manifolds.manifold import Manifold

# With fewer windows for each tap, an equaliser fits the samples, not the channel.
WINDOWS_PER_TAP = 4
SHARPENING_STEPS = 6
# On less data those steps, which have no line search, can lead astray.
SHARPENING_WINDOWS_PER_TAP = 50


@attrs.frozen(eq=False, init=False)
class Equalizer(Whitened):
    """A cost of the output y of a filter of L taps, applied to a received signal.

    The signal's windows are centred and whitened, so the points of the unit sphere are
    the filters whose output has unit power. A subclass gives the cost of y.
    """

    frames: Array = batched(core_ndim=2)
    count: int = 0

    @np.errstate(all="ignore")
    def __init__(self, signal: Array, taps: int) -> None:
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
    def sphere(self) -> Manifold:
        """The manifold of the whitened equalisers."""
        return twin(RealHypersphere, is_complex(self.frames))(self.dimension)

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
        ample = self.count >= SHARPENING_WINDOWS_PER_TAP * self.dimension
        for _ in range(SHARPENING_STEPS if ample else 0):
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

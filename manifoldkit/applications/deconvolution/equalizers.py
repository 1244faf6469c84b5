"""Blind deconvolution on the unit sphere of whitened equalisers."""

import abc
from typing import Self

import attrs
import numpy as np

from manifoldkit._support import validators
from manifoldkit._support.batching import batched, replace
from manifoldkit._support.soundness import require
from manifoldkit.applications import contrasts
from manifoldkit.applications.contrasts import Contrast
from manifoldkit.applications.deconvolution import windows
from manifoldkit.applications.whitening import (
    Whitened,
    Whitening,
    centre,
    highest,
    principal_axes,
)
from manifoldkit.arrays import (
    Array,
    Shape,
    Tree,
    adjoint,
    as_floating,
    conjugate,
    convert_like,
    epsilon,
    is_complex,
    larger,
    matvec,
    namespace,
    real_inner,
    scale,
    select,
)
from manifoldkit.criteria.criterion import Criterion, Evaluation, Restriction
from manifoldkit.manifolds import RealHypersphere, twin
from manifoldkit.manifolds.hypersphere import Hypersphere
from manifoldkit.manifolds.manifold import Manifold

SHARPENING_STEPS = 6
# On less data those steps, which have no line search, can lead astray.
SHARPENING_WINDOWS_PER_TAP = 50


@attrs.frozen(eq=False, init=False)
class Equalizer(Whitened):
    """A cost of the output y of a filter of L taps, applied to a received signal.

    The signal's windows are centred and whitened, so the points of the unit sphere are
    the filters whose output has unit power. A subclass gives the cost of y.

    Args:
        signal: The received samples; time is the last axis other than `antenna_axis`.
        taps: The length L of the equaliser, in symbols.
        samples_per_symbol: How many samples each antenna takes of a symbol.
        antenna_axis: The axis of antennas that hear one source, if there is one.
    """

    frames: Array = batched(core_ndim=2)
    # The points that pick the centre tap of each antenna and sampling phase, as rows.
    spikes: Array = batched(core_ndim=2)
    # The mean window, where there are several branches.
    offset: Array | None = batched(core_ndim=1)
    taps: int = 1
    count: int = 0
    # The shape of one problem's filter.
    layout: Shape = ()

    @np.errstate(all="ignore")
    def __init__(
        self,
        signal: Array,
        taps: int,
        *,
        samples_per_symbol: int = 1,
        antenna_axis: int | None = None,
    ) -> None:
        taps = validators.check_count("taps", taps)
        phases = validators.check_count("samples_per_symbol", samples_per_symbol)
        signal = as_floating(signal, "signal")
        xp, branches = (
            namespace(signal),
            windows.branches(signal, taps, phases, antenna_axis),
        )
        centred, mean = centre(branches, "signal")
        size, symbols = centred.shape[-2:]
        frames, count = windows.cut_frames(centred.mT, taps), symbols - taps + 1
        covariance, offset = windows.window_covariance(frames, taps, count), None
        if size > 1:
            # Branches may cancel all but this offset, and a constant is not Gaussian.
            ones = xp.ones_like(centred[..., 0, :count])
            offset = windows.correlate(frames, ones, taps) / count
            covariance = (
                covariance - offset[..., None] * conjugate(offset)[..., None, :]
            )
        mean = xp.tile(mean, (taps,))
        axes, directions, rank = principal_axes(covariance, mean, epsilon(signal))
        require(rank > 0, "signal is constant")
        # Several branches may depend on each other, but each symbol is news.
        white = require(
            rank >= taps,
            f"the covariance of {taps} successive symbols is singular: the signal is "
            "predictable, as a sum of tones is; use fewer taps, or set samples_per_symbol",
        )
        rank = rank * xp.astype(white, rank.dtype)
        n, spikes = highest(rank, taps * size), conjugate(directions)
        if n == taps * size:
            # Turned back, a point means much the same for the next block of the signal.
            turned = axes @ adjoint(directions), spikes @ directions.mT
            axes, spikes = select(rank == n, turned, (axes, spikes))
        spikes = spikes[..., taps // 2 * size : (taps // 2 + 1) * size, :n]
        data = convert_like((axes[..., :n], frames, spikes, offset), signal)
        whitener, frames, spikes, offset = data
        layout = (size // phases, taps * phases)[antenna_axis is None :]
        Equalizer.__attrs_init__(
            self, whitener, rank, frames, spikes, offset, taps, count, layout
        )

    @abc.abstractmethod
    def cost(self, y: Array) -> Contrast:
        """Return the cost of the outputs `y`, with its derivatives."""

    @property
    def sphere(self) -> Manifold:
        """The manifold of the whitened equalisers."""
        return twin(RealHypersphere, is_complex(self.frames))(self.dimension)

    def within(self, basis: Array) -> Self:
        spikes = self.spikes @ conjugate(basis)
        return replace(Whitening.within(self, basis), spikes=spikes)

    def filter(self, x: Array) -> Array:
        """Return the taps of `x`, in the order that `numpy.convolve` takes.

        There are L for each sample of a symbol, in a row for each antenna, if any.
        """
        xp, weights = namespace(x), self._weights(x)
        batch, length = weights.shape[:-1], self.layout[-1]
        by_antenna = xp.reshape(
            weights, (*batch, length, weights.shape[-1] // length)
        ).mT
        return xp.reshape(xp.flip(by_antenna, axis=-1), (*batch, *self.layout))

    def output(self, x: Array) -> Array:
        """Return the centred signal through `filter(x)`, with one sample a symbol."""
        weights = self._weights(x)
        y = windows.slide(self.frames, weights, self.taps, self.count)
        if self.offset is None:
            return y
        return y - namespace(y).sum(weights * self.offset, axis=-1, keepdims=True)

    def _weights(self, x: Array) -> Array:
        return conjugate(matvec(self.whitener, x))

    def evaluate(self, x: Array) -> Evaluation:
        cost = self.cost(self.output(x))
        gradient = self._pull(cost)
        return Evaluation(cost.value, gradient, (abs(cost.curvature), gradient))

    def _pull(self, cost: Contrast) -> Array:
        """Return the gradient in x of a cost of the output."""
        pull = windows.correlate(self.frames, cost.score, self.taps)
        if self.offset is not None:
            total = namespace(pull).sum(cost.score, axis=-1, keepdims=True)
            pull = pull - total * self.offset
        return matvec(adjoint(self.whitener), pull) * (cost.gain / self.count)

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
        x = self._centre_tap()
        ample = self.count >= SHARPENING_WINDOWS_PER_TAP * self.dimension
        for _ in range(SHARPENING_STEPS if ample else 0):
            gradient = self._pull(contrasts.kurtosis(self.output(x)))
            # Less what a Gaussian output would give, this cubes each tap of the response.
            x = gradient - (8 if manifold.is_complex else 12) * x
            x = scale(real_inner(x, x, 1) ** -0.5, x)
        return x

    def _centre_tap(self) -> Array:
        """Return the spike whose output is least Gaussian, since an antenna may be deaf."""
        xp, size = namespace(self.spikes), self.spikes.shape[-2]
        spikes = (self.spikes[..., i, :] for i in range(size))
        best, *others = (scale(real_inner(x, x, 1) ** -0.5, x) for x in spikes)
        most = xp.zeros_like(xp.real(best[..., 0]))
        for x in [best, *others] if others else ():
            excess = abs(contrasts.kurtosis(self.output(x)).value)
            best, most = select(excess > most, (x, excess), (best, most))
        return best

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
    The arguments are those of `deconvolve`.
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
    The arguments are those of `deconvolve`.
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

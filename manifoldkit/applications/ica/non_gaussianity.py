"""Independent component analysis, as the search for the least Gaussian outputs."""

from typing import Self

import attrs
import numpy as np

from manifoldkit._support.batching import batched, replace
from manifoldkit.applications import contrasts
from manifoldkit.applications.ica import ica_starts, measures
from manifoldkit.applications.ica.recording import Recording
from manifoldkit.applications.whitening import (
    Whitened,
)
from manifoldkit.arrays import (
    Array,
    Tree,
    adjoint,
    any_true,
    conjugate,
    convert_like,
    namespace,
    rows_where,
    select,
    take,
)
from manifoldkit.criteria.columns import Columns
from manifoldkit.criteria.criterion import Criterion, Evaluation, Restriction
from manifoldkit.manifolds.groups import SpecialOrthogonal
from manifoldkit.manifolds.hypersphere import Hypersphere
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.stiefel import Frames

SHARPENING_STEPS = 12


@attrs.frozen(eq=False, init=False)
class NonGaussianity(Columns, Whitened):
    """How far the outputs y = xᴴz of whitened samples z are from Gaussian; maximise it.

    The value is Σⱼ √(γⱼ² + δ²), where γⱼ is a contrast of output j that is 0 for a
    Gaussian, and δ its sampling noise. So sub- and super-Gaussian sources count alike.
    A point is one unit on the hypersphere, or p on a Stiefel manifold or a group. It has
    `dimension` rows: the channels, less any that are constant or depend on others.

    Args:
        samples: The recordings, of shape `(..., T, channels)`.
        contrast: "gauss" for E exp(−|y|²/2), which outliers barely move; "skew" for that
            and a like measure of skewness, on real samples; or "kurtosis" for
            E|y|⁴ − |E y²|², which also serves complex sources that are not circular.
            By default the first for real samples, and the last for complex ones.
    """

    white: Array = batched(core_ndim=2)
    colouring: Array = batched(core_ndim=2)
    mean: Array = batched(core_ndim=1)
    pseudo: Array | None = batched(core_ndim=2)
    contrast: str = "gauss"
    vectors: bool = False

    # The whitener may overflow in single precision, but the search never reads it.
    @np.errstate(all="ignore")
    def __init__(self, samples: Array, contrast: str | None = None) -> None:
        data = samples if isinstance(samples, Recording) else Recording.of(samples)
        contrast, white = measures.contrast_for(contrast, data.mean), data.white()
        maps = data.whitener, data.colouring, data.mean
        whitener, colouring, mean = convert_like(maps, white)
        pseudo = measures.pseudo_covariance(contrast, white)
        self.__attrs_init__(
            whitener, data.rank, white, colouring, mean, pseudo, contrast
        )

    @property
    def matrix_ndim(self) -> int:
        return self.white.ndim

    @property
    def _error(self) -> float:
        return measures.sampling_error(self.contrast, self.white.shape[-1])

    def sources(self, x: Array) -> Array:
        """Return the outputs `(..., T, p)` of the points `(..., dimension, p)`."""
        return (adjoint(self.columns(x)) @ self.white).mT

    def unmixing(self, x: Array) -> Array:
        """Return the matrices U `(..., p, channels)`: sources = (samples − mean) Uᵀ."""
        return adjoint(self.whitener @ self.columns(x))

    def mixing(self, x: Array) -> Array:
        """Return the matrices M `(..., channels, p)`: samples ≈ sources Mᵀ + mean."""
        return self.colouring @ self.columns(x)

    def _thinned(self) -> Self:
        """Return the criterion on some of its samples, or itself if they are few."""
        if (white := ica_starts.thinned(self.white)) is self.white:
            return self
        return replace(
            self, white=white, pseudo=measures.pseudo_covariance(self.contrast, white)
        )

    def _measure(self, x: Array) -> tuple[Array, Array, Array]:
        return measures.measure(self.contrast, self.white, self.pseudo, x)

    def _magnitude(self, measure: Array) -> Array:
        return (measure * measure + self._error**2) ** 0.5

    def evaluate(self, x: Array) -> Evaluation:
        measure, gradient, curvature = self._measure(self.columns(x))
        magnitude = self._magnitude(measure)
        sign = measure / magnitude
        gradient = gradient * sign[..., None, :]
        return Evaluation(
            namespace(x).sum(magnitude, axis=-1),
            self.like(x, gradient),
            (abs(sign * curvature), gradient),
        )

    def restrict(self, x: Array, u: Array, shared: Tree = None) -> Restriction:
        y, w = ((adjoint(self.columns(a)) @ self.white)[..., 0, :] for a in (x, u))
        kurtosis = contrasts.along_circle(y, w, improper=True)

        def along(angle: Array) -> tuple[Array, Array]:
            measure, slope = kurtosis(angle)
            magnitude = self._magnitude(measure)
            return magnitude, slope * measure / magnitude

        return along

    def withheld(self) -> tuple[str, ...]:
        # Only the kurtosis has a closed form along a circle.
        return () if self.contrast == "kurtosis" else ("restrict",)

    def preconditioner(self, x: Array, shared: Tree = None) -> Tree:
        """Invert the Hessian that independent outputs have, as FastICA does.

        It is diagonal in the turns of two outputs, and of one towards the rest. Where a
        slope exceeds that curvature it stands in, which keeps turns below a radian.
        """
        curvature, gradient = shared or self.evaluate(x).shared
        xp, x = namespace(x), self.columns(x)
        curvature = curvature + 0.1 * self._error
        inside = adjoint(x) @ gradient
        pairs = curvature[..., :, None] + curvature[..., None, :]
        within = 2 / xp.maximum(pairs, abs(inside - adjoint(inside)))
        if x.shape[-1] == x.shape[-2]:
            return within, None
        outside = gradient - x @ inside
        slope = xp.real(xp.vecdot(outside, outside, axis=-2)) ** 0.5
        return within, 1 / xp.maximum(curvature, slope)[..., None, :]

    def precondition(self, x: Array, v: Array, preconditioner: Tree) -> Array:
        (within, beyond), x, v = preconditioner, self.columns(x), self.columns(v)
        inside = adjoint(x) @ v
        image = x @ (inside * within)
        if beyond is not None:
            image = image + (v - x @ inside) * beyond
        return image[..., 0] if self.vectors else image

    def start(self, manifold: Manifold, maximize: bool) -> Array:
        """Return what a few Newton steps find on some of the samples.

        On so little data they cost half as much as the solver's.
        """
        if self.vectors != (len(manifold.shape) == 1):
            return self.bind(manifold)[0].start(manifold, maximize)
        thinned = self._thinned()
        x = thinned._first_guess(manifold)
        for _ in range(SHARPENING_STEPS if maximize else 0):
            _, gradient, shared = thinned.evaluate(x)
            scales = thinned.preconditioner(x, shared)
            v = thinned.precondition(x, manifold.project(x, gradient), scales)
            # Each problem stops alone, so that its batch has no say in its start.
            moving = manifold.norm(x, v) > 0.03 * self.columns(x).shape[-1] ** 0.5
            if not any_true(moving):
                break
            x = select(moving, manifold.retract(x, v), x)
        return x

    def _first_guess(self, manifold: Manifold) -> Array:
        """Return the least Gaussian of the fourth-order axes."""
        xp, n = namespace(self.white), self.dimension
        x = ica_starts.fourth_order_axes(self.white)
        p = 1 if self.vectors else manifold.shape[1]
        if p < n:
            order = xp.argsort(-abs(self._measure(x)[0]), axis=-1)[..., None, :p]
            x = xp.take_along_axis(
                x, xp.broadcast_to(order, (*x.shape[:-1], p)), axis=-1
            )
        if isinstance(manifold, SpecialOrthogonal):
            return manifold.nearest_point(x)
        return x[..., 0] if self.vectors else x

    def further_starts(
        self, manifold: Manifold, maximize: bool, x: Array, value: Array
    ) -> tuple[Array, Array] | None:
        """Turn by 45° each pair of outputs that rests on a saddle between two sources.

        The Hessian is nearly diagonal in such turns, so one small turn of all the pairs
        at once shows which of them gain by it.
        """
        if self.vectors or x.shape[-1] == 1 or not maximize:
            return None
        xp, size = namespace(x), 0.25 / x.shape[-1] ** 0.5
        turn = convert_like(ica_starts.unit_turns(x.shape[-1], manifold.is_complex), x)
        thinned = self._thinned()

        def slopes(y: Array) -> tuple[Array, Array]:
            _, gradient, (curvature, _) = thinned.evaluate(y)
            inside = adjoint(y) @ gradient
            return inside - adjoint(inside), curvature

        change, curvature = slopes(manifold.retract(x, x @ (size * turn)))
        if thinned is not self:
            change = change - slopes(x)[0]
        gain = xp.real(change * conjugate(turn)) / size
        clear = curvature + 20 * thinned._error
        saddles = gain > 0.2 * (clear[..., :, None] + clear[..., None, :])
        stuck = xp.any(saddles, axis=(-2, -1))
        if not any_true(stuck):
            return None
        x = manifold.retract(x, x @ xp.where(saddles, turn, 0.0))
        rows = rows_where(xp.reshape(stuck, (-1,)))
        return rows, take(xp.reshape(x, (-1, *x.shape[-2:])), rows)

    def gradient_scale(self, x: Array, value: Array) -> Array:
        return value * (4 / self.columns(x).shape[-1] ** 0.5)

    def bind(self, manifold: Manifold) -> tuple[Criterion, Manifold]:
        if isinstance(manifold, Hypersphere):
            fitting = manifold.alpha == 1 and manifold.p in (None, 1)
        else:
            fitting = isinstance(manifold, Frames) and manifold.diagonal is None
        wanted = "a unit hypersphere of vectors, a Stiefel manifold or a group"
        self._check_fit(manifold, fitting, wanted)
        return replace(self, vectors=len(manifold.shape) == 1), manifold

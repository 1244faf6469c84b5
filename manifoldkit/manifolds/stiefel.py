"""Matrices with orthonormal columns, or orthogonal ones of given lengths."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import attrs
import numpy as np

from manifoldkit._support import linalg, validators
from manifoldkit.arrays import (
    Array,
    Shape,
    adjoint,
    as_floating,
    cached_like,
    constant,
    matmul,
    to_numpy,
)
from manifoldkit.manifolds.manifold import EMBEDDED, EmbeddedManifold
from manifoldkit.manifolds.matrix_functions import (
    polar_factor,
)
from manifoldkit.manifolds.retractions import RETRACTIONS, frame_geodesic


def _as_diagonal(diagonal: Any) -> tuple[float, ...] | None:
    if diagonal is None:
        return None
    entries = to_numpy(as_floating(diagonal, "diagonal"))
    if entries.ndim == 2 and np.array_equal(entries, np.diag(np.diag(entries))):
        entries = np.diag(entries)
    if entries.ndim != 1:
        raise ValueError("diagonal must be a list of p numbers, or a diagonal matrix")
    if not np.all(np.isfinite(entries) & (entries == abs(entries))):
        raise ValueError(f"diagonal must be finite and not negative, not {entries}")
    if not entries.any():
        raise ValueError("diagonal must have an entry above zero")
    return tuple(entries.real.tolist())


class _Weights(NamedTuple):
    """Constants of the diagonal D, whose r positive entries mark the live columns."""

    live: Array  # (p,): 1 or 0
    halves: Array  # (p, p): 2/(dᵢ + dⱼ) between live columns, else 0
    to_frame: Array  # (p, r): x @ to_frame has orthonormal columns
    from_frame: Array  # (r, p): the way back


def _weights(diagonal: tuple[float, ...], xp: Any, dtype: Any, device: Any) -> _Weights:
    """Return the constants on a device, to which they are sent only once."""
    d = np.array(diagonal)
    live = d > 0
    sums = np.where(np.outer(live, live), d[:, None] + d, np.inf)
    from_frame = np.diag(np.sqrt(d))[live]
    constants = 1.0 * live, 2 / sums, from_frame.T / d[live], from_frame
    return _Weights(*(xp.asarray(c, dtype=dtype, device=device) for c in constants))


@attrs.frozen(slots=False)
class Frames(EmbeddedManifold):
    """The geometry of real and complex Stiefel manifolds, in the ambient metric.

    It follows A. Edelman, T. Arias and S. Smith, "The geometry of algorithms with
    orthogonality constraints", SIAM J. Matrix Anal. Appl. 20(2), 1998.
    """

    n: int = attrs.field(validator=validators.count())
    p: int = attrs.field(validator=validators.count())
    diagonal: tuple[float, ...] | None = attrs.field(
        default=None, converter=_as_diagonal
    )
    retraction: str = attrs.field(default="qr", kw_only=True)

    _traits = EMBEDDED._replace(rotation_invariant=True)

    def __attrs_post_init__(self) -> None:
        validators.check_choice("retraction", self.retraction, tuple(RETRACTIONS))
        if self.diagonal is not None and len(self.diagonal) != self.p:
            raise ValueError(
                f"diagonal must have p = {self.p} entries, not {len(self.diagonal)}"
            )
        if len(self._live_entries) > self.n:
            name = "p" if self.diagonal is None else "the number of positive entries"
            raise ValueError(
                f"{name} must be at most n = {self.n}, not {len(self._live_entries)}"
            )

    @cached_property
    def shape(self) -> Shape:
        return self.n, self.p

    @property
    def dimension(self) -> int:
        n, r = self.n, len(self._live_entries)
        return 2 * n * r - r * r if self.is_complex else n * r - r * (r + 1) // 2

    def project(self, x: Array, v: Array) -> Array:
        """Return v − xS, where the Hermitian S solves DS + SD = xᴴv + vᴴx."""
        tangent = v - matmul(x, self._multipliers(x, v))
        return tangent if self.diagonal is None else tangent * self._weights(x).live

    def retract(self, x: Array, v: Array) -> Array:
        """Step by the method that `retraction` names."""
        step = RETRACTIONS[self.retraction]
        return self._from_frame(step(self._to_frame(x), self._to_frame(v)))

    def nearest_point(self, x: Array) -> Array:
        if self.diagonal is not None:
            x = x @ self._weights(x).from_frame.mT
        return self._from_frame(polar_factor(x))

    def convert_hessian(
        self, x: Array, gradient: Array, product: Array, v: Array
    ) -> Array:
        return self.project(x, product - v @ self._multipliers(x, gradient))

    def geodesic(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        if len(set(self._live_entries)) > 1:
            raise self._lacks(
                "closed form for geodesics where the positive entries of its diagonal "
                "differ; use RetractionStepper"
            )
        y, velocity = frame_geodesic(self._to_frame(x), self._to_frame(v), t)
        return self._from_frame(y), self._from_frame(velocity)

    def period(self, x: Array, v: Array) -> Array:
        entries = self._live_entries
        if len(entries) == 1:
            squared_radius = entries[0]
        elif entries == entries[:1] * self.n and self.n <= 3 and not self.is_complex:
            squared_radius = 2 * entries[0]  # Each rotation turns a single plane.
        else:
            return super().period(x, v)
        return 2 * math.pi * math.sqrt(squared_radius) / self.norm(x, v)

    @cached_property
    def _live_entries(self) -> tuple[float, ...]:
        return (
            (1.0,) * self.p
            if self.diagonal is None
            else tuple(filter(None, self.diagonal))
        )

    def _weights(self, x: Array) -> _Weights:
        return cached_like(_weights, self.diagonal, as_floating(x, "x"))

    def _multipliers(self, x: Array, v: Array) -> Array:
        symmetric = linalg.hermitian_part(matmul(adjoint(x), v))
        return (
            symmetric if self.diagonal is None else symmetric * self._weights(x).halves
        )

    def _to_frame(self, x: Array) -> Array:
        return x if self.diagonal is None else x @ self._weights(x).to_frame

    def _from_frame(self, frame: Array) -> Array:
        return (
            frame if self.diagonal is None else frame @ self._weights(frame).from_frame
        )


class Stiefel(Frames):
    """The real n×p matrices with xᵀx = I, or with xᵀx = diag(`diagonal`).

    A zero in `diagonal` holds that column at zero. The weighted form is the manifold
    of Chen and Amari's principal and minor component analysis. `retraction` is "qr",
    "polar", "cayley" or "exp".
    """

    is_complex = False

    def _mirror_images(self, x: Array) -> list[Array]:
        if len(self._live_entries) < self.n:
            return []
        # The sign of the determinant parts the square frames in two.
        first = (
            0 if self.diagonal is None else self.diagonal.index(self._live_entries[0])
        )
        return [x * constant(tuple(1.0 - 2 * (j == first) for j in range(self.p)), x)]


class ComplexStiefel(Frames):
    """The complex n×p matrices with xᴴx = I, or with xᴴx = diag(`diagonal`)."""

    is_complex = True

"""Criteria that push the unit columns of a matrix apart, as points or as lines."""

import math
from typing import Any

import attrs

from manifoldkit._support import validators
from manifoldkit._support.batching import batched
from manifoldkit._support.linalg import identity_like, lengths
from manifoldkit._support.operators import in_double
from manifoldkit.arrays import (
    Array,
    adjoint,
    all_true,
    as_floating,
    convert_like,
    epsilon,
    filled,
    finite,
    is_array,
    is_complex,
    namespace,
    real_inner,
    scale,
    select,
    spread,
)
from manifoldkit.criteria.criterion import Criterion, Evaluation
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.oblique import ComplexOblique, Oblique

# Pairs held at once. Memory stays linear in the points, and a block stays below the
# 128 kB from which the allocator asks the system for fresh pages each time.
BLOCK_PAIRS = 15_000


@attrs.frozen(eq=False)
class ThomsonEnergy(Criterion):
    """Σ 1/‖xᵢ − xⱼ‖^s over the pairs i < j of columns, on `Oblique(d, n)` or its twin.

    Attributes:
        exponent: s. It is 1 for Thomson's charges, and gives Riesz energies otherwise.
    """

    exponent: float = attrs.field(default=1.0, validator=validators.number())

    def evaluate(self, x: Array) -> Evaluation:
        xp, n, s, given = namespace(x), x.shape[-1], self.exponent, x
        if epsilon(x) > 1e-10:
            # In single precision, 2 − 2⟨xᵢ, xⱼ⟩ is mere rounding for close pairs.
            x = in_double(x)
            x = x / lengths(x)[..., None, :]
        size = min(max(32, BLOCK_PAIRS // max(1, n * math.prod(x.shape[:-2]))), n)
        # With a row of ones, one product gives the squared distances 2 − 2⟨xᵢ, xⱼ⟩.
        ones = xp.ones_like(x[..., :1, :])
        right, left = (
            xp.concat([x, ones], axis=-2),
            xp.concat([-2 * x, 2 * ones], axis=-2),
        )
        rows, fields = adjoint(left), xp.zeros_like(right)
        itself = xp.eye(size, dtype=xp.bool, device=x.device)
        # Each block of points meets itself and the later points.
        for first in range(0, n, size):
            last = min(first + size, n)
            count = last - first
            forces = xp.real(rows[..., first:, :] @ right[..., first:last])
            own = forces[..., :count, :]
            forces[..., :count, :] = xp.where(itself[:count, :count], math.inf, own)
            forces = xp.astype(_power(forces, -s / 2 - 1), x.dtype, copy=False)
            fields[..., first:last] += right[..., first:] @ forces
            if last < n:
                fields[..., last:] += right[..., first:last] @ forces[..., count:, :].mT
        answer = Evaluation(real_inner(left, fields) / 2, s * fields[..., :-1, :])
        return answer if x is given else convert_like(answer, given)

    def gradient_scale(self, x: Array, value: Array) -> Array:
        return self.exponent * value / x.shape[-1] ** 0.5

    def bind(self, manifold: Manifold) -> tuple[Criterion, Manifold]:
        _check_columns(self, manifold)
        if manifold.dimension == 0:
            raise ValueError(
                "charges cannot move in one real dimension; d must be 2 or more"
            )
        return self, manifold


def _as_power(power: Any) -> Any:
    if not (is_array(power) or isinstance(power, list | tuple)):
        validators.check_number("power", power, 1, closed=True)
        return float(power)
    power = as_floating(power, "power")
    if is_complex(power) or not all_true((power >= 1) & finite(power)):
        raise ValueError("power must hold finite real numbers of at least 1")
    return power


def _as_weights(weights: Any) -> Array | None:
    if weights is None:
        return None
    weights = as_floating(weights, "weights")
    if weights.ndim < 2 or weights.shape[-1] != weights.shape[-2]:
        raise ValueError(f"weights must be (..., n, n), not {tuple(weights.shape)}")
    if is_complex(weights) or not all_true((weights >= 0) & finite(weights)):
        raise ValueError("weights must hold finite real numbers of at least 0")
    pairs = (weights + weights.mT) * (1 - identity_like(weights))
    total = namespace(pairs).sum(pairs, axis=(-2, -1))
    if not all_true(total > 0):
        raise ValueError("weights must not all be 0 off the diagonal")
    return scale(1 / total, pairs)


@attrs.frozen(eq=False)
class Coherence(Criterion):
    """The power mean (Σ wᵢⱼ |xᵢᴴxⱼ|^2q)^(1/2q) over i ≠ j, on `ComplexOblique(d, n)`.

    It is smooth, and rises to the coherence max |xᵢᴴxⱼ| of the columns as q grows. On
    `Oblique(d, n)` the lines are real.

    Attributes:
        power: q ≥ 1, one for all problems or one each. At 1 this is a frame potential.
        weights: The pairs' weights `(..., n, n)`, scaled to add up to 1; equal by default.
    """

    power: Array = batched(core_ndim=0, default=32.0, converter=_as_power)
    weights: Array = batched(core_ndim=2, default=None, converter=_as_weights)

    @staticmethod
    def exact(x: Array) -> Array:
        """Return the coherence max |xᵢᴴxⱼ| itself, for unit columns."""
        return namespace(x).max(_overlaps(x)[1], axis=(-2, -1)) ** 0.5

    def evaluate(self, x: Array) -> Evaluation:
        gram, shares, peak, gains = self._terms(x)
        mean = real_inner(gains, shares)
        value = peak**0.5 * mean ** (0.5 / convert_like(self.power, x))
        # Orthogonal columns lie in a corner, at which 0 is a gradient.
        corner = peak < (64 * epsilon(x)) ** 2
        factor = select(corner, filled(peak, 0), 2 * value / (mean * peak))
        return Evaluation(value, scale(factor, x @ (gains * gram)))

    def multipliers(self, x: Array) -> Array:
        """Return the pairs' shares of the gradient at `x`, which add up to 1.

        At a minimum they estimate the Lagrange multipliers of the exact problem. As the
        next `weights`, they lead to its solution at a fixed, moderate power.
        """
        gains = self._terms(x)[-1]
        return scale(1 / namespace(x).sum(gains, axis=(-2, -1)), gains)

    def gradient_scale(self, x: Array, value: Array) -> Array:
        return filled(value, 1)

    def bind(self, manifold: Manifold) -> tuple[Criterion, Manifold]:
        _check_columns(self, manifold)
        n = manifold.shape[1]
        if self.weights is not None and self.weights.shape[-1] != n:
            raise ValueError(
                f"weights has the shape {tuple(self.weights.shape)}, "
                f"but there are {n} lines"
            )
        return self, manifold

    def _terms(self, x: Array) -> tuple[Array, Array, Array, Array]:
        """Return xᴴx, its squares over their peak, the peak, and weights × shares^(q−1)."""
        xp, n = namespace(x), x.shape[-1]
        gram, squares = _overlaps(x)
        peak = xp.max(squares, axis=(-2, -1)) + epsilon(x) ** 4
        power = self.power
        if is_array(power):
            power = spread(convert_like(power, x), gram)
        # The floor changes no digit, and keeps the powers from slow subnormal numbers.
        floor = filled(peak, epsilon(x))[..., None, None] ** (2 / power)
        shares = xp.maximum(scale(1 / peak, squares), floor)
        equal = self.weights is None
        weights = 1 / (n * (n - 1)) if equal else convert_like(self.weights, x)
        return gram, shares, peak, weights * _power(shares, power - 1)


def _power(base: Array, exponent: Array) -> Array:
    """Return base ** exponent, in little more than half the time of that operator."""
    xp = namespace(base)
    logarithm = xp.log(base)
    logarithm *= exponent
    return xp.exp(logarithm)


def _overlaps(x: Array) -> tuple[Array, Array]:
    """Return xᴴx with a zero diagonal, and its squared moduli."""
    xp = namespace(x)
    gram = adjoint(x) @ x
    gram = gram * (1 - identity_like(gram))
    return gram, xp.real(gram * xp.conj(gram))


def _check_columns(criterion: Criterion, manifold: Manifold) -> None:
    name = type(criterion).__name__
    if not isinstance(manifold, Oblique | ComplexOblique):
        raise TypeError(
            f"{name} needs unit columns, Oblique or ComplexOblique, not {manifold}"
        )
    if manifold.shape[1] < 2:
        raise ValueError(f"{name} needs at least two columns, but {manifold} has one")

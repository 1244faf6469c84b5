"""A criterion bound to a manifold and a sign. All other parts only minimise."""

import math
from typing import Any, NamedTuple

import numpy as np

from manifoldkit.arrays import (
    Array,
    Components,
    Tree,
    ambient_norm,
    any_true,
    as_floating,
    convert_like,
    epsilon,
    filled,
    finite,
    is_complex,
    larger,
    namespace,
    ratio,
    scale,
    select,
    take,
)
from manifoldkit.criteria.base import Criterion, Evaluation
from manifoldkit.manifolds.base import Manifold


class Point(NamedTuple):
    """An evaluated point.

    Attributes:
        x: The point itself.
        value: The value to minimise: the criterion's, negated when maximising.
        gradient: The Riemannian gradient of that value.
        gradient_norm: Its length.
        euclidean_gradient: The criterion's own gradient, with the criterion's sign.
        shared: The criterion's shared work.
    """

    x: Array
    value: Array
    gradient: Array
    gradient_norm: Array
    euclidean_gradient: Array
    shared: Tree


class Problem(NamedTuple):
    """What steppers work on.

    Attributes:
        criterion: The criterion, as returned by its `bind`.
        manifold: The manifold, likewise.
        maximize: Whether the criterion's values are negated.
        length: For each problem, the length of a step that changes the point entirely.
        gradient_scale: For each problem, the size of a gradient far from an optimum.
            With `length`, it frees tolerances and first steps from units.
        epsilon: The machine epsilon of the points.
        ledger: The `Ledger` of a run that may estimate values, or None.
        unit: For each problem, what the user's values were divided by to keep them in
            range; None if they were not.
    """

    criterion: Criterion
    manifold: Manifold
    maximize: bool = False
    length: Array = None
    gradient_scale: Array = None
    epsilon: float = 0.0
    ledger: Any = None
    unit: Array = None

    def in_user_units(self, number: Array) -> Array:
        """Return a value or a gradient norm in the units of the user's criterion."""
        return number if self.unit is None else number * self.unit

    def signed(self, value: Array) -> Array:
        """Convert between the criterion's sign and the one that is minimised."""
        return -value if self.maximize else value

    def evaluate(self, x: Array, valued: bool = True) -> Point:
        """Evaluate the criterion, and convert its gradient.

        Unless `valued`, the value is None where leaving it out saves work.
        """
        if valued or not self.criterion.offers("gradient_alone"):
            value, euclidean, shared = Evaluation(*self.criterion.evaluate(x))
        else:
            value, euclidean, shared = None, self.criterion.gradient_alone(x), None
        if not _matches(euclidean, x):
            euclidean = self._conform_gradient(euclidean, x)
        if self.criterion.riemannian:
            # The product copies: a user's function may fill one buffer at each call.
            gradient = self.manifold.project(x, 1.0 * euclidean)
        else:
            gradient = self.manifold.convert_gradient(x, euclidean)
        norm = self.manifold.norm(x, gradient)
        if valued or value is not None:
            value = self._minimized(value, norm, x, euclidean)
        return Point(x, value, self.signed(gradient), norm, euclidean, shared)

    def value(self, point: Point) -> Array:
        """Return the true value to minimise at a point that was evaluated without it."""
        x, _, _, norm, euclidean, _ = point
        return self._minimized(self.criterion.value(x), norm, x, euclidean)

    def calibrate(self, point: Point) -> "Problem":
        """Return the problem with its scales taken at `point`."""
        length = self.manifold.length_scale(point.x)
        length = select(length > 0, length, filled(length, 1))
        problem = self._replace(length=length, epsilon=epsilon(point.value))
        known = self.criterion.gradient_scale(point.x, self.signed(point.value))
        if known is None:
            # The gradient alone would be too small a measure at a start that is good.
            step = epsilon(point.value) ** 0.25 * length
            v = scale(ratio(step, point.gradient_norm), -point.gradient)
            change = self.manifold.norm(point.x, problem._gradient_change(point, v))
            known = select(
                finite(change), change * (length / step), point.gradient_norm
            )
            known = larger(known, point.gradient_norm)
        return problem._replace(gradient_scale=known)

    def recalibrate(self, point: Point) -> "Problem":
        """Measure the scales afresh. A point near 0 keeps a share of the first length."""
        here = self.calibrate(point)
        length = larger(1e-3 * self.length, here.length)
        gradient_scale = here.gradient_scale * (length / here.length)
        return here._replace(length=length, gradient_scale=gradient_scale)

    def noise(self, point: Point) -> Array:
        """Return the change of value that rounding alone can cause near `point`."""
        magnitude = abs(point.value) + 8 * self.gradient_scale * self.length
        noise = 32 * self.epsilon * magnitude
        if self.criterion.offers("rounding"):
            return noise + 4 * self.criterion.rounding(point.x, point.shared)
        return noise

    def gradient_noise(self, point: Point) -> Array:
        """Measure the rounding in the gradient, by moving the last digits of the point."""
        step = ratio(8 * self.epsilon * self.length, point.gradient_norm)
        change = self._gradient_change(point, scale(step, point.gradient))
        # A larger jump is a kink, not rounding.
        noise = self.manifold.norm(point.x, change)
        return select(noise < 0.01 * self.gradient_scale, noise, filled(noise, 0))

    def worst_noise(self, point: Point) -> Array:
        """Return a generous `noise`, for a criterion that loses many digits."""
        lost = self.epsilon**0.6 * self.gradient_scale + 16 * self.gradient_noise(point)
        return self.noise(point) + lost * self.length

    def hessian(self, point: Point, v: Array) -> Array:
        """Apply the Riemannian Hessian, by gradient differences if there is no other."""
        x = point.x
        if self.criterion.offers("hessian"):
            product = self.criterion.hessian(x, self.manifold.embed(x, v), point.shared)
            if not _matches(product, x):
                product = self._conform_gradient(product, x, "Hessian product")
            if self.criterion.riemannian:
                return self.signed(self.manifold.project(x, product))
            gradient = point.euclidean_gradient
            try:
                return self.signed(
                    self.manifold.convert_hessian(x, gradient, product, v)
                )
            except NotImplementedError:
                pass
        step = self.epsilon**0.5 * self.length
        norm = self.manifold.norm(x, v)
        change = self._gradient_change(point, scale(ratio(step, norm), v))
        return scale(norm / step, change)

    def take(self, rows: Array) -> "Problem":
        """Return the problems of a flat batch at `rows`."""
        return take(self, rows)._replace(criterion=self.criterion.take(rows))

    def _minimized(self, value: Any, model: Array, x: Array, gradient: Array) -> Array:
        if not _matches(value, model):
            value = self._conform_value(value, model, x, gradient)
        return -value if self.maximize else value

    def _gradient_change(self, point: Point, v: Array) -> Array:
        y = self.manifold.retract(point.x, v)
        del v  # A solve holds the most memory here.
        gradient = self.evaluate(y, valued=False).gradient
        return self.manifold.transport(y, point.x, gradient) - point.gradient

    def _conform_gradient(
        self, gradient: Any, x: Array, name: str = "gradient"
    ) -> Array:
        if isinstance(x, tuple):
            if self.criterion.riemannian and isinstance(gradient, Components):
                # Tangents need not be shaped like their points, as at a fixed rank.
                return gradient
            if not isinstance(gradient, tuple | list) or len(gradient) != len(x):
                raise ValueError(
                    f"the {name} must have {len(x)} parts, as the point has"
                )
            pairs = zip(gradient, x, strict=True)
            return Components(self._conform_gradient(g, y, name) for g, y in pairs)
        gradient = as_floating(gradient, f"the {name}")
        if tuple(gradient.shape) != tuple(x.shape):
            raise ValueError(
                f"the {name} has the shape {tuple(gradient.shape)}, "
                f"but the point has the shape {tuple(x.shape)}"
            )
        if is_complex(gradient) and not is_complex(x):
            xp = namespace(gradient)
            if xp.max(xp.abs(xp.imag(gradient))) > 1e-4 * xp.max(xp.abs(gradient)):
                raise self.manifold.too_real(f"the {name} is")
            gradient = xp.real(gradient)
        return convert_like(gradient, x, is_complex(x))

    def _conform_value(
        self, value: Any, model: Array, x: Array, gradient: Array
    ) -> Array:
        """Return a criterion's value as real numbers shaped and typed like `model`."""
        value = as_floating(value, "the value")
        if tuple(value.shape) != tuple(model.shape):
            if model.ndim or math.prod(value.shape) != 1:
                raise ValueError(
                    f"the value has the shape {tuple(value.shape)}, but there must be "
                    f"one number for each problem: the shape {tuple(model.shape)}"
                )
            value = namespace(value).reshape(value, ())
        value, xp = convert_like(value, model), namespace(model)
        # Only a start is checked: near an optimum all the terms may be mere rounding.
        if is_complex(value) and self.length is None:
            size = ambient_norm(gradient, model.ndim) * ambient_norm(x, model.ndim)
            if any_true(abs(xp.imag(value)) > 1e-3 * (abs(value) + size) + 1e-12):
                raise ValueError(
                    "the value is complex, but a criterion must be real; "
                    "is a conjugate missing?"
                )
        value = xp.real(value)
        return value[()] if isinstance(value, np.ndarray) else value


def _matches(a: Any, b: Any) -> bool:
    if type(a) is not type(b):
        return False
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(_matches, a, b))
    return isinstance(a, float) or (a.shape == b.shape and a.dtype == b.dtype)

"""An associative memory of higher-order neurons with outer-product weights."""

import math
from typing import Any, Self

import attrs
import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from manifoldkit._support.validators import check_choice, check_count
from manifoldkit.neural.hebbian_fields import OuterProducts
from manifoldkit.neural.memory import Memory
from manifoldkit.neural.patterns import binary_low
from manifoldkit.neural.recall import iterate
from manifoldkit.neural.symmetry import MAX_GROUP_ENTRIES, permutation_group
from manifoldkit.neural.tensors import FORMS, MAX_WEIGHTS, contract, require_range

CENTERS = ("auto", "none", "weights", "probes", "both")
# Past this order, leaving out repeated indices of centred patterns loses precision.
MAX_CENTERED_ORDER = 10


@attrs.define(eq=False, slots=False, repr=False)
class HebbianMemory(Memory):
    """Binary patterns stored in the weights w_ijk = Σ_μ c_i c_j c_k, of any order.

    Patterns x^μ are read as ±1, and c^μ is x^μ or x^μ − mean. Recall updates all
    neurons at once, s_i ← f(θ_i + Σ w_ijk s_j s_k), where f(h) is +1 for h > 0 and −1
    otherwise. Equation 3 of Kumar and Salavati (2011), as printed, is
    `HebbianMemory(2, center="weights", self_connections=True)`.

    Args:
        order: The number of inputs in one product; 1 is the Hopfield network.
        center: Subtract the mean pattern in the "weights", from the "probes", in
            "both" or in "none", all with θ = 0. "auto" is "none" for balanced
            patterns. For biased ones it also tries "both" with several θ ∝ mean on
            damaged copies of the patterns, and keeps what repairs them best.
        self_connections: Keep the weights that have a repeated index.
        invariance: None, "shifts" or permutations, as for `HigherOrderPerceptron`.
            Every image of every pattern is then stored.
        form: "patterns" computes through the stored patterns, "tensors" through
            explicit weights, and "auto" takes the cheaper.

    Attributes:
        mean_: The mean ±1 pattern, flattened.
        center_: The centring in use.
        thresholds_: θ.
        form_: The form in use.
    """

    order: int = 2
    center: str = attrs.field(default="auto", kw_only=True)
    self_connections: bool = attrs.field(default=False, kw_only=True)
    invariance: ArrayLike | None = attrs.field(default=None, kw_only=True)
    form: str = attrs.field(default="auto", kw_only=True)

    def fit(self, patterns: ArrayLike, y: object = None) -> Self:
        """Store `patterns`, of shape `(samples, *pattern)` and coded 0/1 or ±1."""
        check_count("order", self.order)
        check_choice("center", self.center, CENTERS)
        check_choice("self_connections", self.self_connections, (False, True))
        check_choice("form", self.form, FORMS)
        given = self._read_patterns(patterns, "patterns")
        low = binary_low(given)
        if low is None:
            raise ValueError("patterns must be coded 0/1 or ±1")
        x = _bipolar(self._with_images(given))
        count, n = x.shape
        order, distinct = int(self.order), not self.self_connections
        if distinct and order >= n:
            raise ValueError(f"order {order} needs more than the {n} neurons given")
        require_range("patterns", x[:1], order)
        can_center = not distinct or order <= MAX_CENTERED_ORDER
        if self.center not in ("auto", "none") and not can_center:
            raise ValueError(
                f"centring without self-connections stops at order {MAX_CENTERED_ORDER}"
            )

        mean = x.mean(axis=0)
        center, thresholds = self.center.replace("auto", "none"), np.zeros(n)
        if self.center == "auto" and can_center and _is_biased(mean, count):
            center, thresholds = _best_setting(x, mean, order, distinct)
        if center in ("weights", "both"):
            x -= mean
        products = OuterProducts(x, order, distinct, bipolar=center == "none")
        form = self.form
        if form == "auto":
            small = n ** (order + 1) < min(2 * count * n, MAX_WEIGHTS)
            form = "tensors" if small else "patterns"

        self._tensor = products.tensor() if form == "tensors" else None
        self._products, self.form_ = products, form
        # Patterns of ones alone do not show their coding.
        self._lows = (0, -1) if given.min() == 1 else (low,)
        self.mean_, self.center_, self.thresholds_ = mean, center, thresholds
        return self

    def recall(
        self, probes: ArrayLike, *, max_iterations: int = 100, return_info: bool = False
    ) -> Any:
        """Update each probe until it is a fixed point or swings between two states.

        Args:
            probes: One pattern or a batch of them, coded as the stored ones.
            max_iterations: The most updates of one probe.
            return_info: Also return a `RecallInfo`.
        """
        given, batch, low = self._read(probes)
        states, info = iterate(self._update, given == 1, max_iterations)
        recalled = np.where(states, 1, low).astype(given.dtype)
        recalled = recalled.reshape(*batch, *self._shape)
        return (recalled, info.shaped(batch)) if return_info else recalled

    def fields(self, probes: ArrayLike) -> np.ndarray:
        """Return each neuron's field θ_i + Σ w_ijk s_j s_k, shaped like `probes`."""
        given, batch, _ = self._read(probes)
        return self._fields(_bipolar(given)).reshape(*batch, *self._shape)

    def weights(self) -> np.ndarray:
        """Return w, of shape `(n,) * (order + 1)`, for states coded ±1.

        Raises:
            ValueError: It would hold more than `MAX_WEIGHTS` entries.
        """
        check_is_fitted(self)
        return self._products.tensor()

    def _with_images(self, patterns: np.ndarray) -> np.ndarray:
        group = permutation_group(self.invariance, self._shape)
        rows = patterns == 1
        if len(group) > 1 and len(group) * rows.size > 5 * MAX_GROUP_ENTRIES:
            raise ValueError(
                f"the {len(group):,} images of {len(rows):,} patterns would hold "
                f"more than {5 * MAX_GROUP_ENTRIES:,} entries, the limit"
            )
        return rows.take(group, axis=1).reshape(-1, rows.shape[1])

    def _read(self, probes: ArrayLike) -> tuple[np.ndarray, tuple[int, ...], int]:
        given, batch = self._read_probes(probes, "probes")
        low = binary_low(given) if (given != 1).any() else self._lows[0]
        if low is None or (low not in self._lows and given.dtype != bool):
            coding = " or ".join("±1" if each else "0/1" for each in self._lows)
            raise ValueError(f"probes must be coded {coding}, as the patterns were")
        return given, batch, 0 if given.dtype.kind in "bu" else low

    def _update(
        self, states: np.ndarray, _: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        after = self._fields(_bipolar(states)) > 0
        return after, (after == states).all(axis=1)

    def _fields(self, s: np.ndarray) -> np.ndarray:
        if self.center_ in ("probes", "both"):
            s = s - self.mean_
        if self._tensor is None:
            return self._products.fields(s) + self.thresholds_
        return contract(self._tensor, s) + self.thresholds_


def _bipolar(binary: np.ndarray) -> np.ndarray:
    states = (binary == 1).astype(float)
    states *= 2
    states -= 1
    return states


def _is_biased(mean: np.ndarray, count: int) -> bool:
    """For fair random bits, count·‖mean‖² is about χ² with n degrees of freedom."""
    return count * (mean @ mean) > len(mean) + 3 * math.sqrt(2 * len(mean))


def _best_setting(
    x: np.ndarray, mean: np.ndarray, order: int, distinct: bool
) -> tuple[str, np.ndarray]:
    """Return the centring and thresholds that best keep and repair some patterns."""
    n, rng = x.shape[1], np.random.default_rng(0)
    targets = x[np.resize(rng.permutation(len(x)), 96)]
    damage = np.linspace(0, 0.1, len(targets))[:, None]
    probes = np.where(rng.random(targets.shape) < damage, -targets, targets)
    plain = OuterProducts(x, order, distinct, bipolar=True).fields(probes)
    centered = OuterProducts(x - mean, order, distinct, False).fields(probes - mean)
    # A centred field is about c_i (c·c)^k, and x_i = c_i + mean_i.
    signal = (n - mean @ mean) ** order
    if distinct:
        signal *= math.perm(n - 1, order) / n**order
    settings = [("none", np.zeros(n), plain)] + [
        ("both", share * signal * mean, centered)
        for share in (0.6, 0.8, 0.45, 1.0, 0.3, 0.15, 0.0)
    ]

    def harm(setting: tuple[str, np.ndarray, np.ndarray]) -> float:
        wrong = (setting[2] + setting[1] > 0) != (targets > 0)
        return np.sqrt(wrong.sum(axis=1)).sum()

    return min(settings, key=harm)[:2]

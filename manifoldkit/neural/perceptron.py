"""Higher-order neurons trained by the perceptron rule."""

import warnings
from typing import Self

import attrs
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted

from manifoldkit._support.conversion import dense_array
from manifoldkit._support.validators import check_choice, check_count
from manifoldkit.arrays import Seed
from manifoldkit.neural.patterns import PatternEstimator, binary_low
from manifoldkit.neural.perceptron_rule import train
from manifoldkit.neural.polynomials import (
    Kernel,
    PatternLayer,
    TensorLayer,
    for_zero_one,
    tensor_fields,
    weight_count,
)
from manifoldkit.neural.symmetry import permutation_group
from manifoldkit.neural.tensors import FORMS, MAX_WEIGHTS, require_range


@attrs.define(eq=False, slots=False, repr=False)
class HigherOrderPerceptron(ClassifierMixin, PatternEstimator):
    """Neurons s_i = f(θ_i + Σ w_ij s_j + Σ w_ijk s_j s_k + …) that learn from errors.

    f(h) is +1 for h > 0 and −1 otherwise. After each sample, Δw_ijk = (target_i −
    output_i) s_j s_k, and likewise at each order (Kumar and Salavati 2011, equations
    1 and 2). Sums cover all ordered tuples of inputs.

    Args:
        order: The largest number of inputs in one product.
        invariance: None; "shifts", for cyclic shifts along each axis of a sample; or
            permutations of the flattened inputs, one a row. The neurons respond alike
            to all images of a sample under these and their products.
        max_epochs: The most passes over the samples.
        form: "patterns" computes through the stored samples, "tensors" through
            explicit weights, and "auto" takes the cheaper. The neurons are the same.
        recode: Learn on 0/1 inputs as ±1, if between a quarter and three quarters
            are ones. The same polynomials are within reach, in far fewer passes.
        shuffle: Visit the samples in one random order, not in the order given.
        rng: The seed or generator of that order.

    Attributes:
        classes_: The labels. Two share one neuron; more get one neuron each.
        converged_: Whether every neuron is right on every training sample.
        n_iter_: The passes made.
        form_: The form in use.
        recoded_: Whether inputs x are read as 2x − 1.
        patterns_: The samples on which a neuron ever erred, flattened and recoded.
        coefficients_: Their summed errors, of shape `(len(patterns_), neurons)`.
    """

    order: int = 2
    invariance: ArrayLike | None = attrs.field(default=None, kw_only=True)
    max_epochs: int = attrs.field(default=1000, kw_only=True)
    form: str = attrs.field(default="auto", kw_only=True)
    recode: bool = attrs.field(default=True, kw_only=True)
    shuffle: bool = attrs.field(default=True, kw_only=True)
    rng: Seed = attrs.field(default=0, kw_only=True)

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from samples `X` of shape `(samples, *inputs)`.

        `y` holds one label for each sample, or has the shape `(samples, neurons)`
        and is coded 0/1 or ±1. Warns if `max_epochs` passes leave an error.
        """
        check_count("order", self.order)
        check_count("max_epochs", self.max_epochs)
        check_choice("form", self.form, FORMS)
        x, labels = self._read_patterns(X, "X").astype(float), dense_array(y, "y")
        classes, targets = _read_labels(labels, len(x))
        recoded = bool(self.recode and binary_low(x) == 0 and 0.25 <= x.mean() <= 0.75)
        x = 2 * x - 1 if recoded else x
        require_range("X", x, self.order)
        group = permutation_group(self.invariance, self._shape)
        kernel = Kernel(int(self.order), group)
        if self.shuffle:
            visit = np.random.default_rng(self.rng).permutation(len(x))
            x, targets = x.take(visit, axis=0), targets.take(visit, axis=0)

        form = _cheaper_form(kernel, x, targets) if self.form == "auto" else self.form
        kind = TensorLayer if form == "tensors" else PatternLayer
        layer = kind(kernel, x, targets.shape[1])
        errors, self.n_iter_, wrong = train(layer, targets, self.max_epochs)

        used = errors.any(axis=1)
        self.patterns_, self.coefficients_ = x[used], errors[used]
        self.classes_, self.form_, self._label_shape = classes, form, labels.shape[1:]
        self._kernel, self.recoded_ = kernel, recoded
        self._weights = layer.weights if isinstance(layer, TensorLayer) else None

        self.converged_ = not wrong
        if wrong:
            warnings.warn(
                f"the perceptron has not converged: {wrong} of {len(x)} samples are "
                f"wrong after {self.n_iter_} epochs. Order {self.order} may be too "
                "low to separate them; if it is not, scale the inputs or raise max_epochs",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return the fields h: one for each sample, or for each sample and neuron."""
        rows, batch = self._read_probes(X, "X")
        s = 2 * rows.astype(float) - 1 if self.recoded_ else rows.astype(float)
        require_range("X", s, self._kernel.order)
        if self._weights is None:
            fields = self._kernel.fields(self.patterns_, self.coefficients_, s)
        else:
            fields = tensor_fields(self._weights, s)
        neurons = fields.shape[1:] if len(self.classes_) > 2 else self._label_shape
        return fields.reshape((*batch, *neurons))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the labels of `X`, coded as they were in `fit`."""
        fields = self.decision_function(X)
        if len(self.classes_) > 2:
            return self.classes_[fields.argmax(axis=-1)]
        return np.where(fields > 0, self.classes_[-1:], self.classes_[:1]).reshape(
            fields.shape
        )

    def weights(self) -> list[np.ndarray]:
        """Return `[θ_i, w_ij, w_ijk, …]`, where i counts neurons, for inputs as given.

        Raises:
            ValueError: They would hold more than `MAX_WEIGHTS` entries.
        """
        check_is_fitted(self)
        weights = self._kernel.tensors(self.patterns_, self.coefficients_)
        return for_zero_one(weights) if self.recoded_ else weights

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = True
        return tags


def _read_labels(labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes, and which neurons should fire for each sample."""
    if labels.ndim not in (1, 2) or len(labels) != count or not labels.size:
        raise ValueError(
            f"y should be a 1d array, or have a column for each neuron, but it has the "
            f"shape {labels.shape} and X has {count} samples"
        )
    check_array(labels, ensure_2d=False, dtype=None, input_name="y")
    check_classification_targets(labels)
    classes = np.unique(labels)
    if labels.size > count and binary_low(labels) is None:
        raise ValueError("y with a column for each neuron must be coded 0/1 or ±1")
    if len(classes) > 2:
        return classes, labels.reshape(count, 1) == classes
    return classes, labels.reshape(count, -1) == classes[-1]


def _cheaper_form(kernel: Kernel, x: np.ndarray, targets: np.ndarray) -> str:
    """Compare the cost of one field, if a fifth of the samples are stored."""
    count, n = x.shape
    weights = targets.shape[1] * weight_count(n, kernel.order)
    overlaps = count / 5 * len(kernel.group) * (n + 20 * kernel.order)
    return "tensors" if weights < min(overlaps, MAX_WEIGHTS / 8) else "patterns"

"""A layer of polynomial neurons, held as weighted patterns or as weight tensors.

Both forms are the function h(s) = Σ_μ a_μ Σ_g Σ_{j=0..k} (g x^μ · s)^j, where g runs
over a group of permutations. They differ only in cost.
"""

import math
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from manifoldkit.neural.rows import pieces
from manifoldkit.neural.tensors import contract, outer_sum, require_room


def weight_count(n: int, order: int) -> int:
    """Return the number of weights of one neuron, its threshold included."""
    return sum(n**j for j in range(order + 1))


@attrs.frozen(eq=False)
class Kernel:
    """K(x, s) = Σ_g Σ_{j=0..order} (g x · s)^j: every ordered tuple counts once."""

    order: int
    group: np.ndarray

    def __call__(self, x: np.ndarray, s: np.ndarray) -> np.ndarray:
        """Return K for each pair of rows, in the shape `(len(x), len(s))`."""
        total: Any = len(self.group)
        for images in self._images(x, len(s)):
            overlaps = images @ s.T
            powers = overlaps
            for _ in range(self.order - 1):
                powers = powers + 1
                powers *= overlaps
            powers = powers.reshape(len(x), -1, len(s))
            summed = powers[:, 0] if powers.shape[1] == 1 else powers.sum(axis=1)
            total = np.add(summed, total, out=summed)
        return total

    def fields(self, x: np.ndarray, a: np.ndarray, s: np.ndarray) -> np.ndarray:
        """Return Σ_μ a[μ, i] K(x^μ, s^p), in the shape `(len(s), outputs)`."""
        fields = np.zeros((len(s), a.shape[1]))
        for stored in pieces(len(x), 512):
            for rows in pieces(len(s), len(x[stored])):
                fields[rows] += self(x[stored], s[rows]).T @ a[stored]
        return fields

    def tensors(self, x: np.ndarray, a: np.ndarray) -> list[np.ndarray]:
        """Return the weights of orders 0 to `order` that give the same fields."""
        outputs, n = a.shape[1], x.shape[1]
        require_room(outputs * weight_count(n, self.order))
        weights = [np.zeros((outputs, *[n] * j)) for j in range(self.order + 1)]
        for images in self._images(x, 0) if len(x) else ():
            repeated = np.repeat(a, len(images) // len(x), axis=0)
            for order, tensor in enumerate(weights):
                tensor += outer_sum(repeated, images, order)
        return weights

    def _images(self, x: np.ndarray, width: int) -> Iterator[np.ndarray]:
        n = x.shape[1]
        for part in pieces(len(self.group), len(x) * (n + width), least=1):
            yield x.take(self.group[part], axis=1).reshape(-1, n)


def tensor_fields(weights: list[np.ndarray], s: np.ndarray) -> np.ndarray:
    """Return θ + Σ w_ij s_j + Σ w_ijk s_j s_k + …, in the shape `(len(s), outputs)`."""
    return sum((contract(tensor, s) for tensor in weights[1:]), weights[0])


def for_zero_one(weights: list[np.ndarray]) -> list[np.ndarray]:
    """Expand symmetric weights on s = 2x − 1 into weights on x, in place."""
    for order, tensor in enumerate(weights):
        summed = tensor
        for lower in reversed(range(order)):
            summed = -summed.sum(axis=-1)
            weights[lower] += float(math.comb(order, lower) * 2**lower) * summed
        tensor *= 2.0**order
    return weights


class PatternLayer:
    """Keeps the field of every training sample current: cheap when samples are few."""

    def __init__(self, kernel: Kernel, x: np.ndarray, outputs: int) -> None:
        self.kernel, self.x = kernel, x
        self.current = np.zeros((len(x), outputs))

    def fields(self, rows: slice) -> np.ndarray:
        return self.current[rows]

    def add(self, patterns: np.ndarray, errors: np.ndarray) -> None:
        self.current += self.kernel.fields(patterns, errors, self.x)

    def recheck(self, totals: np.ndarray) -> bool:
        """Sum afresh the fields whose signs rounding may decide; tell if one changed."""
        kernel, x = self.kernel, self.x
        largest = len(kernel.group) * (1 + np.vecdot(x, x).max()) ** kernel.order
        rounding = 1e-12 * largest * abs(totals).sum(axis=0)
        rows, used = (abs(self.current) < rounding).any(axis=1), totals.any(axis=1)
        before = self.current[rows] > 0
        self.current[rows] = kernel.fields(x[used], totals[used], x[rows])
        return bool((before != (self.current[rows] > 0)).any())


class TensorLayer:
    """Keeps the weights current: cheap when weights are few."""

    def __init__(self, kernel: Kernel, x: np.ndarray, outputs: int) -> None:
        self.kernel, self.x = kernel, x
        self.weights = kernel.tensors(x[:0], np.zeros((0, outputs)))

    def fields(self, rows: slice) -> np.ndarray:
        return tensor_fields(self.weights, self.x[rows])

    def add(self, patterns: np.ndarray, errors: np.ndarray) -> None:
        changes = self.kernel.tensors(patterns, errors)
        for tensor, change in zip(self.weights, changes, strict=True):
            tensor += change

    def recheck(self, totals: np.ndarray) -> bool:
        """Do nothing, as these fields are always summed afresh."""
        return False

"""The perceptron rule, on a layer in either form."""

import functools

import numpy as np

from manifoldkit.neural.polynomials import PatternLayer, TensorLayer

BLOCK = 256


def train(
    layer: PatternLayer | TensorLayer, targets: np.ndarray, max_epochs: int
) -> tuple[np.ndarray, int]:
    """Return each sample's summed errors, and the number of passes made.

    This is exactly the rule applied sample by sample. Within a block, the kernel
    carries each correction to the later samples; the layer is updated once a block.
    """
    x, totals = layer.x, np.zeros(targets.shape)

    @functools.lru_cache(maxsize=128)
    def gram(start: int) -> np.ndarray:
        block = x[start : start + BLOCK]
        return layer.kernel(block, block)

    for epoch in range(1, max_epochs + 1):
        erred = False
        for start in range(0, len(x), BLOCK):
            rows = slice(start, start + BLOCK)
            fields, wanted = layer.fields(rows), targets[rows]
            erring = np.flatnonzero(((fields > 0) != wanted).any(axis=0))
            if not len(erring):
                continue
            erred, errors = True, np.zeros(wanted.shape)
            for i in erring:
                errors[:, i] = _sweep(fields[:, i], wanted[:, i], gram(start))
            used = errors.any(axis=1)
            layer.add(x[rows][used], errors[used])
            totals[rows] += errors
        if not erred:
            return totals, epoch
    return totals, max_epochs


def _sweep(fields: np.ndarray, wanted: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """Return one neuron's target − output on each sample, learning as it goes."""
    # The error is always ±2; halving the fields saves a product in each update.
    half, errors, i = fields / 2, np.zeros(len(fields)), 0
    while i < len(half):
        wrong = (half[i:] > 0) != wanted[i:]
        first = int(wrong.argmax())
        if not wrong[first]:
            break
        i += first
        if wanted[i]:
            half += gram[i]
            errors[i] = 2
        else:
            half -= gram[i]
            errors[i] = -2
        i += 1
    return errors

"""The perceptron rule, on a layer in either form."""

import functools

import numpy as np

from manifoldkit.neural.polynomials import PatternLayer, TensorLayer

BLOCK = 128


def train(
    layer: PatternLayer | TensorLayer, targets: np.ndarray, max_epochs: int
) -> tuple[np.ndarray, int, int]:
    """Return each sample's summed errors, the passes made and the samples wrong.

    This is exactly the rule applied sample by sample. Within a block, the kernel
    carries each correction to the later samples; the layer is updated once a block.
    """
    x, totals = layer.x, np.zeros(targets.shape)

    @functools.lru_cache(maxsize=512)
    def gram(start: int) -> np.ndarray:
        block = x[start : start + BLOCK]
        return layer.kernel(block, block)

    for epoch in range(1, max_epochs + 1):
        start, reach, erred = 0, BLOCK, False
        while start < len(x):
            # Look further ahead each time that no error turns up.
            ahead = slice(start, start + reach)
            fields = layer.fields(ahead)
            wrong = np.flatnonzero((fields > 0) != targets[ahead]) // targets.shape[1]
            if not len(wrong):
                start, reach = start + reach, 2 * reach
                continue
            skip = int(wrong[0]) // BLOCK * BLOCK
            rows = slice(start + skip, start + skip + BLOCK)
            errors = np.empty(totals[rows].shape)
            for i, field in enumerate(fields[skip : skip + BLOCK].T):
                errors[:, i] = _sweep(field, targets[rows, i], gram(rows.start))
            used = errors.any(axis=1)
            layer.add(x[rows][used], errors[used])
            totals[rows] += errors
            start, reach, erred = rows.stop, BLOCK, True
        if not (erred or layer.recheck(totals)):
            return totals, epoch, 0
    layer.recheck(totals)
    wrong = (layer.fields(slice(None)) > 0) != targets
    return totals, max_epochs, int(wrong.any(axis=1).sum())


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

"""Shorten scikit-learn's digits to a few numbers, and retrieve digits of the same kind."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

import manifoldkit as mk

digits, labels = load_digits(return_X_y=True)
train, known, test, truth = digits[::3], labels[::3], digits[1::3], labels[1::3]
dimensions = [2, 3, 4, 8, 16]
models = {
    "PCA": [PCA(p).fit(train) for p in dimensions],
    "learn_projection": [mk.learn_projection(train, known, p) for p in dimensions],
}


def precision(model):
    """Return the share of right digits among each new digit's ten best matches."""
    correlations = model.transform(test) @ normalize(model.transform(train)).T
    return np.mean(known[np.argsort(-correlations)[:, :10]] == truth[:, None])


figure = plt.figure(figsize=(10, 3.4), layout="constrained")
curves = figure.add_subplot(1, 3, 3, xscale="log", xlabel="dimension")
for place, (name, fitted) in enumerate(models.items(), start=1):
    x, y, z = normalize(fitted[1].transform(test)).T
    axes = figure.add_subplot(1, 3, place, projection="hammer")
    axes.set(xticks=[], yticks=[])
    axes.scatter(np.arctan2(y, x), np.arcsin(z), c=truth, s=5, cmap="tab10")
    axes.set_title(f"{name}: 3 dimensions", fontsize=10)
    curves.plot(dimensions, [*map(precision, fitted)], "o-", label=name)
curves.set_xticks(dimensions, dimensions)
curves.minorticks_off()
curves.set_ylabel("held-out precision at 10")
curves.legend(frameon=False)
figure.savefig("retrieval.png", dpi=85)

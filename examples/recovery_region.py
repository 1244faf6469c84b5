"""Where a low-rank matrix can be recovered from a rank expander, and where with proof."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import ListedColormap

from manifoldkit.recovery import RankExpander, recover_psd

n, d = 20, 3
sizes, ranks = np.arange(8, 20), np.arange(1, 6)
rng = np.random.default_rng(0)

outcomes = np.zeros((ranks.size, sizes.size))
for (i, j), _ in np.ndenumerate(outcomes):
    expander = RankExpander.gaussian(n, sizes[j], d, rng=rng)
    factor = rng.normal(size=(n, ranks[i]))
    X = factor @ factor.T
    result = recover_psd(expander, expander(X), rank=ranks[i])
    right = np.linalg.norm(result.x - X) < 1e-6 * np.linalg.norm(X)
    outcomes[i, j] = 2 if result.certified else right

figure, axes = plt.subplots(figsize=(7.5, 3.8), layout="constrained")
colours = ListedColormap(["#eeeeee", "#9ecae1", "#2171b5"])
cells = axes.pcolormesh(sizes, ranks, outcomes, cmap=colours, vmin=-0.5, vmax=2.5)
labels = ["not recovered", "recovered by the fit", "certified"]
figure.colorbar(cells).set_ticks([0, 1, 2], labels=labels)

# The least m with d·rank < m and n ≤ d·(m − (d − 1)·rank).
edge = np.maximum(d * ranks + 1, np.ceil(n / d) + (d - 1) * ranks) - 0.5
axes.stairs(
    edge,
    np.arange(0.5, ranks.size + 1),
    orientation="horizontal",
    baseline=None,
    color="crimson",
    linewidth=2,
    label="predicted edge",
)
axes.set(xlabel="m: the measurement is m × m", ylabel="rank of X", xticks=sizes)
axes.set_title(f"Recovery of a {n} × {n} matrix through {d} Gaussian operators")
axes.legend(loc="upper left")
figure.savefig("recovery_region.png", dpi=100)

"""Each order multiplies the number of patterns that 50 neurons can hold."""

import matplotlib.pyplot as plt
import numpy as np

from manifoldkit.neural import HebbianMemory

rng = np.random.default_rng(0)


def share_stable(order, count):
    """The share of random patterns that the memory keeps as fixed points."""
    stable = []
    for _ in range(1 + 200 // count):
        patterns = rng.random((count, 50)) < 0.5
        memory = HebbianMemory(order).fit(patterns)
        _, info = memory.recall(patterns[:100], max_iterations=0, return_info=True)
        stable.append(info.settled.mean())
    return np.mean(stable)


figure, axes = plt.subplots(figsize=(6.4, 3.6), layout="constrained")
for order, middle in ((1, 12), (2, 220), (3, 3500), (4, 36_000)):
    counts = np.geomspace(middle / 4, middle * 2.5, 8).astype(int)
    shares = [100 * share_stable(order, count) for count in counts]
    axes.semilogx(counts, shares, "o-", label=f"order {order}")
axes.set(
    title="Capacity of 50 Hebbian neurons",
    xlabel="patterns stored",
    ylabel="fixed points (%)",
)
figure.legend(loc="outside right center", frameon=False)
figure.savefig("neural_capacity.png")

"""Unmix two sub-Gaussian sources and a super-Gaussian one."""

import matplotlib.pyplot as plt
import numpy as np

import manifoldkit as mk

rng = np.random.default_rng(0)
t = np.arange(3000)
spikes = rng.normal(size=t.size) * (rng.random(t.size) < 0.05)
sources = np.column_stack([np.sin(t / 7), t % 61 / 30 - 1, 3 * spikes])
samples = sources @ rng.normal(size=(3, 3))

found = mk.independent_components(samples)

figure, axes = plt.subplots(3, 2, figsize=(9, 3.6), sharex=True, layout="constrained")
for i, (left, right) in enumerate(axes):
    left.plot(samples[:300, i], color="gray", linewidth=1)
    right.plot(found.sources[:300, i], linewidth=1)
    right.set(ylabel=f"kurtosis\n{found.kurtosis[i]:.1f}")
axes[0, 0].set(title="Mixtures")
axes[0, 1].set(title="Independent components")
figure.savefig("ica.png")

"""Spread charges over the sphere, and lines through complex space."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial import ConvexHull

import manifoldkit as mk

charges = mk.pack_points(3, 32, starts=8)
counts = np.arange(4, 10)
coherences = [mk.pack_lines(3, n, starts=8).value for n in counts]

figure = plt.figure(figsize=(9, 4), layout="constrained")
solid = figure.add_subplot(1, 2, 1, projection="3d", box_aspect=(1, 1, 1))
faces = ConvexHull(charges.x.T).simplices
solid.plot_trisurf(*charges.x, triangles=faces, color="skyblue", edgecolor="navy")
solid.set_title(f"32 charges, energy {charges.value:.6f}")
solid.set_axis_off()

axes = figure.add_subplot(1, 2, 2, xlabel="number of lines in C³", ylabel="coherence")
axes.plot(
    counts, np.sqrt((counts - 3) / (3 * (counts - 1))), label="Welch's lower bound"
)
axes.plot(counts, coherences, "o", label="pack_lines")
axes.legend(frameon=False)
figure.savefig("packings.png", dpi=90)

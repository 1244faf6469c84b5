"""Average directions on the sphere, and compare with the normalised Euclidean mean."""

import matplotlib.pyplot as plt
import numpy as np

import manifoldkit as mk

rng = np.random.default_rng(3)
sphere = mk.RealHypersphere(3)
near = [0.6, -0.8, 0.2] + 0.15 * rng.normal(size=(30, 3))
far = [-0.2, 0.9, 0.4] + 0.15 * rng.normal(size=(15, 3))
points = sphere.nearest_point(np.concatenate([near, far]))
weights = rng.uniform(0.2, 1, size=len(points))

mean = mk.karcher_mean(points, weights)
chordal = sphere.nearest_point(weights @ points)
print(f"the two means are {np.degrees(sphere.distance(mean.x, chordal)):.0f}° apart")


def on_map(x):
    return np.arctan2(x[..., 1], x[..., 0]), np.arcsin(x[..., 2])


longitude, latitude = np.meshgrid(
    np.linspace(-np.pi, np.pi, 120), np.linspace(-np.pi / 2, np.pi / 2, 60)
)
ring = np.cos(latitude) * np.exp(1j * longitude)
grid = np.stack([ring.real, ring.imag, np.sin(latitude)], axis=-1)
variance = mk.KarcherVariance(points, weights).value(grid)

figure = plt.figure(figsize=(7, 4), layout="constrained")
axes = figure.add_subplot(projection="hammer")
axes.set(xticks=[], yticks=[])
shades = axes.contourf(longitude, latitude, variance, 14, cmap="Blues")
axes.scatter(*on_map(points), s=40 * weights, c="black", label="points, by weight")
axes.plot(*on_map(mean.x), "*", color="crimson", markersize=15, label="Karcher mean")
axes.plot(
    *on_map(chordal), "X", color="darkorange", markersize=9, label="Euclidean mean"
)
figure.colorbar(shades, label="mean squared distance", shrink=0.7)
figure.legend(loc="outside lower center", ncols=3, frameon=False)
figure.savefig("karcher_mean.png", dpi=100)

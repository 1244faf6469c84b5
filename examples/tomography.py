"""Fit the density matrix of two photons to measured coincidence counts.

A density matrix is ρ = x·xᴴ with tr(xᴴx) = 1: a point of the complex hypersphere. The
counts are those of James, Kwiat, Munro and White, "Measurement of qubits" (2001).
"""

import os
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import manifoldkit as mk

folder = Path(os.environ.get("MANIFOLDKIT_DATA", "../shared/data"))
table = np.loadtxt(
    folder / "tomography/james2001_counts.csv", str, delimiter=",", skiprows=1
)
settings, counts = table[:, 0], table[:, 1].astype(float)

polarisations = {"H": [1, 0], "V": [0, 1], "D": [1, 1], "R": [1, -1j], "L": [1, 1j]}
states = np.array([np.kron(polarisations[a], polarisations[b]) for a, b in settings])
states /= np.linalg.norm(states, axis=1, keepdims=True)
pairs = counts[:4].sum()


def expected(x):
    return pairs * np.sum(np.abs(states.conj() @ x) ** 2, axis=1)


def cost(x):
    """The negative log-likelihood of the counts, with Gaussian noise."""
    return np.sum((expected(x) - counts) ** 2 / (2 * expected(x)))


def gradient(x):
    weights = pairs * (1 - (counts / expected(x)) ** 2)
    return (states.T * weights) @ (states.conj() @ x)


criterion = mk.Criterion.from_functions(value=cost, gradient=gradient)
result = mk.minimize(criterion, mk.ComplexHypersphere(4, 4))
rho = result.x @ result.x.conj().T
eigenvalues = np.linalg.eigvalsh(rho)[::-1]
print(f"{result.status}: cost {result.value:.2f}, eigenvalues {eigenvalues.round(4)}")

figure, panels = plt.subplots(1, 2, figsize=(7.5, 3.6), layout="constrained")
basis = ["HH", "HV", "VH", "VV"]
for axes, part, name in zip(
    panels, (rho.real, rho.imag), ("Re ρ", "Im ρ"), strict=True
):
    axes.imshow(part, cmap="RdBu_r", vmin=-0.8, vmax=0.8)
    for (i, j), entry in np.ndenumerate(part):
        axes.text(j, i, f"{entry:z.3f}", ha="center", va="center")
    axes.set_xticks(range(4), basis)
    axes.set_yticks(range(4), basis)
    axes.set_title(name)
figure.suptitle(f"Fitted density matrix, cost {result.value:.2f}")
figure.savefig("tomography.png", dpi=100)

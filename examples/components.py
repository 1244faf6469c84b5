"""Principal and minor components from random starts, each to full accuracy."""

import matplotlib.pyplot as plt
import numpy as np

import manifoldkit as mk

rng = np.random.default_rng(0)
samples = rng.normal(size=(500, 40)) @ np.diag(np.logspace(0, -2, 40))
covariance = np.cov(samples.T)
values, d = np.linalg.eigvalsh(covariance), np.array([3.0, 2.0, 1.0])

# Each criterion with its manifold, and its optimum for three eigenvalues.
cases = {
    "Rayleigh quotient": (mk.RayleighQuotient, mk.Grassmann(40, 3), np.sum),
    "Ordered, on xᵀx = D": (mk.ExplainedVariance, mk.Stiefel(40, 3, diagonal=d), d.dot),
    "Relative uncertainty": (
        mk.RelativeUncertainty,
        mk.RealHypersphere(40, 3),
        lambda chosen: np.log(chosen).sum(),
    ),
}
ends = {"principal": (mk.maximize, values[:-4:-1]), "minor": (mk.minimize, values[:3])}

figure, axes = plt.subplots(1, 3, figsize=(9, 3), sharey=True, layout="constrained")
for axis, (title, (kind, manifold, optimum)) in zip(axes, cases.items(), strict=True):
    for end, (solve, chosen) in ends.items():
        x0 = manifold.random_point(rng)
        result = solve(kind(covariance), manifold, x0, history=True)
        error = abs(result.history.value / optimum(chosen) - 1)
        axis.semilogy(np.maximum(error, 1e-16), ".-", label=end)
    axis.set(title=title, xlabel="step")
axes[0].set(ylabel="relative error of the value")
axes[0].legend(frameon=False)
figure.savefig("components.png")

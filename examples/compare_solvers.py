"""Solvers of both libraries on twelve determinant quotients, from the same starts."""

import time

import matplotlib.pyplot as plt
import numpy as np
from pymanopt import optimizers

import manifoldkit as mk
from manifoldkit.adapters import compare_suite

rng = np.random.default_rng(0)
problems = {}
for n, p in [(6, 2), (8, 5), (12, 4)] * 4:
    samples = rng.normal(size=(2, n, n + 4, 2)).view(complex)[..., 0]
    A, B = samples @ samples.mT.conj()
    problems[f"{len(problems) + 1}: {n}×{p}"] = (
        mk.DeterminantQuotient(A, B, beta=2),
        mk.ComplexHypersphere(n, p, alpha=p),
    )

stopping = mk.GradientTolerance(absolute=1e-6)
periodic = mk.GeodesicStepper(stepsize=mk.PeriodicGeodesicSearch())
solvers = {
    "L-BFGS": mk.Solver(stopping=stopping),
    "periodic search": mk.Solver(periodic, stopping),
    "trust regions": mk.Solver(mk.TrustRegionStepper(), stopping),
    "Pymanopt CG": optimizers.ConjugateGradient(verbosity=0),
    "Pymanopt trust regions": optimizers.TrustRegions(verbosity=0),
}
suite = compare_suite(
    problems, solvers, maximize=True, starts=2, clock=time.process_time
)
print(suite)

figure, axes = plt.subplots(2, 2, figsize=(10, 7), sharey="row", layout="constrained")
suite.comparisons["2: 8×5"].plot(axes[0], y="gradient_norm")
suite.plot(axes[1])
figure.savefig("compare_solvers.png", dpi=90)

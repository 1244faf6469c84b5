"""Solvers of both libraries on one determinant quotient, from the same starts."""

import time

import numpy as np
from pymanopt import optimizers

import manifoldkit as mk
from manifoldkit.adapters import compare, to_pymanopt

rng = np.random.default_rng(0)
samples = rng.normal(size=(2, 8, 12)) + 1j * rng.normal(size=(2, 8, 12))
A, B = samples @ samples.mT.conj()

stopping = mk.GradientTolerance(absolute=1e-6)
periodic = mk.PeriodicGeodesicSearch()
solvers = {
    "L-BFGS": mk.Solver(stopping=stopping),
    "periodic search": mk.Solver(mk.GeodesicStepper(stepsize=periodic), stopping),
    "Pymanopt CG": optimizers.ConjugateGradient(verbosity=0),
    "Pymanopt CG, periodic search": optimizers.ConjugateGradient(
        line_searcher=to_pymanopt(periodic), verbosity=0
    ),
    "Pymanopt trust regions": optimizers.TrustRegions(verbosity=0),
}

comparison = compare(
    mk.DeterminantQuotient(A, B, beta=2),
    mk.ComplexHypersphere(8, 5, alpha=5),
    solvers,
    maximize=True,
    starts=3,
    clock=time.process_time,
)
print(comparison)
comparison.plot().savefig("compare_solvers.png", dpi=90)

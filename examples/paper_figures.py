"""Redraw Figures 2, 3 and 5 of Fiori (2011), IEEE Trans. Neural Networks 22(12)."""

import matplotlib.pyplot as plt
import numpy as np

import manifoldkit as mk
from manifoldkit.cli.experiment import paper_problem

SAMPLES = 50
figure = plt.figure(figsize=(12, 3.8), layout="constrained")

A, B = paper_problem(seed=0)
F = mk.DeterminantQuotient(A, B, beta=2, log=False)
sphere = mk.ComplexHypersphere(8, 5, alpha=5)
x0 = sphere.random_point(np.random.default_rng(1))
start = F.evaluate(x0)

# Figure 2: one period of the geodesic along the gradient, and the search's samples.
v = sphere.project(x0, start.gradient)
period = 2 * np.pi * np.sqrt(5) / sphere.norm(x0, v)


def gain(shares):
    values = [F.evaluate(sphere.exp(x0, s * period * v)).value for s in shares]
    return 10 * np.log10(np.array(values) / start.value)


fine, coarse = np.linspace(0, 1, 501), np.arange(1, SAMPLES + 1) / SAMPLES
sampled = gain(coarse)
best = sampled[: SAMPLES // 2].argmax()  # F is even, so the second half repeats it
axes = figure.add_subplot(131, title="Figure 2: the geodesic search")
axes.plot(fine, gain(fine), label="along the geodesic")
axes.plot(coarse, sampled, "k.", label=f"{SAMPLES} samples")
axes.plot(coarse[best], sampled[best], "r*", markersize=14, label="step taken")
axes.set(xlabel=r"$t/\Theta$", ylabel="gain in $F$, dB", ylim=(-40, 55))
axes.legend(loc="upper center", ncols=2, fontsize="small")

# Figure 3: the criterion over the circle, which is the real hypersphere of 2×1 matrices.
angle = np.linspace(0, 2 * np.pi, 400)
circle = np.stack([np.cos(angle), np.sin(angle)])
small = mk.DeterminantQuotient([[2, 0.8], [0.8, 1]], [[1, 0.3], [0.3, 2]], 2, log=False)
heights = [small.evaluate(x[:, None]).value for x in circle.T]
axes = figure.add_subplot(132, projection="3d", title="Figure 3: $F$ on the circle")
axes.plot(*circle, 0, color="gray")
axes.plot(*circle, heights)
axes.set(xlabel="$x_1$", ylabel="$x_2$", xticks=[-1, 0, 1], yticks=[-1, 0, 1])

# Figure 5: a run of the paper's method, and of the same with a refined search.
axes = figure.add_subplot(133, title="Figure 5: a run on the 8×5 hypersphere")
for label, refine in (("refined search", True), ("the paper's search", False)):
    search = mk.PeriodicGeodesicSearch(SAMPLES, refine=refine)
    stepper = mk.GeodesicStepper(
        direction=mk.SteepestDirection(preconditioned=False), stepsize=search
    )
    solver = mk.Solver(stepper, stopping=mk.MaxIterations(20), history=True)
    values = solver.maximize(F, sphere, x0).history.value
    axes.plot(10 * np.log10(values / values[0]), "o-", markersize=4, label=label)
axes.set(xlabel="step $k$", ylabel=r"$10\,\log_{10}(F(x_k)/F(x_0))$")
axes.legend()

figure.savefig("paper_figures.png", dpi=85)

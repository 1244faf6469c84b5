"""Learn 50 sparse constraints on 100 coordinates, then correct unseen patterns."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.linalg import null_space

from manifoldkit.neural import ConstraintNetwork, error_patterns, planted_constraints

rng = np.random.default_rng(0)
basis = null_space(planted_constraints(100, 50, rng=rng))
network = ConstraintNetwork().fit(rng.normal(size=(200, 50)) @ basis.T)
unseen = rng.normal(size=(200, 50)) @ basis.T


def share_restored(errors, rule):
    probes = unseen + error_patterns(*unseen.shape, errors, rng=errors)
    recalled = network.recall(probes, rule=rule)
    return np.isclose(recalled, unseen).all(axis=1).mean()


figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
left.imshow(network.constraints_, cmap="bwr", aspect="auto")
left.set(title="Learnt W: +1 red, −1 blue", xlabel="coordinate", ylabel="constraint")
counts = range(0, 25, 2)
for rule in ("auto", "winner-take-all", "greedy", "bit-flipping"):
    shares = [100 * share_restored(errors, rule) for errors in counts]
    right.plot(counts, shares, ".-", label=rule)
right.set(title="Recall", xlabel="errors of ±1", ylabel="patterns restored (%)")
right.legend(frameon=False)
figure.savefig("neural_recall.png")

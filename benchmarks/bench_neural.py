"""Neural memories

Explicit tensors are built and applied by single-precision matrix products, the fastest
way that NumPy has, and give the same states. scikit-learn gets distinct products only,
in single precision, and stops at its first epoch without an error. Each linear program
is min ‖w‖₁ with w_j = 1 and w orthogonal to the patterns; five are timed, the faster of
two formulations, and the time is scaled to 200. For integer patterns, the ceiling is
the success rate of a decoder that knows the generator and all the valid messages.
"""

import itertools
import warnings

import numpy as np
from scipy.linalg import null_space, orth
from scipy.optimize import linprog
from sklearn.linear_model import Perceptron
from sklearn.preprocessing import PolynomialFeatures

from benchmarks.harness import Row, best_time, peak_megabytes
from manifoldkit.neural import (
    ConstraintNetwork,
    ConvergenceWarning,
    HebbianMemory,
    HigherOrderPerceptron,
    error_patterns,
    planted_constraints,
    sparse_generator,
)

RULES = ("auto", "winner-take-all", "bit-flipping")


def signs(count, n, rng, ones=0.5):
    return np.where(rng.random((count, n)) < ones, 1, -1).astype(np.int8)


def flipped(x, flips, rng):
    return np.where(error_patterns(*x.shape, flips, rng), -x, x)


def share(recalled, x):
    return f"{(abs(recalled - x).max(axis=1) < 1e-6).mean():.1%}"


def pairs(x):
    return (x[:, :, None] * x[:, None, :]).reshape(len(x), -1)


def tensor_fit(x):
    n, products = x.shape[1], pairs(x.astype(np.float32))
    weights = products.T @ products
    for axes in itertools.combinations(range(4), 2):
        np.moveaxis(weights.reshape(n, n, n, n), axes, (0, 1))[range(n), range(n)] = 0
    return weights


def tensor_recall(weights, probes):
    s, active = probes.astype(np.float32), np.arange(len(probes))
    while len(active):
        before = s[active]
        partial = (pairs(before) @ weights).reshape(*before.shape, -1)
        s[active] = np.where(np.einsum("pij,pj->pi", partial, before) > 0, 1, -1)
        active = active[(s[active] != before).any(axis=1)]
    return s


def memory_rows(rng):
    x = signs(1000, 100, rng)
    probes, job = flipped(x[:300], 10, rng), "n = 100, order 3, 1,000 patterns"
    ours, memory = best_time(lambda: HebbianMemory(3).fit(x))
    theirs, weights = best_time(lambda: tensor_fit(x), budget=2)
    yield Row(f"Hebbian fit, {job}", ours, "NumPy tensors", theirs, 100)
    ours, recalled = best_time(lambda: memory.recall(probes))
    theirs, expected = best_time(lambda: tensor_recall(weights, probes), budget=2)
    assert np.array_equal(recalled, expected)
    note = f"300 probes with 10 flips; {share(recalled, x[:300])} restored by both"
    yield Row(f"Hebbian recall, {job}", ours, "NumPy tensors", theirs, 100, note)


def large_memory_row(ones, rng):
    x = signs(10_000, 1000, rng, ones)
    probes = flipped(x[:200], 100, rng)

    def job():
        return HebbianMemory(3).fit(x).recall(probes)

    megabytes, recalled = peak_megabytes(job)
    return Row(
        f"Hebbian fit and recall, n = 1,000, order 3, 10,000 patterns, {ones:.0%} ones",
        best_time(job)[0],
        note=f"{megabytes:.0f} MB at most (target 500); 200 probes with 100 flips, "
        f"{share(recalled, x[:200])} restored",
    )


def perceptron_row(n, order, count, rng):
    x = signs(count + 500, n, rng).astype(np.float32)
    y = np.sign(x[:, :order].prod(axis=1) + x[:, order] + x[:, order + 1])
    train, test = slice(count), slice(count, None)

    def ours():
        model = HigherOrderPerceptron(order).fit(x[train], y[train])
        assert model.converged_
        return model.score(x[test], y[test])

    expand = PolynomialFeatures(order, interaction_only=True).fit(x[:1])
    features = expand.transform(x[train])
    epochs = 1
    while (
        Perceptron(max_iter=epochs, tol=None)
        .fit(features, y[train])
        .score(features, y[train])
        < 1
    ):
        epochs += 1
    del features

    def theirs():
        model = Perceptron(max_iter=epochs, tol=None)
        model.fit(expand.transform(x[train]), y[train])
        return model.score(expand.transform(x[test]), y[test])

    (seconds, score), (peer_seconds, peer_score) = best_time(ours), best_time(theirs)
    return Row(
        f"Perceptron fit and predict, n = {n}, order {order}, {count:,} samples",
        seconds,
        "scikit-learn",
        peer_seconds,
        2,
        f"both fit every sample; on 500 new ones {score:.0%} against {peer_score:.0%}",
    )


def program_seconds(x):
    """Return the time of one linear program: over w = w⁺ − w⁻, or of its dual."""
    n, span, null = x.shape[1], orth(x.T).T, null_space(x)

    def primal(j):
        rows = np.vstack([span, np.eye(n)[j]])
        goal = np.eye(len(rows))[-1]
        return linprog(np.ones(2 * n), A_eq=np.hstack([rows, -rows]), b_eq=goal)

    def dual(j):
        rows, bounds = np.c_[null.T, -null[j]], [(-1, 1)] * n + [(None, None)]
        cost = -np.eye(n + 1)[-1]
        return linprog(cost, A_eq=rows, b_eq=np.zeros(len(rows)), bounds=bounds)

    def seconds(program):
        total, results = best_time(lambda: [program(j) for j in range(5)], repeats=1)
        assert all(result.success for result in results)
        return total / 5

    return min(seconds(primal), seconds(dual))


def planted_found(network, planted):
    overlaps = abs(planted @ network.constraints_.T)
    sizes = np.linalg.norm(planted, axis=1)[:, None]
    cosines = overlaps / sizes / np.linalg.norm(network.constraints_, axis=1)
    return f"{(cosines.max(axis=1) > 1 - 1e-9).sum()} of {len(planted)} planted rows"


def constraint_rows(n, m, degree, errors, rng):
    planted = planted_constraints(n, m, degree, rng)
    x = rng.normal(size=(2 * n, n - m)) @ null_space(planted).T
    job = f"(n, m) = ({n}, {m}), {degree} entries a column"
    seconds, network = best_time(lambda: ConstraintNetwork().fit(x))
    note = f"{planted_found(network, planted)} in {network.n_iter_} rounds"
    peer = (f"{m} HiGHS programs", m * program_seconds(x), 5) if m == 200 else ()
    yield Row(f"Constraint search, {job}", seconds, *peer, note=note)
    if degree == 4:
        yield first_round_row(job, x, planted)
    x = x[rng.integers(len(x), size=300)]
    probes = x + error_patterns(*x.shape, errors, rng)
    note = ", ".join(f"{r} {share(network.recall(probes, rule=r), x)}" for r in RULES)
    seconds = best_time(lambda: network.recall(probes))[0]
    yield Row(f"Recall of 300 probes with {errors} errors, {job}", seconds, note=note)


def first_round_row(job, x, planted):
    def fit(start):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return ConstraintNetwork(start=start, max_rounds=1).fit(x)

    seconds, network = best_time(lambda: fit("hebbian"))
    note = (
        f"Hebbian starts {planted_found(network, planted)}, "
        f"random starts {planted_found(fit('random'), planted)}"
    )
    return Row(f"One round of the search, {job}", seconds, note=note)


def ceiling(generator, probes, covered):
    """Return the mean of 1 / (number of valid patterns one step from the probe)."""
    used, null = generator[generator.any(axis=1)], null_space(generator)
    decode, counts = np.linalg.pinv(used), np.zeros(len(probes))
    # Rows that depend on others leave their part of the message open.
    decode = decode[:, np.diag(used @ decode) > 1 - 1e-9]
    syndromes, messages = probes @ null, probes @ decode
    for j, step in itertools.product(covered, (-1, 1)):
        near = np.flatnonzero(abs(syndromes + step * null[j]).max(axis=1) < 1e-8)
        u = messages[near] + step * decode[j]
        counts[near] += (abs(abs(u - 0.5) - 0.5) < 1e-6).all(axis=1)
    return (1 / counts).mean()


def generator_row(n, k, degree, rng):
    generator = sparse_generator(k, n, degree, rng)
    train, x = (rng.integers(2, size=(rows, k)) @ generator for rows in (4 * n, 2000))
    seconds, network = best_time(lambda: ConstraintNetwork().fit(train))
    covered = np.setdiff1d(range(n), network.uncovered_)
    probes = x.copy()
    probes[:, covered] += error_patterns(len(x), len(covered), 1, rng)
    recalled = network.recall(probes)
    clear = (probes == x)[:, network.ambiguous_].all(axis=1)
    return Row(
        f"Fit to integer patterns, generator {k} × {n}, {degree} ones a column",
        seconds,
        note=f"single errors corrected on covered coordinates {share(recalled, x)} "
        f"(ceiling {ceiling(generator, probes, covered):.1%}, bit-flipping "
        f"{share(network.recall(probes, rule='bit-flipping'), x)}); outside the "
        f"{len(network.ambiguous_)} ambiguous ones {share(recalled[clear], x[clear])}",
    )


def rows():
    rng = np.random.default_rng(0)
    yield from memory_rows(rng)
    for ones in (0.5, 0.3):
        yield large_memory_row(ones, rng)
    for size in ((50, 3, 1000), (100, 2, 2000), (15, 2, 20_000)):
        yield perceptron_row(*size, rng)
    for size in ((100, 50, 4, 8), (400, 200, 4, 20), (600, 150, 5, 15)):
        yield from constraint_rows(*size, rng)
    for size in ((100, 50, 3), (100, 50, 5), (400, 200, 3), (200, 50, 3)):
        yield generator_row(*size, rng)

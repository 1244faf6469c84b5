import functools
import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import null_space
from scipy.sparse import csr_array

from manifoldkit.neural import (
    ConstraintNetwork,
    ConvergenceWarning,
    error_patterns,
    learn_online,
    planted_constraints,
    sparse_generator,
)

RULES = ["auto", "greedy", "winner-take-all", "bit-flipping"]


def patterns_of(weights, rng):
    m, n = weights.shape
    return rng.normal(size=(2 * n, n - m)) @ null_space(weights).T


@functools.cache
def planted(n, m, seed=0):
    rng = np.random.default_rng(seed)
    weights = planted_constraints(n, m, rng=rng)
    x = patterns_of(weights, rng)
    x.flags.writeable = False
    return weights, x


@functools.cache
def trained(n, m):
    return ConstraintNetwork().fit(planted(n, m)[1])


def rows_found(rows, weights, cosine=1 - 1e-9):
    unit, truth = (w / np.linalg.norm(w, axis=1)[:, None] for w in (rows, weights))
    return (abs(truth @ unit.T).max(axis=1) > cosine).sum()


def restored(recalled, x):
    return abs(recalled - x).max(axis=1) < 1e-6


def single_errors(x, coordinates):
    """Every pattern of `x` in turn, with each error of ±1 on `coordinates`."""
    errors = np.eye(x.shape[1], dtype=int)[coordinates]
    errors = np.vstack([errors, -errors])
    truth = np.resize(x, errors.shape)
    return truth + errors, truth


def test_planted_constraints_are_as_described():
    support = (planted(100, 50)[0] != 0).astype(int)
    assert (support.sum(axis=0) == 4).all()
    assert abs(support.sum(axis=1) - 8).max() <= 1
    assert np.triu(support @ support.T, 1).max() == 1


@pytest.mark.parametrize(("n", "m"), [(100, 50), (400, 200)])
def test_every_planted_row_is_found_exactly(n, m):
    network = trained(n, m)
    assert network.converged_
    assert network.constraints_.shape == (m, n)
    assert set(np.unique(network.constraints_)) == {-1, 0, 1}
    assert rows_found(network.constraints_, planted(n, m)[0]) == m
    assert len(network.uncovered_) == len(network.ambiguous_) == 0


@pytest.mark.parametrize("seed", range(1, 6))
def test_rows_with_real_entries_are_found_from_mixed_patterns(seed):
    rng = np.random.default_rng(seed)
    weights = planted(100, 50, seed)[0] * rng.uniform(0.5, 1.5, (50, 100))
    x = (
        10.0 ** rng.integers(-30, 30)
        * rng.random((60, 200))
        @ patterns_of(weights, rng)
    )
    assert rows_found(ConstraintNetwork().fit(x).constraints_, weights) == 50


def test_six_entries_a_column_are_within_reach():
    weights = error_patterns(100, 50, 6, rng=0).T
    network = ConstraintNetwork().fit(patterns_of(weights, np.random.default_rng(0)))
    assert rows_found(network.constraints_, weights) >= 45


def test_hebbian_starts_find_more_rows_than_random_ones():
    def first_round(start, seed):
        weights, x = planted(100, 50, seed)
        with pytest.warns(ConvergenceWarning, match="raise max_rounds"):
            network = ConstraintNetwork(start=start, max_rounds=1, rng=seed).fit(x)
        assert not network.converged_
        assert_allclose(x @ network.constraints_.T, 0, atol=1e-10)
        return rows_found(network.constraints_, weights)

    # Rounding picks the null space's basis, and so in effect redraws the random starts.
    # Single runs find 45 ± 1 and 29 ± 3 rows, so these means are far from the limits.
    hebbian, random = (
        np.mean([first_round(start, seed) for seed in range(8)])
        for start in ("hebbian", "random")
    )
    assert hebbian >= max(41, random + 9)


@pytest.mark.parametrize(
    ("n", "errors", "printed", "best"),
    [
        (100, 4, 0.98, 0.999),
        (100, 8, 0.72, 0.96),
        (400, 12, 0.98, 0.999),
        (400, 20, 0.93, 0.99),
    ],
)
def test_recall_rates(n, errors, printed, best):
    network, rng = trained(n, n // 2), np.random.default_rng(1)
    x = patterns_of(planted(n, n // 2)[0], rng)
    x = x[rng.integers(len(x), size=100_000 // n)]
    probes = x + error_patterns(*x.shape, errors, rng)
    for rule in RULES:
        recalled, info = network.recall(probes, rule=rule, return_info=True)
        assert restored(recalled, x).mean() >= (printed if rule == RULES[-1] else best)
        satisfied = abs(recalled @ network.constraints_.T).max(axis=1) < 1e-9
        assert_array_equal(info.settled, satisfied)


def test_the_online_rule_is_approximate():
    weights, x = planted(100, 50)
    rows = learn_online(x, starts=100, epochs=300)
    residuals = rows @ (x / np.linalg.norm(x, axis=1)[:, None]).T
    assert np.sqrt((residuals**2).mean(axis=1)).max() < 5e-3
    assert rows_found(rows, weights, cosine=0.99) >= 15


def test_the_network_makes_online_rows_exact():
    weights = np.kron(np.eye(3), [1, -1, 1, 0])
    x = patterns_of(weights, np.random.default_rng(0))
    network = ConstraintNetwork(learning="online").fit(x)
    assert network.converged_
    assert rows_found(network.constraints_, weights) == 3
    assert_array_equal(network.uncovered_, [3, 7, 11])


@functools.cache
def generated(degree):
    rng = np.random.default_rng(degree)
    generator = sparse_generator(30, 60, degree, rng)
    generator[0] = np.arange(60) == 0
    train, fresh = (rng.integers(2, size=(400, 30)) @ generator for _ in range(2))
    return generator, ConstraintNetwork().fit(train), fresh


@pytest.mark.parametrize("degree", [2, 3, 5])
@pytest.mark.parametrize("rule", RULES[:3])
def test_every_single_error_that_can_be_told_apart_is_corrected(degree, rule):
    _, network, x = generated(degree)
    hopeless = np.union1d(network.uncovered_, network.ambiguous_)
    probes, truth = single_errors(x, np.setdiff1d(range(60), hopeless))
    assert len(probes) >= 80
    assert_array_equal(network.recall(probes, rule=rule), truth, strict=True)


@pytest.mark.parametrize("seed", range(20))
def test_any_generator_keeps_its_patterns_and_corrects_single_errors(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(3, 40))
    generator = sparse_generator(k := int(rng.integers(1, n)), n, min(k, 3), rng)
    generator = generator * rng.uniform(0.5, 2, generator.shape) ** (seed % 2)
    train, x = rng.integers(5, size=(2, 4 * n, len(generator))) @ generator
    network = ConstraintNetwork(rng=seed).fit(train)

    assert len(network.constraints_) == n - np.linalg.matrix_rank(generator)
    assert_array_equal(network.recall(x), x)
    hopeless = np.union1d(network.uncovered_, network.ambiguous_)
    probes, truth = single_errors(x, np.setdiff1d(range(n), hopeless))
    for rule in RULES[:3]:
        assert_allclose(network.recall(probes, rule=rule), truth, atol=1e-9)


def test_generator_rows_of_one_or_two_entries_forbid_correction():
    generator, network, x = generated(2)
    sizes = generator.sum(axis=1)
    lone, paired = (np.flatnonzero(generator[sizes == k].any(axis=0)) for k in (1, 2))
    assert len(lone) > 0
    assert len(paired) > 0
    assert set(lone) <= set(network.uncovered_)
    assert set(paired) <= {*network.ambiguous_, *network.uncovered_}

    # 0 and a row e_j + e_k are both patterns, and e_j is one error away from each.
    # That is half of all errors there, so 75% is the most that any rule can reach.
    cases = [single_errors(x[i:], network.ambiguous_) for i in range(0, 400, 20)]
    probes, truth = np.concatenate(cases, axis=1)
    assert 0.68 < restored(network.recall(probes), truth).mean() < 0.8


def test_signs_alone_cannot_place_an_error_but_sizes_can():
    network = ConstraintNetwork.from_constraints([[1, 1, 1, 0], [0, 2, 1, 1]])
    probe = [0, 0, 1, 0]
    assert_array_equal(network.recall(probe, rule="winner-take-all"), [0, 0, 0, 0])
    flipped = network.recall(probe, rule="bit-flipping", max_iterations=1)
    assert_array_equal(flipped, [-1, -1, 0, -1])


@pytest.mark.parametrize("rule", RULES[:3])
@pytest.mark.parametrize(
    ("low", "dtype"), [(0, bool), (0, np.uint8), (0, int), (-1, np.int8), (-1, float)]
)
def test_binary_patterns_keep_their_coding(low, dtype, rule):
    bits = np.tile(list(itertools.product([False, True], repeat=4)), 5)
    x, probes = (
        np.where(each, 1, low).astype(dtype).reshape(16, 5, 4)
        for each in (bits, bits ^ np.eye(16, 20, dtype=bool))
    )
    network = ConstraintNetwork().fit(x)
    recalled, info = network.recall(probes, rule=rule, return_info=True)
    assert info.settled.all()
    assert_array_equal(recalled, x, strict=True)


def test_states_stay_in_the_range_asked_for():
    network = ConstraintNetwork.from_constraints([[1, 1]], offsets=5)
    assert_array_equal(network.recall([9, 1], state_range=(0, 3)), [3, 2])
    assert_array_equal(network.recall(np.uint8([0, 7])), [0, 5])
    _, info = network.recall([0, 0], state_range=(0, 2), return_info=True)
    assert not info.settled


def test_large_errors_and_patterns_beyond_the_training_range_are_handled():
    _, x = planted(100, 50)
    probes = 1000 * x[:50] + 37 * error_patterns(50, 100, 2, rng=0)
    assert restored(trained(100, 50).recall(probes), 1000 * x[:50]).all()


@pytest.mark.parametrize("rule", RULES)
def test_a_probe_that_cannot_settle_is_reported_and_spoils_no_other(rule):
    network, x = pickle.loads(pickle.dumps(trained(100, 50))), planted(100, 50)[1][:3]
    probes = x + np.outer([0, 0.5, 1], np.eye(100)[0])
    recalled, info = network.recall(probes, rule=rule, return_info=True)
    assert_array_equal(info.settled, [True, False, True])
    assert_array_equal(info.iterations[::2], [0, 1])
    assert_allclose(recalled[::2], x[::2])
    assert network.recall(probes[:0], rule=rule).shape == (0, 100)


@pytest.mark.parametrize(
    ("store", "tol"),
    [(np.float32, None), (csr_array, None), (lambda x: x.round(4), 1e-3)],
    ids=["float32", "sparse", "rounded"],
)
def test_patterns_as_users_store_them(store, tol):
    weights, x = planted(100, 50)
    network = ConstraintNetwork(tol=tol).fit(store(x))
    probes = store(x + error_patterns(200, 100, 2, rng=0))
    recalled, info = network.recall(probes, return_info=True)
    assert rows_found(network.constraints_, weights) == 50
    assert info.settled.all()
    assert_allclose(recalled, x, atol=1e-4)


def test_offsets_are_learnt_on_request():
    weights, x = planted(100, 50)
    x = x + np.arange(100)
    network = ConstraintNetwork(fit_offsets=True).fit(x)
    assert rows_found(network.constraints_, weights) == 50
    assert_allclose(network.offsets_, network.constraints_ @ np.arange(100), atol=1e-9)
    assert restored(network.recall(x + error_patterns(200, 100, 2, rng=0)), x).all()


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ([[0, 0], [0, 0]], [[1, 0], [0, 1]]),
        ([[1, 2, 0], [0, 0, 1], [2, 4, 1]], [[2, -1, 0]]),
        ([[1, 0], [2, 0]], [[0, 1]]),
    ],
)
def test_the_smallest_cases(x, expected):
    network = ConstraintNetwork().fit(x)
    assert_array_equal(network.constraints_, expected)


def test_too_few_patterns_are_pointed_out():
    with pytest.warns(UserWarning, match="may not span"):
        ConstraintNetwork().fit(np.random.default_rng(0).normal(size=(5, 12)))


@pytest.mark.parametrize(
    ("settings", "patterns", "options", "message"),
    [
        ({}, [[1, 0], [0, 1], [1, 1]], {}, "no null space"),
        ({}, [[1, np.nan]], {}, "patterns contains NaN"),
        ({}, [[1, 1], [1]], {}, "patterns has rows of different"),
        ({}, np.ones((2, 5_001)), {}, "past the limit"),
        ({"tol": 2}, [[1, 1]], {}, "tol must be"),
        ({"learning": "batch"}, [[1, 1]], {}, "learning must be one of"),
        ({}, [[1, 1], [2, 2]], {"rule": "vote"}, "rule must be one of"),
        ({}, [[1, 1], [2, 2]], {"state_range": (3, 0)}, "state_range must be"),
        ({}, [[1, 1, 1], [2, 2, 2]], {}, "each training pattern had"),
    ],
)
def test_bad_input_is_named(settings, patterns, options, message):
    with pytest.raises(ValueError, match=message):
        ConstraintNetwork(**settings).fit(patterns).recall([1, 1], **options)


def test_tiny_patterns_give_the_same_constraints():
    x = np.random.default_rng(0).normal(size=(9, 2)) @ [[1, 0, 1], [0, 1, 1]]
    found = ConstraintNetwork().fit(1e-200 * x).constraints_
    assert_array_equal(found * found[0, 0], [[1, 1, -1]])
    assert_allclose(learn_online(1e-200 * x, 2, 5), learn_online(x, 2, 5), atol=1e-5)

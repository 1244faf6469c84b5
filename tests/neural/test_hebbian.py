import itertools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from manifoldkit.neural import HebbianMemory, error_patterns


def random_patterns(count, n, seed=0, ones=0.5):
    return np.where(np.random.default_rng(seed).random((count, n)) < ones, 1, -1)


def flipped(x, flips):
    return np.where(error_patterns(*x.shape, flips, rng=1), -x, x)


def share_recalled(model, count, flips=0, seeds=1, ones=0.5, **options):
    shares = []
    for seed in range(seeds):
        x = random_patterns(count, 50, seed, ones)
        recalled = model.fit(x).recall(flipped(x[:500], flips), **options)
        shares.append((recalled == x[:500]).all(axis=1).mean())
    return np.mean(shares)


def test_equation_three_is_available_as_printed():
    x = random_patterns(7, 5)
    c = x - x.mean(axis=0)
    memory = HebbianMemory(2, center="weights", self_connections=True).fit(x)
    assert_allclose(memory.weights(), np.einsum("mi,mj,mk->ijk", c, c, c), atol=1e-12)


@pytest.mark.parametrize("order", [1, 2, 3, 4])
@pytest.mark.parametrize("center", ["none", "weights", "probes", "both"])
@pytest.mark.parametrize("self_connections", [False, True])
def test_both_forms_equal_the_sum_over_tuples(order, center, self_connections):
    x, probes = random_patterns(9, 8), random_patterns(5, 8, seed=1)
    c = x - x.mean(axis=0) * (center in ("weights", "both"))
    s = probes - x.mean(axis=0) * (center in ("probes", "both"))
    tuples = np.array(
        [
            indices
            for indices in itertools.product(range(8), repeat=order + 1)
            if self_connections or len(set(indices)) > order
        ]
    )
    terms = c[:, tuples].prod(axis=2).sum(axis=0) * s[:, tuples[:, 1:]].prod(axis=2)
    expected = terms @ np.eye(8)[tuples[:, 0]]

    for form in ("patterns", "tensors"):
        memory = HebbianMemory(
            order, center=center, self_connections=self_connections, form=form
        )
        fields = memory.fit(x).fields(probes)
        assert_allclose(fields, expected, rtol=0, atol=1e-12 * abs(expected).max())


@pytest.mark.parametrize(
    ("order", "safe", "crowded", "robust", "seeds"),
    [(1, 5, 10, 4, 100), (2, 80, 200, 30, 10), (3, 1500, 3000, 300, 2)],
)
def test_capacity_grows_with_the_order(order, safe, crowded, robust, seeds):
    memory = HebbianMemory(order)
    assert share_recalled(memory, safe, seeds=seeds) >= 0.98
    assert share_recalled(memory, crowded, seeds=seeds, max_iterations=1) == (
        pytest.approx(0.7, abs=0.08)
    )
    assert share_recalled(memory, robust, flips=5, seeds=seeds) >= 0.99


def test_centring_alone_hurts_a_small_set():
    memory = HebbianMemory(1, center="both")
    share = share_recalled(memory, 5, seeds=100, max_iterations=1)
    assert share == pytest.approx(0.24, abs=0.08)


@pytest.mark.parametrize(
    ("order", "count", "ones"),
    [(1, 4, 0.5), (1, 4, 0.2), (2, 60, 0.3), (3, 5, 0.2), (3, 200, 0.25)],
)
def test_the_default_recalls_as_well_as_any_setting(order, count, ones):
    def share(**settings):
        memory = HebbianMemory(order, **settings)
        seeds = 1 + 100 // count
        return share_recalled(memory, count, 3, seeds, ones, max_iterations=5)

    others = [
        share(center=center, self_connections=keep)
        for center in ("none", "weights", "probes", "both")
        for keep in (False, True)
    ]
    assert share() >= max(0.9, max(others) - 0.02)


def test_an_order_near_the_size_is_exact():
    # The product of the 59 other signs of x∘s is all that is left.
    x, probes = random_patterns(1, 60), random_patterns(20, 60, seed=1)
    fields = HebbianMemory(59).fit(x).fields(probes)
    assert_array_equal(np.sign(fields), (x * probes).prod(axis=1)[:, None] * probes)


@pytest.mark.parametrize(
    ("low", "dtype"), [(0, bool), (0, np.uint8), (0, float), (-1, np.int8), (-1, float)]
)
def test_images_come_back_in_their_coding(low, dtype):
    x = random_patterns(20, 48)
    patterns, probes = (
        np.where(each > 0, 1, low).astype(dtype).reshape(20, 6, 8)
        for each in (x, flipped(x, 3))
    )
    patterns.flags.writeable = probes.flags.writeable = False
    memory = HebbianMemory(3).fit(patterns)

    assert_array_equal(memory.recall(probes), patterns, strict=True)
    assert_array_equal(memory.recall(probes[0]), patterns[0], strict=True)
    assert_array_equal(memory.recall(probes > 0), patterns > 0, strict=True)
    assert memory.recall(probes[:0]).shape == (0, 6, 8)


def test_every_shift_of_a_pattern_is_recalled():
    x = random_patterns(2, 40)
    moved = np.array([np.roll(x[0], shift) for shift in range(40)])
    memory = HebbianMemory(3, invariance="shifts").fit(x)
    assert_array_equal(memory.recall(flipped(moved, 3)), moved)


def test_a_swinging_probe_is_reported_and_leaves_the_others_alone():
    recalled, info = (
        HebbianMemory(1).fit([[1, -1]]).recall([[1, 1], [1, -1]], return_info=True)
    )
    assert_array_equal(info.settled, [False, True])
    assert_array_equal(info.iterations, [1, 0])
    assert_array_equal(recalled[1], [1, -1])


def test_the_cheaper_form_is_chosen():
    x = random_patterns(100, 30)
    assert HebbianMemory(1).fit(x).form_ == "tensors"
    assert HebbianMemory(2).fit(x).form_ == "patterns"


@pytest.mark.parametrize("ones", [0.5, 0.4])
def test_ten_thousand_patterns_of_a_thousand_bits_fit_in_500_megabytes(ones):
    x = random_patterns(10_000, 1000, ones=ones).astype(np.int8)
    tracemalloc.start()
    memory = HebbianMemory(3).fit(x)
    recalled = memory.recall(flipped(x[:20], 100))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 300e6
    assert_array_equal(recalled, x[:20])
    with pytest.raises(ValueError, match="past the limit"):
        memory.weights()


@pytest.mark.parametrize(
    ("settings", "patterns", "probes", "message"),
    [
        ({}, [[0, 1, 2]], None, "patterns must be coded 0/1 or ±1"),
        ({}, [[0, 1, -1]], None, "patterns must be coded 0/1 or ±1"),
        ({}, [[0, 1, np.nan]], None, "patterns contains NaN"),
        ({}, [[0, 1, 1], [0]], None, "patterns has rows of different"),
        ({}, [[0, 1]], None, "order 2 needs more than the 2 neurons"),
        ({}, [[0, 1, 1]], [1, -1, 1], "probes must be coded 0/1"),
        ({}, [[0, 1, 1]], [1, np.inf, 1], "probes contains infinity"),
        ({"center": True}, [[0, 1, 1]], None, "center must be one of"),
        ({"order": 11, "center": "both"}, np.eye(20), None, "stops at order 10"),
        ({"invariance": "shifts"}, np.eye(500), None, "the limit"),
    ],
)
def test_bad_input_is_named(settings, patterns, probes, message):
    with pytest.raises(ValueError, match=message):
        HebbianMemory(**settings).fit(patterns).recall(probes)

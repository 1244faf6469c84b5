import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV

from manifoldkit.neural import ConvergenceWarning, HigherOrderPerceptron, shifts

FORMS = ["patterns", "tensors"]
T = [[1, 1, 1], [0, 1, 0], [0, 1, 0]]
C = [[1, 1, 0], [1, 0, 0], [1, 1, 0]]


def cube(n):
    return np.array(list(itertools.product([-1, 1], repeat=n)))


def features(x, order):
    """Every ordered tuple of up to `order` inputs, multiplied out."""
    return np.array(
        [
            x[:, list(indices)].prod(axis=1)
            for j in range(order + 1)
            for indices in itertools.product(range(x.shape[1]), repeat=j)
        ]
    ).T


def flat_weights(model):
    return np.hstack([w.reshape(len(w), -1) for w in model.weights()])


@pytest.mark.filterwarnings("ignore::manifoldkit.neural.ConvergenceWarning")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("order", [1, 2, 3])
def test_the_weights_are_those_of_the_printed_rule(order, form):
    rng = np.random.default_rng(order)
    x, y = rng.integers(-2, 3, (300, 4)), rng.choice([-1, 1], (300, 2))
    phi = features(x, order)
    expected = np.zeros((2, phi.shape[1]))
    for _ in range(3):
        for inputs, target in zip(phi, y, strict=True):
            output = np.where(expected @ inputs > 0, 1, -1)
            expected += np.outer(target - output, inputs)

    model = HigherOrderPerceptron(order, max_epochs=3, form=form, shuffle=False)

    assert_array_equal(flat_weights(model.fit(x, y)), expected)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("order", [1, 2, 3, 4])
@pytest.mark.parametrize("binary", [False, True])
def test_the_kernel_equals_the_tensors(order, form, binary):
    rng = np.random.default_rng(0)
    x, probes = rng.normal(size=(2, 40, 8))
    x = (x > 0).astype(int) if binary else x
    model = HigherOrderPerceptron(order, form=form).fit(x, x[:, 0] + x[:, 1] > 0)

    expected = features(probes, order) @ flat_weights(model)[0]

    assert model.recoded_ == binary
    assert_allclose(
        model.decision_function(probes),
        expected,
        rtol=0,
        atol=1e-12 * abs(expected).max(),
    )


@pytest.mark.parametrize("n", range(2, 7))
def test_parity_needs_its_full_order(n):
    x = cube(n)
    y = x.prod(axis=1)
    model = HigherOrderPerceptron(n).fit(x, y)
    assert model.converged_
    assert_array_equal(model.predict(x), y)

    with pytest.warns(ConvergenceWarning, match="has not converged"):
        lower = HigherOrderPerceptron(n - 1, max_epochs=100).fit(x, y)
    assert not lower.converged_
    assert lower.score(x, y) < 1


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int8, int, np.float32])
def test_parity_coded_zero_one_is_learnt_as_quickly(dtype):
    x = (cube(8) > 0).astype(dtype)
    y = (x.sum(axis=1) % 2).astype(dtype)
    predicted = HigherOrderPerceptron(8, max_epochs=10).fit(x, y).predict(x)
    assert predicted.dtype == dtype
    assert_array_equal(predicted, y)


def letters(turns):
    images = [np.pad(np.rot90(s, t), (0, 7)) for s in (T, C) for t in range(turns)]
    return np.array(images), np.repeat(["T", "C"], turns)


@pytest.mark.parametrize(("turns", "order"), [(1, 2), (4, 3)])
def test_t_and_c_are_told_apart_at_every_shift(turns, order):
    x, y = letters(turns)
    moved = [np.roll(x, shift, (1, 2)) for shift in np.ndindex(10, 10)]

    model = HigherOrderPerceptron(order, invariance="shifts").fit(x, y)

    assert (model.predict(moved) == y).all()
    with pytest.warns(ConvergenceWarning):
        HigherOrderPerceptron(order - 1, invariance="shifts", max_epochs=100).fit(x, y)


def test_invariance_lets_contiguity_be_learnt_from_forty_examples():
    x = cube(10)
    runs = ((x == 1) & (np.roll(x, 1, axis=1) == -1)).sum(axis=1)
    x, y = x[np.isin(runs, (2, 3))], runs[np.isin(runs, (2, 3))]
    assert len(x) == 840
    rng = np.random.default_rng(0)
    samples = [rng.choice(840, 40, replace=False) for _ in range(20)]

    def accuracy(invariance):
        model = HigherOrderPerceptron(2, invariance=invariance)
        return np.mean([model.fit(x[i], y[i]).score(x, y) for i in samples])

    assert accuracy("shifts") >= 0.98
    assert accuracy(None) == pytest.approx(0.69, abs=0.04)


@pytest.mark.parametrize("form", FORMS)
def test_given_permutations_are_closed_into_their_group(form):
    rng = np.random.default_rng(0)
    x, probe = rng.normal(size=(6, 4)), rng.normal(size=4)
    generators = [[1, 0, 2, 3], *shifts(4)]
    model = HigherOrderPerceptron(3, invariance=generators, form=form)
    model.fit(x, x.sum(axis=1) > 0)

    images = np.array(list(itertools.permutations(probe)))

    assert_allclose(model.decision_function(images), model.decision_function(probe))
    assert_allclose(
        features(images, 3) @ flat_weights(model)[0], model.decision_function(probe)
    )


def test_the_cheaper_form_is_chosen():
    x = np.random.default_rng(0).choice([-1, 1], (2000, 30))
    assert HigherOrderPerceptron(1).fit(x, x[:, 0]).form_ == "tensors"
    assert HigherOrderPerceptron(4).fit(x[:50], x[:50, 0]).form_ == "patterns"


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "y", [["a", "b", "c", "a"], [3, 3, 3, 3], [[0, 1], [1, 0], [1, 1], [0, 0]], [0] * 4]
)
def test_labels_come_back_as_given(y, form):
    model = HigherOrderPerceptron(2, form=form).fit(cube(2), y)
    assert_array_equal(model.predict(cube(2)), y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(cube(2)[1]), y[1])
    assert model.predict(np.empty((0, 2))).shape == (0, *np.shape(y)[1:])
    assert model.score(cube(2), y) == 1


def test_scikit_learn_can_search_for_the_order():
    x = np.random.default_rng(0).choice([-1, 1], (200, 6))
    model = HigherOrderPerceptron(max_epochs=20)
    with pytest.warns(ConvergenceWarning):
        search = GridSearchCV(model, {"order": [1, 2]}, cv=2).fit(x, x[:, 0] * x[:, 1])
    assert search.best_params_ == {"order": 2}


@pytest.mark.parametrize(
    ("settings", "x", "y", "message"),
    [
        ({}, [[1, np.nan], [0, 1]], [0, 1], "X contains NaN"),
        ({}, [[1, 0], [0, 1]], [0, np.nan], "y contains NaN"),
        ({}, [[1, 0], [1]], [0, 1], "X has rows of different"),
        ({}, [1, 0], [0, 1], "Expected 2D array"),
        ({}, [[1j, 0]], [1], "Complex data"),
        ({}, [[1, "a"]], [1], "strings"),
        ({}, [[1, 0]], [0, 1], "X has 1 samples"),
        ({}, [[1], [2]], [0.5, 1], "discrete classes"),
        ({}, [[1], [2]], [[0, 1], [2, 1]], "coded 0/1 or ±1"),
        ({"order": 0}, [[1]], [1], "order must be at least 1"),
        ({"order": 1.5}, [[1]], [1], "order must be a whole number"),
        ({"order": 200}, [[9, 9]], [1], "overflows"),
        ({"form": "dual"}, [[1]], [1], "form must be one of"),
        ({"invariance": [0, 0]}, [[1, 2]], [1], "rows that permute"),
        ({"invariance": "shift"}, [[1, 2]], [1], "rows that permute"),
        (
            {"invariance": [[1, 0, *range(2, 12)], *shifts(12)]},
            np.eye(12),
            range(12),
            "more than 100,000 permutations",
        ),
        ({"order": 5, "form": "tensors"}, np.eye(100), range(100), "past the limit"),
    ],
)
def test_bad_input_is_named(settings, x, y, message):
    with pytest.raises((ValueError, TypeError), match=message):
        HigherOrderPerceptron(**settings).fit(x, y)


def test_misuse_after_construction_is_named():
    model = HigherOrderPerceptron(6)
    with pytest.raises(ValueError, match="not fitted"):
        model.predict([[1]])
    model.fit(np.eye(100)[:2], [0, 1])
    with pytest.raises(ValueError, match="past the limit"):
        model.weights()
    with pytest.raises(ValueError, match="expecting 100 features"):
        model.predict(np.eye(3))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(4))
def test_converged_means_right_on_every_sample_even_where_fields_are_rounded(
    form, seed
):
    pixels, parity = 255 * (cube(4) > 0), cube(4).prod(axis=1)
    neuron = HigherOrderPerceptron(4, form=form, rng=seed).fit(pixels, parity)
    assert neuron.converged_
    assert_array_equal(neuron.predict(pixels), parity)

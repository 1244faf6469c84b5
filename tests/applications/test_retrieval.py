import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.neighbors import NearestNeighbors

import manifoldkit as mk


def classes(m=30, n=5, batch=(), complex_valued=False):
    """Draw three classes that differ in the first two features only."""
    noise = np.random.default_rng(0).normal(size=(*batch, m, n, 2))
    samples = noise @ [1, 1j] if complex_valued else noise[..., 0]
    labels = np.arange(m) % 3
    samples[..., :2] += 2 * np.array([[1, 0], [-1, 1], [0, -1]])[labels]
    return samples, labels


def precision(gallery, known, queries, truth):
    index = NearestNeighbors(n_neighbors=10, metric="cosine").fit(gallery)
    return np.mean(known[index.kneighbors(queries)[1]] == truth[:, None])


@pytest.mark.parametrize("complex_valued", [False, True])
def test_the_derivatives_are_right(complex_valued):
    criterion = mk.RetrievalLoss(*classes(batch=(2,), complex_valued=complex_valued))
    kind = mk.ComplexHypersphere if complex_valued else mk.RealHypersphere
    report = mk.check_criterion(criterion, kind(5, 2, alpha=2))
    assert report.ok, report


@pytest.mark.parametrize("complex_valued", [False, True])
def test_blocks_and_lone_samples_give_the_plain_formula(complex_valued):
    samples, _ = classes(m=400, complex_valued=complex_valued)
    labels = np.random.default_rng(1).geometric(0.05, size=400)
    kind = mk.ComplexHypersphere if complex_valued else mk.RealHypersphere
    x, centred = kind(5, 3).random_point(0), samples - samples.mean(axis=0)
    y = centred @ x
    y /= np.sqrt(np.sum(abs(y) ** 2, axis=1) + 0.3 * np.mean(abs(centred) ** 2))[
        :, None
    ]
    odds = softmax((y @ y.conj().T).real / 0.1 - np.diag([np.inf] * 400), axis=1)
    hits = np.sum(odds * (labels[:, None] == labels), axis=1)
    assert np.any(hits == 0)

    criterion = mk.RetrievalLoss(samples, labels, temperature=0.1, noise=0.3)

    assert_allclose(criterion.value(x), -np.mean(np.log(hits[hits > 0])))
    assert mk.check_criterion(criterion, kind(5, 3)).ok


@pytest.mark.parametrize("dimension", [2, 4, 8, 32])
def test_held_out_digits_are_retrieved_better_than_after_pca(dimension):
    digits, labels = load_digits(return_X_y=True)
    train, test, known, truth = train_test_split(
        digits, labels, test_size=0.5, random_state=1
    )
    ours, pca = mk.learn_projection(train, known, dimension), PCA(dimension).fit(train)
    learnt, plain = (
        precision(model.transform(train), known, model.transform(test), truth)
        for model in (ours, pca)
    )
    assert ours.result.converged
    assert learnt > plain + 0.02


@pytest.mark.parametrize("n", [6, 200])
def test_loud_features_without_classes_are_dropped(n):
    samples, labels = classes(m=300, n=n)
    samples[:, 2:4] *= 3
    samples[:, 5:] *= 0.1
    samples[:, 4] = 7
    known, truth = labels[:150], labels[150:]
    projection = mk.learn_projection(samples[:150], known, 2)
    codes = projection.transform(samples)
    ideal = precision(samples[:150, :2], known, samples[150:, :2], truth)
    assert projection.result.converged
    assert precision(codes[:150], known, codes[150:], truth) > ideal - 0.1


def test_units_offsets_order_and_label_names_do_not_matter():
    samples, labels = classes()
    expected = mk.learn_projection(samples, labels, 2).result.value
    names = [["cat", "dog", "eel"][k] for k in labels]
    for factor in (1e-200, 1e200):
        other = mk.learn_projection(factor * (samples[::-1] + 50), names[::-1], 2)
        assert_allclose(other.result.value, expected, rtol=1e-6)
        assert_allclose(np.linalg.norm(other.transform(factor * samples), axis=1), 1)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
def test_tables_in_mixed_units_with_useless_columns(load, dtype):
    table, labels = load(return_X_y=True)
    seconds = 1.7e9 + 1e6 * np.random.default_rng(0).normal(size=len(table))
    samples = np.c_[table, table[:, 0], seconds, 0 * seconds + 0.1].astype(dtype)
    known, truth = labels[::2], labels[1::2]
    projection = mk.learn_projection(samples[::2], known, 2)
    codes = projection.transform(samples)
    assert projection.converged
    assert precision(codes[::2], known, codes[1::2], truth) > 0.92

    other = samples * 2 ** np.linspace(-30, 30, samples.shape[1]).round().astype(dtype)
    again = mk.learn_projection(other[::2], known, 2).transform(other)
    assert_allclose(again @ again.T, codes @ codes.T, atol=1e-3)


def test_a_learnt_matrix_is_a_start_in_the_users_units():
    samples, labels = load_wine(return_X_y=True)
    first = mk.learn_projection(samples, labels, 2)
    again = mk.learn_projection(samples, labels, 2, x0=first.x, history=True)
    assert_allclose(again.result.history.value[0], first.result.value)


def test_without_rescaling_it_minimises_the_plain_loss():
    samples, labels = classes()
    plain = mk.minimize(mk.RetrievalLoss(samples, labels), mk.RealHypersphere(5, 2))
    projection = mk.learn_projection(samples, labels, 2, rescale=False)
    assert_allclose(projection.result.value, plain.value, rtol=1e-5)
    assert_allclose(projection.x, projection.result.x)


def test_codes_have_unit_length():
    samples, labels = classes()
    projection = pickle.loads(pickle.dumps(mk.learn_projection(samples, labels, 2)))
    codes = (samples - samples.mean(axis=0)) @ projection.x
    codes /= np.linalg.norm(codes, axis=1, keepdims=True)
    assert_allclose(projection.transform(samples), codes)
    assert_allclose(projection.transform(samples[3]), codes[3])
    assert_array_equal(projection.transform(projection.mean), 0)
    with pytest.raises(ValueError, match="the 5 features"):
        projection.transform(samples[:, :4])
    with pytest.raises(ValueError, match="NaN"):
        projection.transform([np.nan] * 5)


def test_a_batch_equals_single_solves_and_isolates_bad_sets():
    samples, labels = classes(batch=(4,))
    samples[0, 3, 1], samples[1] = np.nan, 0.1
    before = samples.copy()

    projection = mk.learn_projection(samples, labels, 2)

    assert list(projection.result.status[:2]) == [mk.Status.BAD_DATA] * 2
    singles = [mk.learn_projection(s, labels, 2).result.value for s in samples[2:]]
    assert_allclose(projection.result.value[2:], singles, rtol=1e-6)
    codes = projection.transform(samples)
    assert np.isnan(codes[:2]).all()
    assert np.isfinite(codes[2:]).all()
    assert_array_equal(samples, before)
    assert mk.learn_projection(samples[:0], labels, 2).x.shape == (0, 5, 2)


def test_more_starts_leave_a_local_minimum():
    digits, labels = load_digits(return_X_y=True)
    one, many = (
        mk.learn_projection(digits[:150], labels[:150], 2, starts=k) for k in (1, 12)
    )
    assert many.result.value < one.result.value - 0.01


@pytest.mark.parametrize("temperature", [0.015, 0.05])
def test_single_precision_converges_in_single_precision(temperature):
    samples, labels = classes(m=90)
    double, single = (
        mk.learn_projection(samples.astype(dtype), labels, 2, temperature).result
        for dtype in (np.float64, np.float32)
    )
    assert single.x.dtype == np.float32
    assert single.converged
    assert_allclose(single.value, double.value, rtol=1e-3)


@pytest.mark.parametrize("library", ["array_api_strict", "torch"])
@pytest.mark.parametrize("complex_valued", [False, True])
def test_other_array_libraries_agree(library, complex_valued):
    xp = pytest.importorskip(library)
    samples, labels = classes(batch=(2,), complex_valued=complex_valued)
    projection = mk.learn_projection(xp.asarray(samples), xp.asarray(labels), 2)
    expected = mk.learn_projection(samples, labels, 2).result.value
    assert_allclose(np.from_dlpack(projection.result.value), expected, rtol=1e-6)
    assert type(projection.transform(xp.asarray(samples))) is type(xp.asarray(samples))


def test_memory_is_far_below_that_of_all_pairs():
    criterion, x = mk.RetrievalLoss(*classes(m=4000)), np.eye(5, 2)
    tracemalloc.start()
    criterion.evaluate(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000**2 * 8 / 30


SAMPLES, LABELS = classes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((SAMPLES * np.nan, LABELS, 2), "NaN or infinity"),
        ((np.full((30, 5), 0.1), LABELS, 2), "all the same"),
        ((SAMPLES[0], LABELS, 2), "samples must have the shape"),
        ((SAMPLES, LABELS[1:], 2), "one for each of the 30 samples"),
        ((SAMPLES, 0 * LABELS, 2), "at least two classes"),
        ((SAMPLES, np.arange(30), 2), "two samples of one class"),
        ((SAMPLES[:0], LABELS[:0], 2), "too few samples"),
        ((SAMPLES, LABELS * np.nan, 2), "labels holds NaN"),
        ((SAMPLES, [None, 1] * 15, 2), "all numbers or all strings"),
        ((SAMPLES, LABELS, 6), "too high for 30 samples of 5 features"),
        ((SAMPLES[:4], LABELS[:4], 5), "too high for 4 samples"),
        ((SAMPLES, LABELS, 0), "dimension must be at least 1"),
        ((SAMPLES, LABELS, 2, 1e-3), "temperature must be at least"),
        ((SAMPLES, LABELS, 2, 0.05, 0), "noise must be above 0"),
        ((np.zeros((50_001, 1)), np.zeros(50_001), 1), "random subset"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mk.learn_projection(*arguments)


def test_ragged_labels_are_named():
    with pytest.raises(ValueError, match="labels has rows of different lengths"):
        mk.learn_projection(np.eye(2), [[1], [1, 2]], 1)

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import decomposition
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from manifoldkit.estimators import PCA


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("n_components", [5, 0.9])
@pytest.mark.parametrize(
    "samples", [load_breast_cancer().data, load_digits().data, load_digits().data[:20]]
)
def test_it_is_scikit_learns_full_svd(samples, n_components, whiten):
    ours = PCA(n_components, whiten=whiten).fit(samples)
    theirs = decomposition.PCA(n_components, whiten=whiten, svd_solver="full").fit(
        samples
    )
    for name in ("components_", "explained_variance_", "explained_variance_ratio_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9)
    codes = theirs.transform(samples)
    assert_allclose(ours.transform(samples), codes, atol=1e-7)
    assert_allclose(
        ours.inverse_transform(codes), theirs.inverse_transform(codes), atol=1e-7
    )


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("count", [178, 7])
def test_whitening_keeps_every_real_direction_and_no_rounding(count, dtype):
    wine = load_wine().data[:count]
    samples = np.c_[wine, wine[:, 0] + wine[:, 1], np.full(count, 0.1)].astype(dtype)
    pca = PCA(whiten=True).fit(samples)
    codes, rank = pca.transform(samples), min(13, count - 1)
    assert_allclose(
        np.cov(codes.T), np.diag(np.arange(codes.shape[1]) < rank), atol=1e-3
    )
    assert_allclose(pca.inverse_transform(codes), samples, rtol=1e-3)


@pytest.mark.parametrize("n_components", [0, 14, 1.0, "mle", True])
def test_a_bad_number_of_components_is_named(n_components):
    with pytest.raises((TypeError, ValueError), match="n_components must be"):
        PCA(n_components).fit(load_wine().data)


def test_a_grid_search_finds_that_one_component_is_too_few():
    search = GridSearchCV(
        make_pipeline(PCA(), GaussianNB()), {"pca__n_components": [1, 8]}
    )
    assert search.fit(*load_wine(return_X_y=True)).best_params_ == {
        "pca__n_components": 8
    }

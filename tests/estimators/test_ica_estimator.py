import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import manifoldkit as mk
from manifoldkit.estimators import ICA


def test_new_samples_are_unmixed_and_mixed_again():
    rng = np.random.default_rng(0)
    sources = rng.laplace(size=(6000, 3))
    samples = sources @ rng.normal(size=(3, 3)) + 5
    ica = ICA().fit(samples[:4000])
    found = ica.transform(samples[4000:])
    assert ica.converged_
    assert abs(np.corrcoef(sources[4000:].T, found.T)[:3, 3:]).max(axis=1).min() > 0.99
    assert_allclose(ica.inverse_transform(found), samples[4000:])
    assert list(ica.get_feature_names_out()) == ["ica0", "ica1", "ica2"]
    with pytest.raises(ValueError, match="has 3 components"):
        ica.inverse_transform(found[:, :2])


def test_a_search_finds_how_many_sources_a_classifier_needs():
    X, y = load_breast_cancer(return_X_y=True)
    pipeline = make_pipeline(ICA(), LogisticRegression())
    search = GridSearchCV(pipeline, {"ica__n_components": [1, 30]}, cv=2).fit(X, y)
    assert search.best_params_ == {"ica__n_components": 30}
    assert search.best_score_ > 0.92


def test_single_precision_pictures_with_blank_pixels():
    X = load_digits().data.astype(np.float32)
    ica = ICA().fit(X)
    assert ica.converged_
    assert len(ica.components_) == np.linalg.matrix_rank(X - X.mean(axis=0))
    assert_allclose(ica.inverse_transform(ica.transform(X)), X, atol=1e-3)


def test_a_fit_that_is_cut_short_says_so():
    with pytest.warns(ConvergenceWarning, match="iteration limit"):
        ica = ICA(stopping=mk.MaxIterations(0)).fit(load_breast_cancer().data)
    assert not ica.converged_

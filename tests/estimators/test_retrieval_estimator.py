import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import manifoldkit as mk
from manifoldkit.estimators import RetrievalProjection

WINE = load_wine(return_X_y=True)


def test_neighbours_classify_unscaled_wine_in_a_grid_search():
    pipeline = make_pipeline(RetrievalProjection(), KNeighborsClassifier())
    search = GridSearchCV(pipeline, {"retrievalprojection__n_components": [1, 2]}, cv=3)
    assert search.fit(*WINE).best_score_ > 0.93
    assert search.best_estimator_[0].components_.shape == (2, 13)


def test_its_settings_reach_the_function():
    settings = {"temperature": 0.2, "noise": 0.1, "rescale": False}
    codes = RetrievalProjection(3, **settings).fit_transform(*WINE)
    assert_allclose(codes, mk.learn_projection(*WINE, 3, **settings).transform(WINE[0]))
    with pytest.warns(ConvergenceWarning, match="iteration limit"):
        RetrievalProjection(3, stopping=mk.MaxIterations(1)).fit(*WINE)

"""The max-cut relaxation reaches its published values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import manifoldkit as mk
from tests.support.maxcut import PUBLISHED, quarter_laplacian, sufficient_rank


@pytest.mark.parametrize(
    ("graph", "stepper"),
    [
        ("G1", mk.RetractionStepper()),
        ("G11", mk.RetractionStepper()),
        ("G14", mk.TrustRegionStepper()),
    ],
)
def test_the_published_value_is_reached(data, graph, stepper):
    laplacian = quarter_laplacian(data / f"maxcut/{graph}.txt")
    n = laplacian.shape[0]
    criterion = mk.Criterion.from_functions(
        lambda x: np.sum(x * (x @ laplacian)), lambda x: 2 * x @ laplacian
    )

    result = mk.maximize(criterion, mk.Oblique(sufficient_rank(n), n), stepper=stepper)

    assert result.converged
    assert_allclose(result.value, PUBLISHED[graph], rtol=1e-6)

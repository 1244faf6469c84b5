import numpy as np
import pytest


@pytest.fixture(params=[float, complex])
def dtype(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def error():
    """The relative Frobenius error, in double precision."""

    def relative(found, truth):
        return np.linalg.norm(found.astype(complex) - truth) / np.linalg.norm(truth)

    return relative

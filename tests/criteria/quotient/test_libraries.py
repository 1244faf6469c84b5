"""The quotient keeps the library, the device and the precision of its input."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import manifoldkit as mk
from manifoldkit.arrays import to_numpy
from tests.support.quotients import hard_family, paper_family


@pytest.fixture(params=["torch", "torch on a GPU", "cupy", "array_api_strict"])
def convert(request):
    xp = pytest.importorskip(request.param.split()[0])
    options = {}
    if request.param == "torch on a GPU":
        if not xp.cuda.is_available():
            pytest.skip("no GPU")
        options["device"] = "cuda"
    if request.param == "array_api_strict":
        options["device"] = xp.Device("device1")
    return lambda array: xp.asarray(np.array(array), **options)


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("c16", 1e-9), ("c8", 1e-2), ("f8", 1e-9)]
)
@pytest.mark.parametrize("rows", [slice(None), 0], ids=["batch", "single"])
def test_results_match_numpys(convert, dtype, tolerance, rows):
    rng = np.random.default_rng(0)
    pairs = np.concatenate([hard_family(rng, 4, 0.05), paper_family(rng, 4)], axis=1)
    pairs[1, -1] = np.nan
    A, B = (pairs.real if dtype == "f8" else pairs).astype(dtype)[:, rows]
    expected, given = mk.maximize_quotient(A, B, 5), convert(A)

    result = mk.maximize_quotient(given, convert(B), 5)

    assert (type(result.x), result.x.dtype) == (type(given), given.dtype)
    assert result.x.device == result.value.device == given.device
    assert np.array_equal(result.status, expected.status)
    assert_allclose(to_numpy(result.value), expected.value, atol=tolerance)
    assert_allclose(to_numpy(result.upper_bound), expected.upper_bound, atol=tolerance)

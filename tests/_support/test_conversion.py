import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from manifoldkit._support.conversion import finite_array, number_array
from manifoldkit.arrays import as_floating

WITH_A_GAP = [
    [[1, 2], [3, None]],
    np.array([[1, 2], [3, None]], object),
    np.array([[1, 2], [3, np.nan]], ">f8"),
    pd.DataFrame([[1, 2], [3, None]], dtype="Int64"),
    pd.DataFrame([[1, 2], [3, None]], dtype="Float32"),
    pd.DataFrame({"a": [1, 3], "b": pd.array([2, pd.NA], "UInt8")}),
]


@pytest.mark.parametrize("given", WITH_A_GAP)
def test_a_gap_becomes_nan_or_is_located(given):
    assert_array_equal(as_floating(given, "X"), [[1, 2], [3, np.nan]])
    with pytest.raises(ValueError, match=r"X contains NaN .* index \[1, 1\]"):
        finite_array(given, "X")


@pytest.mark.parametrize("code", ["f4", "f8", "c8", "c16"])
def test_big_endian_numbers_keep_their_precision(code):
    array = as_floating(np.array([1.5, -2], ">" + code), "X")

    assert_array_equal(array, np.array([1.5, -2], code), strict=True)


@pytest.mark.parametrize(
    ("given", "options", "error", "cause"),
    [
        ([1, "a", None], {}, TypeError, "X must hold numbers"),
        (pd.DataFrame({"a": [1], "b": ["x"]}), {}, TypeError, "X must hold numbers"),
        ([1j], {"real": True}, TypeError, "X must hold real numbers"),
        ([[1], [1, 2]], {}, ValueError, "X has rows of different lengths"),
        ([1], {"ndim": 2}, ValueError, "X must be 2-dimensional"),
        (np.ma.masked_equal([1, 2], 2), {}, ValueError, "X has masked entries"),
    ],
)
def test_bad_input_is_named(given, options, error, cause):
    with pytest.raises(error, match=cause):
        number_array(given, "X", **options)

import numpy as np
import pytest

from manifoldkit.neural import error_patterns, shifts, sparse_generator


def test_each_column_or_row_has_the_entries_asked_for():
    assert (sparse_generator(5, 9, 3, rng=0).sum(axis=0) == 3).all()
    assert (np.count_nonzero(error_patterns(7, 9, 4, rng=0), axis=1) == 4).all()


@pytest.mark.parametrize(
    ("function", "arguments", "cause"),
    [
        (sparse_generator, (2, 9, 3), "k must be at least 3"),
        (error_patterns, (-1, 3, 1), "count must be at least 0"),
        (shifts, (2.5,), "shape must be a whole number"),
        (shifts, ((3, 0),), "shape must be at least 1"),
    ],
)
def test_bad_sizes_are_named(function, arguments, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        function(*arguments)

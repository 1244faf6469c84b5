"""Pictures and sounds, which are only roughly sparse or of low rank."""

import numpy as np
import pytest
import scipy.fft
import scipy.optimize
import scipy.sparse
from numpy.linalg import norm
from numpy.testing import assert_allclose
from scipy.sparse.linalg import aslinearoperator

from manifoldkit.recovery import complete_matrix, minimize_l1, minimize_nuclear_norm
from tests.support.recovery import (
    assert_optimal,
    picture,
    ratings,
    sampled_transform,
    some_of,
    sound,
)


def samples(signal, basis):
    kept = some_of(signal.size, 0.3)
    operator = sampled_transform(f"inverse {basis}", signal.shape, kept)
    return operator, signal.take(kept)


@pytest.mark.parametrize("noise", [0, 0.01, 0.05, 0.2])
def test_a_photograph_is_rebuilt_from_some_pixels(noise, error):
    photograph = picture("china", 64)
    operator, y = samples(photograph, "DCT")
    steps = []

    result = minimize_l1(operator, y, noise * norm(y), callbacks=steps.append)

    assert_optimal(result, operator, y, noise * norm(y))
    rebuilt = scipy.fft.idctn(result.x.reshape(64, 64), norm="ortho")
    assert error(rebuilt, photograph) < 0.15 + noise / 2
    assert len(steps) < {0: 20_000, 0.01: 600}.get(noise, 200)


def test_an_exact_fit_of_a_photograph_matches_linear_programming():
    operator, y = samples(picture("flower", 16), "DCT")
    matrix = operator @ np.eye(256)
    split = np.hstack([matrix, -matrix])

    reference = scipy.optimize.linprog(np.ones(512), A_eq=split, b_eq=y)

    assert_allclose(minimize_l1(operator, y).value, reference.fun, rtol=2e-6)


@pytest.mark.parametrize("basis", ["DCT", "Fourier"])
@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_sound_is_fitted_from_some_samples(basis, noise, data):
    operator, y = samples(sound(data, 5, 1024), basis)

    assert_optimal(
        minimize_l1(operator, y, noise * norm(y)), operator, y, noise * norm(y)
    )


@pytest.mark.parametrize("uneven", ["rows", "columns"])
@pytest.mark.parametrize("noise", [0.05, 0.2])
def test_a_photograph_is_fitted_through_an_uneven_operator(uneven, noise, rng):
    """The rows stay orthogonal when they are weighted, but not when the columns are."""
    operator, y = samples(picture("china", 32), "DCT")
    if uneven == "rows":
        weights = rng.uniform(0.2, 2, y.size)
        operator, y = aslinearoperator(np.diag(weights)) @ operator, weights * y
    else:
        operator = operator @ aslinearoperator(np.diag(rng.uniform(0.5, 1.5, 1024)))

    assert_optimal(
        minimize_l1(operator, y, noise * norm(y)), operator, y, noise * norm(y)
    )


@pytest.mark.parametrize("transform", ["DCT", "Fourier"])
@pytest.mark.parametrize("noise", [0, 0.05])
def test_the_least_nuclear_norm_fits_a_transformed_photograph(transform, noise):
    photograph = picture("flower", 48)[:40]
    operator = sampled_transform(transform, (40, 48), some_of(photograph.size, 0.4))
    y = operator @ photograph.ravel()

    result = minimize_nuclear_norm(operator, y, (40, 48), noise * norm(y))

    assert_optimal(result, operator, y, noise * norm(y))


@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_photograph_is_completed(noise, rng, error):
    photograph = picture("china", 64)
    known = rng.random(photograph.shape) < 0.5
    y = photograph[known]

    result = complete_matrix(np.where(known, photograph, np.nan), noise * norm(y))

    picks = scipy.sparse.eye_array(known.size, format="csr")[known.ravel()]
    assert_optimal(result, picks, y, noise * norm(y))
    assert error(result.x, photograph) < 0.12


@pytest.mark.parametrize(
    ("size", "noise"),
    [((60, 90, 1500), 0), ((60, 90, 1500), 0.1), ((420, 450, 8000), 0.3)],
)
def test_a_looser_tolerance_takes_fewer_steps(size, noise):
    stars, known = ratings(*size)
    table, counts = np.where(known, stars, np.nan), []

    for tol in (1e-6, 1e-4, 1e-3, 1e-2):
        steps = []
        epsilon = noise * norm(stars[known])
        assert complete_matrix(
            table, epsilon, tol=tol, callbacks=steps.append
        ).certified
        counts.append(len(steps))

    assert counts == sorted(counts, reverse=True)
    assert counts[-1] < 0.7 * counts[0]

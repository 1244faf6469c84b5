"""Products, whose points are tuples."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import manifoldkit as mk
from manifoldkit.manifolds.points import as_ambient

MATRIX = np.random.default_rng(0).normal(size=(5, 4))
FRAMES = mk.Product(mk.RealHypersphere(5), mk.RealHypersphere(4))
BILINEAR = mk.Criterion.from_functions(
    lambda x: x[0] @ MATRIX @ x[1], lambda x: (MATRIX @ x[1], x[0] @ MATRIX)
)


@pytest.mark.parametrize("stepper", [mk.GeodesicStepper(), mk.TrustRegionStepper()])
@pytest.mark.parametrize("starts", [1, 3])
def test_the_leading_singular_pair_is_found(stepper, starts):
    result = mk.maximize(BILINEAR, FRAMES, stepper=stepper, starts=starts)

    left, right = result.x
    assert_allclose(result.value, np.linalg.norm(MATRIX, 2))
    assert_allclose(MATRIX @ right, result.value * left, atol=1e-6)


def test_the_geometry_is_that_of_the_factors():
    product = mk.Product([mk.ComplexCircle(1), mk.Euclidean(2)])
    x, y = as_ambient(product, ([1], [0, 0])), as_ambient(product, ([1j], [3, 4]))

    assert product.shape == ((1,), (2,))
    assert product.dimension == 3
    assert_allclose(product.distance(x, y), np.hypot(np.pi / 2, 5))


def test_the_parts_of_a_start_share_batch_axes_and_precision():
    x0 = FRAMES.factors[0].random_point(0, (2, 3)).astype(np.float32), [1, 1, 1, 1]

    result = mk.maximize(BILINEAR, FRAMES, x0)

    assert [part.shape for part in result.x] == [(2, 3, 5), (2, 3, 4)]
    assert {part.dtype for part in result.x} == {np.dtype(np.float32)}
    assert_allclose(result.value, np.linalg.norm(MATRIX, 2), rtol=1e-5)


@pytest.mark.parametrize(
    ("x0", "message"),
    [
        (np.ones(9), "a tuple of 2 parts"),
        ((np.ones(5),), "a tuple of 2 parts"),
        ((np.ones(5), np.ones(5)), r"part 1 of the start x0 has the shape \(5,\)"),
        ((np.ones((2, 5)), np.ones((3, 4))), "batch shapes that differ"),
    ],
)
def test_a_misshapen_start_is_named(x0, message):
    with pytest.raises(ValueError, match=message):
        mk.maximize(BILINEAR, FRAMES, x0)

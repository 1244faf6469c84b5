"""The formulas of the two examples on phases, against independent answers."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.linalg import sqrtm

import manifoldkit as mk
from examples import hybrid_precoding as hybrid
from examples import reflecting_surface as surface
from manifoldkit.precoding import design_precoders


def test_the_hybrid_rate_is_that_of_a_precoder_with_unit_columns():
    (h,) = hybrid.draw_channels(np.random.default_rng(0), 1, 0)
    start = hybrid.eigenmode_phases(h)
    result = hybrid.design_shifters(h, start)
    f = result.x
    received = h @ f @ np.linalg.inv(sqrtm(f.conj().T @ f))
    assert_allclose(abs(f), 1)
    assert_allclose(result.value, np.log2(1 + np.linalg.svdvals(received) ** 2).sum())
    assert result.value > hybrid.rate(start, h)[0] + 0.1
    criterion = mk.from_functions(value_and_gradient=lambda x: hybrid.rate(x, h))
    assert mk.check_criterion(criterion, mk.ComplexCircle(*f.shape)).ok


def test_the_surface_gradient_is_the_slope_of_the_best_rate():
    links = surface.draw_links(np.random.default_rng(0), 2, 30)
    turns = np.random.default_rng(1).normal(size=(2, surface.ELEMENTS))

    def best(t):
        c = surface.channels(np.exp(1j * t * turns), *links)[..., None, :]
        return design_precoders(c, 1, 1, tolerance=1e-7).rates.sum(-1)

    rate, gradient = surface.best_rate(np.ones(turns.shape, complex), *links)
    assert_allclose(rate, best(0), rtol=1e-4)
    slope = (best(1e-4) - best(-1e-4)) / 2e-4
    assert_allclose(np.sum(gradient.imag * turns, axis=-1), slope, atol=0.02)
    assert min(abs(slope)) > 0.1

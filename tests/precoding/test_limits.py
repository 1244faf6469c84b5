"""Noise, estimation error, limits on antennas and the budget of a band."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from manifoldkit import Status
from manifoldkit.precoding import design_precoders, user_rates
from tests.support.channels import clustered, rayleigh
from tests.support.precoding import plain_rates, spent, water_filling


def polished(channels, precoders, streams, limits, power, **noises):
    """Return the sum rate that SLSQP reaches from a design, in the downlink."""
    unit = np.sqrt(power)

    def unpack(x):
        return unit * x.view(complex).reshape(precoders.shape)

    def room(x):
        loads = spent(unpack(x), axis=-1).reshape(-1, precoders.shape[-2]).sum(axis=0)
        return np.append(limits - loads, power - loads.sum()) / power

    return -minimize(
        lambda x: -user_rates(channels, unpack(x.copy()), streams, **noises).sum(),
        (precoders / unit).ravel().view(float),
        method="SLSQP",
        constraints={"type": "ineq", "fun": room},
        options={"maxiter": 40, "ftol": 1e-9},
    ).fun


def test_watts_give_the_design_of_the_whitened_channels():
    channels, noise = 1e-6 * rayleigh(0, 4, 3, 2, 6), np.array([1, 4, 0.5]) * 1e-13
    design = design_precoders(channels, 2, 40, noise=noise)
    whitened = design_precoders(channels * (40 / noise[:, None, None]) ** 0.5, 2, 1)
    assert_allclose(design.rates, whitened.rates, atol=1e-6)
    assert_allclose(spent(design.precoders), 40)
    first, second = design.precoders[0], channels[0, 1] @ design.precoders[0]
    assert_allclose(design.rates[0], plain_rates(channels[0], first, [2] * 3, noise))
    covariance = second @ second.conj().T + noise[1] * np.eye(2)
    filters = np.linalg.solve(covariance, second[:, 2:4])
    assert_allclose(design.receive_filters[0, :, 2:4], filters, rtol=1e-6)


def test_estimation_error_is_noise_in_proportion_to_the_power():
    channels, error = rayleigh(1, 3, 2, 6), np.array([0.1, 0.01, 0])
    design = design_precoders(channels, 2, 100, noise=2, channel_error=error)
    noisy = design_precoders(channels, 2, 100, noise=2 + 100 * error)
    assert_allclose(design.rates, noisy.rates)
    assert_allclose(
        design.rates, plain_rates(channels, design.precoders, [2] * 3, 2, error)
    )


def test_a_design_for_the_error_does_better_on_the_true_channels():
    estimates = rayleigh(2, 20, 4, 2, 8)
    true = estimates + 0.1**0.5 * rayleigh(3, *estimates.shape)
    naive, careful = (
        user_rates(
            true, design_precoders(estimates, 2, 1e3, channel_error=e).precoders, 2
        )
        for e in (0, 0.1)
    )
    assert careful.sum() > 1.05 * naive.sum()


@pytest.mark.parametrize("power", [1e-8, 0.01, 1e4])
def test_one_antenna_gets_every_transmitter_at_its_limit(power):
    channels = rayleigh(4, 5, 1, 1, 12)
    limits = power * np.append(np.geomspace(1, 1e-3, 11), 0)
    design = design_precoders(channels, 1, 100 * power, antenna_power=limits)
    best = np.log2(1 + (abs(channels[:, :, 0]) @ limits**0.5) ** 2)
    assert design.converged.all()
    assert_allclose(design.rates, best, rtol=2e-4)
    assert (spent(design.precoders, axis=-1) <= limits).all()


@pytest.mark.parametrize("error", [0, 0.03])
@pytest.mark.parametrize(
    ("shape", "streams", "power", "slack"),
    [
        ((2, 2, 6), 1, 10, 1),
        ((2, 1, 6), 1, 10, 1.3),
        ((3, 1, 3), 1, 300, 1),
        ((2, 2, 4), 2, 100, 1.2),
        ((6, 1, 3), 1, 100, 1),
    ],
)
def test_no_design_nearby_is_better_within_the_antennas_limits(
    shape, streams, power, slack, error
):
    channels, limit = rayleigh(5, 2, *shape), slack * power / shape[-1]
    options = {"antenna_power": limit, "channel_error": error}
    design = design_precoders(channels, streams, power, **options)
    assert design.converged.all()
    assert (spent(design.precoders, axis=-1) <= limit).all()
    assert (spent(design.precoders) <= power).all()
    for c, v, rates in zip(channels, design.precoders, design.rates, strict=True):
        assert_allclose(
            rates, plain_rates(c, v, [streams] * len(c), 1, error), atol=1e-8
        )
        best = polished(c, v, streams, limit, power, channel_error=error)
        assert_allclose(rates.sum(), best, rtol=5e-4)


@pytest.mark.parametrize("power", [0.1, 10, 1e4])
def test_one_user_gets_water_filling_over_the_whole_band(power):
    channels = (
        clustered(6, 16, 1, 2, 4) * np.geomspace(1, 0.03, 16)[:, None, None, None]
    )
    design = design_precoders(channels, 2, power, power_axis=0)
    gains = np.linalg.svd(channels, compute_uv=False).ravel() ** 2
    assert design.converged.all()
    assert power * (1 - 1e-9) < spent(design.precoders).sum() <= power
    assert_allclose(design.rates.sum(), water_filling(gains, power).sum(), rtol=1e-4)


@pytest.mark.parametrize(("slack", "error"), [(9, 0), (1, 0), (9, 0.2), (1.1, 0.05)])
def test_no_design_nearby_is_better_for_a_band(slack, error):
    channels = rayleigh(7, 3, 2, 1, 3) * np.array([1, 0.5, 0.2])[:, None, None, None]
    limit = slack * 10
    options = {"antenna_power": limit if slack < 9 else None, "channel_error": error}
    design = design_precoders(channels, 1, 30, power_axis=0, **options)
    assert design.converged.all()
    assert (spent(design.precoders, axis=(0, 2)) <= limit).all()
    assert spent(design.precoders).sum() <= 30
    assert_allclose(
        design.rates,
        user_rates(channels, design.precoders, 1, channel_error=error),
        atol=1e-9,
    )
    best = polished(channels, design.precoders, 1, limit, 30, channel_error=error)
    assert_allclose(design.rates.sum(), best, rtol=5e-4)


def test_each_band_of_a_batch_has_its_own_budget():
    channels, powers = rayleigh(8, 5, 3, 6, 1, 2), np.array([1.0, 10, 100])
    design = design_precoders(channels, 1, powers, power_axis=0)
    assert design.status.shape == design.iterations.shape == (5, 3)
    for i, power in enumerate(powers):
        alone = design_precoders(channels[:, i], 1, power, power_axis=-1)
        assert_allclose(design.rates[:, i], alone.rates, atol=1e-8)


@pytest.mark.parametrize("options", [{}, {"antenna_power": 4}, {"channel_error": 0.1}])
def test_the_rest_of_a_band_shares_what_a_bad_subcarrier_leaves(options):
    channels, weights = rayleigh(9, 6, 2, 2, 4), np.ones((6, 2))
    expected = design_precoders(channels[3:], 2, 12, power_axis=0, **options)
    channels[0, 0, 0, 0], weights[1, 0], channels[2] = np.nan, np.nan, 0
    design = design_precoders(channels, 2, 12, weights, power_axis=0, **options)
    assert list(design.status[:2]) == [Status.CHANNEL_NOT_FINITE, Status.BAD_DATA]
    assert not design.precoders[2].any()
    assert_allclose(design.rates[3:].sum(), expected.rates.sum(), rtol=2e-4)


def test_single_precision_keeps_the_antennas_limits():
    channels = rayleigh(10, 20, 3, 1, 16).astype(np.complex64)
    design = design_precoders(channels, 1, 16, antenna_power=1)
    assert design.precoders.dtype == np.complex64
    assert (np.sum(abs(design.precoders) ** 2, axis=-1) <= 1).all()
    assert_allclose(design.rates, user_rates(channels, design.precoders, 1), rtol=1e-6)


def test_prices_settle_in_a_full_band_with_estimation_error():
    channels = clustered(663, 4, 8, 1, 4, 10)
    options = {"antenna_power": 1e3, "channel_error": 4.35e-4}
    design = design_precoders(channels, 1, 4e3, power_axis=0, **options)
    assert design.converged.all()
    assert (spent(design.precoders, axis=(0, 2)) <= 1e3).all()

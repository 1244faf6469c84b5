"""Max-min fairness and minimum rates."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq, minimize

from manifoldkit import Status
from manifoldkit.precoding import design_precoders, user_rates
from tests.support.channels import clustered, rayleigh
from tests.support.precoding import (
    balanced_rate,
    least_load,
    plain_rates,
    spent,
    water_filling,
)


def parallel(*gains):
    """Return users on antennas of their own, each with the modes of one row of gains."""
    amplitudes = np.diag(np.ravel(gains) ** 0.5)
    return amplitudes.reshape(len(gains), -1, len(amplitudes))


@pytest.mark.parametrize("snr", [-30, 10, 40])
@pytest.mark.parametrize(("users", "transmit"), [(4, 16), (8, 8), (8, 4)])
def test_single_antenna_users_get_the_rate_that_duality_gives(users, transmit, snr):
    channels, power = clustered(0, 2, users, 1, transmit), 10 ** (snr / 10)
    weights = np.linspace(1, 2, users)
    design = design_precoders(channels, 1, power, weights, objective="max-min")
    assert design.converged.all()
    assert (spent(design.precoders) <= power).all()
    for c, v, rates in zip(channels, design.precoders, design.rates, strict=True):
        assert_allclose(rates, plain_rates(c, v, [1] * users), rtol=1e-6)
        best = balanced_rate(c[:, 0], power, weights)
        assert_allclose(min(rates / weights), best, rtol=2e-4)


def test_users_with_several_streams_get_equal_water_filled_rates():
    gains = np.array([[4, 1], [0.3, 0.01]])
    design = design_precoders(parallel(*gains), 2, 20, objective="max-min")

    def rates(share):
        return [
            water_filling(g, p).sum()
            for g, p in zip(gains, (share, 20 - share), strict=True)
        ]

    best = rates(brentq(lambda share: np.diff(rates(share))[0], 0.01, 19.9))
    assert_allclose(design.rates, best, rtol=2e-4)


@pytest.mark.parametrize(("shape", "power"), [((3, 1, 6), 10), ((4, 1, 4), 1e3)])
def test_max_min_within_the_antennas_limits_matches_cvxpy(shape, power):
    pytest.importorskip("cvxpy")
    channels, limits = rayleigh(1, *shape), np.linspace(0.5, 1.5, shape[-1]) * power
    design = design_precoders(
        channels, 1, 1e9, objective="max-min", antenna_power=limits
    )
    assert design.converged
    assert (spent(design.precoders, axis=-1) <= limits).all()
    assert (
        least_load(
            channels[:, 0], np.full(shape[0], design.rates.min() * 1.001), limits
        )
        > 1
    )


@pytest.mark.parametrize("objective", ["sum", "max-min"])
@pytest.mark.parametrize(("users", "transmit"), [(4, 4), (5, 3)])
def test_floors_are_met_just_where_cvxpy_says_they_can_be(users, transmit, objective):
    pytest.importorskip("cvxpy")
    channels, floors = rayleigh(2, users, 1, transmit), np.linspace(0.4, 1.4, users)
    powers = least_load(channels[:, 0], floors) * np.array([0.5, 0.999, 1.001, 1.01, 2])
    design = design_precoders(
        channels, 1, powers, minimum_rates=floors, objective=objective
    )
    assert list(design.status) == [Status.INFEASIBLE] * 2 + [Status.CONVERGED] * 3
    assert (design.rates[2:] >= floors).all()
    assert (spent(design.precoders) <= powers).all()
    shares = design.rates[0] / floors
    assert_allclose(shares, balanced_rate(channels[:, 0], powers[0], floors), rtol=1e-3)


def test_a_floor_takes_just_the_power_that_it_needs():
    design = design_precoders(parallel(4, 1, 0.01), 1, 50, minimum_rates=[0, 1, 0.3])
    rest = water_filling(np.array([4, 1]), 50 - (2**0.3 - 1) / 0.01)
    assert design.converged
    assert design.rates[2] >= 0.3
    assert_allclose(design.rates, [*rest, 0.3], rtol=5e-4)


def test_max_min_levels_the_users_whose_floors_do_not_bind():
    gains, options = np.array([4, 1, 0.5]), {"objective": "max-min"}
    design = design_precoders(
        parallel(*gains), 1, 50, minimum_rates=[0, 5, 0], **options
    )
    level = np.log2(1 + (50 - 31) / (1 / 4 + 2))
    assert_allclose(design.rates, [level, 5, level], rtol=1e-3)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("limit", [100, 10])
def test_the_sum_rate_above_floors_is_that_of_slsqp(seed, limit):
    channels = rayleigh(seed, 3, 1, 3) * np.array([1, 0.5, 0.2])[:, None, None]
    floor = 0.7 * balanced_rate(channels[:, 0], 20)
    options = {"antenna_power": limit} if limit < 100 else {}
    design = design_precoders(channels, 1, 30, minimum_rates=floor, **options)

    def rates(x):
        return user_rates(channels, x.copy().view(complex).reshape(3, 3), 1)

    def room(x):
        loads = (x.reshape(3, 6) ** 2).sum(axis=1)
        return np.concatenate([rates(x) - floor, limit - loads, [30 - loads.sum()]])

    start = design.precoders.ravel().view(float)
    best = minimize(
        lambda x: -rates(x).sum(), start, constraints={"type": "ineq", "fun": room}
    )
    assert design.converged
    assert room(start).min() >= 0
    assert_allclose(design.rates.sum(), -best.fun, rtol=1e-3)


def test_floors_that_do_not_bind_change_nothing():
    channels = rayleigh(3, 4, 3, 2, 8)
    design = design_precoders(channels, 2, 100, minimum_rates=1)
    assert_allclose(design.rates, design_precoders(channels, 2, 100).rates)


def test_floors_hold_on_every_subcarrier_of_a_band():
    channels = np.stack([parallel(4, 0.1), parallel(1, 0.05)])
    design = design_precoders(channels, 1, 20, minimum_rates=0.4, power_axis=0)
    rest = water_filling(np.array([4, 1]), 20 - (2**0.4 - 1) * (10 + 20))
    assert design.converged.all()
    assert (design.rates >= 0.4).all()
    assert_allclose(design.rates[:, 0], rest, rtol=1e-3)


def test_a_user_without_a_channel_does_not_drag_down_the_others():
    channels = rayleigh(4, 3, 1, 4)
    channels[0] = 0
    fair = design_precoders(channels, 1, 10, objective="max-min")
    assert_allclose(
        fair.rates, [0, *[balanced_rate(channels[1:, 0], 10)] * 2], rtol=2e-4
    )
    assert (
        design_precoders(channels, 1, 10, minimum_rates=0.1).status == Status.INFEASIBLE
    )


def test_a_user_without_a_weight_gets_just_its_floor():
    design = design_precoders(rayleigh(5, 3, 2, 6), 2, 10, [1, 1, 0], minimum_rates=1.5)
    assert design.converged
    assert 1.5 <= design.rates[2] < 1.502


def test_floors_are_all_that_is_asked_of_a_subcarrier_without_weights():
    weights = np.array([[1, 1, 1], [0, 0, 0]])
    design = design_precoders(rayleigh(6, 3, 2, 6), 1, 10, weights, minimum_rates=0.5)
    assert design.converged.all()
    assert (design.rates >= 0.5).all()


def test_floors_under_estimation_error_leave_a_band_its_sum_rate():
    channels = clustered(17, 4, 6, 4, 4, 10)
    options = {"power_axis": 0, "channel_error": 4.4e-4}
    free = design_precoders(channels, 1, 400, **options)
    design = design_precoders(channels, 1, 400, minimum_rates=0.3, **options)
    assert design.converged.all()
    assert (design.rates >= 0.3).all()
    assert design.rates.sum() > 0.7 * free.rates.sum()


def test_prices_settle_in_a_full_cell_with_floors():
    channels = clustered(10, 4, 8, 4, 8, 30)
    options = {"power_axis": 0, "antenna_power": 5000, "minimum_rates": 1}
    design = design_precoders(channels, 1, 4e4, **options)
    assert design.converged.all()
    assert (design.rates >= 1).all()
    assert (spent(design.precoders, axis=(0, 2)) <= 5000).all()


def test_an_antenna_without_a_channel_changes_nothing():
    channels, limits = rayleigh(7, 4, 2, 1, 8), np.linspace(0.1, 0.25, 8)
    channels[..., 0] = 0
    whole, rest = (
        design_precoders(
            channels[..., n:], 1, 1, objective="max-min", antenna_power=limits[n:]
        )
        for n in (0, 1)
    )
    assert whole.converged.all()
    assert_allclose(whole.rates, rest.rates, rtol=5e-4)


def test_prices_that_do_not_settle_still_give_the_best_of_their_designs():
    channels = clustered(108, 4, 3, 4, 32, 10)[1]
    free = design_precoders(channels, 2, 1, objective="max-min")
    design = design_precoders(channels, 2, 1, objective="max-min", antenna_power=1 / 32)
    assert (spent(design.precoders, axis=-1) <= 1 / 32).all()
    assert design.rates.min() > 0.8 * free.rates.min()


def test_max_min_of_one_user_is_its_greatest_rate_within_the_antennas_limits():
    channels, limits = rayleigh(2190, 3, 1, 2, 3), [2265, 3659, 3336]
    fair, best = (
        design_precoders(channels, 1, 1e4, antenna_power=limits, objective=objective)
        for objective in ("max-min", "sum")
    )
    assert_allclose(fair.rates, best.rates, rtol=5e-4)

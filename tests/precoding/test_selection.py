"""How close the design comes to the best, from nothing and from an earlier one."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from manifoldkit.precoding import design_precoders, user_rates
from manifoldkit.precoding.baselines import wmmse, zero_forcing
from manifoldkit.precoding.uplink import UplinkRate
from tests.support.channels import clustered, rayleigh
from tests.support.memory import peak_megabytes
from tests.support.precoding import plain_rates, spent, water_filling

CELLS = [((8, 1, 32), 1), ((4, 2, 8), 2), ((4, 4, 16), 2), ((8, 2, 4), 1)]


@pytest.mark.parametrize("power", [1, 100, 1e4])
@pytest.mark.parametrize(("shape", "streams"), CELLS)
def test_the_default_leaves_a_hundredth_of_a_percent_and_matches_wmmse(
    shape, streams, power
):
    channels = clustered(0, 12, *shape)
    design = design_precoders(channels, streams, power)
    tight = design_precoders(channels, streams, power, tolerance=1e-5)
    peer = next(itertools.islice(wmmse(channels, streams, power), 200, None))
    assert design.converged.all()
    assert design.rates.sum() > (1 - 1e-4) * tight.rates.sum()
    assert design.rates.sum() > (1 - 1e-3) * user_rates(channels, peer, streams).sum()


@pytest.mark.parametrize("power", [1, 30, 1e3])
def test_a_crowded_cell_gets_nearly_its_best_subset(power):
    channels = clustered(1, 30, 8, 1, 4)
    weights = 1 / np.log2(1 + power * spent(channels)).mean(axis=0)
    subsets = np.array(list(itertools.combinations(range(8), 4)))
    rates = design_precoders(channels[:, subsets], 1, power, weights[subsets]).rates
    best = np.max(np.sum(rates * weights[subsets], axis=-1), axis=-1)
    losses = 1 - design_precoders(channels, 1, power, weights).rates @ weights / best
    assert losses.mean() < 0.002
    assert losses.max() < 0.05


@pytest.mark.parametrize(("shape", "streams"), [((24, 1, 10), 1), ((8, 3, 6), 1)])
def test_more_starts_find_more_wherever_a_problem_stands(shape, streams):
    channels = rayleigh(2, 16, *shape)
    one, many = (
        design_precoders(channels, streams, 1e3, starts=n).rates for n in (1, 9)
    )
    gains = (many - one).sum(axis=-1)
    assert gains.min() >= -1e-9
    assert gains.max() > 0.02
    best = gains.argmax()
    assert_allclose(
        design_precoders(channels[best], streams, 1e3, starts=9).rates,
        many[best],
        atol=1e-6,
    )


def test_the_shortlist_of_a_large_cell_maps_back_to_its_users():
    channels, counts = clustered(3, 2, 40, 2, 4), [2, 1] * 20
    design = design_precoders(channels, counts, 100)
    assert_allclose(
        design.rates[1],
        plain_rates(channels[1], design.precoders[1], counts),
        atol=1e-8,
    )
    order = np.random.default_rng(0).permutation(40)
    shuffled = design_precoders(channels[:, order], np.take(counts, order), 100)
    assert_allclose(shuffled.rates, design.rates[:, order], atol=1e-3)


@pytest.mark.parametrize(("shape", "streams"), CELLS[1:])
def test_the_last_slots_design_saves_evaluations(shape, streams, monkeypatch):
    before = clustered(4, 24, *shape, spread=10)
    now = before * (1 + 0.05 * rayleigh(5, *before.shape))
    earlier, sizes, receive = (
        design_precoders(before, streams, 30),
        [],
        UplinkRate.receive,
    )
    monkeypatch.setattr(
        UplinkRate, "receive", lambda rate, x: sizes.append(len(x)) or receive(rate, x)
    )
    cold, work = design_precoders(now, streams, 30), sum(sizes)
    for x0 in (earlier, earlier.precoders):
        sizes.clear()
        warm = design_precoders(now, streams, 30, x0=x0)
        assert warm.converged.all()
        assert sum(sizes) < work
        assert warm.rates.sum() > 0.998 * cold.rates.sum()


def test_an_earlier_design_that_failed_or_no_longer_fits_is_set_aside():
    channels = rayleigh(6, 3, 4, 1, 4)
    x0 = design_precoders(channels, 1, 1e4, [1, 0, 0, 0]).precoders
    x0[0], x0[1] = np.nan, 0
    warm, cold = (
        design_precoders(channels, 1, 1e4, x0=x0),
        design_precoders(channels, 1, 1e4),
    )
    assert_allclose(warm.rates, cold.rates, atol=1e-3)


def test_the_work_on_many_antennas_needs_no_matrix_of_their_square():
    channels = rayleigh(7, 2, 4, 2, 4096)
    peak = peak_megabytes(
        lambda: design_precoders(channels, 1, 1, antenna_power=1 / 4096)
    )[0]
    assert peak < 10 * channels.nbytes / 1e6


def test_zero_forcing_is_water_filled_and_isolates_bad_problems():
    gains, weights = np.array([4.0, 1, 0.01]), np.array([1, 3, 2])
    channels = np.stack([np.diag(gains**0.5)[:, None], np.full((3, 1, 3), np.nan)])
    precoders = zero_forcing(channels, 1, 20, weights, noise=2)
    assert_allclose(
        user_rates(channels[0], precoders[0], 1, noise=2),
        water_filling(gains / 2, 20, weights),
        atol=1e-9,
    )
    assert np.isnan(precoders[1]).all()


def test_the_choice_of_streams_keeps_up_over_many_slots():
    channels = rayleigh(8, 12, 6, 1, 6)
    design = design_precoders(channels, 1, 1e3)
    for slot in range(25):
        channels = 0.98 * channels + 0.2 * rayleigh(9 + slot, *channels.shape)
        design = design_precoders(channels, 1, 1e3, x0=design)
    assert design.rates.sum() > 0.993 * design_precoders(channels, 1, 1e3).rates.sum()


def test_zero_forcing_takes_an_empty_batch():
    channels = np.zeros((0, 2, 2, 4))
    precoders = zero_forcing(channels, 1, np.ones(0))
    assert precoders.shape == (0, 4, 2)
    assert user_rates(channels, precoders, 1).shape == (0, 2)

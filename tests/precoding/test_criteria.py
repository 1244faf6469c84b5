import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import null_space

import manifoldkit as mk
from manifoldkit.precoding import (
    WeightedSumRate,
    design_precoders,
    filter_quotient,
    filter_terms,
    user_rates,
)
from manifoldkit.precoding.baselines import block_diagonalize
from tests.support.channels import rayleigh


@pytest.mark.parametrize("batch", [(), (3,)])
def test_the_rate_passes_the_checks(batch):
    criterion = WeightedSumRate(rayleigh(0, *batch, 3, 2, 4), [2, 1, 2], [1, 0.5, 2])
    report = mk.check_criterion(criterion, mk.ComplexHypersphere(4, 5, alpha=20))
    assert report.ok, report


def test_the_rate_of_single_antenna_users_is_their_sinr():
    channels, v = rayleigh(1, 3, 1, 4), rayleigh(2, 4, 3)
    gains = abs(channels[:, 0] @ v) ** 2
    rates = np.log1p(np.diag(gains) / (1 + gains.sum(axis=1) - np.diag(gains)))
    assert_allclose(WeightedSumRate(channels, 1, [1, 2, 3]).value(v), rates @ [1, 2, 3])
    assert_allclose(user_rates(channels, v, 1), rates / np.log(2))


@pytest.mark.parametrize("power", [1, 100, 1e4])
def test_the_uplinks_optimum_is_stationary_in_the_downlink(power):
    channels, weights = rayleigh(3, 6, 3, 3, 5), np.array([1, 2, 1.5])
    sphere = mk.ComplexHypersphere(5, 5, alpha=power)
    best = mk.maximize(WeightedSumRate(channels, [2, 2, 1], weights), sphere)
    design = design_precoders(channels, [2, 2, 1], power, weights)
    assert best.converged.all()
    assert best.iterations.max() < 10
    assert_allclose(best.value.sum() / np.log(2), sum(design.rates @ weights), 1e-4)


def test_the_downlink_alone_climbs_to_the_same_rate():
    channels, sphere = rayleigh(4, 4, 2, 2, 8), mk.ComplexHypersphere(8, 4, alpha=100)
    criterion = WeightedSumRate(channels, 2)
    climbed = mk.maximize(criterion, sphere, block_diagonalize(channels, 2, 100))
    assert climbed.converged.all()
    assert climbed.iterations.max() < 30
    assert_allclose(climbed.value, mk.maximize(criterion, sphere).value)


def test_the_rate_isolates_bad_channels_and_names_a_wrong_manifold():
    channels = rayleigh(5, 3, 2, 2, 4)
    channels[0], channels[1] = np.nan, 0
    criterion = WeightedSumRate(channels, 1)
    best = mk.maximize(criterion, mk.ComplexHypersphere(4, 2))
    assert best.status[0] == mk.Status.CHANNEL_NOT_FINITE
    assert best.converged[1:].all()
    assert best.value[1] == 0
    with pytest.raises(ValueError, match=r"ComplexHypersphere\(4, 2"):
        mk.maximize(criterion, mk.ComplexHypersphere(4, 3))


def high_snr_rate(channels, filters, weights):
    """Block-diagonalise explicitly, and return the rate less its constant."""
    seen = [t.conj().T @ c for c, t in zip(channels, filters, strict=True)]
    total = 0
    for k, weight in enumerate(weights):
        own = seen[k] @ null_space(np.vstack(seen[:k] + seen[k + 1 :]))
        total += weight * np.linalg.slogdet(own @ own.conj().T)[1]
    return total


@pytest.mark.parametrize(
    ("shape", "counts", "user"),
    [((2, 4, 6), [3, 2], 0), ((4, 3, 7), [1, 2, 2, 1], 2), ((2, 3, 2), [1, 1], 1)],
)
def test_the_terms_follow_the_block_diagonalised_rate(shape, counts, user):
    channels, weights = rayleigh(6, *shape), np.arange(1.0, len(counts) + 1)
    filters = [np.linalg.qr(rayleigh(k, shape[1], n))[0] for k, n in enumerate(counts)]
    terms = filter_terms(channels, filters, user, weights)
    criterion, gaps = mk.WeightedLogDeterminants(terms.matrices, terms.weights), []
    for seed in range(3):
        x = np.linalg.qr(rayleigh(seed, terms.basis.shape[1], counts[user]))[0]
        filters[user] = terms.basis @ x
        gaps.append(criterion.value(x) - high_snr_rate(channels, filters, weights))
    assert_allclose(gaps, gaps[0])


def test_two_users_give_the_quotient():
    channels, other = rayleigh(7, 5, 2, 4, 6), np.eye(4, 3)
    A, B, beta, basis = filter_quotient(channels, other, weights=[3, 2])
    own, g = channels[:, 0], channels[:, 1].conj().mT @ other
    assert_allclose(A, own @ own.conj().mT)
    assert_allclose(B, own @ (np.eye(6) - g @ np.linalg.pinv(g)) @ own.conj().mT)
    assert beta == 2.5
    assert_allclose(basis, np.eye(4))


def test_a_user_with_more_antennas_than_the_base_gets_a_regular_quotient():
    A, B, beta, basis = filter_quotient(rayleigh(8, 2, 3, 2), np.eye(3, 1), user=1)
    assert mk.maximize_quotient(A, B, 1, beta).converged
    assert basis.shape == (3, 2)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda c: filter_quotient(c, np.eye(2, 1)), "needs 2 users"),
        (lambda c: filter_quotient(c[:2], np.eye(2, 1), 0, [1, 0]), "above 0"),
        (lambda c: filter_terms(c, [np.eye(2)] * 3), "take up all 4"),
        (lambda c: filter_terms(c, [np.eye(3, 1)] * 3), "shape"),
        (lambda c: filter_terms(c, [np.eye(2, 1)]), "each of 3 users"),
        (lambda c: filter_terms(c, [np.eye(2, 1)] * 3, user=3), "below 3"),
        (lambda c: user_rates(c, np.ones((4, 2)), 1), r"\(4, 3\)"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(rayleigh(9, 3, 2, 4))


@pytest.mark.parametrize("rank", [0, 1, 2])
def test_the_other_user_blocks_only_the_directions_that_it_sees(rank):
    own, other = rayleigh(0, 2, 5), 1e-9 * rayleigh(1, 2, rank) @ rayleigh(2, rank, 5)
    clear = own @ null_space(other)
    found = filter_quotient([own, other], np.eye(2)).B
    assert_allclose(found, clear @ clear.conj().T, atol=1e-12)


def test_a_bad_channel_spoils_only_its_own_quotient():
    channels = rayleigh(0, 3, 2, 2, 5)
    channels[1, 1, 0, 0], channels[2, 1, 0, 0] = np.nan, np.inf
    found = filter_quotient(channels, np.eye(2)).B
    assert np.isnan(found[1:]).all()
    assert_allclose(found[0], filter_quotient(channels[0], np.eye(2)).B)

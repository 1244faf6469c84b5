import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import manifoldkit as mk
from manifoldkit import Status
from manifoldkit.arrays import to_numpy
from manifoldkit.precoding import design_precoders, user_rates
from manifoldkit.precoding.baselines import block_diagonalize, wmmse
from tests.support.channels import clustered, rayleigh, techtile, wifi
from tests.support.memory import peak_megabytes
from tests.support.precoding import plain_rates, spent, water_filling

BAND = {"channels": np.ones((2, 2, 2, 4)), "power_axis": 0}
OPTIONS = {
    "sum": {},
    "antennas": {"antenna_power": 4},
    "max-min": {"objective": "max-min"},
    "floors": {"minimum_rates": 2.5},
}


@pytest.mark.parametrize("snr", [-20, 0, 10, 40, 100])
def test_one_user_gets_water_filling(snr):
    channels, power = rayleigh(0, 6, 1, 3, 5), 10 ** (snr / 10)
    gains = np.linalg.svd(channels[:, 0], compute_uv=False) ** 2
    design = design_precoders(channels, 3, power)
    assert design.converged.all()
    expected = [water_filling(g, power).sum() for g in gains]
    assert_allclose(design.rates[:, 0], expected, rtol=1e-6)


def test_orthogonal_users_get_weighted_water_filling():
    amplitudes, weights = np.array([2.0, 1.0, 0.5]), np.array([1.0, 3.0, 2.0])
    design = design_precoders(np.diag(amplitudes)[:, None], 1, 30, weights)
    assert_allclose(design.rates, water_filling(amplitudes**2, 30, weights), atol=1e-3)


@pytest.mark.parametrize("seed", range(12))
def test_any_design_keeps_the_power_limit_and_reports_its_true_rates(seed):
    rng = np.random.default_rng(seed)
    users, receive, transmit = rng.integers(1, [5, 5, 8])
    counts = rng.integers(1, min(receive, transmit) + 1, size=users)
    channels = rayleigh(seed, 3, users, receive, transmit)
    channels *= 10 ** rng.uniform(-1, 1, size=(3, users, 1, 1))
    power, weights = 10 ** rng.uniform(-1, 5), rng.uniform(0.1, 1, size=users)
    before = channels.copy()

    design = design_precoders(channels, counts, power, weights)

    assert_array_equal(channels, before)
    assert design.converged.all()
    assert design.precoders.shape == (3, transmit, counts.sum())
    assert (spent(design.precoders) <= power).all()
    assert_allclose(spent(design.precoders), power)
    pairs = zip(channels, design.precoders, strict=True)
    assert_allclose(design.rates, [plain_rates(*p, counts) for p in pairs], atol=1e-7)


def test_streams_decoded_one_by_one_through_the_filters_reach_the_rates():
    channels, counts = rayleigh(1, 3, 4, 8), [3, 1, 2]
    design = design_precoders(channels, counts, 300)
    owners = np.repeat(range(3), counts)
    filters = design.receive_filters.conj().T
    gains = np.einsum("sr,srn,nt->st", filters, channels[owners], design.precoders)
    errors = (abs(gains - np.eye(6)) ** 2).sum(axis=1) + (abs(filters) ** 2).sum(axis=1)
    assert_allclose(np.bincount(owners, -np.log2(errors)), design.rates)
    assert_allclose(1 / errors - 1, design.sinrs)
    assert errors[0] < errors[1] < errors[2]


@pytest.mark.parametrize("snr", [0, 20, 40])
@pytest.mark.parametrize(
    ("draw", "streams"),
    [
        (lambda data: techtile(data, 12, 2, 4, 6), 3),
        (lambda data: techtile(data, 12, 3, 4, 6), 2),
        (lambda data: techtile(data, 12, 4, 2, 8), 2),
        (lambda data: wifi(data, "intel5300", 20, 2), 1),
        (lambda data: wifi(data, "atheros", 20, 3), 2),
    ],
)
def test_measured_channels_match_wmmse_and_beat_it_at_40_db(data, draw, streams, snr):
    channels, power = draw(data), 10 ** (snr / 10)
    peer = next(itertools.islice(wmmse(channels, streams, power), 1000, None))
    design = design_precoders(channels, streams, power)
    lead = (design.rates - user_rates(channels, peer, streams)).sum(axis=-1).mean()
    assert design.converged.all()
    assert lead > (0 if snr == 40 else -0.1)


def test_a_stream_that_costs_more_than_it_carries_is_switched_off():
    # Zero forcing is a local maximum here, worth 9.3 bit/s/Hz.
    channels = np.array([[[1, 0]], [[np.cos(0.07), np.sin(0.07)]]])
    design = design_precoders(channels, 1, 1e4)
    assert_allclose(np.sort(design.rates), [0, np.log2(1 + 1e4)], atol=1e-6)


@pytest.mark.parametrize("power", [0.1, 100, 1e6])
def test_identical_users_share_one_users_capacity(power):
    channel = rayleigh(2, 2, 4)
    design = design_precoders([channel] * 3, 2, power)
    gains = np.linalg.svd(channel, compute_uv=False) ** 2
    assert design.converged
    assert_allclose(design.rates.sum(), water_filling(gains, power).sum(), atol=1e-5)


@pytest.mark.parametrize("power", [1, 100, 1e6])
@pytest.mark.parametrize("users", [2, 4])
def test_identical_users_with_antennas_to_spare_lose_nothing(users, power):
    channels = rayleigh(21, 10, 1, 2, 8)
    shared = design_precoders(np.repeat(channels, users, axis=1), 2, power).rates
    assert_allclose(
        shared.sum(axis=-1), design_precoders(channels, 2, power).rates[:, 0], rtol=2e-4
    )


def test_a_user_with_no_channel_or_no_weight_gets_nothing():
    channels = rayleigh(3, 3, 2, 4)
    without = design_precoders(channels[1:], 2, 100).rates
    unweighted = design_precoders(channels, 2, 100, [0, 1, 1])
    channels[0] = 0
    for design in (unweighted, design_precoders(channels, 2, 100)):
        assert_allclose(design.rates, [0, *without], atol=1e-2)
        assert_allclose(design.rates.sum(), without.sum(), atol=1e-6)
        assert_allclose(design.precoders[:, :2], 0, atol=1e-6)


def test_zero_channels_carry_nothing():
    design = design_precoders(np.zeros((2, 2, 3)), 2, 10)
    assert design.converged
    assert not design.rates.any()
    assert not design.precoders.any()


@pytest.mark.parametrize("gain", [1e-100, 1e-6, 1e100])
def test_only_the_product_of_gain_and_power_matters(gain):
    channels = rayleigh(4, 2, 2, 4)
    scaled = design_precoders(gain * channels, 2, 100 / gain**2, [gain, 2 * gain])
    assert_allclose(scaled.rates, design_precoders(channels, 2, 100, [1, 2]).rates)


def test_a_very_faint_channel_gets_its_strongest_mode():
    channels = rayleigh(5, 2, 2, 4)
    design = design_precoders(1e-12 * channels, 2, 1)
    assert design.converged
    best = np.linalg.svd(channels, compute_uv=False).max() ** 2
    gains = abs(channels @ design.precoders.reshape(4, 2, 2).swapaxes(0, 1)) ** 2
    assert_allclose(gains.sum(), best, rtol=1e-4)


def test_a_bad_problem_gets_a_status_and_spoils_no_other():
    channels = rayleigh(6, 5, 2, 2, 3)
    expected = design_precoders(channels, 2, 100)
    channels[1, 0, 0, 0], channels[2, 1], channels[3] = np.nan, np.inf, 1e200
    design = design_precoders(channels, 2, 100)
    bad = [Status.CHANNEL_NOT_FINITE] * 2 + [Status.SNR_TOO_HIGH]
    assert list(design.status) == [Status.CONVERGED, *bad, Status.CONVERGED]
    for array in (design.rates, design.precoders, design.receive_filters):
        assert np.isnan(array[1:4]).all()
    assert_allclose(design.rates[[0, 4]], expected.rates[[0, 4]])


def test_channels_power_and_weights_broadcast():
    channels, powers = rayleigh(7, 2, 2, 2, 4), np.array([1.0, 30.0, 900.0])
    weights = np.array([[1.0, 2.0], [3.0, 1.0]])
    design = design_precoders(channels, [2, 1], powers[:, None], weights)
    assert design.status.shape == design.iterations.shape == (3, 2)
    for i, j in np.ndindex(3, 2):
        single = design_precoders(channels[j], [2, 1], powers[i], weights[j])
        assert_allclose(design.rates[i, j], single.rates, atol=1e-8)


def test_an_empty_batch_gives_an_empty_design():
    design = design_precoders(np.zeros((0, 2, 3, 4)), 2, 1)
    assert design.precoders.shape == (0, 4, 4)
    assert design.status.shape == (0,)


def test_cores_do_not_change_the_answers():
    channels = rayleigh(8, 30, 3, 2, 4)
    one, two = (design_precoders(channels, 2, 100, n_jobs=n) for n in (1, 2))
    assert_allclose(two.precoders, one.precoders, atol=1e-9)


def test_memory_grows_with_the_results_alone():
    def peak(count):
        channels = rayleigh(9, count, 2, 1, 64)
        return peak_megabytes(lambda: design_precoders(channels, 1, 10, n_jobs=1))[0]

    results = 9000 * 2 * 65 * 16 / 1e6
    assert peak(10_000) - peak(1000) < 1.5 * results


@pytest.mark.parametrize("power", [1.0, 1e4, 1e10])
def test_single_precision_keeps_the_limit_and_the_true_rates(power):
    channels = rayleigh(10, 2, 3, 4).astype(np.complex64)
    design = design_precoders(channels, 2, power)
    assert design.precoders.dtype == design.receive_filters.dtype == np.complex64
    assert design.rates.dtype == np.float32
    assert design.converged
    assert spent(design.precoders) <= power
    assert_allclose(design.rates, plain_rates(channels, design.precoders, [2, 2]), 1e-6)


@pytest.mark.parametrize("library", ["torch", "array_api_strict"])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize(("batch", "streams"), [((), 1), ((2, 3), [2, 1, 2])])
def test_other_array_libraries_give_the_same_rates(library, dtype, batch, streams):
    xp = pytest.importorskip(library)
    channels = rayleigh(11, *batch, 3, 2, 4).astype(dtype)
    if batch:
        channels[0, 0] = np.nan
    given = xp.asarray(channels)
    design = design_precoders(given, streams, 100, [1, 2, 1])
    assert type(design.precoders) is type(design.rates) is type(given)
    assert design.precoders.dtype == given.dtype
    expected = design_precoders(channels, streams, 100, [1, 2, 1])
    assert_allclose(to_numpy(design.rates), expected.rates, atol=1e-4)
    assert_array_equal(design.status, expected.status)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"channels": np.ones((2, 4))}, "users, receive, transmit"),
        ({"channels": [np.ones((2, 4)), np.ones((3, 4))]}, "rows of zeros"),
        ({"channels": np.full((2, 2, 4), np.nan)}, "not finite"),
        ({"channels": "H"}, "numbers"),
        ({"streams": 3}, "more streams than antennas"),
        ({"streams": [1, 1, 1]}, "lists 3 users"),
        ({"streams": 0}, "at least 1"),
        ({"streams": 1.5}, "whole number"),
        ({"power": -3}, "not in dB"),
        ({"power": np.inf}, "finite"),
        ({"power": 1e15}, "120 dB"),
        ({"power": 1j}, "real"),
        ({"power": [1, 2], "weights": np.ones((3, 2))}, "batch shapes"),
        ({"weights": [1]}, "each of the 2 users"),
        ({"weights": [1, -1]}, "negative"),
        ({"weights": [0, 0]}, "all zero"),
        ({"tolerance": 0}, "tolerance"),
        ({"noise": 0}, "noise must be above 0"),
        ({"noise": -90}, "not in dB"),
        ({"noise": [1, 1, 1]}, "each of the 2 users"),
        ({"antenna_power": [1, 1]}, "each of the 4 antennas"),
        ({"minimum_rates": -1}, "negative"),
        ({"channel_error": np.nan}, "finite"),
        ({"objective": "fair"}, "max-min"),
        ({"axes": "users,transmit"}, "names 2 axes"),
        ({"axes": "users,users,transmit"}, "at most once"),
        ({"x0": np.ones((4, 3))}, r"should end in \(4, 2\)"),
        ({"starts": 0}, "starts"),
        ({"power_axis": 0}, "among the batch axes"),
        (BAND | {"power": [1, 2]}, "budget for all of power_axis"),
        (BAND | {"objective": "max-min"}, "cannot be combined"),
    ],
)
def test_bad_input_is_named(changes, cause):
    arguments = {"channels": rayleigh(0, 2, 2, 4), "streams": 1, "power": 1} | changes
    with pytest.raises((ValueError, TypeError), match=cause):
        design_precoders(**arguments)


def test_block_diagonalisation_nulls_the_other_users():
    channels = rayleigh(12, 3, 2, 6)
    precoders = block_diagonalize(channels, 2, 12)
    assert_allclose(channels[0] @ precoders[:, 2:], 0, atol=1e-10)
    assert_allclose(np.linalg.norm(precoders, axis=0) ** 2, 2)
    with pytest.raises(ValueError, match="apart"):
        block_diagonalize(channels[..., :5], 2, 12)


def test_wmmse_climbs_to_water_filling():
    channels = rayleigh(13, 1, 3, 4)
    steps = np.stack(list(itertools.islice(wmmse(channels, 3, 3), 200)))
    rates = user_rates(channels, steps, 3)[:, 0]
    gains = np.linalg.svd(channels[0], compute_uv=False) ** 2
    assert (np.diff(rates) > -1e-12).all()
    assert_allclose(rates[-1], water_filling(gains, 3).sum())


def test_the_baselines_name_channels_that_they_cannot_serve():
    one = rayleigh(0, 2, 5)
    with pytest.raises(ValueError, match="linearly dependent"):
        block_diagonalize([one, one], 1, 10)
    for factor in (0, np.nan):
        with pytest.raises(ValueError, match="finite, and not all zero"):
            next(wmmse([factor * one] * 2, 1, 10))


@pytest.mark.parametrize("seed", range(14))
def test_any_options_keep_their_limits_and_report_true_rates(seed):
    rng = np.random.default_rng(seed)
    users, receive, transmit = rng.integers([2, 1, 2], [5, 3, 7])
    counts = np.append(1, rng.integers(0, receive + 1, size=users - 1))
    channels = 1e-5 * clustered(seed, 2, users, receive, transmit, spread=15)
    noise, error = 1e-11 * rng.uniform(1, 3, users), 1e-12 * rng.integers(2)
    limits = (
        rng.uniform(0.5, 2, transmit) * 5 / transmit
        if seed % 2
        else np.full(transmit, 5)
    )
    floors = 0.1 * np.sign(counts) * rng.integers(2)
    options = {"noise": noise, "channel_error": error, "minimum_rates": floors}
    options |= [{}, {"power_axis": 0}, {"objective": "max-min"}][seed % 3]
    options |= {"antenna_power": limits} if seed % 2 else {}

    design = design_precoders(channels, counts, 5, **options)

    loads = spent(design.precoders, axis=(0, 2) if seed % 3 == 1 else 2)
    assert (loads <= limits).all()
    assert (loads.sum(axis=-1) <= 5).all()
    assert design.converged.all()
    assert (design.rates >= floors).all()
    pairs = zip(channels, design.precoders, strict=True)
    expected = [plain_rates(*pair, counts, noise, error) for pair in pairs]
    assert_allclose(design.rates, expected, atol=1e-8)


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
@pytest.mark.parametrize("name", ["power", "weights", "noise"])
def test_a_zero_or_nan_on_one_subcarrier_spoils_no_other(name, options):
    channels, arguments = rayleigh(12, 4, 2, 2, 3), {"power": 10, **options}
    expected = design_precoders(channels[2:], 1, **arguments)
    numbers = np.array([0, np.nan, 1, 1])
    arguments[name] = 10 * numbers if name == "power" else np.outer(numbers, [1, 1])
    design = design_precoders(channels, 1, **arguments)
    assert design.status[1] == Status.BAD_DATA
    assert np.isnan(design.rates[1]).all()
    if name == "noise":
        assert design.status[0] == Status.BAD_DATA
    elif name == "power" or "minimum_rates" not in options:
        assert not design.precoders[0].any()
        assert not design.rates[0].any()
        assert design.converged[0] == ("minimum_rates" not in options)
    assert_allclose(design.rates[2:], expected.rates, atol=1e-6)


def test_one_served_user_among_many_gets_its_matched_filter():
    channels = rayleigh(22, 7, 1, 2)
    design = None
    for power in (10, 20):
        design = design_precoders(channels, [0] * 6 + [1], power, x0=design)
        assert_allclose(
            design.rates, [0] * 6 + [np.log2(1 + power * spent(channels[6]))]
        )


def test_a_user_with_no_streams_is_left_out():
    channels = rayleigh(13, 3, 2, 5)
    design = design_precoders(channels, [2, 0, 1], 50)
    assert design.precoders.shape == (5, 3)
    without = design_precoders(channels[::2], [2, 1], 50).rates
    assert_allclose(design.rates, [without[0], 0, without[1]], atol=1e-6)


@pytest.mark.parametrize(
    ("axes", "stored"),
    [
        ("receive,transmit,users,batch", lambda c: c.transpose(2, 3, 1, 0)),
        (["batch", "users", "transmit"], lambda c: c[:, :, 0]),
        ("transmit users batch", lambda c: c[:, :, 0].T),
    ],
)
def test_other_layouts_give_the_same_design(axes, stored):
    channels = rayleigh(14, 4, 3, 1, 5)
    design = design_precoders(stored(channels), 1, 40, axes=axes, power_axis=0)
    expected = design_precoders(channels, 1, 40, power_axis=0)
    assert_allclose(design.precoders, expected.precoders, atol=1e-9)
    assert_allclose(
        user_rates(stored(channels), design.precoders, 1, axes=axes),
        design.rates,
        atol=1e-9,
    )


@pytest.mark.parametrize("library", ["torch", "array_api_strict"])
@pytest.mark.parametrize(
    "options", [*OPTIONS.values(), {"power_axis": 0, "channel_error": 0.1}]
)
def test_other_array_libraries_take_every_option(library, options):
    xp, channels = pytest.importorskip(library), rayleigh(15, 2, 2, 1, 2)
    earlier = design_precoders(xp.asarray(channels + 0.1), 1, 100)
    design = design_precoders(xp.asarray(channels), 1, 100, x0=earlier, **options)
    expected = design_precoders(
        channels, 1, 100, x0=to_numpy(earlier.precoders), **options
    )
    assert_allclose(to_numpy(design.rates), expected.rates, atol=1e-3)


@pytest.mark.parametrize(
    "options", [{"antenna_power": 3, "power_axis": 0}, {"objective": "max-min"}]
)
def test_dask_takes_the_options_and_keeps_bands_whole(options):
    da, channels = pytest.importorskip("dask.array"), rayleigh(16, 2, 4, 3, 2)
    options = options | {"axes": "users,transmit,batch,batch", "noise": [1, 2]}
    lazy = design_precoders(da.from_array(channels, chunks=2), 1, 10, **options)
    expected = design_precoders(channels, 1, 10, **options)
    assert_allclose(
        lazy.compute(scheduler="synchronous").rates, expected.rates, atol=1e-6
    )


def test_the_solvers_options_reach_every_problem():
    channels, seen = rayleigh(17, 6, 3, 3, 5), set()
    design = design_precoders(
        channels,
        1,
        1e3,
        stopping=mk.MaxIterations(1),
        callbacks=lambda progress: seen.update(progress.index.tolist()),
        history=True,
        n_jobs=2,
    )
    assert seen == set(range(6))
    assert set(design.status) == {Status.MAX_ITERATIONS}
    assert design.history.value.shape == (2, 6)
    assert (np.diff(design.history.value, axis=0) > 0).all()


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
def test_watching_changes_nothing(options):
    channels = rayleigh(20, 8, 3, 2, 4)
    plain = design_precoders(channels, 1, 10, **options)
    watched = design_precoders(
        channels, 1, 10, history=True, stopping=mk.MaxTime(600), **options
    )
    assert_allclose(watched.rates, plain.rates, atol=1e-9)
    assert_array_equal(watched.iterations, plain.iterations)
    assert_array_equal(watched.status, plain.status)


def test_the_rate_at_the_solution_has_the_optimums_gradient():
    torch, weights = pytest.importorskip("torch"), np.array([1.0, 2, 1.5])
    channels, change = rayleigh(18, 3, 2, 6), rayleigh(19, 3, 2, 6)
    tensor = torch.asarray(channels).requires_grad_()
    precoders = design_precoders(tensor, 1, 30, weights, tolerance=1e-6).precoders
    (user_rates(tensor, precoders, 1) @ torch.asarray(weights)).backward()
    ahead, behind = (
        design_precoders(channels + t * change, 1, 30, weights, tolerance=1e-6).rates
        for t in (1e-4, -1e-4)
    )
    slope = np.vdot(tensor.grad.numpy(), change).real
    assert_allclose(slope, (ahead - behind) @ weights / 2e-4, rtol=1e-4)

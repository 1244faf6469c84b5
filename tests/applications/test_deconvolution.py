import json
import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import manifoldkit as mk
from manifoldkit.arrays import to_numpy

PAM = np.array([-3.0, -1, 1, 3])
QAM = (PAM[:, None] + 1j * PAM).ravel()
CHANNEL = np.array([0.1, -0.3, 1.0, 0.4, -0.2])
COSTS = pytest.mark.parametrize(
    "kind", [mk.ConstantModulus, mk.ShalviWeinstein, mk.Bussgang]
)
ALPHABETS = pytest.mark.parametrize("alphabet", [PAM, QAM], ids=["4-PAM", "16-QAM"])


def received(alphabet, channel=CHANNEL, shape=(5000,), seed=0):
    """Return random symbols after the channel, with noise 30 dB below them."""
    rng = np.random.default_rng(seed)
    clean = lfilter(channel, 1, rng.choice(alphabet, shape))
    noise = rng.normal(size=shape)
    if np.iscomplexobj(clean):
        noise = (noise + 1j * rng.normal(size=shape)) / np.sqrt(2)
    return clean + noise * clean.std() * 10**-1.5


def solve(criterion, **options):
    maximize = isinstance(criterion, mk.ShalviWeinstein)
    return (mk.maximize if maximize else mk.minimize)(
        criterion, criterion.sphere, **options
    )


@COSTS
@ALPHABETS
@pytest.mark.parametrize("batch", [(), (5,)])
def test_derivatives_restrictions_and_preconditioners_are_right(kind, alphabet, batch):
    criterion = kind(received(alphabet, shape=(*batch, 203)), 5)
    report = mk.check_criterion(pickle.loads(pickle.dumps(criterion)), criterion.sphere)
    assert report.ok, report


@ALPHABETS
@pytest.mark.parametrize(
    ("taps", "count"), [(1, 50), (2, 51), (7, 69), (7, 70), (7, 71)]
)
def test_the_costs_are_their_formulas(alphabet, taps, count):
    signal = received(alphabet, shape=(count,)) + 2
    modulus = mk.ConstantModulus(signal, taps)
    x = modulus.sphere.random_point(0)
    y = np.convolve(signal - signal.mean(), modulus.filter(x), "valid")
    assert_allclose(modulus.output(x), y, atol=1e-12)
    assert_allclose(np.mean(abs(y) ** 2), 1)
    assert_allclose(modulus.value(x), np.mean((abs(y) ** 2 - 1) ** 2))
    kurtosis = np.mean(abs(y) ** 4) - 2 - abs(np.mean(y**2)) ** 2
    assert_allclose(mk.ShalviWeinstein(signal, taps).value(x), abs(kurtosis))
    symbols = alphabet / alphabet.std() * np.sqrt(0.7)
    variance = 0.15 if np.iscomplexobj(y) else 0.3
    likelihood = np.exp(-(abs(y[:, None] - symbols) ** 2) / (2 * variance)).mean(axis=1)
    bussgang = mk.Bussgang(signal, taps, alphabet, noise=0.3)
    assert_allclose(bussgang.value(x), -variance * np.log(likelihood).mean())


@COSTS
@ALPHABETS
def test_proakis_a_is_equalised_blindly(data, kind, alphabet):
    channel = json.loads((data / "signals/proakis.json").read_text())["proakis_a"]
    assert mk.intersymbol_interference(channel) > -1
    criterion = kind(received(alphabet, channel, (10, 5000)), 21)
    result = solve(criterion)
    assert result.converged.all()
    assert mk.intersymbol_interference(channel, criterion.filter(result.x)).max() < -20


@COSTS
def test_the_periodic_search_finds_the_same_optimum(kind):
    criterion = kind(received(QAM, shape=(1000,)), 7)
    stepper = mk.GeodesicStepper(stepsize=mk.PeriodicGeodesicSearch(16))
    assert_allclose(solve(criterion, stepper=stepper).value, solve(criterion).value)


@pytest.mark.parametrize(
    "alphabet", [PAM, QAM, np.exp(2j * np.pi * np.arange(8) / 8), [0, 1, 3]]
)
def test_a_known_alphabet_lowers_the_interference_and_locks_the_phase(alphabet):
    channel = CHANNEL * np.exp(1j * np.arange(5))
    signal = received(alphabet, channel, (3, 3000))
    blind, found = mk.deconvolve(signal), mk.deconvolve(signal, alphabet=alphabet)
    assert found.converged.all()
    before, after = (
        mk.intersymbol_interference(channel, d.filter) for d in (blind, found)
    )
    assert np.all(before < -20)
    assert np.all(after < -40)
    symbols = (alphabet - np.mean(alphabet)) / np.std(alphabet)
    assert abs(found.output[..., None] - symbols).min(axis=-1).mean() < 0.07


def heard(alphabet, channels, step=1, count=5000, noise=10**-1.5, seed=0):
    """Return what antennas `(antennas, T)` hear of one source, `step` samples a symbol."""
    rng = np.random.default_rng(seed)
    pulses = np.kron(rng.choice(alphabet, count), np.arange(step) == 0)
    clean = np.array([lfilter(channel, 1, pulses) for channel in channels])
    unit = [1, 1j] / np.sqrt(2) if np.iscomplexobj(clean) else [1, 0]
    hiss = rng.normal(size=(*clean.shape, 2)) @ unit
    return clean + noise * hiss * clean.std(axis=1, keepdims=True)


PROAKIS_B = [0.407, 0.815, 0.407]
PAIR = np.array([PROAKIS_B, [0.8, -0.3, 0.5]])


@ALPHABETS
@pytest.mark.parametrize("known", [False, True])
@pytest.mark.parametrize("taps", [5, 21])
def test_a_second_antenna_undoes_a_spectral_null(alphabet, known, taps):
    signal, known = heard(alphabet, PAIR), alphabet if known else None
    one = mk.deconvolve(signal[0], taps)
    assert mk.intersymbol_interference(PROAKIS_B, one.filter) > -12
    both = mk.deconvolve(signal, taps, alphabet=known, antenna_axis=0)
    assert both.converged
    assert mk.intersymbol_interference(PAIR, both.filter, antenna_axis=0) < -23


@ALPHABETS
@pytest.mark.parametrize("noise", [0, 10**-1.5])
@pytest.mark.parametrize(("step", "delay"), [(2, 0), (2, 0.5), (4, 0.3)])
def test_several_samples_a_symbol_need_no_timing(alphabet, noise, step, delay):
    def pulse(t):
        return np.sinc(t) * np.cos(0.35 * np.pi * t) / (1 - (0.7 * t) ** 2)

    time = np.arange(-6 * step, 6 * step) / step - delay
    channel = pulse(time) + 0.6 * pulse(time - 1.2)
    (signal,) = heard(alphabet, [channel], step, noise=noise)
    found = mk.deconvolve(signal, 11, samples_per_symbol=step)
    assert found.converged
    assert (
        mk.intersymbol_interference(channel, found.filter, samples_per_symbol=step)
        < -20
    )


@COSTS
@ALPHABETS
@pytest.mark.parametrize(("step", "length"), [(1, 400), (2, 401), (3, 404)])
def test_the_output_is_the_sum_of_the_filtered_antennas(kind, alphabet, step, length):
    signal = heard(alphabet, PAIR, step, 400, noise=0.3)[:, :length] + 3
    criterion = kind(signal.T, 4, samples_per_symbol=step, antenna_axis=1)
    assert mk.check_criterion(criterion, criterion.sphere).ok
    x = criterion.sphere.random_point(0)
    pairs = zip(signal, criterion.filter(x), strict=True)
    y = sum(np.convolve(*pair, "valid")[::step] for pair in pairs)
    assert_allclose(criterion.output(x), y - y.mean(), atol=1e-12)
    assert_allclose(y.var(), 1)


@pytest.mark.parametrize("library", ["numpy", "torch", "array_api_strict"])
@pytest.mark.parametrize("alphabet", [None, QAM])
def test_dead_deaf_twin_and_noiseless_antennas_in_mixed_units(library, alphabet):
    xp, gains = pytest.importorskip(library), np.array([[1], [1e-9], [1e6]])
    channels = np.vstack([np.zeros(3), PAIR])
    signal = np.array(
        [heard(QAM, channels, noise=noise) for noise in (0.03,) * 3 + (0,)]
    )
    signal[1, 0] = np.random.default_rng(0).normal(size=10_000).view(complex)
    signal[2, 0] = signal[2, 1]
    channels = np.array([channels, channels, channels[[1, 1, 2]], channels]) * gains
    signal = xp.asarray((signal * gains).astype(np.complex64))
    found = mk.deconvolve(signal, 5, alphabet=alphabet, antenna_axis=1)
    assert list(found.status) == [mk.Status.CONVERGED] * 4
    assert (
        mk.intersymbol_interference(channels, found.filter, antenna_axis=1).max() < -23
    )
    alone = mk.deconvolve(signal[3, ...], 5, alphabet=alphabet, antenna_axis=0)
    assert_allclose(to_numpy(found.output)[3], to_numpy(alone.output), atol=0.01)


@pytest.mark.parametrize("card", ["intel5300", "atheros"])
def test_measured_channels_to_three_antennas(data, card):
    spectra = np.load(data / f"mimo/{card}_3x2.npz")["H"][:5, :, :, 0]
    channels = np.fft.fftshift(np.fft.ifft(spectra.mT), axes=-1)
    signal = np.array([heard(QAM, each, count=8000) for each in channels])
    found = mk.deconvolve(signal, antenna_axis=-2)
    assert found.converged.all()
    assert (
        mk.intersymbol_interference(channels, found.filter, antenna_axis=-2).max() < -18
    )


def test_a_sparse_source():
    signal = received(np.r_[np.zeros(30), PAM])
    assert mk.intersymbol_interference(CHANNEL, mk.deconvolve(signal).filter) < -25


@pytest.mark.parametrize("factor", [1e-20, 1e20])
def test_units_and_single_precision(factor):
    signal = (factor * received(QAM)).astype(np.complex64)
    before = signal.copy()
    found = mk.deconvolve(signal, alphabet=QAM)
    assert found.converged
    assert found.output.dtype == np.complex64
    assert mk.intersymbol_interference(CHANNEL, found.filter / np.float64(1)) < -30
    assert np.array_equal(signal, before)


def test_memory_grows_with_neither_the_taps_nor_the_alphabet():
    signal = received(PAM, shape=(50_000,))
    tracemalloc.start()
    mk.deconvolve(signal, 101, alphabet=np.arange(64), stopping=mk.MaxIterations(1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * signal.nbytes


def test_interference_in_closed_form():
    assert_allclose(mk.intersymbol_interference([1, 0.1]), -20)
    assert_allclose(
        mk.intersymbol_interference([1, 0.1], [[1, -0.1], [2j, 0]]), [-40, -20]
    )


def test_bad_input_is_named():
    signal = received(PAM, shape=(300,))
    for bad, options, message in (
        (np.r_[signal, np.nan], {}, "finite"),
        (signal[:50], {}, "too few samples"),
        (signal[:, None], {}, "last axis"),
        (np.full(300, 0.1), {}, "constant"),
        (np.sin(np.arange(300)), {}, "singular"),
        (signal, {"antenna_axis": 0}, "axes of antennas and time"),
        (signal[None], {"antenna_axis": 2}, "antenna_axis must be"),
        (signal, {"samples_per_symbol": 0}, "samples_per_symbol must be"),
        (signal, {"samples_per_symbol": 3}, "too few samples"),
        (signal[0], {}, "too few samples"),
        (signal, {"taps": 0}, "taps must be at least 1"),
        (signal, {"alphabet": [1, 1]}, "two different"),
        (signal, {"alphabet": QAM}, "signal is real"),
    ):
        with pytest.raises(ValueError, match=message):
            mk.deconvolve(bad, **options)
    for manifold, message in (
        (mk.RealHypersphere(4), "with n = 5"),
        (mk.RealHypersphere(5, alpha=2), "unit hypersphere"),
        (mk.ComplexHypersphere(5), "data are real"),
    ):
        with pytest.raises(ValueError, match=message):
            mk.minimize(mk.ConstantModulus(signal, 5), manifold)


@pytest.mark.parametrize("alphabet", [None, PAM])
def test_bad_problems_do_not_spoil_a_batch(alphabet):
    signal = received(PAM, shape=(2, 2, 1000))
    signal[0, 1, 7], signal[1, 0] = np.inf, 1
    found = mk.deconvolve(signal, 9, alphabet=alphabet)
    assert found.status[0, 1] == found.status[1, 0] == mk.Status.BAD_DATA
    alone = mk.deconvolve(signal[1, 1], 9, alphabet=alphabet)
    assert_allclose(found.filter[1, 1], alone.filter, atol=1e-6)
    assert mk.deconvolve(signal[0, :0], 9, alphabet=alphabet).output.shape == (0, 992)


@pytest.mark.parametrize("library", ["array_api_strict", "torch"])
@ALPHABETS
def test_other_array_libraries(library, alphabet):
    xp = pytest.importorskip(library)
    signal = received(alphabet, shape=(2, 1000))
    found = mk.deconvolve(xp.asarray(signal), 9, alphabet=alphabet)
    assert type(found.output) is type(xp.asarray(signal))
    assert mk.intersymbol_interference(CHANNEL, found.filter).max() < -22


def test_a_cost_of_ones_own_is_what_gets_optimised():
    class Inverted(mk.ConstantModulus):
        def cost(self, y):
            plain = super().cost(y)
            return plain._replace(value=-plain.value, gain=-plain.gain)

    signal = received(np.r_[np.zeros(30), PAM])
    criterion = Inverted(signal, 15)
    result = solve(criterion)
    assert result.converged
    assert_allclose(result.value, -2 - solve(mk.ShalviWeinstein(signal, 15)).value)

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.io import wavfile
from scipy.signal import lfilter
from scipy.stats import kurtosis, zscore
from sklearn.decomposition import FastICA

import manifoldkit as mk
from manifoldkit.arrays import to_numpy


def mixture(field=float, count=3000, batch=(), seed=0):
    """Return two sub- and two super-Gaussian sources, and their mixture."""
    rng, shape = np.random.default_rng(seed), (*batch, count)
    sources = np.stack(
        [
            rng.laplace(size=shape),
            rng.uniform(-1, 1, shape),
            rng.exponential(size=shape) * rng.choice([-1, 1], shape),
            rng.choice([-1.0, 1.0], shape),
        ],
        axis=-1,
    )
    mixing = rng.normal(size=(*batch, 4, 4))
    if field is complex:
        sources = sources * np.exp(2j * np.pi * rng.random(sources.shape))
        mixing = mixing + 1j * rng.normal(size=mixing.shape)
    return sources, sources @ mixing + 3


def matches(sources, found):
    """Return the correlation of each found source with the nearest true one."""
    n = sources.shape[1]
    return abs(np.corrcoef(sources.T, found.T)[:n, n:]).max(axis=0)


@pytest.mark.parametrize("field", [float, complex])
@pytest.mark.parametrize("contrast", ["gauss", "kurtosis"])
@pytest.mark.parametrize("batch", [(), (4,)])
def test_derivatives_restriction_and_preconditioner_are_right(field, contrast, batch):
    criterion = mk.NonGaussianity(mixture(field, 300, batch)[1], contrast)
    real = mk.RealHypersphere(4), mk.Stiefel(4, 2), mk.SpecialOrthogonal(4)
    twins = mk.ComplexHypersphere(4), mk.ComplexStiefel(4, 2), mk.Unitary(4)
    for manifold in twins if field is complex else real:
        report = mk.check_criterion(criterion, manifold)
        assert report.ok, report
        assert np.all(mk.maximize(criterion, manifold).converged)


def test_blocks_add_up_to_the_formula():
    criterion = mk.NonGaussianity(mixture(complex, 20_001)[1])
    x = mk.Unitary(4).random_point(0)
    y = criterion.sources(x)
    gamma = np.mean(abs(y) ** 4, axis=0) - 2 - abs(np.mean(y**2, axis=0)) ** 2
    assert_allclose(criterion.value(x), np.sqrt(gamma**2 + 24 / 20_001).sum())


@pytest.mark.parametrize("field", [float, complex])
@pytest.mark.parametrize("contrast", ["gauss", "kurtosis"])
@pytest.mark.parametrize(("p", "count"), [(1, 3000), (2, 3000), (4, 3000), (4, 60_000)])
def test_sub_and_super_gaussian_sources_are_unmixed(field, contrast, p, count):
    sources, samples = mixture(field, count)
    before = samples.copy()
    found = mk.independent_components(samples, p, contrast=contrast)
    assert found.converged
    assert matches(sources, found.sources).min() > 0.99
    assert_allclose(found.sources, (samples - found.mean) @ found.unmixing.T, atol=1e-9)
    assert_allclose(
        found.sources.conj().T @ found.sources / count, np.eye(p), atol=1e-9
    )
    assert_allclose(found.unmixing @ found.mixing, np.eye(p), atol=1e-9)
    if p == 4:
        assert_allclose(found.sources @ found.mixing.T + found.mean, samples, atol=1e-8)
    assert np.array_equal(samples, before)


def test_the_optimum_is_fasticas():
    samples = mixture()[1]
    theirs = FastICA(fun="exp", tol=1e-12, random_state=0).fit_transform(samples)
    found = mk.independent_components(samples, stopping=mk.GradientTolerance())
    assert matches(theirs, found.sources).min() > 1 - 1e-7
    assert_allclose(found.kurtosis, kurtosis(found.sources))
    assert_allclose(pickle.loads(pickle.dumps(found)).sources, found.sources)


def test_one_unit_with_the_periodic_search():
    sources, samples = mixture()
    criterion, sphere = mk.NonGaussianity(samples, "kurtosis"), mk.RealHypersphere(4)
    stepper = mk.GeodesicStepper(stepsize=mk.PeriodicGeodesicSearch())
    result = mk.maximize(criterion, sphere, sphere.random_point(0), stepper=stepper)
    assert matches(sources, criterion.sources(result.x)) > 0.99


def test_real_sources_in_a_complex_mixture():
    rng = np.random.default_rng(0)
    sources = rng.choice([-1.0, 1.0], (2000, 3))
    samples = sources @ rng.normal(size=(3, 6)).view(complex)
    assert matches(sources, mk.independent_components(samples).sources).min() > 0.99


def test_like_sources_in_a_symmetric_mixture_leave_no_saddle():
    sources = np.random.default_rng(0).laplace(size=(300, 2000, 2))
    found = mk.independent_components(sources @ [[1, 0.5], [0.5, 1]])
    assert (
        min(matches(*pair).min() for pair in zip(sources, found.sources, strict=True))
        > 0.98
    )


@pytest.mark.parametrize("count", [2000, 20_000])
def test_a_pair_on_a_saddle_is_turned(count):
    sources = np.random.default_rng(0).laplace(size=(count, 3))
    criterion, frames = mk.NonGaussianity(sources), mk.Stiefel(3, 3)
    best = mk.maximize(criterion, frames)
    assert criterion.further_starts(frames, True, best.x, best.value) is None
    saddle = frames.nearest_point(best.x @ [[1.0, 1, 0], [-1, 1, 0], [0, 0, 1]])
    _, turned = criterion.further_starts(frames, True, saddle, criterion.value(saddle))
    assert matches(sources, criterion.sources(turned[0])).min() > 0.99


@pytest.fixture
def sounds(data):
    files = (data / "signals" / f"source{i}.wav" for i in (5, 7, 9))
    return np.stack([wavfile.read(file)[1] for file in files], axis=1)


def test_the_three_sounds_are_unmixed(sounds):
    for mixing in np.random.default_rng(0).normal(size=(3, 3, 3)):
        found = mk.independent_components(sounds @ mixing)
        assert matches(found.sources, sounds).min() > 0.999


NOISES = {
    "white": lambda rng, shape: rng.normal(size=shape),
    "laplacian": lambda rng, shape: rng.laplace(size=shape),
    "uniform": lambda rng, shape: rng.uniform(-2, 2, shape),
    "uneven": lambda rng, shape: (
        rng.normal(size=shape) * np.geomspace(0.1, 3, shape[1])
    ),
    "correlated": lambda rng, shape: rng.normal(size=shape).cumsum(axis=1) / 4,
    "slow": lambda rng, shape: lfilter(
        [0.5], [1, -0.9], rng.normal(size=shape), axis=0
    ),
}


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("contrast", ["gauss", "kurtosis"])
@pytest.mark.parametrize("p", [3, 4])
def test_noise_is_never_taken_for_a_nearly_gaussian_sound(sounds, noise, contrast, p):
    sources, rng = zscore(sounds[10_000:20_000]), np.random.default_rng(p)
    samples = sources @ rng.normal(size=(3, 32)) + 0.1 * NOISES[noise](
        rng, (10_000, 32)
    )
    samples = (samples * 10 ** rng.uniform(-6, 6, 32)).astype(np.float32)
    found = mk.independent_components(samples, p, contrast=contrast)
    assert found.converged
    # A fourth output is noise, with which that sound can mix unseen.
    assert matches(found.sources, sources).min() > (0.97 if p == 3 else 0.7)


@pytest.mark.parametrize("field", [float, complex])
@pytest.mark.parametrize("sensor_noise", [0, 0.01])
def test_faint_sources_are_preferred_to_loud_noise(field, sensor_noise):
    sources, rng = mixture(field)[0][:, [0, 3]], np.random.default_rng(1)

    def normal(rows, columns):
        return rng.normal(size=(rows, columns, 2)) @ [1, 1j if field is complex else 0]

    samples = np.c_[sources, 100 * normal(3000, 3)] @ normal(5, 12)
    found = mk.independent_components(samples + sensor_noise * normal(3000, 12), 2)
    assert matches(found.sources, sources).min() > 0.99


@pytest.mark.parametrize("p", [1, 2, 5])
@pytest.mark.parametrize(
    "mixing",
    [np.eye(8), np.eye(8) + 0.5, np.diag([50, 50] + [1] * 6) @ (np.eye(8) + 0.1)],
)
def test_weak_directions_that_hold_sources_are_not_taken_for_noise(p, mixing):
    sources = np.random.default_rng(0).laplace(size=(8000, 8))
    found = mk.independent_components(sources @ mixing, p)
    assert matches(sources, found.sources).min() > 0.985


def test_the_difference_of_two_skewed_sources_is_no_source():
    rng = np.random.default_rng(0)
    sources = rng.exponential(size=(20, 4000, 6))
    samples = sources @ rng.normal(size=(20, 6, 6))
    found = mk.independent_components(samples, 2).sources
    assert min(matches(*pair).min() for pair in zip(sources, found, strict=True)) > 0.99
    assert mk.check_criterion(
        mk.NonGaussianity(samples[0], "skew"), mk.Stiefel(6, 2)
    ).ok


def test_slow_waves_are_not_taken_for_slow_noise():
    time = np.linspace(0, 16, 2000)
    sources = np.c_[np.sin(2 * time), np.sign(np.sin(3 * time)), time % 1]
    found = mk.independent_components(
        sources @ [[1, 0.5, 1.5], [1, 2, 1], [1, 1, 2]], 2
    )
    assert matches(sources, found.sources).min() > 0.98


def test_more_channels_than_samples():
    rng = np.random.default_rng(0)
    sources = rng.uniform(size=(200, 3))
    samples = sources @ rng.normal(size=(3, 5000)) + 0.2 * rng.normal(size=(200, 5000))
    found = mk.independent_components(samples, 3)
    assert matches(found.sources, sources).min() > 0.97
    assert_allclose(found.sources, (samples - found.mean) @ found.unmixing.T, atol=1e-9)
    assert_allclose(found.unmixing @ found.mixing, np.eye(3), atol=1e-9)


@pytest.mark.parametrize("p", [None, 3, 4, 5, 6])
@pytest.mark.parametrize("count", [2500, 1250])
def test_the_foetal_heartbeat_is_drawn_out(data, p, count):
    def beat(signal):
        """Return the rate a minute at which the power repeats, and how strongly."""
        power = signal**2 - np.mean(signal**2)
        lags = np.correlate(power, power, "full")[len(power) - 1 :]
        lag = 75 + np.argmax(lags[75:250])
        return 60 * 250 / lag, lags[lag] / lags[0]

    electrodes = np.loadtxt(data / "signals/foetal_ecg.dat")[-count:, 1:]
    assert all(beat(channel)[0] < 95 for channel in electrodes.T)
    beats = map(beat, mk.independent_components(electrodes, p).sources.T)
    assert any(130 < rate < 140 and strength > 0.5 for rate, strength in beats)


@pytest.mark.parametrize("library", ["numpy", "torch", "array_api_strict"])
def test_each_problem_of_a_batch_gets_the_answer_that_it_has_alone(library):
    xp, rng = pytest.importorskip(library), np.random.default_rng(0)
    sources = rng.laplace(size=(2, 3, 2000, 8))
    # Of the ranks 2, 3 and 8; two sources in noise; too low a rank; and not finite.
    kept = np.arange(8)[:, None] < np.reshape([2, 3, 8, 2, 1, 8], (2, 3, 1, 1))
    samples = sources @ (rng.normal(size=(2, 3, 8, 8)) * kept)
    samples[1, 0] += 0.05 * rng.normal(size=(2000, 8))
    samples[1, 2, 0, 0] = np.nan
    found = mk.independent_components(xp.asarray(samples), 2, history=True)
    assert list(found.status[1, 1:]) == [mk.Status.BAD_DATA] * 2
    for i in [(0, 0), (0, 1), (0, 2), (1, 0)]:
        alone = mk.independent_components(xp.asarray(samples[i]), 2)
        assert found.status[i] is mk.Status.CONVERGED
        assert_allclose(to_numpy(found.sources)[i], to_numpy(alone.sources), atol=0.01)
        assert matches(sources[i], to_numpy(alone.sources)).min() > 0.98
        assert_allclose(
            found.result.history.value[-1][i], alone.result.value, rtol=1e-4
        )


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_units_and_redundant_channels_do_not_matter(dtype):
    sources, samples = mixture()
    extra = [samples[:, 0] - samples[:, 1], np.full(3000, 0.1), np.zeros(3000)]
    samples = np.column_stack([samples * [1e-12, 1, 1e12, 1], *extra]).astype(dtype)
    found = mk.independent_components(samples)
    assert found.sources.shape == (3000, 4)
    assert found.sources.dtype == dtype
    assert matches(sources, found.sources).min() > 0.99


def test_gaussian_sources_do_not_hide_the_others():
    rng = np.random.default_rng(0)
    sources = np.column_stack([mixture()[0], rng.normal(size=(3000, 3))])
    found = mk.independent_components(sources @ rng.normal(size=(7, 7)))
    assert found.converged
    assert matches(found.sources, sources[:, :4]).min() > 0.99


def test_bad_input_is_named():
    samples = mixture(count=100)[1]
    for bad, options, message in (
        (np.where(samples > 6, np.nan, samples), {}, "finite"),
        (samples.T, {}, "too few samples"),
        (samples[:, 0], {}, "too few samples"),
        (np.full((100, 3), 0.1), {}, "constant"),
        (samples[:, [0, 1, 1]], {"p": 3}, "rank"),
        (samples + 0j, {"contrast": "skew"}, "needs real samples"),
        (samples, {"p": 0}, "at least 1"),
        (samples, {"contrast": "tanh"}, "contrast must be"),
    ):
        with pytest.raises(ValueError, match=message):
            mk.independent_components(bad, **options)
    for manifold in (mk.Grassmann(4, 2), mk.RealHypersphere(4, 2), mk.Stiefel(5, 2)):
        with pytest.raises(ValueError, match="with n = 4"):
            mk.maximize(mk.NonGaussianity(samples), manifold)


@pytest.mark.parametrize("count", [3000, 50_000])
def test_bad_problems_do_not_spoil_a_batch(count):
    sources, samples = mixture(count=count, batch=(2, 2))
    samples[0, 1, 5, 0], samples[1, 0, :, 0] = np.inf, 1
    found = mk.independent_components(samples)
    assert found.status[0, 1] == found.status[1, 0] == mk.Status.BAD_DATA
    assert np.isnan(found.sources[0, 1]).all()
    for i in (0, 1):
        assert matches(sources[i, i], found.sources[i, i]).min() > 0.99
    assert mk.independent_components(samples[0, :0]).sources.shape == (0, count, 4)


@pytest.mark.parametrize("library", ["array_api_strict", "torch"])
@pytest.mark.parametrize(
    ("field", "p", "count"), [(float, 4, 50_000), (complex, 2, 3000)]
)
def test_other_array_libraries(library, field, p, count):
    xp = pytest.importorskip(library)
    sources, samples = mixture(field, count, (2,))
    found = mk.independent_components(xp.asarray(samples), p).sources
    assert type(found) is type(xp.asarray(samples))
    assert matches(sources[1], to_numpy(found)[1]).min() > 0.99


def test_faint_samples_give_the_same_sources():
    samples = np.random.default_rng(0).laplace(size=(500, 2)) @ [[1, 2], [1, -1]]
    faint, plain = (mk.independent_components(samples * gain) for gain in (1e-60, 1))
    assert_allclose(faint.sources, plain.sources, atol=1e-4)


def test_the_solvers_options_join_the_defaults():
    samples = mixture()[1]
    plain = mk.independent_components(samples)
    timed = mk.independent_components(samples, stopping=mk.MaxTime(100), history=True)
    assert timed.status is mk.Status.CONVERGED
    assert len(timed.result.history.value) <= plain.result.iterations + 2
    with pytest.raises(TypeError, match="did you mean 'starts'"):
        mk.independent_components(samples, start=2)

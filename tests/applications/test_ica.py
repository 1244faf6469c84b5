import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.io import wavfile
from scipy.stats import kurtosis
from sklearn.decomposition import FastICA

import manifoldkit as mk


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


def test_the_three_sounds_are_unmixed(data):
    files = (data / "signals" / f"source{i}.wav" for i in (5, 7, 9))
    sounds = np.stack([wavfile.read(file)[1] for file in files], axis=1)
    for mixing in np.random.default_rng(0).normal(size=(3, 3, 3)):
        found = mk.independent_components(sounds @ mixing)
        assert matches(found.sources, sounds).min() > 0.999


def test_the_foetal_heartbeat_is_drawn_out(data):
    def beat(signal):
        """Return the rate a minute at which the power repeats, and how strongly."""
        power = signal**2 - np.mean(signal**2)
        lags = np.correlate(power, power, "full")[len(power) - 1 :]
        lag = 75 + np.argmax(lags[75:250])
        return 60 * 250 / lag, lags[lag] / lags[0]

    electrodes = np.loadtxt(data / "signals/foetal_ecg.dat")[:, 1:]
    assert all(beat(channel)[0] < 95 for channel in electrodes.T)
    beats = [beat(source) for source in mk.independent_components(electrodes).sources.T]
    assert any(130 < rate < 140 and strength > 0.5 for rate, strength in beats)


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
    assert matches(sources[1], mk.arrays.to_numpy(found)[1]).min() > 0.99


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

"""ICA and blind deconvolution

All times include whitening. scikit-learn's FastICA has its faster whitening (`eigh`) and
the faster of its `logcosh` and `exp` contrasts, and its time is the median of three seeds;
the notes give each side's worst correlation with a true source. Against Pymanopt, both
sides optimise one cost to within 1e-9, at the loosest tolerance that is enough. Pymanopt
has a hand-written gradient and Hessian, the better of its trust regions and conjugate
gradients, and our start before its sharpening, free of charge. Unless named, the channel is
Proakis's channel A at 30 dB, with 21 taps.
"""

import json

import numpy as np
from scipy.io import wavfile
from scipy.signal import lfilter
from scipy.stats import zscore
from sklearn.decomposition import FastICA

import manifoldkit as mk
from benchmarks.criteria_peers import Bell, Modulus, Tanh, whitened
from benchmarks.harness import DATA, Row, best_time
from benchmarks.peers import TRUST, fastest, loosest, within
from manifoldkit.estimators import ICA
from manifoldkit.manifolds.manifold import gaussian

PAM = np.array([-3.0, -1, 1, 3])
PROAKIS_B = [0.407, 0.815, 0.407]
ALPHABETS = {"4-PAM": PAM, "16-QAM": (PAM[:, None] + 1j * PAM).ravel()}


def unlike_sources(n, count, seed=1):
    """Return Laplacian, uniform, exponential and sinusoidal sources in turn."""
    rng = np.random.default_rng(seed)
    kinds = (
        lambda: rng.laplace(size=count),
        lambda: rng.uniform(size=count),
        lambda: rng.exponential(size=count),
        lambda: np.sin(rng.uniform(0.1, 3) * np.arange(count)),
    )
    return np.stack([kinds[i % 4]() for i in range(n)], axis=1)


def mixed(sources):
    n = sources.shape[-1]
    return sources @ gaussian(2, (*sources.shape[:-2], n, n), False)


def worst(sources, found):
    n = sources.shape[1]
    return abs(np.corrcoef(sources.T, found.T)[:n, n:]).max(axis=1).min()


def fastica(samples, p=None):
    def run(fun, seed):
        ica = FastICA(p, fun=fun, whiten_solver="eigh", random_state=seed)
        return best_time(lambda: ica.fit_transform(samples), 0.1)

    medians = {
        fun: sorted((run(fun, seed) for seed in range(3)), key=lambda r: r[0])[1]
        for fun in ("logcosh", "exp")
    }
    fun = min(medians, key=lambda fun: medians[fun][0])
    return f"FastICA {fun}", *medians[fun]


def against_fastica(name, samples, sources=None):
    seconds, found = best_time(lambda: mk.independent_components(samples), 0.3, 15)
    assert found.result.converged
    peer, theirs, other = fastica(samples)
    if sources is None:
        ours, peers = (
            abs(np.exp(-(y**2) / 2).mean(axis=0) - 0.5**0.5).sum()
            for y in (found.sources, other)
        )
        note = f"total contrast {ours:.3f} against {peers:.3f}"
    else:
        note = (
            f"{worst(sources, found.sources):.4f} against {worst(sources, other):.4f}"
        )
    job = f"ICA, {name}, {samples.shape[1]}×{len(samples):,}"
    return Row(job, seconds, peer, theirs, 2, note)


def few_of_many(name, sources, channels=32):
    """Race the two estimators on sources that many noisy channels record."""
    (count, p), rng = sources.shape, np.random.default_rng(4)
    samples = zscore(sources) @ rng.normal(size=(p, channels))
    samples += 0.1 * rng.normal(size=samples.shape)
    seconds, found = best_time(lambda: ICA(p).fit_transform(samples), 0.3, 15)
    peer, theirs, other = fastica(samples, p)
    note = f"{worst(sources, found):.4f} against {worst(sources, other):.4f}"
    job = f"`ICA({p})`, {name} in noise, {channels}×{count:,}"
    return Row(job, seconds, peer, theirs, 2, note)


def ica_batch(count=200):
    sources = np.stack([unlike_sources(4, 1000, seed) for seed in range(count)])
    samples = mixed(sources)
    seconds, found = best_time(lambda: mk.independent_components(samples, n_jobs=1))
    ica = FastICA(whiten_solver="eigh", random_state=0)
    theirs, others = best_time(lambda: [ica.fit_transform(s) for s in samples])
    ours, peers = (min(map(worst, sources, y)) for y in (found.sources, others))
    note = f"{ours:.4f} against {peers:.4f}"
    return Row(
        f"ICA, {count} problems of 4×1,000", seconds, "FastICA logcosh", theirs, 2, note
    )


def ica_against_pymanopt(n, p, count):
    samples = mixed(unlike_sources(n, count))
    manifold = mk.RealHypersphere(n) if p == 1 else mk.Stiefel(n, p)
    criterion = mk.NonGaussianity(samples).bind(manifold)[0]
    start = criterion.start(manifold, False)
    best = mk.maximize(criterion, manifold).value
    seconds, result = loosest(
        lambda t: mk.maximize(mk.NonGaussianity(samples), manifold, **within(t)),
        lambda result: best - result.value < 1e-9,
    )
    x0 = whitened((samples - samples.mean(axis=0)).T) @ criterion.sources(start) / count
    name, theirs = fastest(
        lambda: (Bell(samples, p), x0), lambda cost: best + cost < 1e-9
    )
    job = f"`NonGaussianity`, {'one unit' if p == 1 else 'all units'}, {n}×{count:,}"
    return Row(job, seconds, name, theirs, 2, f"{result.iterations} steps")


def received(channel, alphabet, shape):
    return noisy(lfilter(channel, 1, np.random.default_rng(0).choice(alphabet, shape)))


def noisy(clean):
    noise = gaussian(1, clean.shape, np.iscomplexobj(clean))
    return clean + noise * (clean.std() / noise.std() * 10**-1.5)


def deconvolution(kind, channel, source, count):
    signal = received(channel, ALPHABETS[source], (count,))

    criterion = kind(signal, 21)
    sphere = criterion.sphere
    best = mk.minimize(criterion, sphere).value

    def make():
        peer = Tanh(signal, 21, 0.8) if kind is mk.Bussgang else Modulus(signal, 21)
        return peer, peer.start

    seconds, result = loosest(
        lambda tolerance: mk.minimize(kind(signal, 21), sphere, **within(tolerance)),
        lambda result: result.value - best < 1e-9,
    )
    name, theirs = fastest(make, lambda cost: abs(cost - best) < 1e-9)
    interference = mk.intersymbol_interference(channel, criterion.filter(result.x))
    note = f"interference {interference:.1f} dB, {result.iterations} steps"
    return Row(
        f"`{kind.__name__}`, {source}, {count:,} samples",
        seconds,
        name,
        theirs,
        2,
        note,
    )


def raised_cosine(t):
    return np.sinc(t) * np.cos(0.35 * np.pi * t) / (1 - (0.7 * t) ** 2)


def diversity(name, channels, step, taps=11, count=5000):
    """Race `deconvolve` on 16-QAM from several antennas, or samples a symbol."""
    symbols = np.random.default_rng(0).choice(ALPHABETS["16-QAM"], count)
    pulses = np.kron(symbols, np.arange(step) == 0)
    signal = noisy(np.array([lfilter(channel, 1, pulses) for channel in channels]))
    layout = {"samples_per_symbol": step, "antenna_axis": 0}

    def make():
        peer = Modulus(signal, taps, step)
        return peer, peer.start

    # The two sides may settle on different delays, so each is held to its own optimum.
    best = mk.deconvolve(signal, taps, **layout).result.value
    seconds, found = loosest(
        lambda tolerance: mk.deconvolve(signal, taps, **layout, **within(tolerance)),
        lambda found: best - found.result.value < 1e-9,
    )
    peer, x0 = make()
    least = peer.solve(TRUST, x0, 1e-8).cost
    rival, theirs = fastest(make, lambda cost: cost - least < 1e-9)
    interference = mk.intersymbol_interference(channels, found.filter, **layout)
    job = f"`deconvolve`, {name}, {count:,} symbols of 16-QAM"
    return Row(job, seconds, rival, theirs, 2, f"interference {interference:.1f} dB")


def deconvolution_batch(channel, source, known, count=100):
    alphabet = ALPHABETS[source]
    signal = received(channel, alphabet, (count, 5000))
    seconds, found = best_time(
        lambda: mk.deconvolve(signal, alphabet=alphabet if known else None, n_jobs=1)
    )
    interference = mk.intersymbol_interference(channel, found.filter)
    job = f"`deconvolve`, {count} × 5,000 samples of {source}"
    median, most = np.quantile(interference, [0.5, 1])
    note = f"interference {median:.1f} dB, at worst {most:.1f}"
    return Row(job + (", alphabet known" if known else ""), seconds, note=note)


def rows():
    for n, count in ((4, 2000), (12, 8000), (32, 30_000), (5, 500_000)):
        sources = unlike_sources(n, count)
        yield against_fastica("unlike sources", mixed(sources), sources)
    sources = np.random.default_rng(3).laplace(size=(10_000, 16))
    yield against_fastica("Laplacian sources", mixed(sources), sources)
    yield ica_batch()
    yield ica_against_pymanopt(8, 1, 10_000)
    yield ica_against_pymanopt(8, 8, 10_000)
    yield few_of_many("unlike sources", unlike_sources(8, 20_000), 64)
    yield diversity("Proakis B and a second antenna", [PROAKIS_B, [0.8, -0.3, 0.5]], 1)
    time = np.arange(-12, 12) / 2 - 0.3
    echoed = sum(g * raised_cosine(time - delay) for g, delay in ((1, 0), (0.6, 1.2)))
    yield diversity("an echo, two samples a symbol", [echoed], 2)
    if not DATA.is_dir():
        return
    folder = DATA / "signals"
    sounds = np.stack(
        [wavfile.read(folder / f"source{i}.wav")[1] for i in (5, 7, 9)], 1
    )
    yield against_fastica("three sounds", mixed(sounds), sounds)
    yield few_of_many("three sounds", sounds[10_000:20_000])
    yield against_fastica("foetal ECG", np.loadtxt(folder / "foetal_ecg.dat")[:, 1:])
    channel = json.loads((folder / "proakis.json").read_text())["proakis_a"]
    for kind in (mk.ConstantModulus, mk.Bussgang):
        for source in ALPHABETS:
            for count in (5000, 50_000):
                yield deconvolution(kind, channel, source, count)
    for source, known in (("4-PAM", False), ("16-QAM", False), ("16-QAM", True)):
        yield deconvolution_batch(channel, source, known)

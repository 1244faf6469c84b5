"""Hybrid precoding: phase shifters F, behind a small digital precoder.

With as many radio chains as streams, and equal power on each stream, the digital part
is (FᴴF)^-½. The rate is then a function of F alone, whose entries have modulus 1.
"""

import numpy as np

import manifoldkit as mk

RECEIVE, TRANSMIT, CHAINS = 16, 64, 4


def steering(antennas, angles):
    """Return the responses of a line of antennas half a wavelength apart, as columns."""
    return np.exp(1j * np.pi * np.arange(antennas)[:, None] * np.sin(angles))


def draw_channels(rng, count, snr_db):
    """Draw 5 clusters of 4 paths, scaled so that noise and each stream have power 1."""
    centres = rng.uniform(-1, 1, size=(2, count, 1, 5)).repeat(4, axis=-1)
    arrival, departure = centres + rng.laplace(scale=0.1, size=centres.shape)
    gains = rng.normal(size=(count, 1, 20, 2)).view(complex)[..., 0] / 40**0.5
    paths = steering(RECEIVE, arrival) * gains @ steering(TRANSMIT, departure).mT.conj()
    return np.multiply.outer((10 ** (snr_db / 10) / CHAINS) ** 0.5, paths)


def rate(shifters, channel):
    """Return log₂ det(FᴴF + FᴴHᴴHF) − log₂ det(FᴴF), and its gradient."""
    received = channel @ shifters
    gram = shifters.mT.conj() @ shifters
    both = np.stack([gram + received.mT.conj() @ received, gram])
    logs, (outer, inner) = np.linalg.slogdet(both)[1], np.linalg.inv(both)
    pull = ((received @ outer).mT.conj() @ channel).mT.conj()
    gradient = (shifters @ (outer - inner) + pull) * (2 / np.log(2))
    return (logs[0] - logs[1]) / np.log(2), gradient


def eigenmode_phases(channels):
    """Return the phases of the best fully digital precoder."""
    modes = np.linalg.eigh(channels @ channels.mT.conj())[1][..., -CHAINS:]
    return np.exp(1j * np.angle(channels.mT.conj() @ modes))


def design_shifters(channels, x0):
    criterion = mk.from_functions(
        value_and_gradient=rate,
        data=channels,
        core_ndim=2,
        vectorized=channels.ndim > 2,
    )
    return mk.maximize(
        criterion,
        mk.ComplexCircle(TRANSMIT, CHAINS),
        x0,
        # The rate is so cheap that a longer memory would cost more than it saves.
        stepper=mk.RetractionStepper(mk.LBFGS(memory=3)),
        stopping=mk.GradientTolerance(absolute=0.003),
    )


if __name__ == "__main__":
    import matplotlib.pyplot as plt

    snrs = np.arange(-20, 11, 10)
    channels = draw_channels(np.random.default_rng(0), 20, snrs)
    start = eigenmode_phases(channels)
    result = design_shifters(channels, start)
    strengths = np.linalg.svdvals(channels)[..., :CHAINS]
    rates = {
        f"fully digital, {TRANSMIT} chains": np.log2(1 + strengths**2).sum(-1),
        f"designed phases, {CHAINS} chains": result.value,
        f"eigenmode phases, {CHAINS} chains": rate(start, channels)[0],
    }

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    digital = next(iter(rates.values())).mean(-1)
    for (name, found), style in zip(rates.items(), ("^:", "o-", "s--"), strict=True):
        print(f"{name:<27}", found.mean(-1).round(2))
        left.plot(snrs, 100 * found.mean(-1) / digital, style, label=name)
    angles = np.linspace(-np.pi / 2, np.pi / 2, 721)
    beams = abs(steering(TRANSMIT, angles).mT.conj() @ result.x[-1, 0]) ** 2 / TRANSMIT
    right.plot(
        np.degrees(angles), beams, label=[f"chain {i + 1}" for i in range(CHAINS)]
    )
    left.set(xlabel="SNR, dB", ylabel="mean rate, % of fully digital")
    right.set(xlabel="angle, degrees", ylabel="gain of one design's analogue beams")
    left.legend()
    right.legend()
    figure.suptitle(f"{TRANSMIT} transmit and {RECEIVE} receive antennas")
    figure.savefig("hybrid_precoding.png", dpi=90)

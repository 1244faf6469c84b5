"""The phases of a reflecting surface, designed jointly with a base station's precoders.

Single-antenna users receive through C = direct + reflected diag(θ) incident. For each θ,
`design_precoders` gives the best precoders, so the search is over θ alone.
"""

import numpy as np

import manifoldkit as mk
from manifoldkit.precoding import design_precoders

USERS, ANTENNAS, ELEMENTS = 4, 8, 100
NOISE_DBM = -90


def draw_links(rng, count, power_dbm):
    """Draw Rayleigh links, in units in which the power and the noise are 1."""

    def link(rows, columns, gain_db):
        entries = rng.normal(size=(count, rows, columns, 2)).view(complex)[..., 0]
        return (
            entries * 10 ** (np.asarray(gain_db)[..., None, None, None] / 20) / 2**0.5
        )

    snr_db = power_dbm - NOISE_DBM
    direct = link(USERS, ANTENNAS, snr_db - 110)
    return direct, link(USERS, ELEMENTS, -70), link(ELEMENTS, ANTENNAS, snr_db - 60)


def channels(phases, direct, reflected, incident):
    return direct + reflected * phases[..., None, :] @ incident


def sum_rate(gains):
    """Return the sum rate in bit/s/Hz, and its gradient in the gains CV."""
    powers, others = abs(gains) ** 2, 1 - np.eye(USERS)
    total = 1 + powers.sum(-1, keepdims=True)
    noise = 1 + (powers * others).sum(-1, keepdims=True)
    gradient = gains * (1 / total - others / noise) * (2 / np.log(2))
    return np.log2(total / noise).sum((-2, -1)), gradient


def phase_gradient(pull, precoders, reflected, incident):
    """Return the gradient in θ, given the gradient `pull` in the gains."""
    return np.sum(reflected.conj() * (pull @ (incident @ precoders).mT.conj()), axis=-2)


def best_rate(phases, direct, reflected, incident):
    """At the best precoders, their own change adds nothing to the gradient."""
    c = channels(phases, direct, reflected, incident)
    precoders = design_precoders(c[..., None, :], streams=1, power=1).precoders
    rate, pull = sum_rate(c @ precoders)
    return rate, phase_gradient(pull, precoders, reflected, incident)


def design_surface(links, **options):
    criterion = mk.from_functions(
        value_and_gradient=best_rate, data=links, core_ndim=2, vectorized=True
    )
    return mk.maximize(
        criterion,
        mk.ComplexCircle(ELEMENTS),
        np.ones(ELEMENTS),
        # The inner design is exact to a tolerance only, too rough for second-order steps.
        stepper=mk.RetractionStepper(finish=False),
        stopping=mk.GradientTolerance(absolute=0.01) | mk.ValueChange(1e-5),
        **options,
    )


if __name__ == "__main__":
    import matplotlib.pyplot as plt

    powers = np.arange(10, 41, 10)
    links = draw_links(np.random.default_rng(0), 12, powers)
    result = design_surface(links, history=True)
    rates = {
        "designed phases": result.value,
        "arbitrary phases": result.history.value[0],
        "no surface": design_precoders(links[0][..., None, :], 1, 1).rates.sum(-1),
    }

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    for (name, rate), style in zip(rates.items(), ("o-", "s--", "^:"), strict=True):
        print(f"{name:<17}", rate.mean(-1).round(2))
        left.plot(powers, rate.mean(-1), style, label=name)
    course = result.history.value.mean(-1)
    right.plot(course - course[0], label=[f"{power} dBm" for power in powers])
    left.set(xlabel="transmit power, dBm", ylabel="mean sum rate, bit/s/Hz")
    right.set(xlabel="iteration", ylabel="gain over arbitrary phases, bit/s/Hz")
    left.legend()
    right.legend()
    figure.suptitle(f"{USERS} users, {ANTENNAS} antennas, {ELEMENTS} elements")
    figure.savefig("reflecting_surface.png", dpi=90)

"""Sum rate against SNR, beside eigenmode block diagonalisation and WMMSE.

Two users with 4 antennas and 3 streams each, and a base station with 6 antennas. The
channels are measured ones if the data folder is there, and simulated otherwise.
"""

import os
from itertools import islice
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from manifoldkit.precoding import design_precoders, user_rates
from manifoldkit.precoding.baselines import block_diagonalize, wmmse

rng = np.random.default_rng(0)
file = Path(
    os.environ.get("MANIFOLDKIT_DATA", "../shared/data"), "mimo/techtile_42ant.npz"
)
if file.exists():
    source = "Techtile channels (DRAMCO, KU Leuven)"
    # A user's antennas are four neighbouring positions of the measurement.
    positions = rng.integers(2250, size=(20, 2, 1)) + np.arange(4)
    channels = np.load(file)["H"][:, ::7][positions].astype(complex)
else:
    source = "Rayleigh channels"
    channels = rng.normal(size=(20, 2, 4, 6)) + 1j * rng.normal(size=(20, 2, 4, 6))
channels /= np.mean(abs(channels) ** 2, axis=(1, 2, 3), keepdims=True) ** 0.5
snrs = np.arange(0, 41, 10)

designs = {
    "design_precoders": lambda power: design_precoders(channels, 3, power).precoders,
    "WMMSE, 1,000 iterations": lambda power: next(
        islice(wmmse(channels, 3, power), 1000, None)
    ),
    "block diagonalisation": lambda power: block_diagonalize(channels, 3, power),
}
rates = {
    name: np.array([user_rates(channels, design(p), 3) for p in 10 ** (snrs / 10)])
    .sum(axis=-1)
    .mean(axis=-1)
    for name, design in designs.items()
}

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for (name, rate), style in zip(rates.items(), ("o-", "s--", "^:"), strict=True):
    print(f"{name:<24}", rate.round(2))
    left.plot(snrs, rate, style, label=name)
    right.plot(snrs, rate - rates["block diagonalisation"], style)
left.set(xlabel="SNR, dB", ylabel="mean sum rate, bit/s/Hz")
right.set(xlabel="SNR, dB", ylabel="gain over block diagonalisation")
left.legend()
figure.suptitle(source)
figure.savefig("precoding_rates.png", dpi=90)

"""Equalise 16-QAM and 4-PAM after Proakis's channel A at 30 dB, without the source."""

import json
import os
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import manifoldkit as mk

folder = Path(os.environ.get("MANIFOLDKIT_DATA", "../shared/data")) / "signals"
channel = json.loads((folder / "proakis.json").read_text())["proakis_a"]
rng = np.random.default_rng(0)
pam = np.array([-3.0, -1, 1, 3])
alphabets = {"16-QAM": (pam[:, None] + 1j * pam).ravel(), "4-PAM": pam}

figure, axes = plt.subplots(2, 3, figsize=(8.4, 5.6), layout="constrained")
for row, (name, alphabet) in zip(axes, alphabets.items(), strict=True):
    clean = np.exp(0.4j) * np.convolve(rng.choice(alphabet, 5000), channel, "valid")
    noise = rng.normal(size=2 * clean.size).view(complex) / np.sqrt(2)
    signal = clean / clean.std() + noise * 10 ** (-30 / 20)
    blind, locked = mk.deconvolve(signal), mk.deconvolve(signal, alphabet=alphabet)
    panels = {
        "received": (signal, [1]),
        "blind": (blind.output, blind.filter),
        "alphabet known": (locked.output, locked.filter),
    }
    for axis, (title, (y, taps)) in zip(row, panels.items(), strict=True):
        axis.plot(y[:2000].real, y[:2000].imag, ".", markersize=1.5)
        interference = mk.intersymbol_interference(channel, taps)
        axis.set(title=f"{title}: {interference:.1f} dB", xlim=(-2, 2), ylim=(-2, 2))
        axis.set(xticks=[], yticks=[], aspect=1)
    row[0].set(ylabel=name)
figure.savefig("deconvolution.png")

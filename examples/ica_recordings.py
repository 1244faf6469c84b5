"""Unmix three sounds, and draw a foetal heartbeat out of its mother's ECG."""

import os
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.io import wavfile

import manifoldkit as mk

folder = Path(os.environ.get("MANIFOLDKIT_DATA", "../shared/data")) / "signals"
sounds = np.column_stack(
    [wavfile.read(folder / f"source{i}.wav")[1] for i in (5, 7, 9)]
)
mixtures = sounds @ np.random.default_rng(0).normal(size=(3, 3))
unmixed = mk.independent_components(mixtures).sources
match = abs(np.corrcoef(sounds.T, unmixed.T)[:3, 3:]).max(axis=0)

electrodes = np.loadtxt(folder / "foetal_ecg.dat")[:, 1:]
beats = mk.independent_components(electrodes).sources
# At 250 Hz, a foetal heart beats again within 125 samples, and its mother's does not.
power = beats**2 - 1
repeats = [np.mean(power[lag:] * power[:-lag], axis=0) for lag in range(90, 125)]
foetal = np.argmax(np.max(repeats, axis=0) / power.var(axis=0))

figure, axes = plt.subplots(3, 3, figsize=(11, 4.5), layout="constrained")
traces = {
    "An abdominal electrode": electrodes[:, 0],
    "Maternal component": beats[:, np.argmax(np.mean(beats**4, axis=0))],
    "Foetal component": beats[:, foetal],
}
for i, (title, trace) in enumerate(traces.items()):
    axes[i, 0].plot(mixtures[:, i], color="gray", linewidth=0.3)
    axes[i, 0].set(title=f"Mixture {i + 1}", xticks=[], yticks=[])
    axes[i, 1].plot(unmixed[:, i], linewidth=0.3)
    axes[i, 1].set(title=f"Sound, correlation {match[i]:.4f}", xticks=[], yticks=[])
    axes[i, 2].plot(np.arange(len(trace)) / 250, trace, color="C3", linewidth=0.7)
    axes[i, 2].set(title=title, yticks=[])
axes[2, 2].set(xlabel="seconds")
figure.savefig("ica_recordings.png")

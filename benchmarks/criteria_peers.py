"""Components, ICA and deconvolution for Pymanopt, by hand and as lean as we can make them.

Each class does the work that its value, gradient and Hessian share once for each point.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pymanopt import manifolds

from benchmarks.peers import Peer


class Trace(Peer):
    """sign · tr(xᴴAxD) on orthonormal x; without D, on subspaces."""

    def __init__(self, A, p, sign, weights=None):
        n, self.A, self.gain = (
            A.shape[0],
            A,
            2.0 * sign * (1 if weights is None else weights),
        )
        if weights is not None:
            self.manifold = manifolds.Stiefel(n, p)
        elif np.iscomplexobj(A):
            self.manifold = manifolds.ComplexGrassmann(n, p)
        else:
            self.manifold = (
                manifolds.Sphere(n, 1) if p == 1 else manifolds.Grassmann(n, p)
            )

    def prepare(self, x):
        self.slope = self.hessian(x, x)
        return np.vdot(x, self.slope).real / 2

    def gradient(self, x):
        return self.slope

    def hessian(self, x, v):
        return self.times(v) * self.gain

    def times(self, v):
        large = isinstance(self.A, np.ndarray) and self.A.size > 1e5
        return (v.conj().T @ self.A).conj().T if large else self.A @ v


class LogVolume(Trace):
    """sign · ln det(xᴴAx) on subspaces."""

    def prepare(self, x):
        self.product = self.times(x)
        gram = x.conj().T @ self.product
        self.inverse = np.linalg.inv(gram)
        self.slope = self.product @ (self.gain * self.inverse)
        return self.gain / 2 * np.linalg.slogdet(gram)[1]

    def hessian(self, x, v):
        cross = v.conj().T @ self.product
        return (
            self.gain * self.times(v) - self.slope @ (cross + cross.conj().T)
        ) @ self.inverse


def whitened(rows):
    """Return channels (n, T) with the covariance I, turned as little as can be."""
    power, axes = np.linalg.eigh(rows @ rows.conj().T / rows.shape[1])
    return (axes / np.sqrt(power)) @ axes.conj().T @ rows


class Bell(Peer):
    """−Σ √(γ² + δ²), with γ = E exp(−y²/2) − √½ for each output y of real samples."""

    def __init__(self, samples, p):
        rows = samples.T.copy()
        self.z = whitened(rows - rows.mean(axis=1, keepdims=True))
        n, self.count = self.z.shape
        self.manifold = manifolds.Sphere(n, 1) if p == 1 else manifolds.Stiefel(n, p)

    def prepare(self, x):
        self.y = x.T @ self.z
        self.bell, self.slope, self.bend = np.exp(-0.5 * self.y**2), None, None
        gamma = self.bell.mean(axis=1) - 0.5**0.5
        size = np.sqrt(gamma**2 + 0.01 / self.count)
        self.gain = gamma / size / self.count
        return -size.sum()

    def gradient(self, x):
        if self.slope is None:
            self.slope = self.z @ (self.y * self.bell).T * self.gain
        return self.slope

    def hessian(self, x, v):
        if self.bend is None:
            self.bend = (1 - self.y**2) * self.bell
        return self.z @ (self.bend * (v.T @ self.z)).T * self.gain


class Modulus(Peer):
    """E(|y|² − 1)² of an equaliser's output, with complex taps as real pairs."""

    def __init__(self, signal, taps, step=1):
        centred = np.atleast_2d(signal - signal.mean(axis=-1, keepdims=True))
        windows = sliding_window_view(centred, taps * step, axis=1)[:, ::step]
        rows = np.concatenate(windows.mT)
        self.z, self.dtype = whitened(rows), signal.dtype
        self.start = np.eye(len(rows), dtype=self.dtype)[taps * step // 2].view(float)
        self.manifold = manifolds.Sphere(self.start.size)

    def output(self, x):
        return x.view(self.dtype).conj() @ self.z

    def pull(self, error):
        return (self.z @ error.conj()).view(float) / len(error)

    def prepare(self, x):
        self.y, self.slope = self.output(x), None
        self.excess = (self.y * self.y.conj()).real - 1
        return self.excess @ self.excess / len(self.y)

    def gradient(self, x):
        if self.slope is None:
            self.slope = self.pull(self.error())
        return self.slope

    def error(self):
        return 4 * self.excess * self.y

    def hessian(self, x, v):
        w = self.output(v)
        return 4 * self.pull(self.excess * w + 2 * (self.y.conj() * w).real * self.y)


class Tanh(Modulus):
    """The Bussgang cost for the symbols ±1, or ±1 ± i, one axis at a time."""

    def __init__(self, signal, taps, noise):
        super().__init__(signal, taps)
        axes = 2 if np.iscomplexobj(signal) else 1
        self.level, self.variance = ((1 - noise) / axes) ** 0.5, noise / axes
        self.axes, self.offset = axes, 1 - noise / 2

    def prepare(self, x):
        self.y, self.slope = self.output(x), None
        self.field = self.y.view(float) * (self.level / self.variance)
        return (
            self.offset - self.variance * self.axes * np.log(np.cosh(self.field)).mean()
        )

    def error(self):
        self.soft = np.tanh(self.field)
        self.bend = (self.soft**2 - 1) * (self.level**2 / self.variance)
        return -self.level * self.soft.view(self.dtype)

    def hessian(self, x, v):
        self.gradient(x)
        return self.pull((self.bend * self.output(v).view(float)).view(self.dtype))

"""The geometry problems for Pymanopt, written by hand and as lean as we can make them.

Each class does the work that its value, gradient and Hessian share once for each point.
Complex problems are posed in real coordinates, since Pymanopt's spheres are real.
"""

import numpy as np
from pymanopt import manifolds

from benchmarks.peers import Peer


class Karcher(Peer):
    def __init__(self, points):
        points = points.reshape(len(points), -1).view(float)
        self.points = points / np.sqrt(np.vecdot(points, points))[:, None]
        self.manifold = manifolds.Sphere(points.shape[1])
        total = np.ones(len(points)) @ self.points
        self.start = total / np.sqrt(total @ total)

    def prepare(self, x):
        self.cosines = (self.points @ x) * (1 - 1e-15)
        self.angles, self.stretch, self.bend = np.arccos(self.cosines), None, None
        return self.angles @ self.angles / len(self.points)

    def gradient(self, x):
        if self.stretch is None:
            self.squares = 1 - self.cosines**2
            self.stretch = self.angles / np.sqrt(self.squares)
            self.slope = (self.stretch @ self.points) * (-2 / len(self.points))
        return self.slope

    def hessian(self, x, v):
        if self.bend is None:
            self.bend = (1 - self.stretch * self.cosines) / self.squares
        return (self.bend * (self.points @ v)) @ self.points * (2 / len(self.points))


class Thomson(Peer):
    def __init__(self, d, n):
        self.manifold = manifolds.Oblique(d, n)

    def prepare(self, x):
        squares = (-2 * x.T) @ x
        squares += 2
        np.fill_diagonal(squares, np.inf)
        self.second = np.reciprocal(squares, out=squares)
        self.first, self.third, self.fifth = np.sqrt(self.second), None, None
        return self.first.sum() / 2

    def gradient(self, x):
        if self.third is None:
            self.third = self.first * self.second
            self.slope = x @ self.third
        return self.slope

    def hessian(self, x, v):
        if self.fifth is None:
            self.fifth = 3 * self.third * self.second
        change = np.vstack([x, v]).T @ np.vstack([v, x])
        change *= self.fifth
        return v @ self.third + x @ change


class Coherence(Peer):
    def __init__(self, d, n, power):
        self.manifold, self.d, self.power = manifolds.Oblique(2 * d, n), d, power

    def join(self, x):
        return x[: self.d] + 1j * x[self.d :]

    @staticmethod
    def split(z):
        return np.concatenate([z.real, z.imag])

    def prepare(self, x):
        self.z, n = self.join(x), x.shape[1]
        self.gram = self.z.conj().T @ self.z
        np.fill_diagonal(self.gram, 0)
        self.squares = np.abs(self.gram) ** 2
        peak = self.squares.max()
        gains = (self.squares / peak) ** (self.power - 1)
        total = np.vdot(gains, self.squares)
        self.gains, self.slope = gains / total, None
        return peak**0.5 * (total / (peak * n * (n - 1))) ** (0.5 / self.power)

    def gradient(self, x):
        if self.slope is None:
            self.pulls = (2 * self.value) * self.gains * self.gram
            self.slope = self.split(self.z @ self.pulls)
        return self.slope

    def hessian(self, x, v):
        w, q = self.join(v), self.power
        change = self.z.conj().T @ w
        change = change + change.conj().T
        rates = (change * self.gram.conj()).real / (self.squares + 1e-300)
        pulls = (2 * self.value) * self.gains * change + (
            2 * q - 2
        ) * rates * self.pulls
        shrink = (2 * q - 1) * np.vdot(self.slope, v) / self.value
        return self.split(w @ self.pulls + self.z @ pulls) - shrink * self.slope


class Retrieval(Peer):
    """Takes the criterion's own blocked evaluation, start and preconditioner."""

    def __init__(self, criterion, sphere, preconditioned):
        self.criterion, self.dtype = criterion, criterion.samples.dtype
        start = criterion.start(sphere, False)
        self.start = np.ascontiguousarray(start).view(float)
        self.manifold = manifolds.Sphere(*self.start.shape)
        self.calls = 0
        if preconditioned:
            self.precondition = self.whiten

    def prepare(self, x):
        value, slope, self.shared = self.criterion.evaluate(x.view(self.dtype))
        self.slope = slope.view(float)
        return value

    def gradient(self, x):
        return self.slope

    def whiten(self, x, v):
        if self.calls % self.criterion.preconditioner_lifetime == 0:
            shared = self.at(x).shared
            self.inverse = self.criterion.preconditioner(x.view(self.dtype), shared)
        self.calls += 1
        image = self.inverse @ v.view(self.dtype)
        return self.manifold.projection(x, image.view(float))

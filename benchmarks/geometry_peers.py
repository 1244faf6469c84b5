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

"""The precoding criteria for Pymanopt, with hand-written derivatives.

Each function returns the manifold, and functions for the start and the derivatives.
"""

import numpy as np
from pymanopt.manifolds import ComplexGrassmann, Grassmann, Sphere

from benchmarks.peers import numpy_problem, run
from manifoldkit.arrays import adjoint
from manifoldkit.precoding.baselines import block_diagonalize


def run_pymanopt(optimizer, functions, tolerance):
    """Return the maximum that a Pymanopt optimiser finds."""
    manifold, start, value, gradient, hessian = functions
    problem = numpy_problem(
        manifold,
        lambda x: -value(x),
        lambda x: -gradient(x),
        lambda x, v: -hessian(x, v),
    )
    return -run(optimizer, problem, start(), tolerance, 2000).cost


def log_determinants_problem(matrices, weights, p):
    weights = np.array(weights)
    doubled = 2 * weights[:, None, None]

    def value(x):
        return weights @ np.linalg.slogdet(adjoint(x) @ matrices @ x)[1]

    def gradient(x):
        kx = matrices @ x
        return (kx @ (doubled * np.linalg.inv(adjoint(x) @ kx))).sum(axis=0)

    def hessian(x, v):
        kx = matrices @ x
        inverses, cross = np.linalg.inv(adjoint(x) @ kx), adjoint(v) @ kx
        moved = matrices @ v - kx @ inverses @ (cross + adjoint(cross))
        return (moved @ (doubled * inverses)).sum(axis=0)

    def start():
        return np.linalg.eigh(matrices[0])[1][:, -p:]

    kind = ComplexGrassmann if np.iscomplexobj(matrices) else Grassmann
    return kind(matrices.shape[-1], p), start, value, gradient, hessian


def rate_problem(channels, streams, power):
    users, receive, transmit = channels.shape
    others = 1 - np.repeat(np.eye(users), streams, axis=1)[:, None]
    masks, signs = np.stack([np.ones_like(others), others]), np.array([1.0, -1.0])
    scaled = channels * power**0.5
    back = 2 * adjoint(scaled.reshape(-1, transmit))

    def received(x):
        y = masks * (scaled @ x.view(complex))
        return y, y @ adjoint(y) + np.eye(receive)

    def pull_back(parts):
        return (back @ (parts[0] - parts[1]).reshape(users * receive, -1)).view(float)

    def value(x):
        return (signs @ np.linalg.slogdet(received(x)[1])[1]).sum()

    def gradient(x):
        y, covariances = received(x)
        return pull_back(np.linalg.solve(covariances, y))

    def hessian(x, v):
        (y, covariances), moved = received(x), masks * (scaled @ v.view(complex))
        inverses, cross = np.linalg.inv(covariances), moved @ adjoint(y)
        return pull_back(inverses @ (moved - (cross + adjoint(cross)) @ inverses @ y))

    def start():
        v = block_diagonalize(channels, streams, power, regularize=True)
        return np.ascontiguousarray(v / power**0.5).view(float)

    return Sphere(transmit, 2 * users * streams), start, value, gradient, hessian

"""The determinant quotient in SciPy and Pymanopt, each set up to run at its best."""

import numpy as np
import pymanopt
from scipy.optimize import minimize

from benchmarks.peers import CG, TRUST, numpy_problem, run
from tests.support.quotients import log_quotient

GRADIENT_NORM = 1e-6


def scipy_lbfgs(A, B, beta, x0):
    """Return the maximum of ln F(√p x/‖x‖) that L-BFGS-B finds."""
    p = x0.shape[1]
    degree = p * (beta - 1)

    def cost(z):
        value, gradient = log_quotient(A, B, beta, z.view(x0.dtype).reshape(x0.shape))
        squared = z @ z
        value -= degree * np.log(squared / p)
        return -value, (2 * degree / squared) * z - gradient.ravel().view(float)

    z = x0.ravel().view(float)
    # Its tolerance is on the largest entry, which is about 3 / √size of the norm.
    options = {
        "gtol": 3 * GRADIENT_NORM / np.sqrt(z.size),
        "ftol": 0,
        "maxiter": 15_000,
    }
    return -minimize(cost, z, jac=True, method="L-BFGS-B", options=options).fun


def pymanopt_maximum(optimizer, A, B, beta, x0):
    """Return the maximum of ln F that a Pymanopt optimiser finds on the Grassmannian."""
    spaces = pymanopt.manifolds
    space = spaces.ComplexGrassmann if np.iscomplexobj(x0) else spaces.Grassmann
    manifold = space(*x0.shape)
    last = {}

    def terms(x):
        """The work that the gradient and all Hessian products at one point share."""
        if last.get("x") is not x:
            parts = [(K, K @ x, weight) for K, weight in ((A, 2.0), (B, -2.0 * beta))]
            left = x.conj().T
            last["x"] = x
            last["terms"] = [(K, kx, np.linalg.inv(left @ kx), w) for K, kx, w in parts]
        return last["terms"]

    def cost(x):
        left = x.conj().T
        logs = [np.linalg.slogdet(left @ (K @ x))[1] for K in (A, B)]
        return logs[0] - beta * logs[1]

    def gradient(x):
        return sum(kx @ (w * inverse) for _, kx, inverse, w in terms(x))

    def hessian(x, v):
        product = 0
        for K, kx, inverse, w in terms(x):
            cross = v.conj().T @ kx
            product += (K @ v - kx @ (inverse @ (cross + cross.conj().T))) @ (
                w * inverse
            )
        return product

    problem = numpy_problem(manifold, cost, gradient, hessian)
    return -run(optimizer, problem, x0, GRADIENT_NORM).cost


def pymanopt_cg(*problem):
    return pymanopt_maximum(CG, *problem)


def pymanopt_trust_regions(*problem):
    return pymanopt_maximum(TRUST, *problem)


PEERS = {
    "SciPy L-BFGS-B": scipy_lbfgs,
    "Pymanopt CG": pymanopt_cg,
    "Pymanopt trust regions": pymanopt_trust_regions,
}

"""Recovery problems of real pictures and sounds, tables with gaps, and their check."""

import functools

import numpy as np
import scipy.fft
import scipy.io.wavfile
from numpy.linalg import norm
from numpy.testing import assert_allclose
from scipy.sparse.linalg import LinearOperator, aslinearoperator
from sklearn.datasets import load_sample_image

# Each unitary transform, with its inverse and its type.
TRANSFORMS = {
    "DCT": (scipy.fft.dctn, scipy.fft.idctn, float),
    "inverse DCT": (scipy.fft.idctn, scipy.fft.dctn, float),
    "Fourier": (scipy.fft.fftn, scipy.fft.ifftn, complex),
    "inverse Fourier": (scipy.fft.ifftn, scipy.fft.fftn, complex),
}


@functools.cache
def picture(name, side):
    """Return the middle of one of scikit-learn's photographs, in grey, by block means."""
    grey = load_sample_image(f"{name}.jpg").mean(axis=2)
    block = len(grey) // side
    square = grey[: block * side, 100 : 100 + block * side]
    return square.reshape(side, block, side, block).mean(axis=(1, 3))


def sound(data, number, samples):
    wave = scipy.io.wavfile.read(data / f"signals/source{number}.wav")[1]
    return wave[10_000 : 10_000 + samples] - wave.mean()


def some_of(size, share):
    return np.sort(np.random.default_rng(0).permutation(size)[: round(share * size)])


def sampled_transform(name, shape, kept):
    """Return the operator that gives the `kept` entries of a transform, flattened."""
    forward, backward, dtype = TRANSFORMS[name]
    size = np.prod(shape)

    def apply(x):
        return forward(x.reshape(shape), norm="ortho").take(kept)

    def adjoint(w):
        full = np.zeros(size, dtype)
        full[kept] = w
        return backward(full.reshape(shape), norm="ortho").ravel()

    return LinearOperator((kept.size, size), apply, adjoint, dtype=dtype)


def intensities(n, count, rng):
    """Return the operator X ↦ diag(a·X·aᴴ), its image of X = v·vᴴ, and v."""
    a = rng.normal(size=(count, n, 2)) @ [1, 1j]
    v = rng.normal(size=(n, 2)) @ [1, 1j]
    operator = (a[:, :, None] * a[:, None].conj()).reshape(count, -1)
    return operator, np.abs(a @ v) ** 2, v


def ratings(users, items, count):
    """Return a full table of one to five stars, and which `count` of them are known.

    Tastes explain less than noise does, and a few users and items are very active.
    """
    rng = np.random.default_rng(0)
    tastes = rng.normal(size=(users, 10)) * 0.3 * 0.8 ** np.arange(10)
    stars = tastes @ rng.normal(size=(10, items)) + rng.normal(3.5, 0.8, (users, items))
    stars += rng.normal(0, 0.4, (users, 1)) + rng.normal(0, 0.5, items)
    activity = np.outer(rng.lognormal(0, 1, users), rng.lognormal(0, 1.4, items))
    waits = rng.exponential(size=activity.shape) / activity
    return stars.round().clip(1, 5), waits < np.partition(waits, count, None)[count]


def assert_optimal(result, matrix, y, epsilon, tol=1e-6):
    """Check a certificate again from scratch."""
    x, w = result.x, result.dual
    primal, dual = ("nuc", 2) if x.ndim == 2 else (1, np.inf)
    back = aslinearoperator(matrix).rmatvec(w).reshape(x.shape)
    bound = (np.vdot(y, w).real - epsilon * norm(w)) / norm(back, dual)
    residual = norm(matrix @ x.ravel() - y)
    assert result.certified, result.reason
    assert result.converged
    assert result.lower_bound <= bound * (1 + 1e-10)
    assert_allclose([norm(x, primal), result.value], bound, rtol=1.01 * tol)
    assert residual <= epsilon + 1.01 * tol * norm(y)
    assert_allclose(result.residual, residual, atol=1e-10 * norm(y))

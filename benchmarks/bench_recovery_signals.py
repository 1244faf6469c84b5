"""Recovery of real pictures and sounds against spgl1

The pictures are scikit-learn's two photographs, and the operators are fast transforms.
ε is the stated share of ‖y‖. The method is that of the other table against spgl1.
"""

import numpy as np
import scipy.sparse
from numpy.linalg import norm

from benchmarks.bench_recovery_spgl1 import row
from benchmarks.harness import DATA
from benchmarks.recovery_problems import Problem
from tests.support.recovery import picture, sampled_transform, some_of, sound


def coefficients(name, signal, basis, epsilon):
    kept = some_of(signal.size, 0.3)
    operator = sampled_transform(f"inverse {basis}", signal.shape, kept)
    y = signal.take(kept).astype(operator.dtype)
    name = f"ℓ1 norm in the {basis} basis, 30% of {name}, ε = {epsilon:.0%}"
    return Problem(name, np.empty(signal.size), operator, y / norm(y), epsilon)


def transformed(name, matrix, transform, epsilon):
    operator = sampled_transform(transform, matrix.shape, some_of(matrix.size, 0.4))
    y = operator @ matrix.ravel()
    name = (
        f"Nuclear norm, 40% of the {transform} transform of {name}, ε = {epsilon:.0%}"
    )
    return Problem(name, matrix, operator, y / norm(y), epsilon)


def pixels(name, matrix, epsilon):
    kept = some_of(matrix.size, 0.5)
    operator = scipy.sparse.eye_array(matrix.size, format="csr")[kept]
    y = matrix.take(kept) / norm(matrix.take(kept))
    with_nans = np.full(matrix.shape, np.nan)
    with_nans.flat[kept] = y
    name = f"Completion, 50% of {name}, ε = {epsilon:.0%}"
    return Problem(name, matrix, operator, y, epsilon, with_nans)


def photograph(name, side):
    return f"{name}.jpg at {side} × {side}", picture(name, side)


def rows():
    for epsilon in (0.05, 0):
        yield row(coefficients(*photograph("china", 64), "DCT", epsilon), 2)
        yield row(coefficients(*photograph("flower", 128), "DCT", epsilon), 2)
        for number, basis in ((5, "DCT"), (9, "Fourier")) if DATA.is_dir() else ():
            wave = sound(DATA, number, 8192)
            yield row(coefficients("8,192 samples of sound", wave, basis, epsilon), 2)
        yield row(pixels(*photograph("china", 64), epsilon), 2)
        yield row(pixels(*photograph("flower", 128), epsilon), 2)
        yield row(transformed(*photograph("china", 64), "Fourier", epsilon), 2)
        yield row(transformed(*photograph("flower", 64), "DCT", epsilon), 2)

"""NIST's 27 nonlinear regressions, each with two starts and a certified minimum."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import arctan, cos, exp, pi, sin

import manifoldkit as mk


def _decays(b, x):
    return b[0] * exp(-b[1] * x) + b[2] * exp(-b[3] * x) + b[4] * exp(-b[5] * x)


def _peaks(b, x):
    peaks = (b[i] * exp(-((x - b[i + 1]) ** 2) / b[i + 2] ** 2) for i in (2, 5))
    return b[0] * exp(-b[1] * x) + sum(peaks)


def _rational(b, x):
    degree = len(b) // 2
    above = sum(b[k] * x**k for k in range(degree + 1))
    return above / (1 + sum(b[degree + k] * x**k for k in range(1, degree + 1)))


def _seasons(b, x):
    waves = (12, b[1], b[2]), (b[3], b[4], b[5]), (b[6], b[7], b[8])
    turn = 2 * pi * x
    return b[0] + sum(c * cos(turn / T) + s * sin(turn / T) for T, c, s in waves)


MODELS = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD": lambda b, x: b[0] * (1 - exp(-b[1] * x)),
    "Chwirut1": lambda b, x: exp(-b[0] * x) / (b[1] + b[2] * x),
    "Chwirut2": lambda b, x: exp(-b[0] * x) / (b[1] + b[2] * x),
    "DanWood": lambda b, x: b[0] * x ** b[1],
    "ENSO": _seasons,
    "Eckerle4": lambda b, x: b[0] / b[1] * exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Gauss1": _peaks,
    "Gauss2": _peaks,
    "Gauss3": _peaks,
    "Hahn1": _rational,
    "Kirby2": _rational,
    "Lanczos1": _decays,
    "Lanczos2": _decays,
    "Lanczos3": _decays,
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda b, x: b[0] * exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]),
    "Misra1a": lambda b, x: b[0] * (1 - exp(-b[1] * x)),
    "Misra1b": lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda b, x: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda b, x: b[0] - b[1] * x[0] * exp(-b[2] * x[1]),
    "Rat42": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)),
    "Rat43": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda b, x: b[0] - b[1] * x - arctan(b[2] / (x - b[3])) / pi,
    "Thurber": _rational,
}


class Fit(NamedTuple):
    """Residuals that take complex parameters too, which gives exact derivatives."""

    residuals: Callable
    starts: np.ndarray
    minimum: float

    def jacobian(self, b):
        steps = 1e-100j * np.eye(len(b))
        return self.residuals((b[:, None] + steps)[..., None]).imag.T * 1e100

    def sum_of_squares(self):
        def both(b):
            r = self.residuals(b)
            return r @ r, 2 * r @ self.jacobian(b)

        return mk.Criterion.from_functions(value_and_gradient=both)

    def is_solved_by(self, value):
        # Lanczos1's minimum of 1e-25 is below what double precision can show.
        return value <= self.minimum * (1 + 1e-6) + 1e-20


def read(data, name):
    text = (data / "nist" / f"{name}.dat").read_text()
    starts = np.array(re.findall(r"b\d+ =\s+(\S+)\s+(\S+)\s+\S+\s+\S+", text), float).T
    minimum = float(re.search(r"Residual Sum of Squares:\s+(\S+)", text)[1])
    y, *x = np.loadtxt(text.splitlines()[60:], unpack=True)
    y, x = (np.log(y), x) if name == "Nelson" else (y, x[0])
    return Fit(lambda b: MODELS[name](b, x) - y, starts, minimum)

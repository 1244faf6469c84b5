import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der

import manifoldkit as mk
from manifoldkit.steppers.gradient import BETAS

# From the gradients g and g0, the last direction d, and y = g − g0.
TEXTBOOK = {
    "fletcher-reeves": lambda g, g0, d, y: g @ g / (g0 @ g0),
    "polak-ribiere": lambda g, g0, d, y: g @ y / (g0 @ g0),
    "hestenes-stiefel": lambda g, g0, d, y: g @ y / (d @ y),
    "dai-yuan": lambda g, g0, d, y: g @ g / (d @ y),
    "liu-storey": lambda g, g0, d, y: -g @ y / (d @ g0),
    "hager-zhang": lambda g, g0, d, y: g @ (y - 2 * d * (y @ y) / (d @ y)) / (d @ y),
    "hybrid": lambda g, g0, d, y: min(g @ y, g @ g) / (d @ y),
}


def textbook_course(beta, x, step, count):
    g = rosen_der(x)
    d = -g
    for _ in range(count):
        x, g0 = x + step * d, g
        g = rosen_der(x)
        weight = TEXTBOOK[beta](g, g0, d, g - g0)
        if (weight < 0 and beta != "hager-zhang") or weight * d @ g >= 0.9 * g @ g:
            weight = 0
        d = weight * d - g
    return x


def test_each_beta_takes_the_steps_of_its_formula():
    x0, ends = np.array([0.8, 1.0, 1.3, 1.2]), []
    for beta in BETAS:
        stepper = mk.RetractionStepper(
            mk.ConjugateGradient(beta=beta), mk.FixedStep(1e-3)
        )
        criterion = mk.from_functions(rosen, rosen_der)
        options = {"stepper": stepper, "stopping": mk.MaxIterations(8)}
        ends.append(mk.minimize(criterion, mk.Euclidean(4), x0, **options).x)
        assert_allclose(ends[-1], textbook_course(beta, x0, 1e-3, 8), rtol=1e-10)
    assert len(np.unique(np.round(ends, 9), axis=0)) == len(BETAS)


@pytest.mark.parametrize("beta", BETAS)
def test_each_beta_finds_the_eigenvalues_of_a_batch(beta):
    samples = np.random.default_rng(0).normal(size=(3, 8, 20, 2)).view(complex)[..., 0]
    covariance = samples @ samples.conj().mT
    criterion = mk.from_functions(
        lambda x, c: np.vdot(x, c @ x).real,
        lambda x, c: 2 * c @ x,
        data=covariance,
        core_ndim=2,
    )
    stepper = mk.RetractionStepper(mk.ConjugateGradient(beta=beta))
    result = mk.maximize(criterion, mk.ComplexStiefel(8, 2), stepper=stepper)
    assert result.converged.all()
    assert_allclose(result.value, np.linalg.eigvalsh(covariance)[:, -2:].sum(-1))


def test_an_unknown_beta_is_refused():
    with pytest.raises(ValueError, match="beta must be one of 'hybrid'"):
        mk.ConjugateGradient(beta="fletcher")

import math
import pickle

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import manifoldkit as mk

make = mk.Criterion.from_functions
C = np.diag([1.0, 2, 3])
SPHERE = mk.RealHypersphere(3)


def value(x, c=C):
    return x @ c @ x


def gradient(x, c=C):
    return 2 * c @ x


def values(x, c):
    return np.einsum("bi,bij,bj->b", x, c, x)


def gradients(x, c):
    return 2 * np.einsum("bij,bj->bi", c, x)


def symmetric(batch, n=3):
    samples = np.random.default_rng(0).normal(size=(*batch, n, 9))
    return samples @ samples.mT


@pytest.mark.parametrize(
    "criterion",
    [
        make(value, gradient),
        make(value_and_gradient=lambda x: (value(x), gradient(x))),
        make(lambda x: float(value(x)), lambda x: list(gradient(x))),
        make(lambda x: np.array([[value(x)]]), lambda x: gradient(x) + 0j),
    ],
)
@pytest.mark.parametrize("starts", [1, 3])
def test_each_spelling_finds_the_least_eigenvalue(criterion, starts):
    result = mk.minimize(criterion, SPHERE, starts=starts)
    assert result.converged
    assert_allclose(result.value, 1)


# A batch of 3 is as long as the points, which exposes guesses from shapes.
@pytest.mark.parametrize("batch", [(), (1,), (3,), (2, 3), (0,)])
@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("starts", [1, 3])
def test_each_problem_gets_its_own_data(batch, vectorized, starts):
    functions = (values, gradients) if vectorized else (value, gradient)
    matrices = symmetric(batch)
    criterion = make(*functions, data=matrices, core_ndim=2, vectorized=vectorized)
    result = mk.maximize(criterion, SPHERE, starts=starts)
    assert np.shape(result.value) == batch
    assert_allclose(result.value, np.linalg.eigvalsh(matrices)[..., -1])


def test_data_broadcast_and_keep_their_type():
    def both(x, c, index):
        unit = np.eye(3)[index]
        return value(x - unit, c), gradient(x - unit, c)

    data = symmetric((2, 1)), [2, 0, 1]
    criterion = make(value_and_gradient=both, data=data, core_ndim=(2, 0))
    result = mk.minimize(criterion, mk.Euclidean(3))
    assert_allclose(result.x, [np.eye(3)[[2, 0, 1]]] * 2, atol=1e-6)


def test_finished_problems_are_not_evaluated():
    sizes = []

    def counted(x, c):
        sizes.append((len(x), len(c)))
        return values(x, c)

    options = {"data": symmetric((40,)), "core_ndim": 2, "vectorized": True}
    mk.minimize(make(counted, gradients, **options), SPHERE)
    assert sizes[0] == (40, 40)
    assert sizes[-1][0] == sizes[-1][1] < 20


def test_an_unbound_criterion_takes_points_shaped_like_its_data():
    matrices, x = symmetric((2, 3)), SPHERE.random_point(0, (2, 3))
    criterion = make(value, gradient, data=matrices, core_ndim=2)
    expected = np.einsum("...i,...ij,...j", x, matrices, x)
    assert_allclose(criterion.evaluate(x).value, expected)
    assert_allclose(make(value, gradient).value(x[0, 0]), value(x[0, 0]))
    with pytest.raises(ValueError, match="batch"):
        criterion.evaluate(x[0, 0])


@pytest.mark.parametrize("starts", [(), (4,)])
def test_a_reused_buffer_does_no_harm(starts):
    buffer = np.empty(3)
    criterion = make(
        value, lambda x: np.dot(2 * C, x, out=buffer), hessian=lambda x, v: 2 * C @ v
    )
    x0 = SPHERE.random_point(1, starts)
    result = mk.minimize(criterion, SPHERE, x0)
    assert np.all(result.converged)
    assert_allclose(result.value, 1)
    assert mk.check_criterion(criterion, SPHERE, x0).ok


def test_the_preconditioner_is_used():
    d = np.logspace(0, 5, 30)
    functions = lambda x: x @ (d * x) / 2 - x.sum(), lambda x: d * x - 1
    plain = mk.minimize(make(*functions), mk.Euclidean(30))
    helped = mk.minimize(
        make(*functions, preconditioner=lambda x, v: v / d), mk.Euclidean(30)
    )
    assert helped.iterations <= 3 < plain.iterations
    assert_allclose(helped.x, 1 / d)


def test_a_product_has_tuples_for_points():
    matrices = symmetric((4,))[:, :, :2]
    criterion = make(
        lambda x, m: x[0] @ m @ x[1],
        lambda x, m: (m @ x[1], m.T @ x[0]),
        hessian=lambda x, v, m: [m @ v[1], m.T @ v[0]],
        data=matrices,
        core_ndim=2,
    )
    pairs = mk.Product(SPHERE, mk.RealHypersphere(2))
    assert mk.check_criterion(criterion, pairs).ok
    assert_allclose(
        mk.maximize(criterion, pairs).value, np.linalg.norm(matrices, 2, (1, 2))
    )


def barrier_log(x):
    return 50 * x[0] - math.log(x[0])


def barrier_cholesky(x):
    return 50 * x[0] - 2 * np.log(np.linalg.cholesky(x[None])[0, 0])


def barrier_scipy(x):
    return 50 * x[0] - 2 * np.log(scipy.linalg.inv(np.sqrt(x[None]))[0, 0] ** -1)


@pytest.mark.parametrize("barrier", [barrier_log, barrier_cholesky, barrier_scipy])
def test_trial_points_may_leave_the_domain(barrier):
    trials = []

    def watched(x):
        trials.append(x[0])
        return barrier(x)

    criterion, line = make(watched, lambda x: 50 - 1 / x), mk.Euclidean(1)
    result = mk.minimize(criterion, line, [3.0])
    assert min(trials) < 0
    assert result.converged
    assert_allclose(result.x, 0.02, rtol=1e-5)

    batch = mk.minimize(criterion, line, [[-1.0], [3.0]])
    assert list(batch.status) == [mk.Status.NOT_FINITE, mk.Status.CONVERGED]
    with pytest.raises(ValueError, match="start is outside the criterion's domain"):
        mk.minimize(criterion, line, [-1.0])


def test_a_vectorized_failure_spoils_no_other_problem():
    def barrier(x, slope):
        return slope * x[:, 0] - 2 * np.log(np.linalg.cholesky(x[..., None])[:, 0, 0])

    slopes = np.array([50.0, 2, 7, 30, 4])
    criterion = make(
        barrier,
        lambda x, s: s[:, None] - 1 / x,
        data=slopes,
        core_ndim=0,
        vectorized=True,
    )
    result = mk.minimize(criterion, mk.Euclidean(1), [[3.0], [3], [-1], [3], [3]])
    assert list(result.converged) == [True, True, False, True, True]
    assert_allclose(
        result.x[:, 0], np.where(result.converged, 1 / slopes, np.nan), 1e-5
    )


def test_a_bug_is_not_taken_for_a_domain_error():
    matrices = symmetric((40,))
    undeclared = make(
        lambda x: values(x, matrices), lambda x: gradients(x, matrices), vectorized=True
    )
    with pytest.raises(ValueError, match="operands"):
        mk.minimize(undeclared, SPHERE, SPHERE.random_point(0, (40,)))


def test_a_vectorized_sum_over_problems_is_refused():
    criterion = make(lambda x: np.vdot(x, x @ C), lambda x: 2 * x @ C, vectorized=True)
    with pytest.raises(ValueError, match="mix batch axes"):
        mk.minimize(criterion, SPHERE, starts=3)


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        ((value,), {}, "autodiff"),
        ((None, gradient), {}, "give value and gradient"),
        ((value, gradient), {"autodiff": "jax"}, "give value and gradient"),
        ((value, C), {}, "gradient must be a function"),
        ((value,), {"autodiff": "numpy"}, "'autograd', 'torch' or 'jax'"),
        ((value, gradient), {"data": C}, "needs core_ndim"),
        ((value, gradient), {"data": {"c": C}, "core_ndim": 2}, "not a dict"),
        ((value, gradient), {"data": C, "core_ndim": 3}, r"shape \(3, 3\)"),
        ((value, gradient), {"data": C, "core_ndim": (2, 1)}, "lists 2 arrays"),
        ((value, gradient), {"data": (C, C[:2]), "core_ndim": 1}, "differ"),
    ],
)
def test_misuse_is_named(arguments, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        make(*arguments, **options)


def test_wrong_returns_are_named():
    with pytest.raises(TypeError, match="pair"):
        mk.minimize(make(value_and_gradient=value), SPHERE)
    with pytest.raises(ValueError, match=r"\(3, 1\).*\(3,\)"):
        mk.minimize(make(value, lambda x: gradient(x)[:, None]), SPHERE)
    with pytest.raises(TypeError, match="the value must hold numbers"):
        mk.minimize(make(lambda x: None, gradient), SPHERE)


def test_single_precision_data_give_a_single_precision_answer():
    matrices = symmetric((3,)).astype(np.float32)
    result = mk.maximize(make(value, gradient, data=matrices, core_ndim=2), SPHERE)
    assert result.x.dtype == result.value.dtype == np.float32
    assert_allclose(result.value, np.linalg.eigvalsh(matrices)[:, -1], rtol=1e-5)


def test_functions_that_answer_in_double_keep_a_start_in_single():
    criterion = make(value, gradient, preconditioner=lambda x, v: v / np.diag(C))
    assert mk.minimize(criterion, SPHERE, np.ones(3, np.float32)).x.dtype == np.float32


def test_it_pickles():
    criterion = make(np.sum, np.ones_like)
    twin = pickle.loads(pickle.dumps(criterion))
    assert_allclose(mk.maximize(twin, SPHERE).value, 3**0.5)

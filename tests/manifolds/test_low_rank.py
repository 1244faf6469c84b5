"""Matrices of a fixed rank, against the truncated SVD and planted answers."""

import tracemalloc

import attrs
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.datasets import load_wine

import manifoldkit as mk
from manifoldkit.manifolds.manifold import gaussian
from tests.manifolds.zoo import each, flat
from tests.support.completion import PlantedCompletion

TWINS = [mk.FixedRank(7, 5, 2), mk.ComplexFixedRank(5, 6, 3)]
steppers = pytest.mark.parametrize(
    "stepper",
    [None, mk.RetractionStepper(mk.ConjugateGradient()), mk.TrustRegionStepper()],
    ids=["default", "conjugate", "trust"],
)
FORMS = {
    "dense": lambda x, g: g,
    "sparse": lambda x, g: scipy.sparse.csr_array(g),
    "old sparse": lambda x, g: scipy.sparse.coo_matrix(g),
    "pair": lambda x, g: np.linalg.qr(g),
    "partials": lambda x, g: (
        g @ x[2].conj().T * x[1],
        np.diag(x[0].conj().T @ g @ x[2].conj().T).real,
        (x[0] * x[1]).conj().T @ g,
    ),
}
forms = pytest.mark.parametrize("form", FORMS)


def target_of(manifold, batch=()):
    return gaussian(4, (*batch, manifold.m, manifold.n), manifold.is_complex)


def truncated(matrices, rank):
    u, s, vh = np.linalg.svd(matrices)
    return (u[..., :rank] * s[..., None, :rank]) @ vh[..., :rank, :]


def nearness(target, form="dense", **options):
    def both(x, a):
        residual = (x[0] * x[1]) @ x[2] - a
        return np.vdot(residual, residual).real, FORMS[form](x, 2 * residual)

    return mk.from_functions(
        value_and_gradient=both, data=target, core_ndim=2, **options
    )


@each([*TWINS, mk.FixedRank(3, 3, 3), mk.Power(TWINS[0], 2), mk.Product(*TWINS)])
@pytest.mark.parametrize("dtype", [np.float32, float])
def test_the_public_checks_pass(manifold, dtype):
    report = mk.check_manifold(manifold, dtype=dtype)

    assert report.ok, report


@each(TWINS)
@steppers
@forms
@pytest.mark.parametrize("batch", [(), (3,)])
def test_each_form_of_gradient_leads_to_the_truncated_svd(
    manifold, stepper, form, batch
):
    target = target_of(manifold, batch)

    result = mk.minimize(nearness(target, form), manifold, stepper=stepper)

    assert np.all(result.converged)
    assert_allclose(result.x.toarray(), truncated(target, manifold.rank), atol=1e-4)


@each(TWINS)
@forms
def test_the_check_tells_a_right_gradient_from_a_wrong_one(manifold, form):
    def made(factor):
        return mk.from_functions(
            lambda x: np.sum(abs(x.toarray() - 1) ** 2),
            lambda x: FORMS[form](x, factor * (x.toarray() - 1)),
        )

    assert mk.check_criterion(made(2), manifold).ok
    assert "half" in mk.check_criterion(made(1), manifold).cause


@pytest.mark.parametrize("library", ["numpy", "torch", "array_api_strict"])
@each(TWINS)
def test_a_class_solves_a_batch_in_its_own_arrays(manifold, library):
    xp, target = pytest.importorskip(library), target_of(manifold, (3,))

    @attrs.frozen(eq=False)
    class Nearness(mk.Criterion):
        target: object = mk.batched(core_ndim=2)

        def evaluate(self, x):
            residual = x.toarray() - self.target
            return mk.real_inner(residual, residual), 2 * residual

    result = mk.minimize(Nearness(xp.asarray(target)), manifold)

    found = np.from_dlpack(result.x.toarray())
    assert_allclose(found, truncated(target, manifold.rank), atol=1e-4)


def test_autodiff_sees_a_cost_of_the_singular_values():
    torch, manifold = pytest.importorskip("torch"), TWINS[0]
    target = torch.tensor(target_of(manifold))
    shrinkage = mk.from_functions(
        lambda x: (((x[0] * x[1]) @ x[2] - target) ** 2).sum() + x[1].sum(),
        autodiff="torch",
    )

    result = mk.minimize(shrinkage, manifold, stepper=mk.TrustRegionStepper())

    assert_allclose(result.x[1], np.linalg.svdvals(target)[:2] - 0.5, rtol=1e-6)


@each(TWINS)
def test_the_hessian_is_the_change_of_the_gradient(manifold):
    target, x = target_of(manifold), manifold.random_point(0)
    v = manifold.project(x, target[::-1])
    y, h = manifold.retract(x, 1e-7 * v), 1e-7
    slopes = [manifold.project(z, z.toarray() - target) for z in (x, y)]

    product = (y.toarray() - x.toarray()) / h
    found = manifold.convert_hessian(x, x.toarray() - target, product, v)

    change = manifold.transport(y, x, slopes[1]) - slopes[0]
    assert_allclose(flat(found), flat(change) / h, atol=1e-4)


@pytest.mark.parametrize("shape", [(3, 5), (130, 110)])
@pytest.mark.parametrize("given", [np.array, scipy.sparse.csr_array, np.ndarray.tolist])
def test_a_matrix_for_a_start_is_truncated(shape, given):
    target, manifold = gaussian(0, shape, False), mk.FixedRank(*shape, 2)

    result = mk.minimize(nearness(target), manifold, given(target))

    assert result.converged
    assert result.iterations == 0
    assert_allclose(result.x.toarray(), truncated(target, 2), atol=1e-12)


def test_a_start_or_an_answer_of_lower_rank_serves():
    manifold, target = TWINS[0], target_of(TWINS[0])
    ones = np.ones_like(target)

    up = mk.minimize(nearness(target), manifold, ones)
    down = mk.minimize(nearness(ones), manifold)

    assert_allclose(up.x.toarray(), truncated(target, 2), atol=1e-4)
    assert_allclose(down.x.toarray(), ones, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, float])
def test_columns_in_mixed_units_are_approximated(dtype):
    wine = load_wine().data

    result = mk.minimize(nearness(wine.astype(dtype)), mk.FixedRank(*wine.shape, 3))

    assert result.converged
    assert result.x[0].dtype == dtype
    least = np.sum(np.linalg.svdvals(wine)[3:] ** 2)
    assert_allclose(result.value, least, rtol=np.finfo(dtype).eps ** 0.5)


def test_a_retraction_and_a_factor_of_one_s_own_keep_the_ambient_gradient():
    calls, target = [], target_of(TWINS[0])

    class Counted(mk.FixedRank):
        def retract(self, x, v):
            calls.append(0)
            return tuple(super().retract(x, v))

    def both(x):
        residual = x[0].toarray() + x[1] - target
        return np.sum(residual**2), (2 * residual, 2 * residual.sum(axis=0))

    product = mk.Product(Counted(7, 5, 2), mk.Euclidean(5))
    result = mk.minimize(mk.from_functions(value_and_gradient=both), product)

    centred = target - target.mean(axis=0)
    assert_allclose(result.value, np.sum(np.linalg.svdvals(centred)[2:] ** 2))
    assert len(calls) >= result.iterations
    alone = mk.minimize(nearness(target), Counted(7, 5, 2))
    assert_allclose(alone.x.toarray(), truncated(target, 2), atol=1e-4)


@steppers
@pytest.mark.parametrize("values", [[1, 1, 1], [1, 0.3, 0.1]], ids=["equal", "apart"])
def test_completion_ends_soon_whatever_the_singular_values(stepper, values):
    u, v = mk.Stiefel(40, 3).random_point(0, (2,))
    truth, known = u * values @ v.T, np.random.default_rng(0).random((40, 40)) < 0.6

    def both(x):
        misses = known * (x.toarray() - truth)
        return np.sum(misses**2), 2 * misses

    criterion = mk.from_functions(value_and_gradient=both)
    result = mk.minimize(criterion, mk.FixedRank(40, 40, 3), stepper=stepper)

    assert result.converged
    assert result.iterations < 200
    assert_allclose(result.x.toarray(), truth, atol=1e-7)


@pytest.mark.parametrize("from_data", [True, False])
def test_completion_never_forms_the_matrix(from_data):
    planted = PlantedCompletion(2000, 2, 0.015)
    criterion = mk.from_functions(value_and_gradient=planted.misfit)
    x0 = planted.start if from_data else None

    tracemalloc.start()
    result = mk.minimize(criterion, mk.FixedRank(2000, 2000, 2), x0)
    assert mk.check_criterion(criterion, mk.FixedRank(2000, 2000, 2), x0).ok
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert result.converged
    assert planted.error(result.x) < 1e-6
    assert peak < 8 * 2000**2 / 2


@pytest.mark.parametrize(
    ("x0", "gradient", "message"),
    [
        (np.zeros((7, 5)), np.ones((7, 5)), "start.* is"),
        (scipy.sparse.csr_array((7, 5)), None, "start.* is"),
        (np.ones((5, 7)), None, r"\(5, 7\).*\(7, 5\)"),
        (1j * np.ones((7, 5)), None, "complex"),
        ((np.ones((7, 2)), [1, 1], np.ones((5, 2))), None, "part 2 of the start"),
        (None, np.ones((5, 7)), r"\(7, 5\).*\(5, 7\)"),
        (None, (np.ones((7, 3)), np.ones((5, 3))), "a pair whose product"),
        (None, 1j * np.ones((7, 5)), "complex"),
    ],
)
def test_bad_input_is_named(x0, gradient, message):
    criterion = mk.from_functions(lambda x: 1.0, lambda x: gradient)

    with pytest.raises(ValueError, match=message):
        mk.minimize(criterion, TWINS[0], x0)


@pytest.mark.parametrize("starts", [1, 3])
def test_random_starts_complete_matrices_in_any_units(starts):
    rng = np.random.default_rng(5)
    truth = rng.normal(size=(30, 2)) @ rng.normal(size=(2, 25))
    known, units = rng.random(truth.shape) < 0.6, np.array([1e-20, 1e-6, 1, 1e9])

    def error(x, unit):
        misses = known * (x.toarray() - unit * truth)
        return np.sum(misses**2), 2 * misses

    for unit in units, units[1]:
        fit = mk.from_functions(value_and_gradient=error, data=unit, core_ndim=0)
        result = mk.minimize(
            fit, mk.FixedRank(30, 25, 2), starts=starts, stopping=mk.MaxIterations(200)
        )
        assert np.all(result.converged)
        assert abs(result.x.toarray() / unit[..., None, None] - truth).max() < 1e-5


def test_a_random_start_is_not_shrunk_onto_a_saddle_at_zero():
    def well(x):
        excess = x[1] @ x[1] - 0.1
        return excess**2, 4 * excess * x.toarray()

    result = mk.minimize(mk.from_functions(value_and_gradient=well), TWINS[0])
    assert_allclose(result.x[1] @ result.x[1], 0.1, rtol=1e-5)


def test_a_row_held_at_zero_leaves_the_truncation_of_the_others():
    A = gaussian(0, (7, 5), False)
    near = mk.from_functions(
        lambda x: np.sum((x.toarray() - A) ** 2), lambda x: 2 * (x.toarray() - A)
    )
    held = mk.Equality(lambda x: x.toarray()[0], lambda x, w: np.vstack([w, 0 * A[1:]]))
    result = mk.minimize(near, TWINS[0], constraints=held)
    rest = np.linalg.svdvals(A[1:])[2:]
    assert result.converged
    assert_allclose(result.value, A[0] @ A[0] + rest @ rest, rtol=1e-6)

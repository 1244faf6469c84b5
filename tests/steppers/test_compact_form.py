"""L-BFGS against the dense BFGS update, and the packing of tangents."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import manifoldkit as mk
from manifoldkit.arrays import Components, tree_map
from manifoldkit.manifolds.manifold import gaussian
from manifoldkit.problem import pose
from manifoldkit.solver.scales import calibrated
from manifoldkit.steppers import Move
from manifoldkit.steppers.packing import packing_for

N = 70


class Stretched(mk.Euclidean):
    """Flat space with a metric that is not the ambient one."""

    embedded = False

    def inner(self, x, u, v):
        return np.vecdot(u, 3 * v)

    def convert_gradient(self, x, gradient):
        return gradient / 3


class Broadcasting(Stretched):
    broadcasts = True


def dense_direction(pairs, gradient):
    step, change = pairs[-1]
    inverse = np.eye(N) * (step @ change) / (change @ change)
    for step, change in pairs:
        left = np.eye(N) - np.outer(step, change) / (step @ change)
        inverse = left @ inverse @ left.T + np.outer(step, step) / (step @ change)
    return -inverse @ gradient


@pytest.mark.parametrize("space", [mk.Euclidean, Stretched, Broadcasting])
@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize("length", [1, 3, 24, 27, 10**9])
def test_the_direction_is_that_of_dense_bfgs_on_the_last_pairs(length, batch, space):
    weights = np.geomspace(1, 1e3, N)
    criterion = mk.from_functions(
        lambda x: weights @ np.sqrt(1 + x * x),
        lambda x: weights * x / np.sqrt(1 + x * x),
    )
    problem = pose(*criterion.bind(space(N)))
    point = problem.evaluate(gaussian(0, (*batch, N), False))
    problem, direction = calibrated(problem, point), mk.LBFGS(length)
    pairs, memory, last = [], None, (-1,) * len(batch)
    for _ in range(32):
        v, memory = direction.choose(problem, point, memory)
        if pairs:
            expected = dense_direction(pairs[-length:], point.gradient[last])
            assert_allclose(v[last], expected, atol=1e-8 * abs(expected).max())
        end, t = problem.evaluate(point.x + 0.1 * v), np.full(batch, 0.1)[()]
        memory = direction.learn(problem, Move(point, end, t, v), memory)
        pairs.append((0.1 * v[last], (end.gradient - point.gradient)[last]))
        point = end


@pytest.mark.parametrize("library", ["numpy", "torch", "array_api_strict"])
@pytest.mark.parametrize("batch", [(), (3,)])
def test_packed_tangents_keep_their_products_and_come_back(library, batch):
    xp = pytest.importorskip(library)

    def draw(seed):
        by_columns = gaussian(seed, (*batch, 2, 3), True).mT
        real = gaussian(seed, (*batch, 4), False)
        return Components([by_columns, Components([real, by_columns.real])])

    u, v = draw(0), draw(1)
    leaves = zip((u[0], *u[1]), (v[0], *v[1]), strict=True)
    expected = sum((a.conj() * b).real.reshape(*batch, -1).sum(-1) for a, b in leaves)
    u, v = tree_map(xp.asarray, (u, v))
    packing = packing_for(u, len(batch))
    rows = [np.from_dlpack(packing.pack(w)) for w in (u, v)]
    assert rows[0].shape == (*batch, 22)
    assert_allclose(np.vecdot(*rows), expected)
    back = tree_map(np.from_dlpack, packing.unpack(packing.pack(v)))
    tree_map(assert_allclose, back, draw(1))


@pytest.mark.filterwarnings("ignore:Explicitly requested dtype")
def test_points_may_be_arrays_that_cannot_be_changed():
    jnp = pytest.importorskip("jax.numpy")
    weights = jnp.arange(3.0)
    criterion = mk.from_functions(lambda x: weights @ x**2, lambda x: 2 * weights * x)
    result = mk.maximize(criterion, mk.RealHypersphere(3), jnp.ones(3))
    assert_allclose(result.value, 2, rtol=1e-5)

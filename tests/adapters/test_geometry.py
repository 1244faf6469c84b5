"""Our geometry against Pymanopt's, operation by operation."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pymanopt import manifolds as theirs

import manifoldkit as mk
from manifoldkit.adapters import Power, from_pymanopt, to_pymanopt
from manifoldkit.adapters.bridge import Bridge
from manifoldkit.adapters.conventions import as_tree, seeded
from manifoldkit.checks.numerics import gap, random_ambient

PAIRS = [
    (theirs.Sphere(4), mk.RealHypersphere(4)),
    (theirs.Sphere(4, 3), mk.RealHypersphere(4, 3)),
    (theirs.Stiefel(5, 2), mk.Stiefel(5, 2)),
    (theirs.Stiefel(5, 2, k=3), Power(mk.Stiefel(5, 2), 3)),
    (theirs.Grassmann(5, 2), mk.Grassmann(5, 2)),
    (theirs.Grassmann(5, 2, k=2), Power(mk.Grassmann(5, 2), 2)),
    (theirs.ComplexGrassmann(5, 2), mk.ComplexGrassmann(5, 2)),
    (theirs.Oblique(4, 3), mk.Oblique(4, 3)),
    (theirs.ComplexCircle(4), mk.ComplexCircle(4)),
    (theirs.SpecialOrthogonalGroup(4), mk.SpecialOrthogonal(4, retraction="qr")),
    (theirs.UnitaryGroup(3), mk.Unitary(3, retraction="qr")),
    (theirs.PoincareBall(3), mk.PoincareBall(3)),
    (theirs.PoincareBall(3, k=2), Power(mk.PoincareBall(3), 2)),
    (theirs.SymmetricPositiveDefinite(3), mk.PositiveDefinite(3)),
    (theirs.SymmetricPositiveDefinite(3, k=3), Power(mk.PositiveDefinite(3), 3)),
    (theirs.HermitianPositiveDefinite(3), mk.HermitianPositiveDefinite(3)),
    (theirs.Euclidean(2, 3), mk.Euclidean(2, 3)),
    (theirs.ComplexEuclidean(3), mk.ComplexEuclidean(3)),
    (
        theirs.Product([theirs.Sphere(3), theirs.Oblique(3, 2)]),
        mk.Product(mk.RealHypersphere(3), mk.Oblique(3, 2)),
    ),
]
# Where Pymanopt 2.2.1 is no oracle.
WRONG = {
    theirs.UnitaryGroup: {"projection", "gradient"},
    theirs.ComplexCircle: {"exp"},
    theirs.HermitianPositiveDefinite: {"dim"},
}


def operations(manifold, x, y, u, v, g, h):
    """Each operation's answer, with tangents given and returned as ambient arrays."""
    spun = isinstance(manifold, theirs.SpecialOrthogonalGroup | theirs.UnitaryGroup)
    if spun:
        u, v = x.conj().T @ u, x.conj().T @ v

    def ambient(w):
        return manifold.embedding(x, w)

    def subspace(z):
        grassmann = "Grassmann" in str(manifold)
        return z @ z.conj().mT if grassmann else z

    return {
        "dim": lambda: manifold.dim,
        "inner": lambda: np.real(manifold.inner_product(x, u, v)),
        "norm": lambda: manifold.norm(x, u),
        "projection": lambda: ambient(manifold.projection(x, g)),
        "gradient": lambda: ambient(manifold.euclidean_to_riemannian_gradient(x, g)),
        "hessian": lambda: ambient(
            manifold.euclidean_to_riemannian_hessian(x, g, h, v)
        ),
        "retraction": lambda: subspace(manifold.retraction(x, 1e-6 * v)),
        "exp": lambda: subspace(manifold.exp(x, v)),
        "log": lambda: ambient(manifold.log(x, y)),
        "dist": lambda: manifold.dist(x, y),
        "zero": lambda: manifold.zero_vector(x),
    }


@pytest.mark.parametrize(("peer", "ours"), PAIRS, ids=str)
def test_each_operation_agrees(peer, ours):
    assert from_pymanopt(peer) == ours
    exported, rng = to_pymanopt(ours), np.random.default_rng(0)
    with seeded(rng):
        x = exported.random_point()
        u, v = (exported.random_tangent_vector(x) for _ in range(2))
    inputs = x, ours.retract(x, u), u, v, random_ambient(x, rng), random_ambient(x, rng)
    found, compared = operations(exported, *inputs), 0
    for name, operation in operations(peer, *inputs).items():
        if name in WRONG.get(type(peer), ()):
            continue
        try:
            expected = operation()
        except NotImplementedError:
            continue
        assert gap(found[name](), expected) < 1e-10, name
        compared += 1
    assert compared >= 9


@pytest.mark.parametrize(("peer", "ours"), PAIRS[:9], ids=str)
def test_transports_agree_where_both_project(peer, ours):
    x, y, z = (ours.random_point(seed) for seed in range(3))
    v = ours.project(x, z)
    assert_allclose(
        to_pymanopt(ours).transport(x, y, v), peer.transport(x, y, v), 1e-10
    )


@pytest.mark.parametrize("batch", [(), (2,), (2, 3)])
def test_fixed_rank_operations_agree(batch):
    peer = theirs.FixedRankEmbedded(6, 5, 2)
    ours, wrapped = from_pymanopt(peer), from_pymanopt(peer, native=False)
    assert ours == mk.FixedRank(6, 5, 2)
    x, y, g, h = (wrapped.random_point(seed, batch) for seed in range(4))
    u, v = wrapped.convert_gradient(x, g), wrapped.convert_gradient(x, h)
    calls = {
        "inner": (x, u, v),
        "project": (y, v),
        "transport": (x, y, v),
        "convert_gradient": (x, g),
    }
    for name, inputs in calls.items():
        assert (
            gap(getattr(ours, name)(*inputs), getattr(wrapped, name)(*inputs)) < 1e-12
        )
    found, expected = (
        u * s[..., None, :] @ vt
        for u, s, vt in (ours.retract(x, v), wrapped.retract(x, v))
    )
    assert_allclose(found, expected, atol=1e-12)


def test_the_complex_hypersphere_is_a_real_sphere_of_twice_the_size():
    ours, peer = to_pymanopt(mk.ComplexHypersphere(4, 3)), theirs.Sphere(4, 6)
    with seeded(0):
        x, y, g, h = (ours.random_point() for _ in range(4))
        inputs = x, y, *(ours.random_tangent_vector(x) for _ in range(2)), g, h
    expected = operations(peer, *(a.view(float) for a in inputs))
    for name, operation in operations(ours, *inputs).items():
        found = operation()
        found = found.view(float) if np.ndim(found) else found
        assert_allclose(found, expected[name](), atol=1e-13, err_msg=name)


def test_exported_draws_follow_the_global_seed_and_have_unit_tangents():
    manifold = to_pymanopt(mk.HermitianPositiveDefinite(3))
    draws = []
    for _ in range(2):
        np.random.seed(3)  # noqa: NPY002
        draws.append(manifold.random_point())
    assert_allclose(*draws)
    assert not np.allclose(draws[0], manifold.random_point())
    assert_allclose(
        manifold.norm(draws[0], manifold.random_tangent_vector(draws[0])), 1
    )


def test_importing_leaves_the_global_random_state_alone():
    np.random.seed(3)  # noqa: NPY002
    expected = np.random.normal(size=2)  # noqa: NPY002
    np.random.seed(3)  # noqa: NPY002
    first = np.random.normal()  # noqa: NPY002
    from_pymanopt(theirs.Positive(3, 1)).random_point(0, (2,))
    assert_allclose([first, np.random.normal()], expected)  # noqa: NPY002


def test_a_missing_dimension_is_counted():
    class Circles(mk.EmbeddedManifold):
        shape, is_complex = (3,), True

        def project(self, x, v):
            return v - (x.conj() * v).real * x

        def retract(self, x, v):
            return (x + v) / abs(x + v)

    exported = to_pymanopt(Circles())
    assert exported.dim == 3
    with pytest.raises(NotImplementedError):
        exported.log(exported.random_point(), exported.random_point())


@pytest.mark.parametrize(
    "manifold",
    [
        Power(mk.ComplexStiefel(3, 2), 3),
        Power(mk.PositiveDefinite(2), 2),
        from_pymanopt(theirs.Symmetric(3)),
        from_pymanopt(theirs.Stiefel(4, 2), native=False),
        from_pymanopt(theirs.Positive(2, 2)),
    ],
    ids=repr,
)
def test_adapted_manifolds_pass_the_checks_and_pickle(manifold):
    report = mk.check_manifold(pickle.loads(pickle.dumps(manifold)))
    assert report.ok, report


def test_round_trips_return_the_original():
    ours, peer = mk.ComplexHypersphere(3), theirs.Positive(3, 1)
    assert from_pymanopt(to_pymanopt(ours)) is ours
    assert to_pymanopt(from_pymanopt(peer)) is peer


def test_a_subclass_keeps_its_own_geometry():
    class Stretched(theirs.Euclidean):
        def inner_product(self, point, a, b):
            return 4 * a @ b

    assert from_pymanopt(Stretched(2)).norm(np.zeros(2), np.array([1.0, 0])) == 2


@pytest.mark.parametrize("k", [1, 2])
@pytest.mark.parametrize("retraction", ["qr", "polar"])
@pytest.mark.parametrize(
    ("kind", "sizes"),
    [
        (theirs.Stiefel, (5, 2)),
        (theirs.SpecialOrthogonalGroup, (4,)),
        (theirs.UnitaryGroup, (3,)),
    ],
)
def test_the_retraction_that_was_asked_for_is_kept(kind, sizes, retraction, k):
    peer = kind(*sizes, k=k, retraction=retraction)
    with seeded(0):
        x = peer.random_point()
        v = peer.random_tangent_vector(x)
    bridge = Bridge(peer)
    assert isinstance(
        bridge.ours, (mk.Stiefel, mk.SpecialOrthogonal, mk.Unitary, Power)
    )
    found = bridge.ours.retract(x, bridge.our_tangent(x, v))
    assert_allclose(found, peer.retraction(x, v), atol=1e-13)


# Pymanopt's operation, ours, and the arguments: points x and y, and a tangent v.
OPERATIONS = [
    ("inner_product", "inner", "xvv"),
    ("norm", "norm", "xv"),
    ("projection", "project", "xv"),
    ("retraction", "retract", "xv"),
    ("transport", "transport", "xyv"),
    ("euclidean_to_riemannian_gradient", "convert_gradient", "xv"),
    ("euclidean_to_riemannian_hessian", "convert_hessian", "xvvv"),
    ("exp", "exp", "xv"),
    ("log", "log", "xy"),
    ("dist", "distance", "xy"),
]


@pytest.mark.parametrize("subclass", [False, True])
@pytest.mark.parametrize(
    "original",
    [
        theirs.Sphere(3),
        theirs.Stiefel(4, 2),
        theirs.Euclidean(2),
        theirs.SymmetricPositiveDefinite(2),
        theirs.Symmetric(2),
        theirs.Elliptope(4, 2),
        theirs.PoincareBall(2),
        theirs.Product([theirs.Sphere(3), theirs.Euclidean(2)]),
        to_pymanopt(mk.ComplexHypersphere(2)),
    ],
    ids=lambda manifold: type(manifold).__name__,
)
def test_each_operation_that_a_user_replaces_is_what_runs(original, subclass):
    def replaced(*_):
        raise KeyError("mine")

    with seeded(0):
        x, y = (as_tree(original.random_point()) for _ in range(2))
    arguments = {"x": x, "y": y, "v": 0.1 * y}
    for name, ours, letters in OPERATIONS:
        peer = copy.copy(original)
        if subclass:
            peer.__class__ = type("Mine", (type(peer),), {name: replaced})
        else:
            setattr(peer, name, replaced)
        with pytest.raises(KeyError, match="mine"):
            getattr(from_pymanopt(peer), ours)(*map(arguments.get, letters))


def test_wrong_parts_are_named():
    with pytest.raises(TypeError, match="use pymanopt_problem"):
        to_pymanopt(mk.from_functions(np.sum, np.ones_like))
    with pytest.raises(TypeError, match="not the class Sphere"):
        from_pymanopt(theirs.Sphere)

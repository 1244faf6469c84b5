import collections

import numpy as np
import pymanopt
import pytest
from numpy.testing import assert_allclose
from pymanopt import optimizers

import manifoldkit as mk
from manifoldkit.adapters import compare, to_pymanopt

C = np.diag([1.0, 2, 3, 7])
SPHERE = mk.RealHypersphere(4)


class Watched:
    """Functions that count their own calls."""

    def __init__(self):
        self.calls = collections.Counter()

    def value(self, x):
        self.calls["values"] += 1
        return x @ C @ x

    def gradient(self, x):
        self.calls["gradients"] += 1
        return 2 * C @ x

    def hessian(self, x, v):
        self.calls["hessians"] += 1
        return 2 * C @ v

    def ours(self):
        return mk.from_functions(
            self.value, self.gradient, hessian=self.hessian
        ), SPHERE

    def theirs(self, hessian=True):
        wrap = pymanopt.function.numpy(sphere := pymanopt.manifolds.Sphere(4))
        problem = pymanopt.Problem(
            sphere,
            wrap(self.value),
            euclidean_gradient=wrap(self.gradient),
            euclidean_hessian=wrap(self.hessian) if hessian else None,
        )
        return (problem,)


@pytest.mark.parametrize("form", ["ours", "theirs"])
def test_all_solvers_agree_and_their_counts_are_true(form):
    watched = Watched()
    runs = compare(*getattr(watched, form)(), starts=2).runs
    assert len(runs) == 12
    assert_allclose([run.value for run in runs], 1, rtol=1e-10)
    # One evaluation warms up, and one after each run gives its figures.
    for kind, outside in {"values": 13, "gradients": 13, "hessians": 0}.items():
        assert sum(getattr(run, kind) for run in runs) + outside == watched.calls[kind]
    for run in runs:
        gradient = SPHERE.project(run.x, 2 * C @ run.x)
        assert_allclose(run.gradient_norm, np.linalg.norm(gradient), atol=1e-14)
        if run.solver.startswith("manifoldkit") or "trust" in run.solver:
            assert run.status == "converged"
        assert run.status != "converged" or run.gradient_norm <= 1e-6
        assert_allclose(run.curve.value[-1], 1, rtol=1e-10)


@pytest.mark.parametrize("form", ["ours", "theirs"])
def test_every_solver_begins_at_the_given_start(form):
    solvers = [mk.Solver()] + [
        getattr(optimizers, name)(verbosity=0, max_iterations=3)
        for name in optimizers.OPTIMIZERS
    ]
    runs = compare(*getattr(Watched(), form)(), solvers=solvers, x0=[1, 1, 1, 1]).runs
    assert_allclose([run.curve.value[0] for run in runs], 13 / 4)
    assert {run.status for run in runs[1:]} == {"max iterations"}


def test_the_quotient_is_maximised_with_the_periodic_search_in_both():
    A = [[2, 1j, 0], [-1j, 2, 1], [0, 1, 3]]
    B = [[1, 0, 1j], [0, 2, 0], [-1j, 0, 1]]
    rule = mk.PeriodicGeodesicSearch()
    solvers = [
        mk.Solver(mk.GeodesicStepper(stepsize=rule)),
        optimizers.ConjugateGradient(line_searcher=to_pymanopt(rule), verbosity=0),
    ]
    sphere = mk.ComplexHypersphere(3, 2, alpha=2)
    runs = compare(mk.DeterminantQuotient(A, B), sphere, solvers, maximize=True).runs
    assert_allclose([run.value for run in runs], 1.720657224)
    assert all(run.values > 20 * run.gradients for run in runs)


def test_an_optimiser_that_raises_leaves_the_other_rows():
    manifold = pymanopt.manifolds.FixedRankEmbedded(4, 4, 1)
    cost = pymanopt.function.autograd(manifold)(
        lambda u, s, vt: (((u * s) @ vt - C) ** 2).sum()
    )
    solvers = [optimizers.TrustRegions(verbosity=0), mk.Solver()]
    theirs, ours = compare(pymanopt.Problem(manifold, cost), solvers=solvers).runs
    assert theirs.status.startswith("failed: ")
    assert_allclose(ours.value, 1 + 4 + 9)


def test_the_table_and_the_picture_show_each_solver():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    name = r"_my $\odd$ name"
    solvers = {name: mk.Solver(), "regions": optimizers.TrustRegions(verbosity=0)}
    comparison = compare(*Watched().theirs(hessian=False), solvers=solvers, starts=3)
    header, ours, theirs, note = str(comparison).splitlines()
    assert ours.startswith(name)
    assert ours.index("3 converged") == header.index("status")
    assert "cannot run: the problem has no Hessian" in theirs
    assert note == "Medians over 3 starts."
    figure = comparison.plot()
    figure.canvas.draw()
    assert [text.get_text() for text in figure.axes[0].get_legend().texts] == [*solvers]
    pyplot.close(figure)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"solvers": []}, "empty"),
        ({"solvers": [mk.Wolfe()]}, "must be a Solver"),
        ({"x0": np.ones(4), "starts": 2}, "not both"),
        ({"x0": np.zeros(4)}, "start"),
    ],
)
def test_misuse_is_named(options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        compare(*Watched().ours(), **options)


def test_a_users_manifold_is_given_a_generator():
    class Drawn(mk.RealHypersphere):
        def random_point(self, rng, batch=()):
            return self.nearest_point(rng.normal(size=(*batch, 4)))

    criterion = mk.Criterion.from_functions(lambda x: x @ C @ x, lambda x: 2 * C @ x)
    assert_allclose([run.value for run in compare(criterion, Drawn(4)).runs], 1)

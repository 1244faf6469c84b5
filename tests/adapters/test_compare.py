import collections
import csv
import pickle

import numpy as np
import pymanopt
import pytest
from numpy.testing import assert_allclose
from pymanopt import optimizers

import manifoldkit as mk
from manifoldkit.adapters import compare, compare_suite, to_pymanopt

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
    # A few calls warm up, and an evaluation after each run gives its figures.
    others = {"ours": (14, 14, 1), "theirs": (14, 16, 2)}[form]
    for kind, outside in zip(("values", "gradients", "hessians"), others, strict=True):
        assert sum(getattr(run, kind) for run in runs) + outside == watched.calls[kind]
    for run in runs:
        gradient = SPHERE.project(run.x, 2 * C @ run.x)
        assert_allclose(run.gradient_norm, np.linalg.norm(gradient), atol=1e-14)
        if run.solver.startswith("manifoldkit") or "trust" in run.solver:
            assert run.status == "converged"
        assert run.status != "converged" or run.gradient_norm <= 1e-6
        assert_allclose(run.curve.value[-1], 1, rtol=1e-10)
        # That optimiser takes one more step after its last gradient.
        if run.solver != "Pymanopt steepest descent":
            assert_allclose(run.curve.gradient_norm[-1], run.gradient_norm, atol=1e-14)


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


def test_the_curves_show_the_gradient_norm_of_each_iterate():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    solver, x0 = mk.Solver(history=True), np.full(4, 0.5)
    comparison = compare(*Watched().ours(), solver, x0)
    expected = solver.minimize(*Watched().ours(), x0)
    assert comparison.runs[0].iterations == expected.iterations
    figure = comparison.plot(y="gradient_norm")
    drawn = figure.axes[0].lines[0].get_ydata()
    large = expected.history.gradient_norm[expected.history.gradient_norm > 1e-12]
    assert_allclose(list(dict.fromkeys(drawn[drawn > 1e-12])), large)
    pyplot.close(figure)


class Broken(mk.Wolfe):
    def choose(self, line, memory):
        raise KeyError("mine")


def stepping(**settings):
    return mk.Solver(mk.RetractionStepper(**settings))


def test_a_solver_of_ours_that_fails_or_does_not_apply_leaves_the_other_rows():
    manifold = pymanopt.manifolds.Elliptope(4, 2)
    cost = pymanopt.function.autograd(manifold)(lambda y: ((y @ y.T - 1) ** 2).sum())
    solvers = [
        stepping(stepsize=Broken()),
        mk.Solver(mk.GeodesicStepper()),
        mk.Solver(),
    ]
    comparison = compare(pymanopt.Problem(manifold, cost), solvers=solvers)
    broken, unfit, default = comparison.runs
    assert broken.status == "failed: KeyError: 'mine'"
    assert unfit.status.startswith("cannot run: ")
    assert default.value < 1e-6
    assert "nan" not in str(comparison)


@pytest.mark.parametrize(
    ("solvers", "endings"),
    [
        (
            [stepping(), stepping(stepsize=mk.Backtracking())],
            ["LBFGS, Wolfe", "LBFGS, Backtracking"],
        ),
        (
            [stepping(direction=mk.LBFGS(memory=m)) for m in (3, 9)],
            ["LBFGS, memory=3", "LBFGS, memory=9"],
        ),
        (
            [stepping(), mk.Solver(mk.GeodesicStepper())],
            ["LBFGS, RetractionStepper", "LBFGS, GeodesicStepper"],
        ),
        ([stepping(), stepping(finish=False)], ["finish=True", "finish=False"]),
        (
            [mk.Solver(stopping=mk.MaxIterations(n)) for n in (2, 5)],
            ["default, iterations=2", "default, iterations=5"],
        ),
        (
            [
                optimizers.ConjugateGradient(rule, verbosity=0)
                for rule in ("PolakRibiere", "HagerZhang")
            ],
            ["Gradient, beta_rule=PolakRibiere", "Gradient, beta_rule=HagerZhang"],
        ),
        (
            [
                optimizers.SteepestDescent(to_pymanopt(rule), verbosity=0)
                for rule in (mk.Wolfe(), mk.Backtracking())
            ],
            ["SteepestDescent, Wolfe", "SteepestDescent, Backtracking"],
        ),
        (
            [mk.Solver(), stepping(stepsize=mk.Backtracking())],
            ["default", "LBFGS, Backtracking"],
        ),
        ([mk.Solver(), mk.Solver()], ["default", "default (2)"]),
    ],
)
def test_default_labels_name_what_differs(solvers, endings):
    labels = list(compare(*Watched().ours(), solvers).by_solver())
    assert [a[-len(b) :] for a, b in zip(labels, endings, strict=True)] == endings


def double_well():
    """Has its least value, -0.305, at x < 0, and a local minimum at x > 0."""
    criterion = mk.from_functions(
        lambda x: (x[0] ** 2 - 1) ** 2 + 0.3 * x[0], lambda x: 4 * x * (x**2 - 1) + 0.3
    )
    return criterion, mk.Euclidean(1), [[-1.2], [-0.9], [1.0]]


@pytest.fixture(scope="module")
def suite():
    criterion, sphere = Watched().ours()
    problems = {
        "least": (criterion, sphere),
        "greatest": {"problem": criterion, "manifold": sphere, "maximize": True},
        "theirs": Watched().theirs(hessian=False)[0],
        "well": double_well(),
    }
    solvers = {
        "default": mk.Solver(),
        "hasty": mk.Solver(stopping=mk.MaxIterations(1)),
        "regions": optimizers.TrustRegions(verbosity=0),
    }
    return compare_suite(problems, solvers=solvers, starts=2)


def test_a_suite_has_a_row_for_each_run_and_a_true_summary(suite):
    rows = suite.rows()
    assert (
        len({(r["problem"], r["solver"], r["start"]) for r in rows}) == len(rows) == 27
    )
    summary = {(row["problem"], row["solver"]): row for row in suite.summary()}
    rates = [row["success_rate"] for row in summary.values()]
    assert_allclose(rates, [1, 0, 1, 1, 0, 1, 1, 0, 0, 2 / 3, 0, 2 / 3])
    best = [summary[name, "default"]["best_value"] for name in suite.comparisons]
    assert_allclose(best, [1, 7, 1, -0.305428], rtol=1e-5)
    well = [
        row for row in rows if (row["problem"], row["solver"]) == ("well", "default")
    ]
    for column in "iterations", "evaluations", "seconds":
        assert summary["well", "default"][column] == sorted(r[column] for r in well)[1]
    assert summary["theirs", "regions"]["status"].startswith("2 cannot run")
    assert str(pickle.loads(pickle.dumps(suite))) == str(suite)
    assert len(str(suite).splitlines()) == 1 + 12


def test_no_run_succeeds_on_a_problem_that_none_has_solved():
    hasty = mk.Solver(stopping=mk.MaxIterations(1))
    (row,) = compare_suite([Watched().ours()], hasty).rows()
    assert (row["problem"], row["success"]) == ("problem 1", False)


@pytest.mark.parametrize("unit", [1, 1e-12])
def test_a_far_start_or_small_units_do_not_pass_a_run_that_ends_high(unit):
    criterion = mk.from_functions(
        lambda x: unit * (x @ x) ** 2, lambda x: unit * 4 * (x @ x) * x
    )
    start, end = (1e4, 1e3) if unit == 1 else (1, 0.1)
    early = mk.Solver(stopping=mk.StopWhen(lambda p: p.value < unit * end))
    suite = compare_suite([(criterion, mk.Euclidean(1), [start])], [mk.Solver(), early])
    assert [row["success"] for row in suite.rows()] == [True, False]


def test_the_profiles_count_the_runs_within_each_multiple_of_the_least_cost(suite):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    ratios, rows = suite.ratios(), suite.rows()
    costs = [rows[i]["evaluations"] for i in (0, 4)]
    assert_allclose([ratios["default"][0], ratios["regions"][0]], costs / np.min(costs))
    figure = suite.plot()
    for panel in figure.axes:
        ends = [line.get_ydata()[-1] for line in panel.lines]
        assert_allclose(ends, [8 / 9, 0, 6 / 9])
    wins = [line.get_ydata()[0] for line in figure.axes[0].lines]
    assert_allclose(wins, [np.mean(found == 1) for found in ratios.values()])
    pyplot.close(figure)


def test_labels_stay_text_in_csv_tables_and_pictures(tmp_path):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    names = ["=1+1", '@a,"b"\nc', "\x1b[31m$\\odd$", "_é"]
    solvers = dict.fromkeys(names, mk.Solver())
    suite = compare_suite({"-2 固有値": Watched().ours()}, solvers)
    suite.to_csv(tmp_path / "runs.csv")
    with open(tmp_path / "runs.csv", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [r["solver"] for r in rows] == ["'" + n for n in names[:2]] + names[2:]
    assert rows[0]["problem"] == "'-2 固有値"
    assert float(rows[0]["value"]) == suite.rows()[0]["value"]
    lines = str(suite).split("\n")
    assert len(lines) == 5
    assert all(line.isprintable() for line in lines)
    figure = suite.plot()
    figure.canvas.draw()
    shown = [text.get_text() for text in figure.axes[0].get_legend().texts]
    assert shown == ["=1+1", r'@a,"b"\nc', r"\x1b[31m$\odd$", "_é"]
    pyplot.close(figure)


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (SPHERE, "'bad': a problem must be"),
        ({"criterion": None}, "keys among"),
        ((*Watched().ours(), np.ones(3)), "'bad': the start x0"),
    ],
)
def test_a_problem_that_cannot_be_posed_is_named_before_anything_runs(bad, words):
    watched = Watched()
    with pytest.raises((TypeError, ValueError), match=words):
        compare_suite({"good": watched.ours(), "bad": bad})
    assert not watched.calls


@pytest.mark.parametrize("form", ["matrix", "products", "samples"])
def test_residuals_and_samples_are_solved_as_outside_a_comparison(form):
    a, b = np.random.default_rng(0).normal(size=(2, 40, 3))
    b, calls = b[:, 0], []

    def push(x, v):
        calls.append(v)
        return a @ v

    def mean(x, a, b):
        calls.append(x)
        return np.mean((a @ x - b) ** 2), 2 * (a @ x - b) @ a / len(b)

    if form == "samples":
        criterion = mk.Criterion.from_samples(mean, (a, b), batch_size=8)
    else:
        jacobian = (lambda x: a) if form == "matrix" else (push, lambda x, w: w @ a)
        criterion = mk.Criterion.from_residuals(lambda x: a @ x - b, jacobian)
    solver, parts = (
        mk.Solver(stopping=mk.MaxIterations(30)),
        (criterion, mk.Euclidean(3)),
    )
    alone = solver.minimize(*parts, np.ones(3))
    products = len(calls) * (form == "products")
    theirs = optimizers.ConjugateGradient(verbosity=0)
    ours, theirs = compare(*parts, [solver, theirs], np.ones(3)).runs
    assert_allclose(ours.x, alone.x, rtol=1e-12)
    assert (ours.iterations, ours.values) == (alone.iterations, alone.evaluations)
    assert ours.gradients == alone.evaluations + products
    least = np.linalg.lstsq(a, b)[1][0] / (40 if form == "samples" else 1)
    assert_allclose(theirs.value, least)
    assert ours.curve.value[-1] >= least * (1 - 1e-12)

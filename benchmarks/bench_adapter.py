"""The Pymanopt adapter, and criteria by automatic differentiation

Both sides get the same functions and the same three starts, and stop at a gradient norm
of 1e-6. Times are totals over the starts, with one conversion, and so JAX's compiling,
included. Against our
solvers stands the faster of Pymanopt's conjugate gradients and trust regions, the latter
with a Hessian wherever Pymanopt can use one. Against a part of ours inside one of
Pymanopt's optimisers stands the same optimiser with Pymanopt's own part; there the
optimiser's iterations bound the gain. Notes give the worst final gradient norms, ours
first.
"""

import importlib
import importlib.util
from functools import partial

import numpy as np
import pymanopt
from pymanopt import manifolds

import manifoldkit as mk
from benchmarks.harness import Row, best_time
from benchmarks.peers import CG, STEEPEST, TRUST, numpy_problem, run
from manifoldkit.adapters import from_pymanopt, pymanopt_problem, to_pymanopt
from manifoldkit.adapters.conventions import as_tree
from manifoldkit.manifolds.manifold import gaussian

STOPPING = mk.GradientTolerance(absolute=1e-6)
SOLVERS = {
    "default": mk.Solver(stopping=STOPPING),
    "trust regions": mk.Solver(mk.TrustRegionStepper(), STOPPING),
}
PEERS = {"CG": CG, "trust regions": TRUST}
LIBRARIES = {"autograd": "autograd.numpy", "torch": "torch", "jax": "jax.numpy"}


def hermitian(n, complex_valued=False, seed=0):
    z = gaussian(seed, (n, n), complex_valued)
    return (z + z.conj().T) / (8 * n) ** 0.5


def trace_problem(manifold, c, weights=1.0):
    """Maximise tr(xᴴCxW) for a diagonal W."""
    return numpy_problem(
        manifold,
        lambda x: -np.vdot(x, c @ x * weights).real,
        lambda x: c @ x * (-2 * weights),
        lambda x, v: c @ v * (-2 * weights),
    )


def completion(m, n, rank):
    rng = np.random.default_rng(0)
    seen = rng.random((m, n)) < 0.4
    matrix = rng.normal(size=(m, rank)) @ rng.normal(size=(rank, n)) / (m * n) ** 0.5

    def residual(u, s, vt):
        return seen * ((u * s) @ vt - matrix)

    def gradient(u, s, vt):
        r = 2 * residual(u, s, vt)
        right = r @ vt.T
        return right * s, np.sum(u * right, axis=0), (u * s).T @ r

    manifold = manifolds.FixedRankEmbedded(m, n, rank)
    return numpy_problem(manifold, lambda *x: np.sum(residual(*x) ** 2), gradient)


def singular_pair(m, n):
    a = gaussian(0, (m, n), False) / (m + n) ** 0.5
    return numpy_problem(
        manifolds.Product([manifolds.Sphere(m), manifolds.Sphere(n)]),
        lambda u, v: -u @ a @ v,
        lambda u, v: (-a @ v, -u @ a),
        lambda u, v, du, dv: (-a @ dv, -du @ a),
    )


def starts(problem):
    manifold = from_pymanopt(problem.manifold)
    return [manifold.random_point(seed) for seed in (1, 2, 3)]


def theirs(optimizer, problem, points, **settings):
    return [run(optimizer, problem, x, **settings).point for x in points]


def evidence(problem, *outcomes):
    """Return the worst gradient norms, by one referee, having checked the optima agree."""
    referee = pymanopt_problem(*from_pymanopt(problem))
    points = [[referee.evaluate(as_tree(x)) for x in outcome] for outcome in outcomes]
    values = [[point.value for point in row] for row in points]
    np.testing.assert_allclose(*values, rtol=1e-7, atol=1e-7)
    return ", ".join(f"{max(p.gradient_norm for p in row):.0e}" for row in points)


def against_the_best(job, problem, convert, peers=tuple(PEERS)):
    points = starts(problem)
    trials = {
        name: best_time(lambda name=name: theirs(PEERS[name], problem, points))
        for name in peers
    }
    name = min(trials, key=lambda name: trials[name][0])
    peer_seconds, expected = trials[name]

    def solve(solver):
        criterion, manifold = convert()
        return [solver.minimize(criterion, manifold, x).x for x in points]

    for method, solver in SOLVERS.items():
        seconds, found = best_time(partial(solve, solver))
        note = evidence(problem, found, expected)
        yield Row(
            f"{job}, {method}", seconds, f"Pymanopt {name}", peer_seconds, 2, note
        )


def imported():
    weights = np.linspace(1, 2, 4)
    jobs = {
        "Sphere(30)": trace_problem(manifolds.Sphere(30), hermitian(30)),
        "Sphere(700)": trace_problem(manifolds.Sphere(700), hermitian(700)),
        "Stiefel(40, 4)": trace_problem(
            manifolds.Stiefel(40, 4), hermitian(40), weights
        ),
        "ComplexGrassmann(60, 3)": trace_problem(
            manifolds.ComplexGrassmann(60, 3), hermitian(60, True)
        ),
        "Product of spheres": singular_pair(80, 50),
    }
    for name, problem in jobs.items():
        yield from against_the_best(
            f"from_pymanopt: {name}", problem, lambda p=problem: from_pymanopt(p)
        )
    for size in ((40, 30, 2), (300, 200, 5)):
        problem = completion(*size)
        yield from against_the_best(
            f"from_pymanopt: FixedRankEmbedded{size}",
            problem,
            lambda p=problem: from_pymanopt(p),
            peers=["CG"],
        )


def differentiated(library, module):
    xp, c = importlib.import_module(module), hermitian(60, True)
    c = xp.from_numpy(c) if library == "torch" else c

    def cost(x):
        return -xp.real(xp.sum(xp.conj(x) * (c @ x)))

    manifold = manifolds.ComplexGrassmann(60, 3)
    backend = getattr(pymanopt.function, library.replace("torch", "pytorch"))
    problem = pymanopt.Problem(manifold, backend(manifold)(cost))
    return against_the_best(
        f"from_pymanopt or autodiff={library!r}: ComplexGrassmann(60, 3)",
        problem,
        lambda: from_pymanopt(problem),
    )


def in_their_optimiser(job, name, problem, convert, **settings):
    points = starts(problem)
    optimizer = PEERS.get(name, STEEPEST)
    seconds, found = best_time(lambda: theirs(optimizer, convert(), points, **settings))
    peer_seconds, expected = best_time(lambda: theirs(optimizer, problem, points))
    note = evidence(problem, found, expected)
    return Row(job, seconds, f"Pymanopt {name}", peer_seconds, None, note)


def exported():
    c = hermitian(100)
    problem = trace_problem(manifolds.Sphere(100), c)
    for name in PEERS:
        yield in_their_optimiser(
            "to_pymanopt(RealHypersphere(100))",
            name,
            problem,
            lambda: trace_problem(to_pymanopt(mk.RealHypersphere(100)), c),
        )

    def converted():
        return pymanopt_problem(*from_pymanopt(problem))

    rules = {"CG": mk.Wolfe(), "steepest descent": mk.BarzilaiBorwein()}
    for name, rule in rules.items():
        job, searcher = f"to_pymanopt({type(rule).__name__}())", to_pymanopt(rule)
        yield in_their_optimiser(
            f"{job}, exact slopes", name, problem, converted, line_searcher=searcher
        )
        yield in_their_optimiser(
            f"{job}, values only",
            name,
            problem,
            lambda: problem,
            line_searcher=searcher,
        )


def quotient():
    """Pymanopt alone needs the complex matrices viewed as real ones of twice the width."""
    factors = gaussian(0, (2, 8, 12), True)
    a, b = factors @ factors.mT.conj()

    def cost(y):
        x = y.view(complex)
        logs = [np.linalg.slogdet(x.conj().T @ k @ x)[1] for k in (a, b)]
        return logs[0] - 2 * logs[1]

    def gradient(y):
        x = y.view(complex)
        terms = [kx @ np.linalg.inv(x.conj().T @ kx) for kx in (a @ x, b @ x)]
        return (2 * terms[0] - 4 * terms[1]).view(float)

    problem = numpy_problem(manifolds.Sphere(8, 10), cost, gradient)
    points = starts(problem)

    def solve():
        criterion, sphere = mk.DeterminantQuotient(a, b), mk.ComplexHypersphere(8, 5)
        ours = pymanopt_problem(criterion, sphere, maximize=True)
        return theirs(CG, ours, [y.view(complex) for y in points])

    seconds, found = best_time(solve)
    peer_seconds, expected = best_time(lambda: theirs(CG, problem, points))
    note = evidence(problem, [x.view(float) for x in found], expected)
    job = "pymanopt_problem(DeterminantQuotient), 8×5"
    return Row(job, seconds, "Pymanopt CG", peer_seconds, None, note)


def rows():
    yield from imported()
    for library, module in LIBRARIES.items():
        if importlib.util.find_spec(library):
            yield from differentiated(library, module)
    yield from exported()
    yield quotient()

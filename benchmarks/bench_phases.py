"""Reflecting surfaces and hybrid precoding, against Pymanopt

Ours are the designs of `examples/reflecting_surface.py` and `hybrid_precoding.py`.
Pymanopt's conjugate gradients get the same starts and the examples' own formulas, with
one evaluation for a value and its gradient. They stop at the loosest gradient norm that
gives our mean rate, or their own final one if that is lower. For the surface they work
on phases and precoders together, from the best precoders of the first phases, which are
not timed, and with the two factors in balanced units. Notes give the mean rates in
bit/s/Hz, ours first.
"""

import numpy as np
from pymanopt import manifolds

from benchmarks.harness import Row, best_time
from benchmarks.peers import CG, numpy_problem, run
from examples import hybrid_precoding as hybrid
from examples import reflecting_surface as surface
from manifoldkit.precoding import design_precoders

TOLERANCES = 0.05 / 1.5 ** np.arange(13)


def maximized(manifold, both, x0, tolerance, precondition=None):
    """Return the greatest value of `both`, a function that gives its gradient too."""
    last = [None, None]

    def at(*x):
        if x[0] is not last[0]:
            last[:] = x[0], both(*x)
        return last[1]

    problem = numpy_problem(
        manifold, lambda *x: -at(*x)[0], lambda *x: at(*x)[1], None, precondition
    )
    return -run(CG, problem, x0, tolerance, max_iterations=2000).cost


def contest(job, ours, theirs):
    seconds, rates = best_time(ours)
    # Where Pymanopt ends at lower maxima than ours, its own are the goal.
    goal = (1 - 1e-5) * min(np.mean(rates), np.mean(theirs(TOLERANCES[-1])))
    tolerance = next(t for t in TOLERANCES if np.mean(theirs(t)) >= goal)
    peer_seconds, reached = best_time(lambda: theirs(tolerance))
    note = f"{np.mean(rates):.3f} against {np.mean(reached):.3f}"
    return Row(job, seconds, "Pymanopt CG", peer_seconds, 2, note)


def joint_design(links, precoders, tolerance):
    """Pymanopt's sphere is real and has radius 1, so the precoders are a real view."""
    _, reflected, incident = links

    def both(phases, view):
        c, v = surface.channels(phases, *links), view.view(complex)
        rate, pull = surface.sum_rate(c @ v)
        slope = surface.phase_gradient(pull, v, reflected, incident)
        return rate, (-slope, -(c.mT.conj() @ pull).view(float))

    view = np.ascontiguousarray(precoders).view(float)
    circles = manifolds.ComplexCircle(surface.ELEMENTS)
    manifold = manifolds.Product([circles, manifolds.Sphere(*view.shape)])
    x0 = [np.ones(surface.ELEMENTS, complex), view]
    return maximized(manifold, both, x0, tolerance, precondition=balance)


def balance(x, v):
    """Weigh each factor by its squared radius, without which steps are far too short."""
    return type(v)([v[0], v[1] / surface.ELEMENTS])


def surfaces(count, power_dbm):
    links = surface.draw_links(np.random.default_rng(1), count, power_dbm)
    first = surface.channels(np.ones(surface.ELEMENTS), *links)[..., None, :]
    problems = list(
        zip(
            zip(*links, strict=True),
            design_precoders(first, 1, 1).precoders,
            strict=True,
        )
    )
    return contest(
        f"reflecting surface, 4×8×100 at {power_dbm} dBm, {count} at once",
        lambda: surface.design_surface(links).value,
        lambda tolerance: [joint_design(*problem, tolerance) for problem in problems],
    )


def shifters_by_pymanopt(channel, x0, tolerance):
    def both(x):
        rate, gradient = hybrid.rate(x.reshape(x0.shape), channel)
        return rate, -gradient.ravel()

    return maximized(manifolds.ComplexCircle(x0.size), both, x0.ravel(), tolerance)


def hybrids(count, at_once):
    channels = hybrid.draw_channels(np.random.default_rng(1), count, 0)
    x0 = hybrid.eigenmode_phases(channels)
    each = list(zip(channels, x0, strict=True))
    calls = [(channels, x0)] if at_once else each
    return contest(
        f"hybrid precoding, 16×64×4, {count} {'at once' if at_once else 'one by one'}",
        lambda: [hybrid.design_shifters(*call).value for call in calls],
        lambda tolerance: [shifters_by_pymanopt(*one, tolerance) for one in each],
    )


def rows():
    yield surfaces(10, 20)
    yield surfaces(10, 40)
    yield surfaces(1, 30)
    yield hybrids(100, at_once=True)
    yield hybrids(20, at_once=False)

"""Recovery against CVXPY with SCS

Gaussian problems with a planted answer; ε is the norm of the noise. The defect of an
answer is the larger of its relative errors in the objective and in the constraint. Ours
is certified to be at most 1e-6. SCS runs at the loosest power of ten that gets it near
that, and its time includes CVXPY's compilation. For rank expanders it minimises the trace
subject to the upper triangle of the measurement, its quickest form.
"""

import cvxpy
import numpy as np
from numpy.linalg import norm

from benchmarks.harness import Row, best_time, peak_megabytes
from benchmarks.recovery_problems import completion, dense
from manifoldkit.recovery import (
    RankExpander,
    minimize_nuclear_norm,
    recover_hermitian,
    recover_psd,
)
from manifoldkit.recovery.vectors import gaussian
from tests.support.recovery import intensities

PEER = "CVXPY + SCS"


def least_trace(operators, y):
    x = cvxpy.Variable((operators.shape[2],) * 2, PSD=True)
    upper = np.triu_indices(len(y))
    fits = sum(a @ x @ a.T for a in operators)[upper] == y[upper]
    cvxpy.Problem(cvxpy.Minimize(cvxpy.trace(x)), [fits]).solve(solver="SCS", eps=1e-6)
    return x.value


def least_nuclear_norm(problem, eps):
    x = cvxpy.Variable(problem.planted.shape, complex=np.iscomplexobj(problem.y))
    # SCS is up to three times quicker when the entries of A and X are of order one.
    gain, unit = abs(problem.operator).max(), np.abs(problem.planted).mean()
    y, epsilon = problem.y / (gain * unit), problem.epsilon / (gain * unit)
    error = (problem.operator / gain) @ cvxpy.vec(x, order="C") - y
    fits = cvxpy.norm(error) <= epsilon if epsilon else error == 0
    cvxpy.Problem(cvxpy.Minimize(cvxpy.normNuc(x)), [fits]).solve(solver="SCS", eps=eps)
    return unit * x.value


def expander_row(
    n, m, d, rank, *, dtype=float, psd=True, noise=0, peer=False, target=None
):
    rng = np.random.default_rng(0)
    operators = gaussian(rng, (d, m, n), dtype) / np.sqrt(n)
    factor = gaussian(rng, (n, rank), dtype)
    x = (factor * (1 if psd else (-1) ** np.arange(rank))) @ factor.conj().T
    y, error = RankExpander(operators)(x), gaussian(rng, (m, m), dtype)
    error += error.conj().T
    y += error * noise * norm(y) / norm(error)

    def ours():
        return (recover_psd if psd else recover_hermitian)(operators, y, rank)

    seconds, result = best_time(ours)
    job = f"Rank expander n = {n}, m = {m}, d = {d}, rank {rank}"
    job += ", complex" * (dtype is complex) + ", indefinite" * (not psd)
    job += f", {noise:.0%} noise" * (noise > 0)
    note = f"{'certified' if result.certified else result.method}, "
    note += f"error {norm(result.x - x) / norm(x):.0e}"
    if n >= 1000:
        note += f", {peak_megabytes(ours)[0]:.0f} MB"
    if not peer:
        return Row(job, seconds, note=note)
    theirs, found = best_time(lambda: least_trace(operators, y))
    note += f"; SCS {norm(found - x) / norm(x):.0e}"
    return Row(job, seconds, PEER, theirs, target, note)


def nuclear_row(problem, eps):
    seconds, result = best_time(problem.solve)
    theirs, found = best_time(lambda: least_nuclear_norm(problem, eps))
    optimum = problem.solve(tol=1e-9).value
    ours, peer = (problem.defect(x, optimum) for x in (result.x, found))
    note = f"defect {ours:.0e}; SCS {peer:.0e}"
    return Row(problem.name, seconds, PEER, theirs, 10 if problem.epsilon else 30, note)


def phase_retrieval_row(n=64, count=384):
    operator, y, v = intensities(n, count, np.random.default_rng(0))
    truth, unit = np.outer(v, v.conj()), y.mean()

    def with_scs():
        x = cvxpy.Variable((n, n), hermitian=True)
        fits = cvxpy.real(operator @ cvxpy.vec(x, order="C")) == y / unit
        trace = cvxpy.Minimize(cvxpy.real(cvxpy.trace(x)))
        cvxpy.Problem(trace, [x >> 0, fits]).solve(solver="SCS", eps=1e-5)
        return unit * x.value

    seconds, result = best_time(
        lambda: minimize_nuclear_norm(operator, y, (n, n), psd=True)
    )
    theirs, found = best_time(with_scs)
    ours, peer = (norm(x - truth) / norm(truth) for x in (result.x, found))
    job = f"Phase retrieval of {n} complex entries from {count} intensities"
    return Row(job, seconds, PEER, theirs, 10, f"error {ours:.0e}; SCS {peer:.0e}")


def rows():
    yield phase_retrieval_row()
    yield expander_row(40, 20, 3, 2, peer=True)
    yield expander_row(100, 40, 4, 3, peer=True, target=1000)
    yield expander_row(100, 40, 4, 3, dtype=complex)
    yield expander_row(100, 40, 4, 3, psd=False)
    yield expander_row(2000, 300, 10, 10)
    yield expander_row(60, 30, 4, 5)
    yield expander_row(60, 30, 4, 6)
    yield expander_row(60, 30, 4, 3, noise=0.01)
    for noise in (0, 0.05):
        yield nuclear_row(dense((60, 60), 3, 1200, noise), eps=1e-5)
        yield nuclear_row(completion((100, 100), 5, 4000, noise), eps=1e-6)
        yield nuclear_row(completion((60, 90), 3, 2000, noise, complex), eps=1e-6)

import numpy as np
import pytest

import manifoldkit as mk
from manifoldkit.cli.experiment import compare, paper_problem
from tests.support.quotients import log_quotient


def test_the_papers_first_step_is_the_best_sample_along_the_plain_gradient():
    A, B = paper_problem(0)
    sphere = mk.ComplexHypersphere(8, 5, 5)
    x = sphere.random_point(np.random.default_rng([0, 1]))
    start, gradient = log_quotient(A, B, 2, x)
    u = sphere.nearest_point(sphere.project(x, gradient))
    angles = 2 * np.pi * np.arange(1, 51) / 50
    best = max(log_quotient(A, B, 2, x * np.cos(t) + u * np.sin(t))[0] for t in angles)

    _, courses = compare(A, B, p=5, beta=2, alpha=5, seed=0)

    assert courses["paper_index"][1] == pytest.approx(
        10 * np.log10(np.exp(best - start))
    )

"""The experiment of Fiori (2011), section III-B: the paper's method beside ours."""

import math

import numpy as np

import manifoldkit as mk

ROWS, STREAMS, SAMPLES = 8, 5, 50
BETA = 2.0  # the paper gives none
DECIBELS = 10 / math.log(10)  # of one unit of ln F
LABELS = {"paper_index": "the paper's method", "index": "manifoldkit"}
SHOWN_STEPS = (0, 1, 2, 3, 5, 10, 20, 50, 100)


def paper_problem(
    seed: int, rank_at_least: int = STREAMS
) -> tuple[np.ndarray, np.ndarray]:
    """Draw A and B: random eigenvectors, eigenvalues in [0, 0.8], B of random rank."""
    rng = np.random.default_rng(seed)
    real, imaginary = rng.normal(size=(2, 2, ROWS, ROWS))
    vectors = np.linalg.qr(real + 1j * imaginary).Q
    values = rng.uniform(0, 0.8, size=(2, 1, ROWS))
    values[1, :, rng.integers(min(max(rank_at_least, STREAMS), ROWS), ROWS + 1) :] = 0
    A, B = (vectors * values) @ vectors.conj().mT
    return A, B


def compare(
    A: np.ndarray, B: np.ndarray, p: int, beta: float, alpha: float, seed: int
) -> tuple[float, dict[str, np.ndarray]]:
    """Run both methods from one random start.

    Returns:
        ln F at the start, and each method's index 10 log10(F(x_k)/F(x_0)) by step.
    """
    sphere = mk.ComplexHypersphere(ROWS, p, alpha)
    x0 = sphere.random_point(np.random.default_rng([seed, 1]))
    criterion = mk.DeterminantQuotient(A, B, beta)
    # The paper's steps are the same on F and on ln F, which cannot overflow.
    search = mk.PeriodicGeodesicSearch(SAMPLES, refine=False)
    steppers: dict[str, mk.Stepper | None] = {
        "paper_index": mk.GeodesicStepper(
            direction=mk.SteepestDirection(preconditioned=False), stepsize=search
        ),
        "index": None,
    }
    courses = {}
    for name, stepper in steppers.items():
        history = mk.maximize(
            criterion, sphere, x0, stepper=stepper, history=True
        ).history
        assert history is not None
        courses[name] = DECIBELS * (history.value - history.value[0])
    return float(criterion.evaluate(x0).value), courses


def table(courses: dict[str, np.ndarray], best: float) -> str:
    """Lay out the indices at a few steps, and where each method ends."""
    longest = max(map(len, courses.values()))
    rows = [["step k", *courses]]
    rows += [
        [str(k), *(f"{c[k]:.3f}" if k < len(c) else "" for c in courses.values())]
        for k in SHOWN_STEPS
        if k < longest
    ]
    rows += [
        ["at the end", *(f"{c[-1]:.3f}" for c in courses.values())],
        ["steps", *(str(len(c) - 1) for c in courses.values())],
        [
            "dB below maximum",
            *(f"{max(0, best - c[-1]):.3f}" for c in courses.values()),
        ],
    ]
    return "\n".join(
        [
            "Index 10 log10(F(x_k)/F(x_0)) in dB, from one random start x_0:\n",
            *(
                f"  {name:<16}{one:>20}{other:>14}".rstrip()
                for name, one, other in rows
            ),
            "\nmaximize_quotient, from its own starts:",
        ]
    )

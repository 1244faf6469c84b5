"""Riemannian optimisation built from parts: complex-valued, batched and fast."""

from manifoldkit.arrays import real_inner
from manifoldkit.checks import check_criterion, check_manifold
from manifoldkit.criteria import Criterion, DeterminantQuotient, Evaluation, batched
from manifoldkit.linesearch import (
    Backtracking,
    BarzilaiBorwein,
    FixedStep,
    Line,
    PeriodicGeodesicSearch,
    StepsizeRule,
    Wolfe,
)
from manifoldkit.manifolds import (
    ComplexEuclidean,
    ComplexHypersphere,
    EmbeddedManifold,
    Euclidean,
    Manifold,
    RealHypersphere,
)
from manifoldkit.problem import Point, Problem
from manifoldkit.quotient import maximize_quotient
from manifoldkit.result import History, Result
from manifoldkit.solver import Solver, maximize, minimize
from manifoldkit.status import Status
from manifoldkit.steppers import (
    LBFGS,
    ConjugateGradient,
    Direction,
    GeodesicStepper,
    Move,
    RetractionStepper,
    SteepestDirection,
    Stepper,
)
from manifoldkit.stopping import (
    GradientTolerance,
    MaxIterations,
    MaxTime,
    Progress,
    StoppingRule,
    StopWhen,
    ValueChange,
)

__all__ = [
    "LBFGS",
    "Backtracking",
    "BarzilaiBorwein",
    "ComplexEuclidean",
    "ComplexHypersphere",
    "ConjugateGradient",
    "Criterion",
    "DeterminantQuotient",
    "Direction",
    "EmbeddedManifold",
    "Euclidean",
    "Evaluation",
    "FixedStep",
    "GeodesicStepper",
    "GradientTolerance",
    "History",
    "Line",
    "Manifold",
    "MaxIterations",
    "MaxTime",
    "Move",
    "PeriodicGeodesicSearch",
    "Point",
    "Problem",
    "Progress",
    "RealHypersphere",
    "Result",
    "RetractionStepper",
    "Solver",
    "Status",
    "SteepestDirection",
    "Stepper",
    "StepsizeRule",
    "StopWhen",
    "StoppingRule",
    "ValueChange",
    "Wolfe",
    "batched",
    "check_criterion",
    "check_manifold",
    "maximize",
    "maximize_quotient",
    "minimize",
    "real_inner",
]

"""Riemannian optimisation built from parts: complex-valued, batched and fast."""

from typing import TYPE_CHECKING

from manifoldkit._support.imports import on_first_use
from manifoldkit.arrays import real_inner
from manifoldkit.criteria import Criterion, DeterminantQuotient, Evaluation, batched
from manifoldkit.criteria.functions import from_functions
from manifoldkit.criteria.quotient.maximize import maximize_quotient
from manifoldkit.linesearch import (
    Backtracking,
    BarzilaiBorwein,
    FixedStep,
    Line,
    PeriodicGeodesicSearch,
    ScheduledStep,
    StepsizeRule,
    Wolfe,
)
from manifoldkit.manifolds import (
    ComplexCircle,
    ComplexEuclidean,
    ComplexFixedRank,
    ComplexGeneralizedStiefel,
    ComplexGrassmann,
    ComplexHypersphere,
    ComplexOblique,
    ComplexStiefel,
    DoublyStochastic,
    EmbeddedManifold,
    Euclidean,
    FixedRank,
    GeneralizedStiefel,
    Grassmann,
    HermitianPositiveDefinite,
    Manifold,
    Oblique,
    PoincareBall,
    PositiveDefinite,
    Power,
    Product,
    RealHypersphere,
    Simplex,
    SpecialOrthogonal,
    Stiefel,
    SymmetricUnitary,
    Unitary,
)
from manifoldkit.problem import Point, Problem
from manifoldkit.result import History, Result, Status
from manifoldkit.solver import (
    GradientTolerance,
    MaxIterations,
    MaxTime,
    Progress,
    Solver,
    StoppingRule,
    StopWhen,
    ValueChange,
    maximize,
    minimize,
)
from manifoldkit.steppers import (
    LBFGS,
    ConjugateGradient,
    Direction,
    GeodesicStepper,
    Move,
    RetractionStepper,
    SteepestDirection,
    Stepper,
    TrustRegionStepper,
)

if TYPE_CHECKING:
    from manifoldkit.applications.averaging import KarcherVariance, karcher_mean
    from manifoldkit.applications.components import (
        Eigenpairs,
        SampleAxes,
        extreme_eigenpairs,
        minor_components,
        principal_components,
    )
    from manifoldkit.applications.deconvolution import (
        Bussgang,
        ConstantModulus,
        Deconvolution,
        ShalviWeinstein,
        deconvolve,
        intersymbol_interference,
    )
    from manifoldkit.applications.ica import (
        NonGaussianity,
        Separation,
        independent_components,
    )
    from manifoldkit.applications.packings import (
        Coherence,
        ThomsonEnergy,
        pack_lines,
        pack_points,
    )
    from manifoldkit.applications.retrieval import (
        Projection,
        RetrievalLoss,
        learn_projection,
    )
    from manifoldkit.checks import check_criterion, check_manifold
    from manifoldkit.constraints import Equality, Inequality
    from manifoldkit.criteria import (
        ExplainedVariance,
        RayleighQuotient,
        RelativeUncertainty,
        WeightedLogDeterminants,
    )
    from manifoldkit.least_squares import LevenbergMarquardtStepper, from_residuals
    from manifoldkit.minibatches import Adam, from_samples
else:
    __getattr__ = on_first_use(
        __name__,
        "checks",
        "criteria",
        "constraints",
        "least_squares",
        "minibatches",
        "applications.averaging",
        "applications.components",
        "applications.deconvolution",
        "applications.ica",
        "applications.packings",
        "applications.retrieval",
    )

__all__ = [
    "LBFGS",
    "Adam",
    "Backtracking",
    "BarzilaiBorwein",
    "Bussgang",
    "Coherence",
    "ComplexCircle",
    "ComplexEuclidean",
    "ComplexFixedRank",
    "ComplexGeneralizedStiefel",
    "ComplexGrassmann",
    "ComplexHypersphere",
    "ComplexOblique",
    "ComplexStiefel",
    "ConjugateGradient",
    "ConstantModulus",
    "Criterion",
    "Deconvolution",
    "DeterminantQuotient",
    "Direction",
    "DoublyStochastic",
    "Eigenpairs",
    "EmbeddedManifold",
    "Equality",
    "Euclidean",
    "Evaluation",
    "ExplainedVariance",
    "FixedRank",
    "FixedStep",
    "GeneralizedStiefel",
    "GeodesicStepper",
    "GradientTolerance",
    "Grassmann",
    "HermitianPositiveDefinite",
    "History",
    "Inequality",
    "KarcherVariance",
    "LevenbergMarquardtStepper",
    "Line",
    "Manifold",
    "MaxIterations",
    "MaxTime",
    "Move",
    "NonGaussianity",
    "Oblique",
    "PeriodicGeodesicSearch",
    "PoincareBall",
    "Point",
    "PositiveDefinite",
    "Power",
    "Problem",
    "Product",
    "Progress",
    "Projection",
    "RayleighQuotient",
    "RealHypersphere",
    "RelativeUncertainty",
    "Result",
    "RetractionStepper",
    "RetrievalLoss",
    "SampleAxes",
    "ScheduledStep",
    "Separation",
    "ShalviWeinstein",
    "Simplex",
    "Solver",
    "SpecialOrthogonal",
    "Status",
    "SteepestDirection",
    "Stepper",
    "StepsizeRule",
    "Stiefel",
    "StopWhen",
    "StoppingRule",
    "SymmetricUnitary",
    "ThomsonEnergy",
    "TrustRegionStepper",
    "Unitary",
    "ValueChange",
    "WeightedLogDeterminants",
    "Wolfe",
    "batched",
    "check_criterion",
    "check_manifold",
    "deconvolve",
    "extreme_eigenpairs",
    "from_functions",
    "from_residuals",
    "from_samples",
    "independent_components",
    "intersymbol_interference",
    "karcher_mean",
    "learn_projection",
    "maximize",
    "maximize_quotient",
    "minimize",
    "minor_components",
    "pack_lines",
    "pack_points",
    "principal_components",
    "real_inner",
]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

"""What is optimised."""

from typing import TYPE_CHECKING

from manifoldkit.criteria.base import Criterion, Evaluation, batched
from manifoldkit.criteria.quotient import DeterminantQuotient
from manifoldkit.lazy import on_first_use

if TYPE_CHECKING:
    from manifoldkit.criteria.averaging import KarcherVariance
    from manifoldkit.criteria.packings import Coherence, ThomsonEnergy
    from manifoldkit.criteria.quadratic import (
        ExplainedVariance,
        RayleighQuotient,
        RelativeUncertainty,
    )
    from manifoldkit.criteria.retrieval import RetrievalLoss
    from manifoldkit.criteria.signals import (
        Bussgang,
        ConstantModulus,
        NonGaussianity,
        ShalviWeinstein,
    )
    from manifoldkit.criteria.weighted_log_determinants import WeightedLogDeterminants
else:
    __getattr__ = on_first_use(
        __name__,
        "averaging",
        "packings",
        "quadratic",
        "retrieval",
        "signals",
        "weighted_log_determinants",
    )

__all__ = [
    "Bussgang",
    "Coherence",
    "ConstantModulus",
    "Criterion",
    "DeterminantQuotient",
    "Evaluation",
    "ExplainedVariance",
    "KarcherVariance",
    "NonGaussianity",
    "RayleighQuotient",
    "RelativeUncertainty",
    "RetrievalLoss",
    "ShalviWeinstein",
    "ThomsonEnergy",
    "WeightedLogDeterminants",
    "batched",
]

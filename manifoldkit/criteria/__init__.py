"""What is optimised."""

from typing import TYPE_CHECKING

from manifoldkit._support.batching import batched
from manifoldkit._support.imports import on_first_use
from manifoldkit.criteria.criterion import Criterion, Evaluation
from manifoldkit.criteria.quotient import DeterminantQuotient

if TYPE_CHECKING:
    from manifoldkit.criteria.quadratic import (
        ExplainedVariance,
        RayleighQuotient,
        RelativeUncertainty,
    )
    from manifoldkit.criteria.weighted_log_determinants import WeightedLogDeterminants
else:
    __getattr__ = on_first_use(__name__, "quadratic", "weighted_log_determinants")

__all__ = [
    "Criterion",
    "DeterminantQuotient",
    "Evaluation",
    "ExplainedVariance",
    "RayleighQuotient",
    "RelativeUncertainty",
    "WeightedLogDeterminants",
    "batched",
]

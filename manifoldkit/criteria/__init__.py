"""What is optimised."""

from manifoldkit.criteria.averaging import KarcherVariance
from manifoldkit.criteria.base import Criterion, Evaluation, batched
from manifoldkit.criteria.packings import Coherence, ThomsonEnergy
from manifoldkit.criteria.quotient import DeterminantQuotient
from manifoldkit.criteria.retrieval import RetrievalLoss

__all__ = [
    "Coherence",
    "Criterion",
    "DeterminantQuotient",
    "Evaluation",
    "KarcherVariance",
    "RetrievalLoss",
    "ThomsonEnergy",
    "batched",
]

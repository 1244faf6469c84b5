"""Principal and minor components and subspaces: criteria of quadratic forms."""

from manifoldkit.criteria.quadratic.subspaces import (
    RayleighQuotient,
    RelativeUncertainty,
)
from manifoldkit.criteria.quadratic.variance import ExplainedVariance

__all__ = ["ExplainedVariance", "RayleighQuotient", "RelativeUncertainty"]

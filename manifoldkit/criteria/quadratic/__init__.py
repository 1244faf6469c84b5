"""Principal and minor components and subspaces: criteria of quadratic forms."""

from manifoldkit.criteria.quadratic.criteria import (
    ExplainedVariance,
    RayleighQuotient,
    RelativeUncertainty,
)

__all__ = ["ExplainedVariance", "RayleighQuotient", "RelativeUncertainty"]

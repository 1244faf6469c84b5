"""Projections that keep classes together."""

from manifoldkit.applications.retrieval.loss import RetrievalLoss
from manifoldkit.applications.retrieval.projection import Projection, learn_projection

__all__ = ["Projection", "RetrievalLoss", "learn_projection"]

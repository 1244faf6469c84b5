"""The applications as scikit-learn estimators, for pipelines and model selection."""

from manifoldkit.estimators.ica_estimator import ICA
from manifoldkit.estimators.low_rank_imputer import LowRankImputer
from manifoldkit.estimators.pca_estimator import PCA
from manifoldkit.estimators.retrieval_estimator import RetrievalProjection

__all__ = ["ICA", "PCA", "LowRankImputer", "RetrievalProjection"]

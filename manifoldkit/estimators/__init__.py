"""The applications as scikit-learn estimators, for pipelines and model selection."""

from manifoldkit.estimators.ica_estimator import ICA

__all__ = ["ICA"]

"""Estimators for scikit-learn: the same engine, behind `fit` and `predict`."""

from linkfit.extras import require

require("sklearn", "sklearn")

from linkfit.sklearn.estimators import GLMClassifier, GLMClassifierCV, GLMRegressor, GLMRegressorCV  # noqa: E402

__all__ = ["GLMClassifier", "GLMClassifierCV", "GLMRegressor", "GLMRegressorCV"]

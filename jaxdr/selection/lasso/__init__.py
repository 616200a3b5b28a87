"""The LASSO: a linear or logistic model whose L1 penalty sets coefficients to exactly zero."""

from jaxdr.selection._model import predict, predict_proba, transform
from jaxdr.selection.lasso._fit import cross_validate, fit, path
from jaxdr.selection.lasso._records import CrossValidation, Lasso, Path

__all__ = [
    "fit",
    "predict",
    "predict_proba",
    "transform",
    "path",
    "cross_validate",
    "Lasso",
    "Path",
    "CrossValidation",
]

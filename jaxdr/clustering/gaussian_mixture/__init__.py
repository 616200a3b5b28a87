"""Gaussian mixtures: soft clusters, and a density."""

from jaxdr.clustering.gaussian_mixture._fit import finish, fit, init, loss, prepare, step
from jaxdr.clustering.gaussian_mixture._records import Components, GaussianMixture, Problem
from jaxdr.clustering.gaussian_mixture._use import (
    aic,
    bic,
    log_density,
    predict,
    predict_proba,
    sample,
)

__all__ = [
    "GaussianMixture",
    "Problem",
    "Components",
    "fit",
    "predict",
    "predict_proba",
    "log_density",
    "bic",
    "aic",
    "sample",
    "prepare",
    "init",
    "step",
    "loss",
    "finish",
]

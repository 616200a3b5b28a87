"""Clusters without a given number, in nested levels from coarse to fine."""

from jaxdr.clustering.auto_clustering._fit import AutoClustering, cut, fit, predict

__all__ = ["AutoClustering", "fit", "predict", "cut"]

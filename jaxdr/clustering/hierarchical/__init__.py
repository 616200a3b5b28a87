"""Hierarchical clustering: merge the two nearest clusters, until one is left."""

from jaxdr.clustering.hierarchical._fit import Hierarchical, cut, fit, predict

__all__ = ["Hierarchical", "fit", "cut", "predict"]

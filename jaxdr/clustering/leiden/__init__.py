"""Leiden: the communities of a graph."""

from jaxdr.clustering.leiden._fit import Leiden, fit, predict

__all__ = ["Leiden", "fit", "predict"]

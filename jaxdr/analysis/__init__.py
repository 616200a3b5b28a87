"""The main job: from a table to named clusters, a map, and a score of how unusual each row is."""

from jaxdr.analysis._fit import fit, predict
from jaxdr.analysis._outcome import Estimate
from jaxdr.analysis._records import Analysis, Cluster, Prediction

__all__ = ["Analysis", "Cluster", "Estimate", "Prediction", "fit", "predict"]

"""DBSCAN: clusters as connected regions of high density, with the rest left as noise."""

from jaxdr.clustering.dbscan._fit import DBSCAN, fit, k_distances, neighbor_counts, predict

__all__ = ["DBSCAN", "fit", "predict", "neighbor_counts", "k_distances"]

"""Scores of embeddings and clusterings. Each traces, and takes memory linear in the rows."""

from jaxdr.quality._agreement import adjusted_rand_index, normalized_mutual_info
from jaxdr.quality._centers import calinski_harabasz, davies_bouldin
from jaxdr.quality._neighborhoods import continuity, neighbor_recall, trustworthiness
from jaxdr.quality._prediction import nearest_neighbor_error, target_r2
from jaxdr.quality._silhouette import silhouette

__all__ = [
    "trustworthiness",
    "continuity",
    "neighbor_recall",
    "nearest_neighbor_error",
    "target_r2",
    "silhouette",
    "davies_bouldin",
    "calinski_harabasz",
    "adjusted_rand_index",
    "normalized_mutual_info",
]

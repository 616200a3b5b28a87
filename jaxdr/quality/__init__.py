"""Scores of embeddings and clusterings. Memory is linear; all but `stability` work in jit."""

from jaxdr.quality._agreement import adjusted_rand_index, normalized_mutual_info
from jaxdr.quality._centers import calinski_harabasz, davies_bouldin
from jaxdr.quality._neighborhoods import continuity, neighbor_recall, trustworthiness
from jaxdr.quality._prediction import nearest_neighbor_error, target_r2
from jaxdr.quality._separation import Separation, separation
from jaxdr.quality._silhouette import silhouette
from jaxdr.quality._stability import Stability, stability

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
    "separation",
    "Separation",
    "stability",
    "Stability",
]

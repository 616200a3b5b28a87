"""One function a picture. Each takes `ax=`, and returns what it drew on."""

from jaxdr.plot._clustering import k_distances
from jaxdr.plot._embedding import embedding
from jaxdr.plot._selection import coefficient_path, selection_loss
from jaxdr.plot._som import component_planes, hits, u_matrix
from jaxdr.plot._topics import topics

__all__ = [
    "embedding",
    "u_matrix",
    "hits",
    "component_planes",
    "k_distances",
    "topics",
    "coefficient_path",
    "selection_loss",
]

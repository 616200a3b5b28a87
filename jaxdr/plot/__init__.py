"""One function for each plot. All except `interactive` take `ax=`, and return their axes."""

from jaxdr.plot._clustering import ellipses, k_distances
from jaxdr.plot._components import loadings, residual_variance, scree
from jaxdr.plot._dots import dots
from jaxdr.plot._embedding import comparison, embedding, features
from jaxdr.plot._interactive import interactive
from jaxdr.plot._loss import loss_curve
from jaxdr.plot._page import Page
from jaxdr.plot._selection import coefficient_path, selection_loss
from jaxdr.plot._shepard import shepard
from jaxdr.plot._som import component_planes, hits, u_matrix
from jaxdr.plot._topics import topics
from jaxdr.plot._trees import condensed_tree, dendrogram, levels

__all__ = [
    "embedding",
    "features",
    "interactive",
    "dots",
    "comparison",
    "shepard",
    "scree",
    "loadings",
    "residual_variance",
    "loss_curve",
    "u_matrix",
    "hits",
    "component_planes",
    "k_distances",
    "condensed_tree",
    "dendrogram",
    "levels",
    "ellipses",
    "topics",
    "coefficient_path",
    "selection_loss",
    "Page",
]

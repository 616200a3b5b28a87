"""A scikit-learn estimator for each method. It takes the settings of the method's `fit`."""

try:
    import cloudpickle  # noqa: F401
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError(
        "jaxdr.estimators needs scikit-learn and cloudpickle. Install the extra: jaxdr[sklearn]."
    ) from error

from jaxdr.estimators._clustering import (
    DBSCAN,
    HDBSCAN,
    AgglomerativeClustering,
    GaussianMixture,
    KMeans,
    Leiden,
    SpectralClustering,
)
from jaxdr.estimators._factors import NMF
from jaxdr.estimators._neighbors import NearestNeighbors
from jaxdr.estimators._optimised import TSNE, UMAP, Autoencoder, Sammon, SelfOrganizingMap
from jaxdr.estimators._scaling import StandardScaler
from jaxdr.estimators._selection import Lasso, LassoClassifier, SequentialFeatureSelector
from jaxdr.estimators._spectral import (
    PCA,
    ClassicalMDS,
    DiffusionMap,
    Isomap,
    KernelPCA,
    LocallyLinearEmbedding,
    SpectralEmbedding,
)
from jaxdr.estimators._text import CountVectorizer, LatentDirichletAllocation, TfidfTransformer

__all__ = [
    "StandardScaler",
    "NearestNeighbors",
    "PCA",
    "NMF",
    "ClassicalMDS",
    "Isomap",
    "KernelPCA",
    "DiffusionMap",
    "SpectralEmbedding",
    "LocallyLinearEmbedding",
    "Sammon",
    "Autoencoder",
    "SelfOrganizingMap",
    "TSNE",
    "UMAP",
    "KMeans",
    "GaussianMixture",
    "DBSCAN",
    "HDBSCAN",
    "AgglomerativeClustering",
    "Leiden",
    "SpectralClustering",
    "CountVectorizer",
    "TfidfTransformer",
    "LatentDirichletAllocation",
    "SequentialFeatureSelector",
    "Lasso",
    "LassoClassifier",
]

"""A scikit-learn estimator for each method. One with a peer's name has that peer's arguments."""

try:
    import cloudpickle  # noqa: F401
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError(
        "jaxdr.estimators needs scikit-learn and cloudpickle. Install the extra: jaxdr[sklearn]."
    ) from error

from jaxdr.estimators._clustering import (
    AgglomerativeClustering,
    AutoClustering,
    KMeans,
    Leiden,
    MiniBatchKMeans,
)
from jaxdr.estimators._counting import CountVectorizer
from jaxdr.estimators._decomposition import PCA, IncrementalPCA, TruncatedSVD
from jaxdr.estimators._density import DBSCAN, HDBSCAN
from jaxdr.estimators._factors import NMF
from jaxdr.estimators._kernel_pca import KernelPCA
from jaxdr.estimators._manifold import ClassicalMDS, DiffusionMap, Isomap, LocallyLinearEmbedding
from jaxdr.estimators._mixture import GaussianMixture
from jaxdr.estimators._neighbors import NearestNeighbors
from jaxdr.estimators._optimised import TSNE, Autoencoder, ParametricMap, Sammon, SelfOrganizingMap
from jaxdr.estimators._scaling import StandardScaler
from jaxdr.estimators._selection import Lasso, LassoClassifier, SequentialFeatureSelector
from jaxdr.estimators._spectral import SpectralClustering, SpectralEmbedding
from jaxdr.estimators._text import TfidfTransformer, TfidfVectorizer
from jaxdr.estimators._topics import LatentDirichletAllocation
from jaxdr.estimators._umap import UMAP

__all__ = [
    "StandardScaler",
    "NearestNeighbors",
    "PCA",
    "IncrementalPCA",
    "TruncatedSVD",
    "NMF",
    "ClassicalMDS",
    "Isomap",
    "KernelPCA",
    "DiffusionMap",
    "SpectralEmbedding",
    "LocallyLinearEmbedding",
    "Sammon",
    "Autoencoder",
    "ParametricMap",
    "SelfOrganizingMap",
    "TSNE",
    "UMAP",
    "KMeans",
    "MiniBatchKMeans",
    "GaussianMixture",
    "DBSCAN",
    "HDBSCAN",
    "AgglomerativeClustering",
    "Leiden",
    "AutoClustering",
    "SpectralClustering",
    "CountVectorizer",
    "TfidfTransformer",
    "TfidfVectorizer",
    "LatentDirichletAllocation",
    "SequentialFeatureSelector",
    "Lasso",
    "LassoClassifier",
]

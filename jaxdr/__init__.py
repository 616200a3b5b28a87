"""Find structure in data with pure JAX functions."""

import importlib
from types import ModuleType

from jaxdr import (
    analysis,
    compare,
    datasets,
    encode,
    explain,
    neighbors,
    quality,
    standardize,
    toolkit,
)
from jaxdr._core.checks.inputs import ArrayLike
from jaxdr._core.loop.states import State
from jaxdr._core.runtime.disk import cache_on_disk
from jaxdr._core.runtime.source import remember_source as _remember_source
from jaxdr._core.sparse import SparseRows
from jaxdr._core.values.status import FitWarning, Status, check
from jaxdr.clustering import (
    auto_clustering,
    dbscan,
    gaussian_mixture,
    hdbscan,
    hierarchical,
    kmeans,
    leiden,
    spectral_clustering,
)
from jaxdr.embedding import (
    autoencoder,
    classical_scaling,
    diffusion_map,
    isomap,
    kernel_pca,
    lle,
    nmf,
    parametric,
    pca,
    sammon,
    som,
    spectral_embedding,
    tsne,
    umap,
)
from jaxdr.selection import greedy, lasso
from jaxdr.storage import load, save
from jaxdr.tables._read import read_table
from jaxdr.text import corpus, lda, tfidf

__version__ = "0.4.0"

_remember_source()

__all__ = [
    "standardize",
    "encode",
    "neighbors",
    "pca",
    "nmf",
    "classical_scaling",
    "isomap",
    "kernel_pca",
    "diffusion_map",
    "spectral_embedding",
    "lle",
    "sammon",
    "autoencoder",
    "som",
    "tsne",
    "umap",
    "parametric",
    "kmeans",
    "gaussian_mixture",
    "dbscan",
    "hdbscan",
    "hierarchical",
    "leiden",
    "auto_clustering",
    "spectral_clustering",
    "corpus",
    "tfidf",
    "lda",
    "greedy",
    "lasso",
    "analysis",
    "quality",
    "explain",
    "datasets",
    "compare",
    "toolkit",
    "read_table",
    "save",
    "load",
    "cache_on_disk",
    "check",
    "ArrayLike",
    "State",
    "Status",
    "FitWarning",
    "SparseRows",
    "__version__",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("plot", "estimators", "single_cell"):  # each needs an extra, so loads when used
        return importlib.import_module(f"jaxdr.{name}")
    raise AttributeError(f"module 'jaxdr' has no attribute {name!r}")

"""The methods of `sweep.py`: each one's function, its estimator and its peers, on the same job."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module

import jax
from sweep_inputs import classes_of, target_of

KEY = {"key": jax.random.key(0)}


def peer(path, **own):
    """Makes a peer's estimator, and imports its package only then."""
    module, name = path.rsplit(".", 1)
    module = module if module in ("umap", "fast_hdbscan", "hdbscan") else f"sklearn.{module}"
    return lambda **shared: getattr(import_module(module), name)(**shared | own)


@dataclass(frozen=True)
class Method:
    """`settings` go to the estimator and its peers, and `arguments` to the module's `fit`."""

    module: str | None
    estimator: str
    inputs: str
    settings: dict = field(default_factory=dict)
    arguments: dict | None = None
    peers: tuple[Callable, ...] = ()
    target: Callable | None = None


TWO, SIX, NEAR = {"n_components": 2}, {"n_components": 6}, {"n_neighbors": 12}
NINE = {"n_clusters": 9}
SEEDED = partial(peer, random_state=0)

METHODS = [
    Method(
        "standardize",
        "StandardScaler",
        "small tall wide",
        peers=(peer("preprocessing.StandardScaler"),),
    ),
    Method(
        None,
        "NearestNeighbors",
        "small long wide sparse",
        {"n_neighbors": 10, "radius": 2.0},
        peers=(peer("neighbors.NearestNeighbors", n_jobs=-1),),
    ),
    Method("pca", "PCA", "small tall wide sparse", SIX, SIX, (peer("decomposition.PCA"),)),
    Method(
        None,
        "IncrementalPCA",
        "small tall wide",
        SIX,
        None,
        (peer("decomposition.IncrementalPCA"),),
    ),
    Method(
        None, "TruncatedSVD", "tall wide sparse", SIX, None, (peer("decomposition.TruncatedSVD"),)
    ),
    Method("nmf", "NMF", "small+ tall+ wide+ sparse", SIX, SIX, (peer("decomposition.NMF"),)),
    Method(
        "classical_scaling",
        "ClassicalMDS",
        "small medium wide",
        TWO,
        TWO,
        (peer("manifold.ClassicalMDS"),),
    ),
    Method("isomap", "Isomap", "small medium wide", NEAR, NEAR, (peer("manifold.Isomap"),)),
    Method(
        "kernel_pca",
        "KernelPCA",
        "small medium wide",
        TWO | {"kernel": "rbf", "gamma": 0.005},
        {"sigma": 10.0},
        (peer("decomposition.KernelPCA"),),
    ),
    Method("diffusion_map", "DiffusionMap", "small medium"),
    Method(
        "spectral_embedding",
        "SpectralEmbedding",
        "small medium wide",
        NEAR,
        NEAR,
        (peer("manifold.SpectralEmbedding"),),
    ),
    Method(
        "lle",
        "LocallyLinearEmbedding",
        "small medium wide",
        NEAR,
        NEAR,
        (peer("manifold.LocallyLinearEmbedding"),),
    ),
    Method("sammon", "Sammon", "small medium"),
    Method("autoencoder", "Autoencoder", "medium", arguments=KEY),
    Method("parametric", "ParametricMap", "medium", arguments=KEY),
    Method("som", "SelfOrganizingMap", "small long"),
    Method("tsne", "TSNE", "small medium wide", peers=(peer("manifold.TSNE", n_jobs=-1),)),
    Method("umap", "UMAP", "small long wide sparse", arguments=KEY, peers=(peer("umap.UMAP"),)),
    Method(
        "kmeans",
        "KMeans",
        "small tall wide sparse plane",
        NINE,
        NINE | KEY,
        (SEEDED("cluster.KMeans"),),
    ),
    Method(
        None,
        "MiniBatchKMeans",
        "small tall wide sparse",
        {"n_clusters": 40},
        peers=(SEEDED("cluster.MiniBatchKMeans"),),
    ),
    Method(
        "gaussian_mixture",
        "GaussianMixture",
        "small tall plane",
        SIX,
        SIX | KEY,
        (SEEDED("mixture.GaussianMixture"),),
    ),
    Method(
        "dbscan",
        "DBSCAN",
        "small long wide sparse",
        {"eps": 2.5},
        {"eps": 2.5},
        (peer("cluster.DBSCAN", n_jobs=-1),),
    ),
    Method(
        "hdbscan",
        "HDBSCAN",
        "small long plane",
        {"min_cluster_size": 15},
        {"min_cluster_size": 15},
        (peer("fast_hdbscan.HDBSCAN"),),
    ),
    Method(
        "hierarchical",
        "AgglomerativeClustering",
        "small medium wide",
        NINE,
        NINE,
        (peer("cluster.AgglomerativeClustering"),),
    ),
    Method("leiden", "Leiden", "small long", arguments=KEY),
    Method("auto_clustering", "AutoClustering", "small long", arguments=KEY),
    Method(
        "spectral_clustering",
        "SpectralClustering",
        "small medium wide",
        NINE | {"affinity": "nearest_neighbors", "n_neighbors": 15},
        NINE | KEY,
        (peer("cluster.SpectralClustering"),),
    ),
    Method(
        "corpus",
        "CountVectorizer",
        "texts",
        peers=(peer("feature_extraction.text.CountVectorizer"),),
    ),
    Method(
        None, "TfidfVectorizer", "texts", peers=(peer("feature_extraction.text.TfidfVectorizer"),)
    ),
    Method(
        "tfidf",
        "TfidfTransformer",
        "sparse",
        peers=(peer("feature_extraction.text.TfidfTransformer"),),
    ),
    Method(
        "lda",
        "LatentDirichletAllocation",
        "sparse",
        {"n_components": 12},
        {"n_topics": 12} | KEY,
        (SEEDED("decomposition.LatentDirichletAllocation"),),
    ),
    Method(
        "greedy",
        "SequentialFeatureSelector",
        "small tall",
        {"estimator": peer("linear_model.LinearRegression")(), "n_features_to_select": 3},
        {"n_features": 3, "cv": 5},
        (peer("feature_selection.SequentialFeatureSelector"),),
        target_of,
    ),
    Method(
        "lasso",
        "Lasso",
        "small tall wide sparse",
        {"alpha": 0.05},
        {"alpha": 0.05},
        (peer("linear_model.Lasso"), peer("linear_model.Lasso", precompute=True)),
        target_of,
    ),
    Method(None, "LassoClassifier", "small tall wide", {"alpha": 0.01}, target=classes_of),
]

"""A fit of every method, on data that needs no file.

Rows are noisy points of a bent 6-dimensional sheet in 20 columns. Those of DBSCAN, HDBSCAN and
Leiden are uniform in a square that grows with them, and the documents have about 60 of 2,000 words.
"""

import jax
import numpy as np
import scipy.sparse

import jaxdr

KEY = jax.random.key(0)


def sheet(n, rng):
    bent = np.sin(rng.random((n, 6)) @ np.random.default_rng(1).normal(size=(6, 20)))
    return (np.float32(bent + 0.02 * rng.normal(size=bent.shape)),)


def square(n, rng):
    return (np.float32(rng.random((n, 2)) * n**0.5),)


def islands(n, rng):
    """Of unequal sizes, so that their order is clear."""
    return (
        np.float32(rng.normal(size=(n, 8)) + 20 * np.eye(8)[rng.choice(3, n, p=[0.5, 0.3, 0.2])]),
    )


def documents(n, rng):
    words = (rng.integers(10, size=(n, 1)) * 200 + rng.geometric(0.01, (n, 60))) % 2000
    rows = np.repeat(np.arange(n), 60)
    return (scipy.sparse.csr_array((np.ones(60 * n, np.float32), (rows, words.ravel()))),)


def regression(n, rng):
    x = rng.standard_normal((n, 100), np.float32)
    return x, np.float32(x[:, :10].sum(axis=1) + rng.normal(size=n))


# The data, the usual number of rows, and the settings. Steps are fixed where they would vary.
JOBS = {
    "standardize": (sheet, 200_000, {}),
    "pca": (sheet, 200_000, {}),
    "neighbors": (sheet, 20_000, {"n_neighbors": 15}),
    "classical_scaling": (sheet, 1000, {"metric": "manhattan"}),
    "isomap": (sheet, 5000, {"n_landmarks": 100}),
    "kernel_pca": (sheet, 1000, {}),
    "diffusion_map": (sheet, 5000, {"n_neighbors": 15}),
    "spectral_embedding": (sheet, 5000, {}),
    "lle": (sheet, 1000, {}),
    "sammon": (sheet, 1000, {"max_iter": 20, "tol": 0.0}),
    "autoencoder": (sheet, 5000, {"key": KEY, "max_iter": 500}),
    "parametric": (sheet, 5000, {"key": KEY, "max_iter": 500}),
    "som": (sheet, 10_000, {"grid": (10, 10)}),
    "tsne": (sheet, 5000, {}),
    "umap": (sheet, 5000, {"key": KEY}),
    "kmeans": (sheet, 100_000, {"n_clusters": 50, "key": KEY, "max_iter": 20, "tol": 0.0}),
    "dbscan": (square, 100_000, {"eps": 1.5}),
    "hdbscan": (square, 50_000, {}),
    "hierarchical": (sheet, 3000, {}),
    "leiden": (square, 20_000, {"key": KEY}),
    "auto_clustering": (islands, 20_000, {"key": KEY}),
    "spectral_clustering": (sheet, 5000, {"n_clusters": 5, "key": KEY}),
    "gaussian_mixture": (
        sheet,
        20_000,
        {"n_components": 5, "key": KEY, "max_iter": 20, "tol": 0.0},
    ),
    "nmf": (documents, 5000, {"n_components": 10, "max_iter": 20, "tol": 0.0}),
    "tfidf": (documents, 20_000, {}),
    "lda": (documents, 5000, {"n_topics": 10, "key": KEY, "max_iter": 20, "tol": 0.0}),
    "greedy": (regression, 20_000, {"n_features": 10}),
    "lasso": (regression, 20_000, {"alpha": 0.05}),
}


def fit_of(name):
    return jaxdr.neighbors.search if name == "neighbors" else getattr(jaxdr, name).fit

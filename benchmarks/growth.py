"""Each method at its usual size and at ten times that, and how soon a request too large is refused.

python benchmarks/growth.py [METHOD ...]

Rows are noisy points of a bent 6-dimensional sheet in 20 columns. Those of DBSCAN, HDBSCAN and
Leiden are uniform in a square that grows with them, and the documents have about 60 of 2,000 words.
Each size has its own process.
"""

import argparse
import multiprocessing
import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import jax
import numpy as np
import scipy.sparse
from harness import measure

import jaxdr

KEY = jax.random.key(0)
MEMORY_CAP = 3 * 2**30


def sheet(n, rng):
    bent = np.sin(rng.random((n, 6)) @ np.random.default_rng(1).normal(size=(6, 20)))
    return (np.float32(bent + 0.02 * rng.normal(size=bent.shape)),)


def square(n, rng):
    return (np.float32(rng.random((n, 2)) * n**0.5),)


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
    "som": (sheet, 10_000, {"grid": (10, 10)}),
    "tsne": (sheet, 5000, {}),
    "umap": (sheet, 5000, {"key": KEY}),
    "kmeans": (sheet, 100_000, {"n_clusters": 50, "key": KEY, "max_iter": 20, "tol": 0.0}),
    "dbscan": (square, 100_000, {"eps": 1.5}),
    "hdbscan": (square, 50_000, {}),
    "hierarchical": (sheet, 3000, {}),
    "leiden": (square, 20_000, {"key": KEY}),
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

TOO_LARGE = {
    "classical_scaling": {"metric": "manhattan"},
    "isomap": {},
    "kernel_pca": {},
    "diffusion_map": {},
    "sammon": {},
    "hierarchical": {"linkage": "average"},
    "neighbors": {"n_neighbors": 10**4},
    "tsne": {"perplexity": 5000},
    "lle": {"n_neighbors": 10**4},
    "som": {"grid": (10**4, 10**4)},
    "autoencoder": {"key": KEY, "hidden": (10**5, 10**5)},
    "kmeans": {"n_clusters": 50, "key": KEY, "n_init": 10**4},
}


def fit_of(name):
    return jaxdr.neighbors.search if name == "neighbors" else getattr(jaxdr, name).fit


def warm_fit(name, factor):
    make, n, settings = JOBS[name]
    data = make(n * factor, np.random.default_rng(0))
    fit = fit_of(name)
    warnings.simplefilter("ignore", jaxdr.FitWarning)
    calls = [measure(lambda: fit(*data, **settings))[1:] for _ in range(4 if factor == 1 else 3)]
    return min(calls[1:])


def refusal(name):
    (x,) = sheet(10**6, np.random.default_rng(0))
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    started = time.perf_counter()
    try:
        fit_of(name)(x, **TOO_LARGE[name])
    except (ValueError, MemoryError) as error:
        return f"{time.perf_counter() - started:.2f} s: {error}"
    return "not refused"


def alone(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(JOBS))
    methods = parser.parse_args().methods
    print("\n## Growth\n\n| | rows | warm, s | at 10x, s | ratio | peak GB | at 10x |")
    print("|---|---|---|---|---|---|---|")
    for name in methods:
        (short, small), (long, large) = (alone(warm_fit, name, factor) for factor in (1, 10))
        times = f"{short:.2g} | {long:.2g} | {long / short:.1f}"
        print(f"| {name} | {JOBS[name][1]:,} | {times} | {small:.2f} | {large:.2f} |", flush=True)
    print("\n## 1,000,000 rows under a cap of 3 GiB\n")
    for name in filter(TOO_LARGE.__contains__, methods):
        print(f"- {name}, {alone(refusal, name)}", flush=True)

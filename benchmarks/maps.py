"""UMAP beside umap-learn, and the spectral embedding beside scikit-learn, on Fashion-MNIST.

python benchmarks/maps.py [graph] [whole] [transform] [script] [default] [spectral]

umap-learn counts a row among its own neighbours, so its 16 are jaxdr's 15. Its first run ever
compiles for minutes, which it then keeps on disk.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings

import jax
import numpy as np
import scipy.linalg
import scipy.sparse
import umap as umap_learn
from harness import fashion_mnist, race
from scipy.spatial import KDTree
from sklearn import manifold

from jaxdr import neighbors, pca, quality, spectral_embedding, umap

KEY = jax.random.key(0)
NEVER = np.inf  # umap-learn's first call may compile, so it cannot stand for a warm one
SCRIPTS = {
    "jaxdr": "import jax, jaxdr; jaxdr.cache_on_disk({!r}); "
    "jaxdr.umap.fit(x, key=jax.random.key(0))",
    "umap-learn": "import umap; umap.UMAP(16, compatibility_layout=False).fit(x)",
}


def peer(**settings):
    return umap_learn.UMAP(16, **{"compatibility_layout": False} | settings)


def scorer(x, classes):
    def score(_, y):
        y = np.asarray(y)
        error = np.mean(classes[KDTree(y).query(y, 2)[1][:, 1]] != classes)
        trust = quality.trustworthiness(x, y, max_rows=5000)
        return {"1-NN error": error, "trustworthiness": float(trust)}

    return score


def graph(x, classes):
    found = neighbors.search(x, 15)
    own = np.arange(len(x), dtype=np.int32), np.zeros(len(x), np.float32)
    lists = np.c_[own[0], found.indices], np.c_[own[1], found.distances]
    contenders = {
        "jaxdr": lambda: umap.fit(x, key=KEY, graph=found).embedding,
        "umap-learn": lambda: peer(precomputed_knn=lists).fit_transform(x),
    }
    race("UMAP from a given graph", contenders, scorer(x, classes), long=NEVER)


def whole(x, classes):
    contenders = {
        "jaxdr": lambda: umap.fit(x, key=KEY).embedding,
        "umap-learn": lambda: peer().fit_transform(x),
    }
    race("UMAP, the whole fit", contenders, scorer(x, classes), long=NEVER)


def default(x, classes):
    peer(compatibility_layout=None).fit(x[:5000])  # so that it has compiled
    started, y = time.perf_counter(), peer(compatibility_layout=None).fit_transform(x)
    print(
        f"\numap-learn's default: {time.perf_counter() - started:.3g} s", scorer(x, classes)("", y)
    )


def transform(x, classes):
    old, new = x[:60_000], x[60_000:]
    ours, theirs = umap.fit(old, key=KEY), peer().fit(old)
    maps = {"jaxdr": np.asarray(ours.embedding), "umap-learn": theirs.embedding_}

    def score(name, y):
        nearest = KDTree(maps[name]).query(np.asarray(y))[1]
        return {"among their class": np.mean(classes[nearest] == classes[60_000:])}

    contenders = {
        "jaxdr": lambda: umap.transform(ours, new),
        "umap-learn": lambda: theirs.transform(new),
    }
    race("UMAP's transform of 10,000 rows", contenders, score, long=NEVER)


def script(x, classes):
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/x.npy", x)
        for name, code in SCRIPTS.items():
            code = f"import numpy; x = numpy.load({folder + '/x.npy'!r}); {code.format(folder)}"
            for run in ("first", "second"):
                started = time.perf_counter()
                subprocess.run([sys.executable, "-W", "ignore", "-c", code], check=True)
                print(
                    f"{name}, a script's {run} run: {time.perf_counter() - started:.3g} s",
                    flush=True,
                )


def spectral(x, classes):
    found = neighbors.search(x, 15).to_scipy()
    squares = found.data.reshape(-1, 15).astype(float) ** 2
    found.data = np.exp(-squares / squares.mean(axis=1, keepdims=True)).ravel()
    weights = scipy.sparse.csr_matrix((found + found.T) / 2)
    expected = manifold.spectral_embedding(
        weights, n_components=2, eigen_solver="lobpcg", eigen_tol=1e-6, random_state=0
    )

    def score(_, y):
        return {
            "degrees from the converged axes": np.degrees(
                scipy.linalg.subspace_angles(np.float64(y), expected).max()
            )
        }

    def peers(rows, **settings):
        return {
            f"scikit-learn, {solver}": lambda solver=solver: manifold.SpectralEmbedding(
                eigen_solver=solver, random_state=0, n_jobs=-1, **settings
            ).fit_transform(rows)
            for solver in ("lobpcg", "amg")
        }

    ours = {"jaxdr": lambda: spectral_embedding.fit(None, affinities=weights).embedding}
    race(
        "Spectral embedding of given weights",
        ours | peers(weights, affinity="precomputed"),
        score,
        1,
    )
    ours = {"jaxdr": lambda: spectral_embedding.fit(x).embedding}
    race("Spectral embedding, the whole fit", ours | peers(x, n_neighbors=16), score, 1, long=NEVER)


if __name__ == "__main__":
    parts = {each.__name__: each for each in (graph, whole, transform, script, default, spectral)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    chosen, (images, classes) = parser.parse_args().parts, fashion_mnist()
    warnings.filterwarnings("ignore", module="umap")
    warnings.filterwarnings("ignore", "compatibility_layout")
    rows = np.array(pca.fit(images, 50).embedding)
    for name in chosen:
        parts[name](rows, classes)

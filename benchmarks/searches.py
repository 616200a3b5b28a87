"""Exact neighbours of booleans, of points in a few columns, and of one query at a time.

python benchmarks/searches.py [bits] [points] [one]
"""

import numpy as np
from harness import fashion_mnist, race, run_jobs
from late_faiss import faiss
from scipy.spatial import cKDTree
from sklearn import decomposition
from sklearn.neighbors import NearestNeighbors
from sweep_inputs import groups

from jaxdr import estimators, neighbors


def mean_distance(_, distances):
    return {"mean distance": np.mean(distances, dtype=float)}


def bits(arguments):
    x = fashion_mnist(arguments.images)[0][:15_000] > 0.3

    def with_faiss():
        index = faiss.IndexBinaryFlat(x.shape[1])
        index.add(rows := np.packbits(x, axis=1))
        return index.search(rows, 16)[0][:, 1:] / x.shape[1]

    contenders = {
        "jaxdr": lambda: neighbors.search(x, 15, metric="hamming").distances,
        "jaxdr, Jaccard": lambda: neighbors.search(x, 15, metric="jaccard").distances,
        "faiss": with_faiss,
    }
    race("15 Hamming neighbours, 15,000 x 784", contenders, mean_distance)


def points(_):
    for x in groups(500_000, 2), groups(500_000, 3):
        contenders = {
            "jaxdr": lambda x=x: neighbors.search(x, 15).distances,
            "cKDTree": lambda x=x: cKDTree(x).query(x, 16, workers=-1)[0][:, 1:],
        }
        race(f"15 neighbours, {x.shape}", contenders, mean_distance)


def one(arguments):
    x = decomposition.PCA(50).fit_transform(fashion_mnist(arguments.images)[0])

    def asking(kind):
        fitted = kind(n_neighbors=15).fit(x)
        return lambda: [fitted.kneighbors(row[None] + 0.1)[0] for row in x[:200]]

    contenders = {
        "jaxdr": asking(estimators.NearestNeighbors),
        "scikit-learn": asking(NearestNeighbors),
    }
    race("200 queries one at a time, among 70,000 x 50", contenders, mean_distance)


if __name__ == "__main__":
    run_jobs({"bits": bits, "points": points, "one": one}, __doc__)

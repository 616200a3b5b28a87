"""A thousand small data sets of unequal size: one `vmap` with masks, beside a scikit-learn loop.

python benchmarks/many_sets.py [--sets 1000]
"""

import argparse

import harness
import jax
import numpy as np
from sklearn import cluster, decomposition
from sklearn.metrics import adjusted_rand_score

from jaxdr import dbscan, kmeans, pca

FEWEST_ROWS, MOST_ROWS, N_COLUMNS, N_CLUSTERS, EPS = 50, 200, 10, 4, 1.5


def data_sets(n_sets):
    """Blobs, as one array in which NaN fills the shorter sets, with their masks and classes."""
    rng = np.random.default_rng(0)
    classes = rng.integers(N_CLUSTERS, size=(n_sets, MOST_ROWS))
    centers = 3 * rng.normal(size=(n_sets, N_CLUSTERS, N_COLUMNS))
    x = np.take_along_axis(centers, classes[..., None], axis=1)
    x += rng.normal(size=x.shape)
    where = np.arange(MOST_ROWS) < rng.integers(FEWEST_ROWS, MOST_ROWS + 1, (n_sets, 1))
    return np.float32(np.where(where[..., None], x, np.nan)), where, classes


@jax.jit
@jax.vmap
def in_one_batch(x, where, key):
    scores = pca.fit(x, 2, where=where).embedding
    groups = kmeans.fit(scores, N_CLUSTERS, key=key, where=where)
    return groups.labels, dbscan.fit(scores, EPS, where=where).labels


def in_a_loop(sets):
    groups, dense = [], []
    for x in sets:
        scores = decomposition.PCA(2).fit_transform(x)
        groups.append(cluster.KMeans(N_CLUSTERS, n_init=1, random_state=0).fit_predict(scores))
        dense.append(cluster.DBSCAN(EPS).fit_predict(scores))
    return groups, dense


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sets", type=int, default=1000)
    x, where, classes = data_sets(n_sets := parser.parse_args().sets)
    sizes, keys = where.sum(axis=1), jax.random.split(jax.random.key(0), n_sets)
    sets = [rows[:n] for rows, n in zip(x, sizes, strict=True)]

    def mean_agreement(labels):
        triples = zip(classes, labels, sizes, strict=True)
        return np.mean([adjusted_rand_score(true[:n], found[:n]) for true, found, n in triples])

    harness.race(
        f"PCA, k-means and DBSCAN on {n_sets:,} sets of {FEWEST_ROWS} to {MOST_ROWS} rows",
        {
            "jaxdr, one vmap": lambda: jax.device_get(in_one_batch(x, where, keys)),
            "scikit-learn, a loop": lambda: in_a_loop(sets),
        },
        lambda _, labels: {
            "k-means ARI": mean_agreement(labels[0]),
            "DBSCAN ARI": mean_agreement(labels[1]),
        },
    )


if __name__ == "__main__":
    main()

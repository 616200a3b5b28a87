"""A script on an everyday table, as a new user runs it: a new process, and default settings.

python benchmarks/tables.py [--against CHECKOUT] [--no-peers]

The script standardises a table, and runs PCA, k-means, UMAP and HDBSCAN. Each side first fills its
own cache on tables of other shapes, jaxdr on a dozen and the peers on two, and is then timed on a
dozen new ones. A time is that of the whole process, with its imports.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

OURS = """
import jax
from jaxdr import hdbscan, kmeans, pca, standardize, umap
key = jax.random.key(0)
reduced = pca.fit(standardize.fit(x).data, min(x.shape[1], 20)).embedding
groups = kmeans.fit(reduced, k, key=key).labels
picture = umap.fit(reduced, key=key).embedding
dense = hdbscan.fit(reduced, 15).labels
"""
PEERS = """
from sklearn import cluster, decomposition, preprocessing
import umap
scaled = preprocessing.StandardScaler().fit_transform(x)
reduced = decomposition.PCA(min(x.shape[1], 20)).fit_transform(scaled)
groups = cluster.KMeans(k).fit_predict(reduced)
picture = umap.UMAP(compatibility_layout=False).fit_transform(reduced)
dense = cluster.HDBSCAN(15, copy=False).fit_predict(reduced)
"""
SCRIPT = """
import sys, numpy as np
x, k = np.load(sys.argv[1]), int(sys.argv[2])
{}
np.savez(sys.argv[3], groups=groups, picture=picture, dense=dense)
"""


def dozen(seed):
    """One table from each twelfth of 150 to 15,000 rows, with 5 to 200 columns, on log scales."""
    rng = np.random.default_rng(seed)
    rows, columns = ((np.arange(12) + rng.random(12)) / 12 for _ in range(2))
    for n, width in zip(150 * 100**rows, rng.permutation(5 * 40**columns), strict=True):
        n, width, k = int(n), int(width), rng.integers(3, 13)
        classes = rng.integers(k, size=n)
        x = rng.normal(size=(k, width))[classes] * 6 / width**0.5 + rng.normal(size=(n, width))
        yield x * rng.lognormal(size=width), classes


def run(code, x, classes, folder, checkout=None):
    """The seconds, the adjusted Rand index of k-means, and the map's 1-NN error."""
    np.save(folder / "x.npy", x)
    arguments = folder / "x.npy", str(classes.max() + 1), folder / "results.npz"
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", SCRIPT.format(code), *arguments],
        check=True,
        cwd=checkout,
        env=os.environ | {"JAXDR_CACHE_DIR": str(folder / "cache")},
    )
    seconds, results = time.perf_counter() - started, np.load(folder / "results.npz")
    nearest = NearestNeighbors(n_neighbors=1).fit(results["picture"]).kneighbors()[1][:, 0]
    error = np.mean(classes[nearest] != classes)
    return seconds, adjusted_rand_score(classes, results["groups"]), error


def main(sides):
    with tempfile.TemporaryDirectory() as folder:
        earlier = [run(OURS, *table, Path(folder))[0] for table in dozen(0)]
        print("\n## A dozen tables\n\nThe earlier ones:", *(f"{each:.1f}" for each in earlier))
        if "peers" in sides:  # Numba's code serves all shapes, but small tables take another path
            for table in list(dozen(0))[::11]:
                run(PEERS, *table, Path(folder))
        print("\n| | " + " | ".join(f"{side}, s | ARI | 1-NN error" for side in sides) + " |")
        print("|---" * (1 + 3 * len(sides)) + "|")
        rows = []
        for x, classes in dozen(1):
            rows.append([run(code, x, classes, Path(folder), at) for code, at in sides.values()])
            cells = " | ".join(f"{each:.3g}" for each in np.ravel(rows[-1]))
            print(f"| {len(x):,} x {x.shape[1]} | {cells} |", flush=True)
    means = np.mean(rows, axis=0) * [12, 1, 1]
    print("| total, and means | " + " | ".join(f"{each:.3g}" for each in means.ravel()) + " |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", metavar="CHECKOUT")
    parser.add_argument("--no-peers", action="store_true")
    arguments, sides = parser.parse_args(), {"jaxdr": (OURS, None)}
    if not arguments.no_peers:
        sides["peers"] = PEERS, None
    if arguments.against:
        sides["other checkout"] = OURS, arguments.against
    main(sides)

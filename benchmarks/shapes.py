"""Every clustering on 18 sets of known shapes: a table of adjusted Rand indices, and a picture.

python benchmarks/shapes.py --data FOLDER [--picture docs/images/shapes.png]

FOLDER holds clustering_shapes.npz: `<name>_X` and `<name>_y`, in which 0 is noise, from the
benchmarks of Gagolewski 2022 (by Ultsch; Fränti and Sieranoja; Karypis et al.). Methods that take
the number of clusters get the true one. Only the rows that are not noise are scored.
"""

import argparse
import functools
import sys
from pathlib import Path

import jax
import numpy as np
from matplotlib import pyplot

from jaxdr import (
    compare,
    gaussian_mixture,
    hdbscan,
    hierarchical,
    kmeans,
    plot,
    quality,
)

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from gallery import save

METHODS = {
    "k-means": functools.partial(kmeans.fit, n_init=3),
    "mixture": functools.partial(gaussian_mixture.fit, n_init=3),
    "Ward": "hierarchical",
    "single linkage": functools.partial(hierarchical.fit, linkage="single"),
    "spectral": "spectral_clustering",
    "Leiden": "leiden",
    "DBSCAN": "dbscan",
    "HDBSCAN": functools.partial(hdbscan.fit, min_cluster_size=15),
}
DRAWN = "lsun", "jain", "compound", "unbalance", "s4", "chameleon_t4_8k"


def main(folder, picture):
    sets, scores = np.load(folder / "clustering_shapes.npz"), []
    figure, panels = pyplot.subplots(
        len(DRAWN), len(METHODS), figsize=(14, 10), layout="constrained"
    )
    print("| | rows | " + " | ".join(METHODS) + " |\n" + "|---" * (2 + len(METHODS)) + "|")
    for name in [name[:-2] for name in sets if name.endswith("_X")]:
        x, y = sets[f"{name}_X"], sets[f"{name}_y"]
        # With 100 clusters in 100,000 flat rows, the eigensolver takes many minutes.
        methods = {
            key: each for key, each in METHODS.items() if key != "spectral" or len(x) < 10**5
        }
        report = compare.clusterings(
            x, methods, key=jax.random.key(0), n_clusters=y.max(), max_rows=64
        )
        found = {key: np.asarray(result.labels) for key, result in report.items()}
        own = {
            key: quality.adjusted_rand_index(y[y > 0], each[y > 0]) for key, each in found.items()
        }
        scores.append([own.get(key, np.nan) for key in METHODS])
        print(
            f"| {name} | {len(x):,} | " + " | ".join(f"{s:.2f}" for s in scores[-1]) + " |",
            flush=True,
        )
        if name in DRAWN:
            row = panels[DRAWN.index(name)]
            for ax, title, labels, score in zip(
                row, METHODS, found.values(), scores[-1], strict=True
            ):
                plot.embedding(x, labels, legend=False, title=f"{title}, {score:.2f}", ax=ax)
                ax.set(xticks=[], yticks=[])
            row[0].set_ylabel(name)
    print("| mean | | " + " | ".join(f"{s:.2f}" for s in np.nanmean(scores, axis=0)) + " |")
    if picture:
        save(figure, picture)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path())
    parser.add_argument("--picture", type=Path)
    arguments = parser.parse_args()
    main(arguments.data, arguments.picture)

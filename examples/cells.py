"""Map and cluster single cells: PCA, one neighbour graph, and UMAP and Leiden from that graph.

    python examples/cells.py pbmc68k_reduced.npz

The file holds `X`, scaled expression of cells by genes. It may hold `genes`, and the known cell
types as `y` and `label_names`. pbmc68k_reduced is scanpy's sample of 700 blood cells from 10x
Genomics (Zheng et al. 2017).

From an AnnData: np.savez("cells.npz", X=adata.X, genes=list(adata.var_names)).
"""

import argparse
import zipfile
from pathlib import Path

import jax
import numpy as np
from matplotlib import pyplot

from jaxdr import leiden, neighbors, pca, plot, quality, umap


def analyse(x, resolution, key):
    reduced = pca.fit(x, min(50, min(x.shape) - 1)).embedding
    graph = neighbors.search(reduced, 14)  # scanpy's 15 counts the cell itself
    return umap.fit(reduced, graph=graph, key=key), leiden.fit(
        reduced, resolution, graph=graph, key=key
    )


def report(data, options):
    x = data["X"]
    picture, groups = analyse(x, options.resolution, jax.random.key(options.seed))
    labels, types = groups.labels, data.get("y")
    if types is not None and "label_names" in data:
        types = data["label_names"][types]
    genes = data.get("genes", np.arange(x.shape[1]).astype(str))
    print(f"{len(x)} cells in {groups.n_clusters} clusters, modularity {groups.modularity:.3f}")
    if types is not None:
        print(f"adjusted Rand index {quality.adjusted_rand_index(types, labels):.3f}")
    for cluster, size in enumerate(np.bincount(labels)):
        raised = np.argsort(x.mean(axis=0) - x[labels == cluster].mean(axis=0))[:5]
        print(f"{cluster:3} {size:6} cells, high in {' '.join(genes[raised])}")

    n_panels = 1 + (types is not None)
    figure, (panels,) = pyplot.subplots(
        1, n_panels, figsize=(6.2 * n_panels, 4.8), squeeze=False, layout="constrained"
    )
    plot.embedding(picture, labels, legend="on data", title="Leiden", ax=panels[0])
    if types is not None:
        plot.embedding(picture, types, title="Cell type", ax=panels[1])
    figure.savefig(options.output, dpi=110)


def main(argv=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("path", type=Path, help="an .npz file")
    parser.add_argument("--resolution", type=float, default=1.0)
    parser.add_argument("--output", type=Path, default="cells.png")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(argv)
    try:
        with options.path.open("rb") as file:
            data = dict(np.lib.npyio.NpzFile(file))
        if "X" not in data:
            raise ValueError(f"It has no array X, only {list(data)}.")
        report(data, options)
    except (OSError, ValueError, TypeError, zipfile.BadZipFile) as error:
        parser.exit(1, f"{options.path}: {error}\n")


if __name__ == "__main__":
    main()

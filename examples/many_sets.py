"""Find the clusters of many small data sets of unequal size, as one compiled `vmap`.

The sets share one array, in which NaN fills the shorter ones. A mask tells each fit which rows are
real, so its result is that of the set alone.
"""

import argparse

import jax
import numpy as np
from matplotlib import pyplot

import jaxdr
from jaxdr import dbscan, pca

FEWEST_ROWS, MOST_ROWS, N_COLUMNS = 50, 200, 8


def data_sets(n_sets, rng):
    """Each has two to five clusters around a circle, in a plane of its own."""
    n_clusters = rng.integers(2, 6, n_sets)
    angles = 2 * np.pi * np.arange(MOST_ROWS) / n_clusters[:, None]
    planes = np.linalg.qr(rng.normal(size=(n_sets, N_COLUMNS, 2)))[0]
    x = 8 * np.stack([np.cos(angles), np.sin(angles)], axis=-1) @ planes.swapaxes(1, 2)
    x += rng.normal(size=x.shape)
    where = np.arange(MOST_ROWS) < rng.integers(FEWEST_ROWS, MOST_ROWS + 1, (n_sets, 1))
    return np.float32(np.where(where[..., None], x, np.nan)), where, n_clusters


@jax.jit
@jax.vmap
def analyse(x, where):
    reduced = pca.fit(x, 2, where=where)
    return reduced, dbscan.fit(reduced.embedding, eps=1.5, where=where)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sets", type=int, default=1000)
    parser.add_argument("--output", default="many_sets.png")
    arguments = parser.parse_args(argv)
    x, where, n_clusters = data_sets(arguments.sets, np.random.default_rng(0))

    reduced, groups = map(jaxdr.check, jax.device_get(analyse(x, where)))
    print(f"share of sets with the right count {np.mean(groups.n_clusters == n_clusters):.3f}")

    figure, panels = pyplot.subplots(2, 5, figsize=(11, 4.8), layout="constrained")
    for index, (ax, is_real) in enumerate(zip(panels.flat, where, strict=False)):
        colors = [f"C{each}" if each >= 0 else "0.7" for each in groups.labels[index, is_real]]
        ax.scatter(*reduced.embedding[index, is_real].T, c=colors, s=8)
        title = f"{is_real.sum()} rows, {groups.n_clusters[index]} clusters"
        ax.set(title=title, xticks=[], yticks=[], xlim=(-13, 13), ylim=(-13, 13), aspect=1)
    figure.savefig(arguments.output, dpi=100)


if __name__ == "__main__":
    main()

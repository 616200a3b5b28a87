"""Draw the pictures of docs/basics/plot.md.

python examples/gallery.py docs/images
"""

import argparse
from pathlib import Path

import jax
import numpy as np
import optax
from matplotlib import pyplot
from PIL import Image
from sklearn.datasets import load_digits

from jaxdr import (
    compare,
    datasets,
    dbscan,
    gaussian_mixture,
    hdbscan,
    hierarchical,
    isomap,
    pca,
    plot,
    sammon,
    som,
    umap,
)


def side_by_side(count):
    return pyplot.subplots(1, count, figsize=(12, 3.8), layout="constrained")


def comparison():
    x, digits = load_digits(return_X_y=True)
    methods = ["pca", "isomap", "lle", "autoencoder", "tsne", "umap"]
    report = compare.embeddings(x, methods, key=jax.random.key(0), labels=digits)
    return plot.comparison(report)[0].figure


def embedding():
    figure = pyplot.figure(figsize=(11, 4.4), layout="constrained")
    roll = datasets.swiss_roll(1500, key=jax.random.key(0))
    ax = figure.add_subplot(1, 2, 1, projection="3d", elev=12, azim=-78)
    plot.embedding(roll.x, values=roll.coordinates[:, 0], title="Values, in 3-D", ax=ax)
    rows = datasets.blobs(70_000, key=jax.random.key(1), n_clusters=14, noise=0.6).x
    clusters = dbscan.fit(rows, 0.15, min_samples=50)
    plot.embedding(rows, clusters.labels, title="DBSCAN, 70,000 rows", ax=figure.add_subplot(122))
    return figure


def features():
    digits = load_digits(as_frame=True)
    model = umap.fit(digits.data, key=jax.random.key(0))
    figure, (first, *others) = side_by_side(3)
    plot.embedding(model, digits.target, legend="on data", title="digit", ax=first)
    plot.features(model, digits.data, ["pixel_4_4", "pixel_7_5"], cmap="magma_r", ax=others)
    return figure


def components():
    digits = load_digits()
    model = pca.fit(digits.data, 20)
    figure, (left, middle, right) = side_by_side(3)
    plot.scree(model, ax=left).set_title("scree: PCA of the digits")
    plot.loadings(model, digits.feature_names, n_columns=12, ax=middle).set_title("loadings")
    roll = datasets.swiss_roll(4000, key=jax.random.key(0))
    plot.residual_variance(isomap.fit(roll.x, 6), ax=right)
    right.set_title("residual_variance: the Swiss roll")
    return figure


def fit_quality():
    x = load_digits().data[:400]
    optimizers = {"L-BFGS": optax.lbfgs(), "Adam": optax.adam(0.01)}
    losses = {name: losses_of(x, optimizer) for name, optimizer in optimizers.items()}
    figure, (left, middle, right) = side_by_side(3)
    plot.shepard(x, pca.fit(x), ax=left).set_title("shepard: PCA")
    plot.shepard(x, sammon.fit(x), ax=middle).set_title("shepard: Sammon mapping")
    plot.loss_curve(losses, ax=right).set_title("loss_curve: Sammon mapping")
    return figure


def losses_of(x, optimizer):
    problem = sammon.prepare(x, optimizer=optimizer)

    def advance(state, _):
        state = sammon.step(problem, state)
        return state, sammon.loss(problem, state.params)

    return jax.lax.scan(advance, sammon.init(problem), length=100)[1]


def som_grid():
    digits = load_digits()
    model = som.fit(digits.data, (14, 12), topology="hexagonal")
    figure, (left, middle, right) = pyplot.subplots(1, 3, figsize=(12, 3), layout="constrained")
    plot.u_matrix(model, ax=left).set_title("u_matrix")
    plot.hits(model, ax=middle).set_title("hits")
    plot.component_planes(model, [36], names=digits.feature_names, ax=right)
    return figure


def clusters():
    x = datasets.blobs(1500, key=jax.random.key(3), n_clusters=5, noise=1.0).x
    x = np.asarray(x) @ [[1, 0.5], [0, 0.7]]
    figure, (left, middle, right) = side_by_side(3)
    plot.ellipses(
        gaussian_mixture.fit(x, 5, key=jax.random.key(0), n_init=5), x, ax=left
    ).set_title("ellipses")
    plot.dendrogram(hierarchical.fit(x, 5), n_leaves=24, ax=middle).set_title("dendrogram")
    plot.condensed_tree(hdbscan.fit(x, 25, min_samples=10), ax=right).set_title("condensed_tree")
    return figure


PICTURES = {
    draw.__name__: draw
    for draw in (comparison, embedding, features, components, fit_quality, som_grid, clusters)
}


def save(figure, path):
    """With a palette, which makes the file a third of the size."""
    figure.set_dpi(72)
    figure.canvas.draw()
    image = Image.fromarray(np.asarray(figure.canvas.buffer_rgba())).convert("RGB")
    image.quantize(256, Image.Quantize.FASTOCTREE).save(path, optimize=True)
    pyplot.close(figure)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pictures", nargs="+", choices=PICTURES, default=list(PICTURES))
    arguments = parser.parse_args(argv)
    arguments.folder.mkdir(parents=True, exist_ok=True)
    pyplot.switch_backend("agg")
    for name in arguments.pictures:
        save(PICTURES[name](), arguments.folder / f"{name}.png")


if __name__ == "__main__":
    main()

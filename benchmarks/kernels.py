"""PCA, neighbour search and t-SNE, each beside its peer, on Fashion-MNIST.

python benchmarks/kernels.py [pca] [neighbors] [tsne] [tsne-20k] [tsne-3d] [own-tsne]
"""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
import openTSNE
from harness import FASHION_MNIST, fashion_mnist, race
from late_faiss import faiss
from sklearn import decomposition, manifold
from sklearn.neighbors import KNeighborsClassifier

from jaxdr import neighbors, pca, quality, toolkit, tsne


def principal_components(images, reduced, classes):
    contenders = {
        "jaxdr": lambda: pca.fit(images, 50).embedding,
        "scikit-learn": lambda: decomposition.PCA(50).fit_transform(images),
    }
    race(
        "PCA, 70,000 x 784 to 50", contenders, lambda _, y: {"variance": np.float64(y).var(0).sum()}
    )


def exact_neighbors(images, reduced, classes):
    def flat():
        index = faiss.IndexFlatL2(50)
        index.add(reduced)
        return index.search(reduced, 16)[1][:, 1:]

    rows = np.arange(0, len(reduced), 140)
    truth = [np.argsort(((np.float64(reduced) - reduced[i]) ** 2).sum(1))[1:16] for i in rows]

    def score(_, found):
        pairs = zip(np.asarray(found)[rows], truth, strict=True)
        return {"recall": np.mean([np.isin(a, b).mean() for a, b in pairs])}

    contenders = {"jaxdr": lambda: neighbors.search(reduced, 15).indices, "faiss flat": flat}
    race("15 exact neighbours, 70,000 x 50", contenders, score)


def maps(n, d):
    def run(images, reduced, classes):
        x, new = reduced[:n], slice(60_000, 62_000)
        contenders = {"jaxdr": lambda: tsne.fit(x, d)}
        if d == 2:
            contenders["openTSNE"] = lambda: openTSNE.TSNE(n_jobs=-1, random_state=0).fit(x)
        else:
            contenders["scikit-learn"] = lambda: manifold.TSNE(d, n_jobs=-1).fit_transform(x)

        def score(name, result):
            y = np.asarray(result.embedding if name == "jaxdr" else result)
            scores = {"trustworthiness": quality.trustworthiness(x, y)}
            scores["1-NN error"] = quality.nearest_neighbor_error(y, classes[:n])
            if d == 2:
                scores["exact KL"] = tsne.loss(tsne.prepare(x, method="exact"), np.float32(y))
                rows = reduced[new]
                placed = tsne.transform(result, rows) if name == "jaxdr" else result.transform(rows)
                voters = KNeighborsClassifier(10).fit(y, classes[:n])
                scores["new rows among their class"] = voters.score(
                    np.asarray(placed), classes[new]
                )
            return scores

        race(f"t-SNE, {n:,} x 50 to {d}", contenders, score)

    return run


@jax.jit
def ten_lines(p, y):
    """The t-SNE of the toolkit's guide."""

    def loss(y, exaggeration):
        attraction = toolkit.edge_sum(lambda p, s: p * jnp.log1p(s), p, y)
        return exaggeration * attraction + jnp.log(toolkit.pair_sum(lambda s: 1 / (1 + s), y))

    def step(state, exaggeration):
        y, velocity = state
        velocity = 0.9 * velocity - len(y) / (4 * exaggeration) * jax.grad(loss)(y, exaggeration)
        return (y + velocity, velocity), None

    return jax.lax.scan(step, (y, 0 * y), jnp.where(jnp.arange(450) < 100, 12.0, 1.0))[0][0]


def own_tsne(images, reduced, classes):
    x = reduced[:20_000]
    contenders = {
        "jaxdr, ten lines on the toolkit": lambda: ten_lines(
            tsne.affinities(x), 1e-4 * pca.fit(x, whiten=True).embedding
        ),
        "jaxdr, tsne.fit": lambda: tsne.fit(x).embedding,
    }

    def score(_, y):
        return {
            "trustworthiness": quality.trustworthiness(x, y),
            "1-NN error": quality.nearest_neighbor_error(y, classes[: len(x)]),
        }

    race("A user's t-SNE, 20,000 x 50", contenders, score)


JOBS = {
    "pca": principal_components,
    "neighbors": exact_neighbors,
    "tsne": maps(10_000, 2),
    "tsne-20k": maps(20_000, 2),
    "tsne-3d": maps(10_000, 3),
    "own-tsne": own_tsne,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--images", default=FASHION_MNIST)
    arguments = parser.parse_args()
    images, classes = fashion_mnist(arguments.images)
    reduced = np.ascontiguousarray(decomposition.PCA(50).fit_transform(images))
    for job in arguments.jobs:
        JOBS[job](images, reduced, classes)

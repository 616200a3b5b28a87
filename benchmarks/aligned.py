"""Maps of a network's checkpoints, aligned by `like=`, beside umap-learn's AlignedUMAP.

python benchmarks/aligned.py [checkpoints] [--images FOLDER]

The network learns Fashion-MNIST. Movement is the distance that a row goes from one map to the
next, as a share of the first one's root-mean-square radius, with no rescaling.
"""

import itertools

import jax
import numpy as np
from harness import fashion_mnist, measure, run_jobs
from sklearn.manifold import trustworthiness
from sklearn.neural_network import MLPClassifier

from jaxdr import tsne, umap

KEY = jax.random.key(0)
N_ROWS, EPOCHS = 1000, (1, 2, 4, 8, 16)
LONG = 70
"""A contender whose first call takes this many seconds runs only once."""


def hidden_layers(images, classes):
    """Those of the first rows, as the network trains on others."""
    network, training = MLPClassifier((64,), random_state=0), slice(N_ROWS, N_ROWS + 4000)
    for epoch in range(1, EPOCHS[-1] + 1):
        network.partial_fit(images[training], classes[training], classes=np.arange(10))
        if epoch in EPOCHS:
            yield np.maximum(images[:N_ROWS] @ network.coefs_[0] + network.intercepts_[0], 0)


def chained(method, layers):
    maps = [None]
    for layer in layers:
        maps.append(method.fit(layer, key=KEY, like=maps[-1]).embedding)
    return maps[1:]


def by_umap_learn(layers):
    from umap import AlignedUMAP

    same_rows = [{row: row for row in range(len(layer))} for layer in layers[1:]]
    return list(AlignedUMAP(n_neighbors=16).fit(layers, relations=same_rows).embeddings_)


def scores(layers, maps, classes):
    moved = np.array(
        [
            np.linalg.norm(after - before, axis=1) / np.sqrt(before.var(axis=0).sum())
            for before, after in itertools.pairwise(maps)
        ]
    )
    worst = max(np.median(moved[:, classes == each], axis=1).max() for each in range(10))
    trust = [trustworthiness(*pair, n_neighbors=12) for pair in zip(layers, maps, strict=True)]
    return f"{np.median(moved):.3f} | {worst:.3f} | {np.mean(trust):.4f} | {min(trust):.4f}"


def checkpoints(arguments):
    images, classes = fashion_mnist(arguments.images)
    layers = list(hidden_layers(images, classes))
    contenders = {
        "umap.fit, like=": lambda: chained(umap, layers),
        "umap.fit, each alone": lambda: [umap.fit(each, key=KEY).embedding for each in layers],
        "tsne.fit, like=": lambda: chained(tsne, layers),
        "AlignedUMAP": lambda: by_umap_learn(layers),
    }
    print("| | First call, s | Warm, s | Median movement | Of the worst class ", end="")
    print("| Mean trustworthiness | Of the worst map |\n|---|---|---|---|---|---|---|")
    for name, run in contenders.items():
        maps, first, _ = measure(run)
        warm = f"{measure(run)[1]:.3g}" if first < LONG else ""
        quality = scores(layers, maps, classes[:N_ROWS])
        print(f"| {name} | {first:.3g} | {warm} | {quality} |", flush=True)


if __name__ == "__main__":
    run_jobs({"checkpoints": checkpoints}, __doc__)

"""Choose k and the distance for k-means, on the digits that ship with scikit-learn.

Each digit is given a random brightness, as if scanned with its own exposure. The cosine ignores
that; the other distances cluster by it. A silhouette compares k within one distance, so the known
classes judge between distances.
"""

import argparse

import jax
import numpy as np
from matplotlib import pyplot
from sklearn.datasets import load_digits

from jaxdr import kmeans, quality


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--clusters", type=int, nargs="+", default=[4, 6, 8, 10, 12, 15])
    parser.add_argument("--metrics", nargs="+", default=["euclidean", "manhattan", "cosine"])
    parser.add_argument("--output", default="choose_clusters.png")
    arguments = parser.parse_args(argv)
    x, classes = load_digits(return_X_y=True)
    x = x * np.random.default_rng(0).lognormal(0, 0.5, (len(x), 1))

    titles = "loss, as a share of the first", "silhouette", "adjusted Rand index with the classes"
    figure, panels = pyplot.subplots(1, 3, figsize=(13, 4), layout="constrained")
    for metric in arguments.metrics:
        scores = []
        for k in arguments.clusters:
            model = kmeans.fit(x, k, key=jax.random.key(0), metric=metric)
            width = quality.silhouette(x, model.labels, metric=metric)
            agreement = quality.adjusted_rand_index(classes, model.labels)
            print(f"{metric:10} k={k:<3} silhouette {width:.3f}  agreement {agreement:.3f}")
            scores.append([model.loss, width, agreement])
        curves = (np.array(scores) / [scores[0][0], 1, 1]).T
        for ax, title, curve in zip(panels, titles, curves, strict=True):
            ax.plot(arguments.clusters, curve, "o-", label=metric)
            ax.set(title=title, xlabel="k")
    panels[0].legend()
    figure.savefig(arguments.output, dpi=120)


if __name__ == "__main__":
    main()

"""k-means with thousands of clusters, and `MiniBatchKMeans`, each by its default call.

python benchmarks/many_clusters.py [batches] [thousands] [million]
"""

import jax
import numpy as np
from harness import fashion_mnist, measure, race, run_jobs
from large import shifted_images
from sklearn import cluster, decomposition

from jaxdr import estimators, kmeans

KEY = jax.random.key(0)


def loss_of(x, centers, labels):
    blocks = zip(np.array_split(x, 100), np.array_split(labels, 100), strict=True)
    return sum(np.square(rows - centers[own]).sum(dtype=float) for rows, own in blocks)


def thousands(arguments):
    from superkmeans import SuperKMeans

    x, k = np.ascontiguousarray(shifted_images(arguments, 70_000, 384)[0]), 2048

    def ours():
        model = kmeans.fit(x, k, key=KEY)
        return model.centers, model.labels

    def theirs(**settings):
        centers = (model := SuperKMeans(k, x.shape[1], **settings)).train(x)
        return centers, model.assign(x, centers)

    contenders = {
        "jaxdr": ours,
        "SuperKMeans, on all rows": lambda: theirs(sampling_fraction=1.0),
        "SuperKMeans, by default": theirs,
    }
    race(f"k-means, k={k}, {x.shape}", contenders, lambda _, found: {"loss": loss_of(x, *found)})


def million(arguments):
    x = shifted_images(arguments, 10**6, 384)[0]
    model, seconds, peak = measure(lambda: kmeans.fit(x, 16_384, key=KEY))
    print(f"\nk-means, k=16,384, {x.shape}: {seconds:.3g} s, {peak:.2f} GB, loss {model.loss:.6g}")


def batches(arguments):
    pixels = fashion_mnist(arguments.images)[0]
    kinds = {"jaxdr": estimators.MiniBatchKMeans, "scikit-learn": cluster.MiniBatchKMeans}
    for x in pixels, decomposition.PCA(50).fit_transform(pixels):

        def fits(kind, x=x):
            return lambda: [kind(100, random_state=seed).fit(x).inertia_ for seed in range(5)]

        contenders = {name: fits(kind) for name, kind in kinds.items()}
        title = f"Five fits of MiniBatchKMeans, k=100, {x.shape}"
        race(title, contenders, lambda _, losses: {"loss": np.mean(losses)})


if __name__ == "__main__":
    # Once SuperKMeans has run, scikit-learn's threads are many times slower.
    run_jobs({"batches": batches, "thousands": thousands, "million": million}, __doc__)

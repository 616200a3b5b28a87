"""PCA to 50, t-SNE to 2 and k-means on Fashion-MNIST, with defaults, beside today's tools.

python benchmarks/main_job.py [--rows 70000] [--picture map.png]
"""

import argparse

import jax
import numpy as np
import openTSNE
from harness import FASHION_MNIST, fashion_mnist, race
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

from jaxdr import kmeans, pca, plot, tsne


def ours(x):
    reduced = pca.fit(x, 50).embedding
    return tsne.fit(reduced).embedding, kmeans.fit(reduced, 10, key=jax.random.key(0)).labels


def theirs(x):
    reduced = PCA(50, random_state=0).fit_transform(x)
    picture = openTSNE.TSNE(n_jobs=-1, random_state=0).fit(reduced)
    return np.asarray(picture), KMeans(10, random_state=0).fit_predict(reduced)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", default=FASHION_MNIST)
    parser.add_argument("--rows", type=int, default=70_000)
    parser.add_argument("--picture")
    arguments = parser.parse_args()
    x, classes = (part[: arguments.rows] for part in fashion_mnist(arguments.images))

    def score(name, result):
        nearest = NearestNeighbors(n_neighbors=1).fit(result[0]).kneighbors()[1][:, 0]
        error = np.mean(classes[nearest] != classes)
        return {"1-NN error": error, "ARI": adjusted_rand_score(classes, result[1])}

    contenders = {"jaxdr": lambda: ours(x), "scikit-learn + openTSNE": lambda: theirs(x)}
    results = race(f"The main job, {len(x):,} images", contenders, score)
    if arguments.picture:
        plot.embedding(results["jaxdr"][0], classes).figure.savefig(arguments.picture, dpi=130)


if __name__ == "__main__":
    main()

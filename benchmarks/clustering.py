"""k-means and DBSCAN beside their peers.

python benchmarks/clustering.py --data FOLDER [dense] [kmeans] [kmeans-1m] [places] [wide] [shapes]

FOLDER holds geonames_cities.npz (`latlon` of GeoNames' 234,908 places, in degrees) and
clustering_shapes.npz (`<name>_X` for 18 sets from Gagolewski's 2022 clustering benchmarks).
"""

import warnings

import numpy as np
from dbscan import DBSCAN as grid_dbscan
from harness import fashion_mnist, measure, race, run_jobs
from late_faiss import faiss
from sklearn import cluster, decomposition, metrics

from jaxdr import dbscan, kmeans


def race_kmeans(x, k=100, n_steps=30):
    start = x[np.random.default_rng(0).choice(len(x), k, replace=False)]

    def peer(algorithm):
        model = cluster.KMeans(k, init=start, max_iter=n_steps, tol=0, algorithm=algorithm)
        return lambda: model.fit(x).cluster_centers_

    def with_faiss():
        model = faiss.Kmeans(x.shape[1], k, niter=n_steps, max_points_per_centroid=len(x))
        model.train(x, init_centroids=start)
        return model.centroids

    def score(_, centers):
        distances = metrics.pairwise_distances_argmin_min(x, np.asarray(centers))[1]
        return {"loss": np.square(np.float64(distances)).sum()}

    contenders = {
        "jaxdr": lambda: kmeans.fit(x, k, init=start, max_iter=n_steps, tol=0).centers,
        "scikit-learn": peer("lloyd"),
        "scikit-learn, Elkan": peer("elkan"),
        "faiss": with_faiss,
    }
    race(f"k-means, {len(x):,} x {x.shape[1]}, k={k}, {n_steps} steps", contenders, score)


def ours(x, eps, **settings):
    model = dbscan.fit(x, eps, min_samples=10, **settings)
    return np.asarray(model.labels), np.asarray(model.is_core)


def theirs(x, eps, **settings):
    model = cluster.DBSCAN(eps, min_samples=10, n_jobs=-1, **settings).fit(x)
    is_core = np.zeros(len(x), bool)
    is_core[model.core_sample_indices_] = True
    return model.labels_, is_core


def differences(result, reference):
    (labels, is_core), (expected, is_expected_core) = result, reference
    return {
        "clusters": labels.max() + 1,
        "core rows that differ": (is_core != is_expected_core).sum(),
        "noise rows that differ": ((labels < 0) != (expected < 0)).sum(),
        "core ARI": metrics.adjusted_rand_score(labels[is_core], expected[is_core]),
    }


def race_dbscan(title, contenders):
    reference = contenders["scikit-learn"]()
    race(f"DBSCAN, {title}", contenders, lambda _, result: differences(result, reference), long=8)


def places(arguments):
    x = np.float32(np.load(arguments.data / "geonames_cities.npz")["latlon"])
    contenders = {
        "jaxdr": lambda: ours(x, 0.2),
        "scikit-learn": lambda: theirs(x, float(np.float32(0.2))),
        "dbscan": lambda: grid_dbscan(np.float64(x), float(np.float32(0.2)), 10),
    }
    race_dbscan(f"{len(x):,} places, eps=0.2 degrees", contenders)
    contenders = {
        "jaxdr": lambda: ours(x, 20.0, metric="earth_km"),
        "scikit-learn": lambda: theirs(
            np.radians(np.float64(x)), 20 / 6371.0088, metric="haversine"
        ),
    }
    race_dbscan(f"{len(x):,} places, eps=20 km", contenders)


def wide(arguments):
    x = decomposition.PCA(50).fit_transform(fashion_mnist(arguments.images)[0][:50_000])
    race_dbscan(
        "50,000 x 50", {"jaxdr": lambda: ours(x, 2.5), "scikit-learn": lambda: theirs(x, 2.5)}
    )


def shapes(arguments):
    sets = np.load(arguments.data / "clustering_shapes.npz")
    for name in [name for name in sets if name.endswith("_X")]:
        x = np.float32(sets[name])
        eps = float(np.float32(1.0001 * np.quantile(dbscan.k_distances(x, 10), 0.8)))
        print(name[:-2], differences(ours(x, eps), theirs(np.float64(x), eps)))


def dense(arguments):
    x = np.float32(np.random.default_rng(0).random((300_000, 2)))
    for call in ("first", "warm"):
        model, seconds, peak = measure(lambda: dbscan.fit(x, 1.2))
        print(f"300,000 rows, nearly all neighbours, {call} call: {seconds:.2f} s, ", end="")
        print(f"{peak:.2f} GB, {model.n_clusters} cluster")


def many_rows(arguments):
    rng, n = np.random.default_rng(0), 10**6
    centers = 1.5 * rng.normal(size=(300, 16))
    race_kmeans(np.float32(centers[rng.integers(300, size=n)] + rng.normal(size=(n, 16))))


JOBS = {
    "dense": dense,
    "kmeans": lambda arguments: race_kmeans(fashion_mnist(arguments.images)[0][:60_000]),
    "kmeans-1m": many_rows,
    "places": places,
    "wide": wide,
    "shapes": shapes,
}

if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*before it converged")  # the steps are fixed on purpose
    run_jobs(JOBS, __doc__)

"""HDBSCAN, Leiden, Ward and spectral clustering beside their peers.

python benchmarks/modern_clustering.py --data FOLDER [hdbscan] [places] [leiden] [ward] [spectral]
    [flat] [hdbscan-70k]

FOLDER holds geonames_cities.npz (`latlon` of GeoNames' 234,908 places, in degrees), and
clustering_shapes.npz, as for shapes.py.
"""

import functools
import warnings

import jax
import numpy as np
import scipy.sparse
from harness import fashion_mnist, measure, race, run_jobs
from scipy.cluster import hierarchy
from sklearn import cluster, decomposition, metrics

from jaxdr import hdbscan, hierarchical, leiden, spectral_clustering, toolkit, umap

KEY = jax.random.key(0)


@functools.cache
def images(folder):
    x, classes = fashion_mnist(folder)
    return decomposition.PCA(50).fit_transform(x), classes


def alone(title, run):
    """Before any peer has run, so that the peak memory is jaxdr's own."""
    for call in ("first", "warm"):
        _, seconds, peak = measure(run)
        print(f"{title}, {call} call: {seconds:.3g} s, {peak:.2f} GB", flush=True)


def race_hdbscan(title, x, name=None, peer=None):
    import fast_hdbscan

    contenders = {
        "jaxdr": lambda: hdbscan.fit(x, 15).labels,
        **({name: lambda: peer.fit(x).labels_} if peer else {}),
        "fast_hdbscan": lambda: (
            fast_hdbscan.HDBSCAN(min_cluster_size=15, min_samples=14).fit(x).labels_
        ),
    }
    contenders["fast_hdbscan"]()  # it compiles, and keeps its code on disk
    results = race(
        f"HDBSCAN, {title}", contenders, lambda _, labels: {"clusters": labels.max() + 1}, long=6
    )
    print(
        {
            name: metrics.adjusted_rand_score(results["jaxdr"], labels)
            for name, labels in results.items()
        }
    )


def wide(arguments):
    peer = cluster.HDBSCAN(15, algorithm="brute", n_jobs=-1, copy=True)
    race_hdbscan("20,000 x 50", images(arguments.images)[0][:20_000], "scikit-learn", peer)


def places(arguments):
    from hdbscan import HDBSCAN

    x = np.float32(np.load(arguments.data / "geonames_cities.npz")["latlon"])
    alone(f"HDBSCAN, {len(x):,} places", lambda: hdbscan.fit(x, 15))
    jax.clear_caches()
    race_hdbscan(f"{len(x):,} places", x, "hdbscan", HDBSCAN(15, 14, core_dist_n_jobs=-1))


def communities(arguments):
    import igraph

    weights = umap.affinities(images(arguments.images)[0]).to_scipy()
    graph, edges = toolkit.Graph.from_scipy(weights), scipy.sparse.triu(weights).tocoo()
    theirs = igraph.Graph(
        weights.shape[0], np.c_[edges.coords], edge_attrs={"weight": np.float64(edges.data)}
    )
    contenders = {
        "jaxdr": lambda: leiden.fit(None, affinities=graph, key=KEY).labels,
        "igraph": lambda: np.array(theirs.community_leiden("modularity", "weight").membership),
    }
    race(
        "Leiden, 70,000 rows",
        contenders,
        lambda _, labels: {"modularity": theirs.modularity(np.asarray(labels), "weight")},
        5,
    )


def ward(arguments):
    x = images(arguments.images)[0]
    alone("Ward, 70,000 x 50", lambda: hierarchical.fit(x))
    for width in (50, 2):
        race_ward(x[:20_000, :width])


def race_ward(x):
    contenders = {
        "jaxdr": lambda: hierarchical.fit(x).to_scipy(),
        "SciPy": lambda: hierarchy.linkage(x, "ward"),
    }
    ours, theirs = map(clusters_of, race(f"Ward, {len(x):,} x {x.shape[1]}", contenders).values())
    print(f"{len(ours - theirs)} of the tree's {len(ours):,} clusters are not SciPy's")


def clusters_of(merges):
    """Each as the sum of its rows' random tags."""
    tags = np.random.default_rng(0).integers(2**60, size=len(merges) + 1).tolist()
    for a, b in merges[:, :2].astype(int):
        tags.append(tags[a] + tags[b])
    return set(tags[len(merges) + 1 :])


def spectral(arguments):
    x, classes = images(arguments.images)

    def peer(solver):
        settings = {
            "affinity": "nearest_neighbors",
            "n_neighbors": 16,
            "n_jobs": -1,
            "random_state": 0,
        }
        return lambda: (
            cluster.SpectralClustering(10, eigen_solver=solver, **settings).fit(x).labels_
        )

    contenders = {
        "jaxdr": lambda: spectral_clustering.fit(x, 10, key=KEY).labels,
        "scikit-learn, LOBPCG": peer("lobpcg"),
        "scikit-learn, AMG": peer("amg"),
    }
    race(
        "Spectral clustering, 70,000 x 50",
        contenders,
        lambda _, labels: {"NMI": metrics.normalized_mutual_info_score(classes, labels)},
        long=10,
    )


def flat(arguments):
    """Many clusters in a plane, where the graph's lowest eigenvalues crowd together."""
    rng, sets = np.random.default_rng(0), np.load(arguments.data / "clustering_shapes.npz")
    cells = rng.integers(49, size=20_000)
    grid = 4.5 * np.c_[cells // 7, cells % 7] + rng.normal(size=(20_000, 2))
    for x, classes in [(grid, cells), (sets["birch1_X"], sets["birch1_y"])]:
        x, k = np.float32(x), len(set(classes))
        peer = cluster.SpectralClustering(
            k, affinity="nearest_neighbors", n_neighbors=16, n_jobs=-1
        )
        race(
            f"Spectral clustering, {k} clusters in {len(x):,} flat rows",
            {
                "jaxdr": lambda x=x, k=k: spectral_clustering.fit(x, k, key=KEY).labels,
                "scikit-learn": functools.partial(peer.fit_predict, x),
            },
            lambda _, labels, classes=classes: {
                "ARI": metrics.adjusted_rand_score(classes, labels)
            },
            repeats=2 * (k < 100),
        )


JOBS = {
    "places": places,
    "ward": ward,
    "hdbscan": wide,
    "hdbscan-70k": lambda arguments: race_hdbscan("70,000 x 50", images(arguments.images)[0]),
    "leiden": communities,
    "spectral": spectral,
    "flat": flat,
}

if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="sklearn")
    run_jobs(JOBS, __doc__)

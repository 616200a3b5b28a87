"""Large data: streams over a 4 GB file, approximate neighbours, and maps of a million rows.

python benchmarks/large.py [stream] [approximate] [wide] [atlas] [tsne] [opentsne] [space]

`stream` writes its file to the temporary folder. The others use Fashion-MNIST's images, each
shifted by up to two pixels in 15 ways, and reduced by PCA. A peak is that of the whole process, so
run a job alone to read it.
"""

import argparse
import functools
import re
import tempfile
import threading
from pathlib import Path

import jax
import numpy as np
import scipy.sparse
from harness import FASHION_MNIST, fashion_mnist, measure, race
from late_faiss import faiss
from sklearn import decomposition, metrics, preprocessing

from jaxdr import kmeans, leiden, neighbors, pca, plot, quality, tsne, umap

KEY = jax.random.key(0)


def shifted_images(arguments, n, width=50):
    images, classes = fashion_mnist(arguments.images)
    axes = decomposition.PCA(width).fit(images).components_.reshape(width, 28, 28)
    shifts = [(down, right) for right in (0, 1, -1, 2, -2) for down in (0, 1, -1)]
    shifts = shifts[: -(-n // len(images))]
    parts = [images @ np.roll(axes, shift, (1, 2)).reshape(width, -1).T for shift in shifts]
    return np.concatenate(parts)[:n], np.tile(classes, len(shifts))[:n]


def with_peak_allocation(run):
    """The result, the seconds, and the process's peak GB, without the pages of mapped files."""
    peak, done = 0, threading.Event()

    def watch():
        nonlocal peak
        while not done.wait(0.005):
            found = re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())
            peak = max(peak, int(found[1]) * 1024 / 1e9)

    threading.Thread(target=watch, daemon=True).start()
    result, seconds, _ = measure(run)
    done.set()
    return result, seconds, peak


def streamed(module, rows, *size, **settings):
    state = module.init_stream(rows[:50_000], *size, **settings)
    for start in range(50_000, len(rows), 50_000):
        state = module.update(state, rows[start : start + 50_000])
    return module.finish_stream(state)


def stream(arguments):
    rng = np.random.default_rng(0)
    centers = np.float32(rng.normal(size=(300, 100)) / np.arange(1, 101) ** 0.5 * 3)
    with tempfile.TemporaryDirectory() as folder:
        rows = np.lib.format.open_memmap(Path(folder, "rows.npy"), "w+", np.float32, (10**7, 100))
        for part in np.split(rows, 200):
            part[:] = centers[rng.integers(300, size=len(part))]
            part += rng.standard_normal(part.shape, np.float32)
        rows.flush()
        jobs = {
            "PCA to 10": lambda: streamed(pca, rows, 10),
            "k-means, k=50": lambda: streamed(kmeans, rows, 50, key=KEY),
        }
        print(f"\n## Streams over {rows.nbytes / 1e9:.0f} GB, {rows.shape}\n")
        for name, job in jobs.items():
            _, seconds, peak = with_peak_allocation(job)
            print(f"{name}: {seconds:.1f} s, {peak:.2f} GB allocated", flush=True)
        x = np.array(rows[: 10**6])
    lost = [1 - m.explained_variance_ratio.sum() for m in (streamed(pca, x, 10), pca.fit(x, 10))]
    models = streamed(kmeans, x, 50, key=KEY), kmeans.fit(x, 50, key=KEY)
    losses = [
        np.square(np.float64(metrics.pairwise_distances_argmin_min(x, np.asarray(m.centers))[1]))
        for m in models
    ]
    print(f"Streamed loss over the full fit's on {len(x):,} rows: PCA {lost[0] / lost[1]:.4f}, ")
    print(f"k-means {losses[0].sum() / losses[1].sum():.4f}")


def race_searches(x, metric, k=15):
    """Beside the two searches that umap-learn calls, as it calls them."""
    from umap.umap_ import nearest_neighbors

    rows = x if metric == "euclidean" else preprocessing.normalize(x)
    sample = np.arange(0, len(x), len(x) // 4000)
    truth = faiss.knn(rows[sample], rows, k + 1)[1][:, 1:]

    def recall(found):
        return (np.asarray(found)[:, :, None] == truth[:, None]).any(axis=1).mean()

    def descent(rows, backend):
        return nearest_neighbors(
            rows,
            k + 1,
            metric,
            {},
            False,
            np.random.RandomState(0),
            compatibility_layout=False,
            nearest_neighbor_backend=backend,
        )[0]

    peers = {name: functools.partial(descent, x, name) for name in ("pynndescent", "rinnd")}
    descent(x[:20_000], "pynndescent")  # so that it has compiled
    race(
        f"{k} neighbours at recall 0.98, {x.shape}, {metric}",
        {"jaxdr": lambda: neighbors.search(x, k, metric=metric, recall=0.98).indices} | peers,
        lambda _, found: {"recall": recall(found[sample])},
        repeats=1,
        long=3,
    )


def atlas(arguments):
    """UMAP, and Leiden on UMAP's weights. Building igraph's counts."""
    import igraph
    from umap import UMAP

    def ours(x):
        found = neighbors.search(x, 15, exact=False)
        picture = umap.fit(x, key=KEY, graph=found).embedding
        return picture, leiden.fit(None, key=KEY, graph=found).modularity

    def theirs(x):
        model = UMAP(16, compatibility_layout=False).fit(x)
        edges = scipy.sparse.triu(model.graph_).tocoo()
        graph = igraph.Graph(len(x), np.c_[edges.row, edges.col])
        weights = np.float64(edges.data)
        groups = graph.community_leiden("modularity", weights).membership
        return model.embedding_, graph.modularity(groups, weights)

    for n in (70_000, 10**6):
        x, classes = shifted_images(arguments, n)
        theirs(x[:20_000])
        race(
            f"UMAP, then Leiden, {x.shape}",
            {"jaxdr": functools.partial(ours, x), "peers": functools.partial(theirs, x)},
            lambda _, found, classes=classes: {
                "1-NN error": quality.nearest_neighbor_error(found[0], classes),
                "modularity": found[1],
            },
            repeats=0 if n > 10**5 else 2,
            long=30,
        )


def one_map(arguments, name, fit, n):
    x, classes = shifted_images(arguments, n)
    picture, seconds, peak = measure(lambda: np.asarray(fit(x)))
    error = quality.nearest_neighbor_error(picture, classes)
    trust = quality.trustworthiness(x, picture, max_rows=2000)
    print(f"\n{name}, {x.shape}: {seconds:.3g} s, {peak:.2f} GB, ", end="")
    print(f"1-NN error {error:.3f}, trustworthiness {trust:.4f}", flush=True)
    if arguments.picture:
        plot.embedding(picture, classes).figure.savefig(arguments.picture, dpi=130)


def opentsne(arguments):
    from openTSNE import TSNE

    one_map(arguments, "openTSNE", TSNE(n_jobs=-1, random_state=0).fit, 500_000)


def space(arguments):
    """t-SNE to three dimensions. Each second fit is warm. kernels.py times the peer."""
    for n in np.repeat([10_000, 20_000, 100_000], 2):
        one_map(arguments, "t-SNE to 3-D", lambda x: tsne.fit(x, 3).embedding, n)


JOBS = {
    "stream": stream,
    "tsne": lambda arguments: one_map(arguments, "t-SNE", lambda x: tsne.fit(x).embedding, 500_000),
    "approximate": lambda arguments: race_searches(
        shifted_images(arguments, 10**6)[0], "euclidean"
    ),
    "wide": lambda arguments: race_searches(shifted_images(arguments, 200_000, 384)[0], "cosine"),
    "atlas": atlas,
    "space": space,
    "opentsne": opentsne,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--images", default=FASHION_MNIST)
    parser.add_argument("--picture")
    arguments = parser.parse_args()
    for job in arguments.jobs:
        JOBS[job](arguments)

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
import time
from pathlib import Path

import faiss
import jax
import numpy as np
import scipy.sparse
from harness import FASHION_MNIST, fashion_mnist, measure, race
from sklearn import decomposition, manifold, metrics, preprocessing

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


def race_searches(x, metric, n_lists, k=15):
    """faiss gets unit rows for the cosine, and the lists and probes that suit it best."""
    from umap.umap_ import nearest_neighbors

    rows = x if metric == "euclidean" else preprocessing.normalize(x)
    sample = np.arange(0, len(x), len(x) // 4000)
    truth = faiss.knn(rows[sample], rows, k + 1)[1][:, 1:]

    def recall(found):
        return (np.asarray(found)[:, :, None] == truth[:, None]).any(axis=1).mean()

    def index_of(n_lists):
        index = faiss.index_factory(x.shape[1], f"IVF{n_lists},Flat")
        index.cp.max_points_per_centroid = 64  # training on the default 256 takes most of its time
        index.train(rows)
        index.add(rows)
        return index

    def tuned(n_lists):
        """The seconds for a tenth of the job, and the fewest probes that reach 0.95."""
        index, building, _ = measure(lambda: index_of(n_lists))
        while recall(index.search(rows[sample], k + 1)[1]) < 0.95:
            index.nprobe += 1
        started = time.perf_counter()
        index.search(rows[::50], k + 1)
        return building / 10 + 5 * (time.perf_counter() - started), n_lists, index.nprobe

    _, best, n_probes = min(map(tuned, n_lists))

    def inverted_file():
        index = index_of(best)
        index.nprobe = n_probes
        return index.search(rows, k + 1)[1]

    def descent(rows):
        return nearest_neighbors(
            rows, k + 1, metric, {}, False, np.random.RandomState(0), compatibility_layout=False
        )[0]

    descent(x[:20_000])  # so that it has compiled
    for target, name, peer in [
        (0.95, f"faiss IVF, {best} lists, {n_probes} probes", inverted_file),
        (0.98, "pynndescent, as umap-learn calls it", lambda: descent(x)),
    ]:
        jax.clear_caches()
        ours = functools.partial(neighbors.search, x, k, metric=metric, recall=target)
        race(
            f"{k} neighbours at recall {target}, {x.shape}, {metric}",
            {"jaxdr": lambda ours=ours: ours().indices, name: peer},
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
            repeats=1 if n > 10**5 else 3,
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
    """t-SNE to three dimensions. Each second fit is warm."""
    for n in np.repeat([10_000, 20_000, 100_000], 2):
        one_map(arguments, "t-SNE to 3-D", lambda x: tsne.fit(x, 3).embedding, n)
    one_map(arguments, "scikit-learn", manifold.TSNE(3, n_jobs=-1).fit_transform, 20_000)


JOBS = {
    "stream": stream,
    "tsne": lambda arguments: one_map(arguments, "t-SNE", lambda x: tsne.fit(x).embedding, 500_000),
    "approximate": lambda arguments: race_searches(
        shifted_images(arguments, 10**6)[0], "euclidean", (1024, 2048, 4096)
    ),
    "wide": lambda arguments: race_searches(
        shifted_images(arguments, 200_000, 384)[0], "cosine", (256, 512, 1024)
    ),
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

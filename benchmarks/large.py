"""Large data: streams over a 4 GB file, approximate neighbours, and t-SNE of 500,000 rows.

python benchmarks/large.py [stream] [tsne] [approximate]

`stream` writes its file to the temporary folder. The others use Fashion-MNIST's images, each
shifted by up to two pixels in 15 ways, and reduced by PCA to 50 columns.
"""

import argparse
import re
import tempfile
import threading
import time
from pathlib import Path

import faiss
import jax
import numpy as np
from harness import FASHION_MNIST, fashion_mnist, measure, race
from sklearn import decomposition, metrics

from jaxdr import kmeans, neighbors, pca, plot, quality, tsne

KEY = jax.random.key(0)


def shifted_images(arguments, n):
    images, classes = fashion_mnist(arguments.images)
    axes = decomposition.PCA(50).fit(images).components_.reshape(50, 28, 28)
    shifts = [(down, right) for right in (0, 1, -1, 2, -2) for down in (0, 1, -1)]
    parts = [images @ np.roll(axes, shift, (1, 2)).reshape(50, -1).T for shift in shifts]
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


def approximate(arguments, k=15):
    x = shifted_images(arguments, 10**6)[0]
    sample = np.arange(0, len(x), 500)
    truth = faiss.knn(x[sample], x, k + 1)[1][:, 1:]

    def recall(found):
        return (np.asarray(found)[:, :, None] == truth[:, None]).any(axis=1).mean()

    def index_of(n_lists):
        index = faiss.index_factory(x.shape[1], f"IVF{n_lists},Flat")
        index.cp.max_points_per_centroid = 64  # training on the default 256 takes most of its time
        index.train(x)
        index.add(x)
        return index

    def tuned(n_lists):
        """The seconds for a tenth of the job, and the fewest probes that reach 0.95."""
        index, building, _ = measure(lambda: index_of(n_lists))
        while recall(index.search(x[sample], k + 1)[1]) < 0.95:
            index.nprobe += 1
        started = time.perf_counter()
        index.search(x[::50], k + 1)
        return building / 10 + 5 * (time.perf_counter() - started), n_lists, index.nprobe

    _, n_lists, n_probes = min(map(tuned, (1024, 2048, 4096)))

    def inverted_file():
        index = index_of(n_lists)
        index.nprobe = n_probes
        return index.search(x, k + 1)[1]

    contenders = {
        "jaxdr": lambda: neighbors.search(x, k, exact=False).indices,
        f"faiss IVF, {n_lists} lists, {n_probes} probes": inverted_file,
    }
    title = f"{k} approximate neighbours, {x.shape}"
    race(title, contenders, lambda _, found: {"recall": recall(found[sample])})


def large_map(arguments):
    x, classes = shifted_images(arguments, 500_000)
    graph, searching, search_peak = measure(lambda: neighbors.search(x, 90, exact=False))
    model, fitting, fit_peak = measure(lambda: tsne.fit(x, graph=graph))
    error = quality.nearest_neighbor_error(model.embedding, classes)
    print(f"\n## t-SNE, {x.shape}\n\nNeighbours {searching:.0f} s, map {fitting:.0f} s, ", end="")
    print(f"{max(search_peak, fit_peak):.2f} GB, 1-NN error {error:.3f}, {model.status}")
    if arguments.picture:
        plot.embedding(model.embedding, classes).figure.savefig(arguments.picture, dpi=130)


JOBS = {"stream": stream, "tsne": large_map, "approximate": approximate}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--images", default=FASHION_MNIST)
    parser.add_argument("--picture")
    arguments = parser.parse_args()
    for job in arguments.jobs:
        JOBS[job](arguments)

"""Sweeps and services, each in a new process, where compiling counts.

python benchmarks/scripts.py [sweep] [grid] [batches] [fits] [main]
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
from sklearn import cluster, decomposition, linear_model, metrics, preprocessing
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

import jaxdr
from jaxdr import estimators, kmeans, pca, quality, tsne

KEY, RNG = jax.random.key(0), np.random.default_rng(0)


def blobs(n, width):
    return np.float32(
        3 * RNG.normal(size=(10, width))[np.arange(n) % 10] + RNG.normal(size=(n, width))
    )


def sweep(is_ours):
    x = blobs(10_000, 16)

    def score(k):
        if is_ours:
            return float(quality.silhouette(x, kmeans.fit(x, k, key=KEY, n_init=10).labels))
        return metrics.silhouette_score(x, cluster.KMeans(k, n_init=10).fit_predict(x))

    return lambda: "best silhouette {:.4f} at k={}".format(
        *max((score(k), k) for k in range(2, 21))
    )


def grid(is_ours):
    x = blobs(20_000, 200)
    y = x[:, :5].sum(axis=1) + RNG.normal(size=len(x))
    ours = estimators.StandardScaler(), estimators.PCA(), estimators.Lasso()
    theirs = preprocessing.StandardScaler(), decomposition.PCA(), linear_model.Lasso()
    steps = zip(("scale", "pca", "lasso"), ours if is_ours else theirs, strict=True)
    settings = {"pca__n_components": [10, 20, 50], "lasso__alpha": [0.001, 0.01, 0.1, 1.0]}
    search = GridSearchCV(Pipeline(list(steps)), settings, cv=5)
    return lambda: f"best R2 {search.fit(x, y).best_score_:.4f}"


def main_job(is_ours):
    from harness import fashion_mnist
    from main_job import ours, theirs

    x, analyse = fashion_mnist()[0], ours if is_ours else theirs
    return lambda: f"a map of {np.asarray(analyse(x)[0]).shape}"


def footprint():
    """Resident MB, and memory maps (Linux)."""
    resident = re.search(r"VmRSS:\s+(\d+)", Path("/proc/self/status").read_text())
    return np.array([int(resident[1]) // 1000, Path("/proc/self/maps").read_text().count("\n")])


def batches():
    x, compiled = blobs(5000, 16), []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, _, **__: compiled.append(event.endswith("backend_compile_duration"))
    )
    models = {
        "kmeans.predict": (kmeans.predict, kmeans.fit(x, 10, key=KEY)),
        "pca.transform": (pca.transform, pca.fit(x)),
        "tsne.transform": (tsne.transform, tsne.fit(x[:1000])),
    }
    for name, (apply, model) in models.items():
        compiled.clear()
        before, started = footprint(), time.perf_counter()
        for n in RNG.permutation(np.arange(1, 2000, 2)):
            apply(model, x[:n])
        seconds, (memory, maps) = time.perf_counter() - started, footprint() - before
        print(f"{name}, 1,000 batch sizes: {seconds:.1f} s, {sum(compiled)} programs, ", end="")
        print(f"{memory} MB and {maps} maps added", flush=True)


def fits():
    x, started = blobs(10_000, 16), time.perf_counter()
    for count, n in enumerate(RNG.permutation(np.arange(1000, 10_000, 30)), 1):
        kmeans.fit(x[:n], 10, key=KEY)
        if count % 60 == 0:
            (memory, maps), seconds = footprint(), time.perf_counter() - started
            print(f"{count} k-means fits: {seconds:.0f} s, {memory} MB, {maps} maps", flush=True)


RACES, ALONE = {"sweep": sweep, "grid": grid, "main": main_job}, {"batches": batches, "fits": fits}


def run_here(job, contender, folder):
    if job in ALONE:
        return ALONE[job]()
    work = RACES[job](contender != "peer")
    jaxdr.cache_on_disk(folder)  # after the job's imports, since the harness moves the cache
    started = time.perf_counter()
    result = work()
    print(f"{job}, {contender}: {time.perf_counter() - started:.3g} s; {result}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=[*RACES, *ALONE])
    parser.add_argument("--here", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.here:
        sys.exit(run_here(arguments.jobs[0], *arguments.here))
    for job in arguments.jobs:
        with tempfile.TemporaryDirectory() as folder:
            for contender in ("first run", "peer", "second run")[: 3 if job in RACES else 1]:
                subprocess.run(
                    [sys.executable, __file__, job, "--here", contender, folder], check=True
                )

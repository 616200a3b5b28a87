"""Each method at its usual size and at ten times that, and how soon a request too large is refused.

python benchmarks/growth.py [METHOD ...]

The data is that of synthetic.py. Each size has its own process.
"""

import argparse
import multiprocessing
import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from harness import measure
from synthetic import JOBS, KEY, fit_of, sheet

import jaxdr

MEMORY_CAP = 3 * 2**30


TOO_LARGE = {
    "classical_scaling": {"metric": "manhattan"},
    "isomap": {},
    "kernel_pca": {},
    "diffusion_map": {},
    "sammon": {},
    "hierarchical": {"linkage": "average"},
    "neighbors": {"n_neighbors": 10**4},
    "tsne": {"perplexity": 5000},
    "lle": {"n_neighbors": 10**4},
    "som": {"grid": (10**4, 10**4)},
    "autoencoder": {"key": KEY, "hidden": (10**5, 10**5)},
    "kmeans": {"n_clusters": 50, "key": KEY, "n_init": 10**4},
}


def warm_fit(name, factor):
    make, n, settings = JOBS[name]
    data = make(n * factor, np.random.default_rng(0))
    fit = fit_of(name)
    warnings.simplefilter("ignore", jaxdr.FitWarning)
    calls = [measure(lambda: fit(*data, **settings))[1:] for _ in range(4 if factor == 1 else 3)]
    return min(calls[1:])


def refusal(name):
    (x,) = sheet(10**6, np.random.default_rng(0))
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    started = time.perf_counter()
    try:
        fit_of(name)(x, **TOO_LARGE[name])
    except (ValueError, MemoryError) as error:
        return f"{time.perf_counter() - started:.2f} s: {error}"
    return "not refused"


def alone(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(JOBS))
    methods = parser.parse_args().methods
    print("\n## Growth\n\n| | rows | warm, s | at 10x, s | ratio | peak GB | at 10x |")
    print("|---|---|---|---|---|---|---|")
    for name in methods:
        (short, small), (long, large) = (alone(warm_fit, name, factor) for factor in (1, 10))
        times = f"{short:.2g} | {long:.2g} | {long / short:.1f}"
        print(f"| {name} | {JOBS[name][1]:,} | {times} | {small:.2f} | {large:.2f} |", flush=True)
    print("\n## 1,000,000 rows under a cap of 3 GiB\n")
    for name in filter(TOO_LARGE.__contains__, methods):
        print(f"- {name}, {alone(refusal, name)}", flush=True)

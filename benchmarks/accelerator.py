"""Every method on the default device: is it right, how fast is it, and how often does it wait?

python benchmarks/accelerator.py [--quick] [--minutes 8] [--output FILE] [METHOD ...]

It runs from a checkout, and needs only jax, optax, NumPy, SciPy and tqdm.

Each method's result at the small size is checked against that of
a CPU in the same process. Where there is only a CPU, that runs the accelerators' sizes and kernels
too. `--quick` takes few rows. Whatever has not ended in time is left blank, and the exit status is
1 unless every check has passed.
"""

import argparse
import contextlib
import os
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).parents[1]))  # the checkout need not be installed

import jax
import numpy as np
from synthetic import JOBS, fit_of

import jaxdr
from jaxdr._core.runtime import entries, platforms

STARTED = time.monotonic()
COLUMNS = ["small", "warm, s", "round trips", "large", "large, s", "its trips", "check"]

# The field that is checked, the error that it may have, and the large size. Rounding grows over
# the steps of a map, so there the loss is checked. The first come first, should time run out.
CHECKS = {
    "tsne": ("loss", 0.05, 70_000),  # rounding alone moves it by 2 to 3% on 600 rows
    "umap": ("loss", 0.03, 1_000_000),
    "neighbors": ("distances", 1e-5, 500_000),
    "kmeans": ("loss", 1e-3, 5_000_000),
    "pca": ("embedding", 1e-3, 5_000_000),
    "dbscan": ("labels", 0, 2_000_000),
    "hdbscan": ("labels", 1e-3, 500_000),
    "leiden": ("modularity", 0.01, 200_000),
    "auto_clustering": ("labels", 0.02, 200_000),
    "gaussian_mixture": ("loss", 1e-3, 1_000_000),
    "nmf": ("loss", 1e-3, 200_000),
    "lda": ("loss", 1e-3, 50_000),
    "tfidf": ("idf", 1e-5, 200_000),
    "standardize": ("data", 1e-5, 5_000_000),
    "lasso": ("coef", 1e-3, 500_000),
    "greedy": ("coef", 1e-3, 500_000),
    "spectral_embedding": ("eigenvalues", 1e-3, 100_000),
    "spectral_clustering": ("labels", 0.01, 100_000),
    "hierarchical": ("labels", 1e-3, 30_000),
    "classical_scaling": ("eigenvalues", 1e-3, 15_000),
    "isomap": ("eigenvalues", 1e-3, 100_000),
    "kernel_pca": ("eigenvalues", 1e-3, 15_000),
    "diffusion_map": ("eigenvalues", 1e-3, 100_000),
    "lle": ("reconstruction_error", 0.02, 10_000),
    "sammon": ("loss", 0.01, 20_000),
    "autoencoder": ("loss", 0.03, 1_000_000),
    "parametric": ("loss", 0.05, 1_000_000),
    "som": ("loss", 0.01, 1_000_000),
}


def fit_on(hardware, name, n):
    """A function that fits n rows, which start on the host, as a user's do."""
    make, _, settings = JOBS[name]
    data = make(n, np.random.default_rng(0))
    device = (jax.devices("cpu") if hardware is platforms.CPU else jax.devices())[0]

    def run():
        with jax.default_device(device), platforms.tuned_as(hardware):
            return jax.block_until_ready(fit_of(name)(*data, **settings))

    return run


def verdict(name, n):
    field, allowed, _ = CHECKS[name]
    got, expected = (
        np.float64(getattr(fit_on(hardware, name, n)(), field))
        for hardware in (platforms.ACCELERATOR, platforms.CPU)
    )
    if field == "labels":
        error = 1 - float(jaxdr.quality.adjusted_rand_index(np.int32(got), np.int32(expected)))
    else:
        error = np.abs(got - expected).max() / np.abs(expected).max()
    return f"{'ok' if error <= allowed else 'DIFFERS'}: {field} {error:.1e}"


def timed(run):
    """A warm call's seconds, and how often the host waited for a program or read an array."""
    started = time.perf_counter()
    run()
    seconds, trips = time.perf_counter() - started, []
    kind, awaited = type(jax.device_put(0)), entries.awaited
    read = kind._value.fget
    with (
        mock.patch.object(entries, "awaited", lambda *a: trips.append(1) or awaited(*a)),
        mock.patch.object(kind, "_value", property(lambda a: trips.append(1) or read(a))),
    ):
        run()
    return f"{seconds:.3g}", str(len(trips))


@contextlib.contextmanager
def noting_failure(row):
    try:
        yield
    except Exception as error:  # the other methods should still get their turn
        row["check"] = f"FAILED: {type(error).__name__}: {' '.join(str(error).split())[:100]}"


def fill(table, is_quick):
    sizes = {name: (600, None) if is_quick else (JOBS[name][1], CHECKS[name][2]) for name in table}

    def check(name):
        with noting_failure(table[name]):
            table[name]["check"] = verdict(name, sizes[name][0])

    with ThreadPoolExecutor(min(os.cpu_count(), 8)) as pool:  # compiling is most of this
        list(pool.map(check, table))
    for turn, columns in enumerate([COLUMNS[:3], COLUMNS[3:6]]):
        for name, row in table.items():
            if n := sizes[name][turn]:
                with noting_failure(row):
                    run = fit_on(platforms.ACCELERATOR, name, n)
                    if turn:
                        run()
                    row.update(zip(columns, [f"{n:,}", *timed(run)], strict=True))


def as_markdown(table):
    heads = ["Method", "Rows", "Warm, s", "Round trips", "Rows", "Warm, s", "Round trips", "Check"]
    rows = [[name, *(row.get(each, "") for each in COLUMNS)] for name, row in table.items()]
    lines = ["| " + " | ".join(row) + " |" for row in [heads, ["---"] * len(heads), *rows]]
    return "\n".join([f"## {jax.devices()[0].device_kind}, jax {jax.__version__}", "", *lines, ""])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(CHECKS))
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--minutes", type=float, default=8)
    parser.add_argument("--output", type=Path)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", jaxdr.FitWarning)
    table = {name: {"check": "not reached"} for name in arguments.methods}
    worker = threading.Thread(target=fill, args=(table, arguments.quick), daemon=True)
    worker.start()
    worker.join(0.95 * 60 * arguments.minutes - (time.monotonic() - STARTED))
    print(text := as_markdown(table), flush=True)
    if arguments.output:
        arguments.output.write_text(text, encoding="utf-8")
    has_failed = not all(row["check"].startswith("ok") for row in table.values())
    (os._exit if worker.is_alive() else sys.exit)(int(has_failed))  # XLA cannot stop a program

"""What XLA's GPU compiler makes of each method's fit for an H100. It runs nothing.

pip install -e '.[gpu-compiler]' && python benchmarks/gpu_programs.py [METHOD ...] [--sizes usual]

It needs no GPU, but NVIDIA's `ptxas` must be on the path. Each fit is compiled whole, under
`jax.jit`, for rows of 50 columns. A loop is open if its number of trips depends on values: the host
then waits for the device on each trip, as it does at each branch.

The exit status is 1 if a fit is past one of its limits, or if a screening product is not made in
bfloat16, which the tensor cores take.
"""

import argparse
import os
import re
import sys
import time
from pathlib import Path
from typing import NamedTuple

os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_gpu_autotune_level=0"
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import jax
import numpy as np
from jax.experimental import topologies
from synthetic import KEY, documents, fit_of

import jaxdr
from jaxdr._core.runtime import platforms

USUAL, HUGE = 70_000, 10_000_000
# The settings, and the usual and the large number of rows.
FITS = {
    "neighbors": ({"n_neighbors": 15}, USUAL, HUGE),
    "tsne": ({}, USUAL, HUGE),
    "umap": ({"key": KEY}, USUAL, HUGE),
    "kmeans": ({"n_clusters": 100, "key": KEY}, USUAL, HUGE),
    "pca": ({"n_components": 10}, USUAL, HUGE),
    "dbscan": ({"eps": 1.0}, USUAL, 1_000_000),
    "hdbscan": ({}, USUAL, 1_000_000),
    "leiden": ({"key": KEY}, USUAL, 1_000_000),
    "auto_clustering": ({"key": KEY}, USUAL, 1_000_000),
    "standardize": ({}, USUAL, HUGE),
    "gaussian_mixture": ({"n_components": 10, "key": KEY}, USUAL, HUGE),
    "hierarchical": ({}, USUAL, 1_000_000),
    "spectral_clustering": ({"n_clusters": 10, "key": KEY}, USUAL, 1_000_000),
    "spectral_embedding": ({}, USUAL, 1_000_000),
    "classical_scaling": ({}, USUAL, HUGE),
    "isomap": ({"n_landmarks": 100}, USUAL, 1_000_000),
    "kernel_pca": ({"n_landmarks": 500}, USUAL, 1_000_000),
    "diffusion_map": ({"n_neighbors": 15}, USUAL, 1_000_000),
    "lle": ({}, 2000, 10_000),
    "sammon": ({}, 2000, 40_000),
    "autoencoder": ({"key": KEY}, USUAL, HUGE),
    "parametric": ({"key": KEY}, USUAL, HUGE),
    "som": ({}, USUAL, HUGE),
    "nmf": ({"n_components": 10}, USUAL, HUGE),
    "tfidf": ({}, USUAL, 1_000_000),
    "lda": ({"n_topics": 20, "key": KEY}, USUAL, 1_000_000),
    "greedy": ({"n_features": 10}, USUAL, HUGE),
    "lasso": ({"alpha": 0.1}, USUAL, HUGE),
}
LIMITS = {
    "neighbors": {"open_loops": 1, "widest_sort": 1024},
    "tsne": {"fusions": 250, "open_loops": 4, "widest_sort": 1024},
    "umap": {"fusions": 250, "open_loops": 4, "widest_sort": 1024},
    "kmeans": {"open_loops": 2},
    "dbscan": {"open_loops": 4},
    "hdbscan": {"open_loops": 10},
    "leiden": {"open_loops": 8},
}
"""At the usual size. At either size, every fit must fit in the card's memory."""
MOST_GB = 80
SCREENED = {"neighbors": (1_000_000, {}), "kmeans": (1_000_000, {"n_clusters": 4096})}


class Program(NamedTuple):
    fusions: int
    open_loops: int
    branches: int
    widest_sort: int
    """Of those that sort each row of a matrix."""
    unordered_sums: int
    """Scatters that add floats. Two addends for one entry commute, but three need not."""
    seconds: float
    gb: float


def surveyed(text, seconds=0, n_bytes=0):
    """From the text of an optimised HLO module."""
    loops = re.findall(r" while\(.*", text)
    sorts = re.findall(r"= \(?\w+\[(\d+(?:,\d+)+)\].* sort\(.*?dimensions=\{(\d+)\}", text)
    sums = re.findall(r"= [fc]\d+\[.* scatter\(.*scatter-add", text)
    return Program(
        fusions=len(re.findall(r" fusion\(", text)),
        open_loops=sum("known_trip_count" not in each for each in loops),
        branches=len(re.findall(r" conditional\(", text)),
        widest_sort=max((int(shape.split(",")[int(axis)]) for shape, axis in sorts), default=0),
        unordered_sums=sum("unique_indices=true" not in each for each in sums),
        seconds=round(seconds, 1),
        gb=round(n_bytes / 1e9, 1),
    )


def arguments_of(name, n):
    if name in ("tfidf", "lda"):
        return [jaxdr.SparseRows.from_scipy(*documents(n, np.random.default_rng(0)))]
    shapes = [(n, 50), (n,)] if name in ("greedy", "lasso") else [(n, 50)]
    return [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes]


def compiled_for_h100(name, n, **settings):
    target = Path(__file__).with_name("h100.textproto").read_text()
    card = topologies.get_topology_desc(platform="cuda", target_config=target, topology="1x1x1")
    place = jax.sharding.make_single_device_sharding(card.devices[0])
    given = jax.tree.map(
        lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=place), arguments_of(name, n)
    )
    with platforms.tuned_as(platforms.ACCELERATOR):
        return (
            jax.jit(lambda *data: fit_of(name)(*data, **FITS[name][0] | settings))
            .lower(*given)
            .compile()
        )


def program_of(name, n):
    started = time.perf_counter()
    program = compiled_for_h100(name, n)
    seconds, memory = time.perf_counter() - started, program.memory_analysis()
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes + memory.temp_size_in_bytes
    return surveyed(program.as_text(), seconds, held)


def n_products_in_bfloat16(text):
    """Those of XLA's own kernels, and those that it hands to cuBLAS."""
    types = dict(re.findall(r"(%[\w.-]+) = (\w+)\[", text))
    products = re.findall(r" dot\((%[\w.-]+)", text)
    products += re.findall(r" custom-call\((%[\w.-]+).*__cublas", text)
    return sum(types.get(factor) == "bf16" for factor in products)


def excesses(program, limits):
    return [name for name, most in limits.items() if getattr(program, name) > most]


def main(methods, sizes):
    heads = "Fusions", "Open loops", "Branches", "Widest sort", "Unordered sums", "Compiling, s"
    print(f"## Compiled for an H100, by jax {jax.__version__}\n")
    print("| " + " | ".join(["Fit", "Rows", *heads, "Peak GB", "Past its limit"]) + " |")
    print("|---" * 10 + "|")
    n_failures = 0
    for size in sizes:
        for name in methods:
            n = FITS[name][1 + (size == "large")]
            limits = {"gb": MOST_GB} | (LIMITS.get(name, {}) if size == "usual" else {})
            program = program_of(name, n)
            cells = [f"{each:,}" for each in (n, *program)]
            print(
                f"| {name} | {' | '.join(cells)} | {' '.join(excesses(program, limits))} |",
                flush=True,
            )
            n_failures += len(excesses(program, limits))
    for name in sorted(SCREENED.keys() & set(methods)):
        n, settings = SCREENED[name]
        count = n_products_in_bfloat16(compiled_for_h100(name, n, **settings).as_text())
        print(f"\n{name} of {n:,} rows makes {count} of its products in bfloat16.")
        n_failures += count == 0
    return int(n_failures > 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(FITS))
    parser.add_argument(
        "--sizes", nargs="+", choices=["usual", "large"], default=["usual", "large"]
    )
    arguments = parser.parse_args()
    sys.exit(main(arguments.methods, arguments.sizes))

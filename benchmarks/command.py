"""The command on a synthetic mixed table, and the markers of clusters beside scanpy's.

python benchmarks/command.py [markers small million]
"""

import os
import resource
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd
import scanpy
import scipy.sparse
from harness import race, run_jobs

from jaxdr import explain

RNG = np.random.default_rng(0)


def markers(_, n=100_000, width=2000):
    """Ten types of cell, in each of which one gene is raised."""
    types = np.arange(n) % 10
    x = scipy.sparse.random_array((n, width), density=0.05, format="csr", rng=RNG)
    x.data = np.ceil(4 * x.data)
    x = np.log1p(x + scipy.sparse.csr_array((np.ones(n), (np.arange(n), types)), x.shape))
    cells = scanpy.AnnData(scipy.sparse.csr_matrix(x, dtype=np.float32))
    cells.obs["type"] = pd.Categorical(types.astype(str))

    def wilcoxon():
        scanpy.tl.rank_genes_groups(cells, "type", method="wilcoxon")
        return np.array(cells.uns["rank_genes_groups"]["names"][0].tolist(), int)

    race(
        f"Markers of 10 clusters, {n:,} x {width:,} sparse counts",
        {"jaxdr": lambda: np.ravel(explain.clusters(cells.X, types).top(1)), "scanpy": wilcoxon},
        lambda _, genes: {"found": np.mean(genes == np.arange(10))},
        repeats=0,
    )


def run_command(n, runs):
    kinds = np.arange(n) % 4
    table = pd.DataFrame(RNG.lognormal(RNG.normal(size=(4, 8))[kinds], 0.3)).add_prefix("amount ")
    table["plan"] = np.array(["basic", "plus", "pro", "team"])[kinds]
    table["joined"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(999, size=n), "D")
    table["region"] = RNG.choice(["north", "south", "east", "west"], n)
    table["is_active"], table["age"] = RNG.random(n) < 0.7, RNG.integers(18, 80, n)
    table["customer_id"] = [f"C{row:06}" for row in range(n)]
    table["email"] = [f"user{row}@example.org" for row in range(n)]
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(f"{folder}/table.csv", index=False)
        caches = {"JAXDR_CACHE_DIR": f"{folder}/cache", "PYTHONPYCACHEPREFIX": f"{folder}/bytecode"}
        # Python keeps its bytecode by default. Without it, every run compiles JAX's source again.
        options = {"cwd": folder, "env": os.environ | caches | {"PYTHONDONTWRITEBYTECODE": ""}}
        for run in runs:
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "jaxdr", "table.csv"],
                check=True,
                capture_output=True,
                **options,
            )
            seconds = time.perf_counter() - start
            peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
            print(f"{run} run, {table.shape} mixed: {seconds:.1f} s, at most {peak:.1f} GB")


if __name__ == "__main__":
    jobs = {
        "markers": markers,
        "small": lambda _: run_command(10_000, ["First", "Second", "Third"]),
        "million": lambda _: run_command(1_000_000, ["First"]),
    }
    run_jobs(jobs, __doc__)

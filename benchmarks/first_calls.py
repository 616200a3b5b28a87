"""What a script's user waits for: the import, and each method's first fit on 1,000 rows.

python benchmarks/first_calls.py [METHOD ...] [--repeats 3] [--against CHECKOUT]

With --against, another checkout's first fits take turns with these. The mean is of the methods
that both have.
"""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import jaxdr

FITS = {
    "standardize": "x",
    "pca": "x",
    "classical_scaling": "x",
    "isomap": "x",
    "kernel_pca": "x",
    "diffusion_map": "x",
    "spectral_embedding": "x",
    "lle": "x",
    "sammon": "x",
    "autoencoder": "x, key=key",
    "parametric": "x, key=key",
    "som": "x",
    "tsne": "x",
    "umap": "x, key=key",
    "kmeans": "x, 10, key=key",
    "dbscan": "x, 20.0",
    "hdbscan": "x",
    "hierarchical": "x, 10",
    "leiden": "x, key=key",
    "auto_clustering": "x, key=key",
    "spectral_clustering": "x, 10, key=key",
    "gaussian_mixture": "x, 10, key=key",
    "nmf": "x, 10",
    "tfidf": "x",
    "lda": "x, 10, key=key",
    "greedy": "x, y, 10",
    "lasso": "x, y, 0.1",
}

SCRIPT = """
import sys, time, warnings
import jax, optax
started = time.perf_counter()
import jaxdr
print(time.perf_counter() - started)
from sklearn.datasets import load_digits
warnings.simplefilter("ignore", jaxdr.FitWarning)
x, y = (part[:1000] for part in load_digits(return_X_y=True))
key = jax.random.key(0)
for _ in range(2):
    started = time.perf_counter()
    jax.block_until_ready(jaxdr.{}.fit({}))
    print(time.perf_counter() - started)
"""


def timed(name, folder, checkout=None):
    """The import, the first fit and the next, in a new process whose cache is in `folder`."""
    command = [sys.executable, "-c", SCRIPT.format(name, FITS[name])]
    environment = os.environ | {"JAXDR_CACHE_DIR": folder}
    return np.float64(subprocess.check_output(command, cwd=checkout, env=environment).split())


def one_round(name, against):
    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
        imported, first, warm = timed(name, ours)
        is_there = against and any(Path(against, "jaxdr").rglob(f"{name}*"))
        other = timed(name, theirs, against)[1:] if is_there else [np.nan] * 2 * bool(against)
        return imported, first, timed(name, ours)[1], warm, *other


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(FITS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--against", metavar="CHECKOUT")
    arguments, rows = parser.parse_args(), {}
    compileall.compile_dir(jaxdr.__path__[0], quiet=1)  # as pip does, but not for an editable copy
    print(f"\n## 1,000 digits of 64 columns, the median of {arguments.repeats} new processes\n")
    titles = ["import", "first fit", "second run", "warm"]
    titles += ["other checkout's first fit", "its warm"] * bool(arguments.against)
    print("| |" + "".join(f" {title}, s |" for title in titles))
    print("|---" * (1 + len(titles)) + "|")
    for name in [*arguments.methods, "geometric mean"]:
        if name in FITS:
            runs = [one_round(name, arguments.against) for _ in range(arguments.repeats)]
            times = rows[name] = np.median(runs, axis=0)
        else:
            shared = [each for each in rows.values() if np.isfinite(each).all()]
            times = np.exp(np.log(shared).mean(axis=0))
        print(f"| {name} | " + " | ".join(f"{t:.3g}" for t in times) + " |", flush=True)

"""What a script's user waits for: the import, and each method's first fit on 1,000 rows.

python benchmarks/first_calls.py
"""

import compileall
import subprocess
import sys

import numpy as np

import jaxdr

FITS = {
    "standardize": "x",
    "pca": "x",
    "classical_scaling": "x",
    "isomap": "x",
    "kernel_pca": "x",
    "diffusion_map": "x",
    "lle": "x",
    "sammon": "x",
    "autoencoder": "x, key=key",
    "som": "x",
    "tsne": "x",
    "kmeans": "x, 10, key=key",
    "dbscan": "x, 20.0",
    "tfidf": "x",
    "lda": "x, 10, key=key",
    "greedy": "x, y, 10",
    "lasso": "x, y, 0.1",
}

SCRIPT = """
import time, warnings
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

if __name__ == "__main__":
    compileall.compile_dir(jaxdr.__path__[0], quiet=1)  # as pip does, but not for an editable copy
    print("\n## 1,000 digits of 64 columns, the median of three new processes\n")
    print("| | import after jax and optax, s | first fit, s | second fit, s |\n|---|---|---|---|")
    for name, arguments in FITS.items():
        command = [sys.executable, "-c", SCRIPT.format(name, arguments)]
        runs = [np.float64(subprocess.check_output(command).split()) for _ in range(3)]
        times = np.median(runs, axis=0)
        print(f"| {name} | " + " | ".join(f"{t:.2g}" for t in times) + " |", flush=True)

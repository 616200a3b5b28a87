"""Repeat the experiments of van der Maaten, Postma and van den Herik (2009), Dimensionality
Reduction: A Comparative Review, and add t-SNE and the self-organising map.

    python examples/comparative_review.py --mnist mnist5k.npz
    python examples/comparative_review.py --rows 1000 --sets helix --methods pca isomap

A cell is the 1-nearest-neighbour error in %, with the trustworthiness in brackets, of the run with
the least error over the method's grid. The MNIST file (LeCun, Cortes and Burges) is an .npz with
`X`, rows of 784 pixels from 0 to 255, and `y`, their digits.
"""

import argparse
import functools

import jax
import numpy as np

from jaxdr import (
    compare,
    datasets,
    diffusion_map,
    isomap,
    kernel_pca,
    lle,
    quality,
    sammon,
    som,
)

DIMENSIONS = {
    "swiss_roll": 2,
    "helix": 1,
    "twin_peaks": 2,
    "broken_swiss_roll": 2,
    "high_dimensional": 5,
    "mnist": 20,
}
REVIEWED = ["pca", "isomap", "kernel_pca", "diffusion_map", "lle", "sammon", "autoencoder"]
ADDED = ["tsne", "som"]  # these draw maps, so they get two dimensions at most

# Quoted from the review: the raw rows, then the methods of REVIEWED.
PUBLISHED_ERROR = {
    "swiss_roll": [3.68, 29.76, 3.40, 30.24, 33.50, 3.74, 22.34, 49.00],
    "helix": [1.24, 35.50, 13.18, 38.04, 35.44, 32.32, 52.22, 52.22],
    "twin_peaks": [0.40, 0.26, 0.22, 0.12, 0.26, 0.94, 0.32, 49.06],
    "broken_swiss_roll": [2.14, 25.96, 14.48, 32.06, 58.26, 36.94, 27.40, 87.86],
    "high_dimensional": [24.19, 22.18, 23.26, 27.46, 23.14, 20.74, 20.70, 49.18],
    "mnist": [5.11, 6.74, 12.64, 13.86, 25.00, 10.02, 6.90, 7.18],
}
PUBLISHED_TRUSTWORTHINESS = {
    "swiss_roll": [None, 0.88, 0.99, 0.88, 0.81, 1.00, 0.89, 0.46],
    "helix": [None, 0.78, 0.74, 0.71, 0.73, 0.83, 0.35, 0.64],
    "twin_peaks": [None, 0.98, 0.98, 0.99, 1.00, 0.99, 1.00, 0.52],
    "broken_swiss_roll": [None, 0.96, 0.97, 0.96, 0.78, 0.94, 0.97, 0.70],
    "high_dimensional": [None, 1.00, 0.98, 1.00, 1.00, 1.00, 1.00, 0.68],
    "mnist": [None, 1.00, 0.96, 0.99, 0.95, 0.96, 1.00, 1.00],
}


def read_mnist(path, n_rows, seed):
    """A shuffled sample, since equal distances rank by row and the file may be sorted by digit."""
    with np.load(path) as file:
        if not {"X", "y"} <= set(file):
            raise ValueError(f"{path} must hold the arrays X and y, but holds {list(file)}.")
        x, digits = file["X"], file["y"]
    if len(x) != len(digits):
        raise ValueError(f"{path} has {len(x)} images in X, but {len(digits)} digits in y.")
    chosen = np.random.default_rng(seed).permutation(len(x))[:n_rows]
    return np.float32(x[chosen]) / 255, digits[chosen]


def generate(name, n_rows, key):
    whole_grid = 5**5 if name == "high_dimensional" else n_rows
    data = getattr(datasets, name)(min(n_rows, whole_grid), key=key)
    return data.x, data.labels


def grid_of(method, x, n_components, neighbor_counts):
    """The runs of one method, by title."""
    if method in ("isomap", "lle"):
        fit = isomap.fit if method == "isomap" else lle.fit
        return {f"k={k}": functools.partial(fit, n_neighbors=k) for k in neighbor_counts}
    if method == "kernel_pca":
        return {"degree=5": functools.partial(kernel_pca.fit, kernel="polynomial", degree=5)}
    if method == "diffusion_map":
        walk = functools.cache(lambda: diffusion_map.fit(x, n_components, sigma=1.0))
        return {f"t={t}": lambda _, t=t: after_steps(walk(), t) for t in (10, 30, 100)}
    if method == "sammon":
        return {"max_iter=100": functools.partial(sammon.fit, max_iter=100)}
    if method == "som":
        grid = (round((len(x) / 5) ** (1 / n_components)),) * n_components
        return {"default": "som", f"grid={grid}": functools.partial(som.fit, grid=grid)}
    return {"default": method}


def after_steps(walk, t):
    """More steps only scale the axes, so one fit serves every t. The first axis keeps its size."""
    eigenvalues = np.asarray(walk.eigenvalues, float)
    return np.float32(np.asarray(walk.embedding) * (eigenvalues / eigenvalues[0]) ** (t - 1))


def best_cell(report):
    finished = [result for result in report.values() if result.error is None]
    if not finished:
        return "failed"
    best = min(finished, key=lambda result: result.nearest_neighbor_error)
    return cell(100 * best.nearest_neighbor_error, best.trustworthiness)


def cell(error, trustworthiness=None):
    return f"{error:.2f}" + ("" if trustworthiness is None else f" ({trustworthiness:.2f})")


def rows_of(name, x, labels, methods, neighbor_counts, key):
    """The review's row of the table, and ours. Every run is printed as it ends."""
    quoted = map(cell, PUBLISHED_ERROR[name], PUBLISHED_TRUSTWORTHINESS[name])
    published = dict(zip(["raw", *REVIEWED], quoted, strict=True))
    ours = [cell(100 * float(quality.nearest_neighbor_error(x, labels)))]
    for method in methods:
        d = min(DIMENSIONS[name], 2) if method in ADDED else DIMENSIONS[name]
        runs = grid_of(method, x, d, neighbor_counts)
        report = compare.embeddings(x, runs, d, key=key, labels=labels)
        print(f"{name}, {len(x)} rows, {method} to {d}-D\n{report}\n", flush=True)
        ours.append(best_cell(report))
    theirs = [published.get(method, "") for method in ["raw", *methods]]
    return [[name, "review", *theirs], ["", "jaxdr", *ours]]


def print_table(rows):
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in [rows[0], ["-" * width for width in widths], *rows[1:]]:
        print("|", " | ".join(map(str.ljust, row, widths)), "|")


def main(argv=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--mnist", help="the path of the .npz file")
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--sets", nargs="+", choices=DIMENSIONS, help="by default all at hand")
    parser.add_argument("--methods", nargs="+", choices=REVIEWED + ADDED, default=REVIEWED + ADDED)
    parser.add_argument(
        "--neighbors", nargs="+", type=int, default=range(5, 16), help="k; by default 5 to 15"
    )
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args(argv)
    names = arguments.sets or [name for name in DIMENSIONS if name != "mnist" or arguments.mnist]
    if "mnist" in names and not arguments.mnist:
        parser.error("the set mnist needs its file: pass --mnist PATH")
    if arguments.rows < 25:
        parser.error("--rows must be at least 25, for the trustworthiness of 12 neighbours")

    data_key, fit_key = jax.random.split(jax.random.key(arguments.seed))
    table = [["set", "from", "raw", *arguments.methods]]
    try:
        sets = {
            name: read_mnist(arguments.mnist, arguments.rows, arguments.seed)
            if name == "mnist"
            else generate(name, arguments.rows, data_key)
            for name in names
        }
        for name, (x, labels) in sets.items():
            table += rows_of(name, x, labels, arguments.methods, arguments.neighbors, fit_key)
    except (OSError, TypeError, ValueError) as error:
        parser.error(str(error))
    print_table(table)


if __name__ == "__main__":
    main()

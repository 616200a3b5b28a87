"""Try to unroll the Swiss roll with each eigenproblem embedding.

The methods that follow a neighbour graph succeed. Classical scaling and kernel PCA measure
straight through the roll, and so fold its layers onto each other.
"""

import argparse

import jax
import numpy as np
from matplotlib import pyplot
from scipy.stats import spearmanr

from jaxdr import (
    classical_scaling,
    datasets,
    diffusion_map,
    isomap,
    kernel_pca,
    lle,
    plot,
)

FITS = {
    "classical_scaling": classical_scaling.fit,
    "kernel_pca": kernel_pca.fit,
    "isomap": isomap.fit,
    "diffusion_map": lambda x: diffusion_map.fit(x, n_neighbors=12, alpha=1.0),
    "lle": lle.fit,
}


def unroll(methods, n_rows, output):
    roll = datasets.swiss_roll(n_rows, key=jax.random.key(0))
    position = np.asarray(roll.coordinates)[:, 0]
    style = {"values": position, "legend": False}
    figure = pyplot.figure(figsize=(14, 8), layout="constrained")
    ax = figure.add_subplot(2, 3, 1, projection="3d", elev=12, azim=-78)
    plot.embedding(roll.x, title="the roll", ax=ax, **style)
    for place, name in enumerate(methods, 2):
        embedding = np.asarray(FITS[name](roll.x).embedding)
        score = max(abs(spearmanr(axis, position)[0]) for axis in embedding.T)
        print(f"{name:18} rank correlation with the position along the roll {score:.4f}")
        plot.embedding(embedding, title=name, ax=figure.add_subplot(2, 3, place), **style)
    figure.savefig(output, dpi=100)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("methods", nargs="*", help=f"of {', '.join(FITS)}; by default all")
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--output", default="swiss_roll.png")
    arguments = parser.parse_args(argv)
    if unknown := set(arguments.methods) - set(FITS):
        parser.error(f"unknown methods: {', '.join(sorted(unknown))}")
    try:
        unroll(dict.fromkeys(arguments.methods or FITS), arguments.rows, arguments.output)
    except (OSError, ValueError) as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()

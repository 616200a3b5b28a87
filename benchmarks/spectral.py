"""The eigenproblem embeddings beside scikit-learn, and at scale.

python benchmarks/spectral.py --data FOLDER [3k] [10k] [large] [europe]

The real rows are Fashion-MNIST's (Debian's dataset-fashion-mnist), reduced by PCA to --columns.
FOLDER holds eurodist.csv, R's road distances between 21 cities.
"""

import argparse
import warnings
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from harness import FASHION_MNIST, fashion_mnist, measure, race
from matplotlib import pyplot
from scipy.linalg import subspace_angles
from scipy.stats import spearmanr
from sklearn import decomposition, manifold

import jaxdr
from jaxdr import classical_scaling, datasets, diffusion_map, isomap, kernel_pca, lle


def real_rows(arguments, n):
    x = fashion_mnist(arguments.images)[0][:n]
    if arguments.columns >= x.shape[1]:
        return x
    return decomposition.PCA(arguments.columns, random_state=0).fit_transform(x)


def degrees(a, b):
    return np.degrees(subspace_angles(np.float64(a), np.float64(b)).max())


def beside_peers(arguments, n, repeats):
    x, new = np.split(np.float64(real_rows(arguments, n + 500)), [n])
    gamma = 0.5 / x.var(axis=0).sum()
    settings = {"n_components": 3, "n_neighbors": 12, "n_jobs": -1}
    peers = {
        isomap: lambda: manifold.Isomap(**settings),
        lle: lambda: manifold.LocallyLinearEmbedding(**settings),
        kernel_pca: lambda: decomposition.KernelPCA(3, kernel="rbf", gamma=gamma),
        classical_scaling: lambda: manifold.ClassicalMDS(3),
    }
    if n > 5000:  # ClassicalMDS finds every eigenpair, which would take minutes
        peers[classical_scaling] = lambda: decomposition.KernelPCA(3)
    for module, peer in peers.items():
        compare(module, peer, x, new, repeats)


def compare(module, make_peer, x, new, repeats):
    peer = make_peer()
    contenders = {
        "jaxdr": lambda: module.fit(x, 3),
        f"scikit-learn {type(peer).__name__}": lambda: peer.fit_transform(x),
    }
    title = f"{module.__name__.rsplit('.')[-1]}, {x.shape} to 3-D"
    model, expected = race(title, contenders, repeats=repeats, long=10).values()
    print(f"\nFrom the float64 peer: subspace {degrees(model.embedding, expected):.2g}°", end="")
    if hasattr(peer, "transform"):
        print(
            f", new rows {degrees(module.transform(model, new), peer.transform(new)):.2g}°", end=""
        )
    print(f". {model.status}")


def large(arguments):
    roll = datasets.swiss_roll(100_000, key=jax.random.key(0))
    x, position = np.asarray(roll.x), np.asarray(roll.coordinates[:, 0])
    fits = {
        "Isomap, 100 landmarks": lambda: isomap.fit(x, n_landmarks=100),
        "kernel PCA, 500 landmarks": lambda: kernel_pca.fit(x, n_landmarks=500),
        "diffusion map, 12 neighbours": lambda: diffusion_map.fit(x, n_neighbors=12),
        "LLE": lambda: lle.fit(x[:50_000]),
    }
    print("\n## Swiss roll\n\n| | rows | first call, s | peak GB | rank correlation | status |")
    print("|---|---|---|---|---|---|")
    for name, fit in fits.items():
        model, seconds, peak = measure(fit)
        n = len(model.embedding)
        best = max(abs(spearmanr(axis, position[:n])[0]) for axis in np.asarray(model.embedding).T)
        print(f"| {name} | {n} | {seconds:.3g} | {peak:.2f} | {best:.5f} | {model.status} |")


def europe(arguments):
    roads = pd.read_csv(arguments.data / "eurodist.csv", index_col=0)
    model = classical_scaling.fit(roads, metric="precomputed")
    expected = manifold.ClassicalMDS(metric="precomputed").fit_transform(roads.to_numpy(float))
    print(f"\n## Europe\n\n{degrees(model.embedding, expected):.2g}° from scikit-learn's map")
    places = pd.DataFrame(np.asarray(model.embedding), roads.index)
    places *= np.sign([places[0].Athens, places[1].Stockholm])  # east to the right, north up
    ax = jaxdr.plot.embedding(places.to_numpy(), title="Europe, from road distances in km")
    for city, place in places.iterrows():
        ax.annotate(city, place, xytext=(3, 3), textcoords="offset points")
    pyplot.savefig(arguments.output, dpi=100)


JOBS = {
    "large": large,  # first, so that no peer's memory counts in its peak
    "3k": lambda arguments: beside_peers(arguments, 3000, repeats=3),
    "10k": lambda arguments: beside_peers(arguments, 10_000, repeats=1),
    "europe": europe,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--data", type=Path, default=Path())
    parser.add_argument("--images", default=FASHION_MNIST)
    parser.add_argument("--columns", type=int, default=50)
    parser.add_argument("--output", default="europe.png")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", category=jaxdr.FitWarning)  # the tables give each status
    for job in arguments.jobs:
        JOBS[job](arguments)

"""Sammon mapping, the autoencoder and self-organising maps beside their peers.

python benchmarks/optimised.py --data FOLDER [JOB ...]

The default jobs are som, stress, sammon, sammon-20k, autoencoder and pretraining.
FOLDER holds eurodist.csv (R's road distances), pbmc68k_reduced.npz (`X`: scanpy's 700 cells) and
mnist5k.npz (`X`: 5,000 MNIST digits).
"""

import jax
import numpy as np
import pandas as pd
from harness import fashion_mnist, measure, race, run_jobs
from minisom import MiniSom
from scipy import optimize
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn import datasets, decomposition, manifold, preprocessing

from jaxdr import autoencoder, sammon, som


def reduced_images(arguments, n):
    """Fashion-MNIST's first n rows, as 50 principal scores."""
    images = fashion_mnist(arguments.images)[0][:n].copy()
    return decomposition.PCA(50, svd_solver="covariance_eigh").fit_transform(images)


def stress_of(y, distances):
    """Sammon's stress and its gradient in float64, from condensed distances."""
    y = np.float64(y)
    gaps, is_pair = pdist(y), distances > 0
    weights = is_pair / np.where(is_pair, distances, 1) / distances.sum()
    tensions = squareform(2 * weights * (gaps - distances) / np.where(gaps > 0, gaps, np.inf))
    return weights @ (gaps - distances) ** 2, tensions.sum(axis=1)[:, None] * y - tensions @ y


def scipy_stress(start, distances, **options):
    def objective(flat):
        value, gradient = stress_of(flat.reshape(start.shape), distances)
        return value, gradient.ravel()

    flat = np.float64(start).ravel()
    return optimize.minimize(objective, flat, jac=True, method="L-BFGS-B", options=options).fun


def stress(arguments):
    roads = pd.read_csv(arguments.data / "eurodist.csv", index_col=0).to_numpy(np.float32)
    tables = {
        "eurodist": roads,
        "wine, standardised": preprocessing.scale(datasets.load_wine().data),
        "breast cancer, standardised": preprocessing.scale(datasets.load_breast_cancer().data),
        "iris (one duplicate row)": datasets.load_iris().data,
        "PBMC cells": np.load(arguments.data / "pbmc68k_reduced.npz")["X"],
    }
    print("\n## Sammon's stress from one start\n")
    print("| | steps | reported | in float64 | SciPy, defaults | SciPy, run to the end |")
    print("|---|---|---|---|---|---|")
    for name, x in tables.items():
        x, metric = np.float32(x), "precomputed" if x is roads else "euclidean"
        distances = squareform(np.float64(x)) if metric == "precomputed" else pdist(np.float64(x))
        start = np.asarray(sammon.init(sammon.prepare(x, metric=metric)).params)
        model = sammon.fit(x, metric=metric)
        values = [model.loss, stress_of(model.embedding, distances)[0]]
        values += [scipy_stress(start, distances), scipy_stress(start, distances, ftol=0, gtol=0)]
        print(f"| {name} | {model.n_iter} |", *(f"{v:.7g} |" for v in values), flush=True)


def race_sammon(arguments):
    x = reduced_images(arguments, 3000)
    distances = pdist(np.float64(x))

    def score(_, y):
        raw = np.square(pdist(np.float64(y)) - distances).sum() / np.square(distances).sum()
        return {"Sammon's stress": stress_of(y, distances)[0], "unweighted stress": raw}

    peer = manifold.MDS(2, init="classical_mds", n_init=1)
    contenders = {
        "jaxdr": lambda: sammon.fit(x).embedding,
        "scikit-learn MDS": lambda: peer.fit_transform(x),
    }
    title = "Sammon, 3,000 x 50. The objectives differ: MDS minimises the unweighted stress"
    race(title, contenders, score, long=8)


def large_sammon(arguments):
    x = reduced_images(arguments, 20_000)
    model, seconds, peak = measure(lambda: sammon.fit(x))
    print(f"\nSammon, 20,000 x 50: {seconds:.3g} s, peak {peak:.2f} GB, {model}", flush=True)


def race_som(arguments):
    x = reduced_images(arguments, 10_000)

    def with_minisom():
        peer = MiniSom(20, 20, x.shape[1], random_seed=0)
        peer.pca_weights_init(x)
        peer.train(x, 5 * len(x), random_order=True)
        return peer.get_weights().reshape(400, -1)

    def score(_, codebook):
        distances = cdist(x, codebook)
        first, second = np.argsort(distances, axis=1)[:, :2].T
        apart = np.maximum(abs(first // 20 - second // 20), abs(first % 20 - second % 20)) > 1
        return {"quantisation error": distances.min(1).mean(), "topographic error": apart.mean()}

    online = {"method": "online", "max_iter": 5, "key": jax.random.key(0)}
    contenders = {
        "jaxdr": lambda: som.fit(x, (20, 20)).codebook,
        "jaxdr, sigma=0.7": lambda: som.fit(x, (20, 20), sigma=0.7).codebook,
        "jaxdr, online, 5 epochs": lambda: som.fit(x, (20, 20), **online).codebook,
        "MiniSom, 5 epochs": with_minisom,
    }
    race("A 20 x 20 map of 10,000 x 50", contenders, score)


def held_out_error(x, seed=0, **settings):
    """The squared error on a held-out fifth of the rows at d = 2, as a share of PCA's."""
    train, test = np.split(np.float32(np.random.default_rng(0).permutation(x)), [len(x) * 4 // 5])
    peer = decomposition.PCA(2, random_state=0).fit(train)
    model = autoencoder.fit(train, key=jax.random.key(seed), **settings)
    ours = autoencoder.inverse_transform(model, autoencoder.transform(model, test))
    theirs = peer.inverse_transform(peer.transform(test))
    return np.square(ours - test).mean() / np.square(theirs - test).mean()


def narrow_digits():
    return decomposition.PCA(16).fit_transform(datasets.load_digits().data)


def against_pca(arguments):
    tables = {
        "digits, 16 principal scores": narrow_digits(),
        "MNIST, 784 raw pixels": np.load(arguments.data / "mnist5k.npz")["X"],
        "wine, 13 raw columns": datasets.load_wine().data,
    }
    print("\n## The autoencoder's held-out error ÷ PCA's, with defaults\n")
    for name, x in tables.items():
        share, seconds, _ = measure(lambda x=x: held_out_error(x))
        print(f"{name}: {share:.3f}, first call {seconds:.3g} s", flush=True)


def pretraining(arguments):
    x = narrow_digits()
    print("\n## Held-out error ÷ PCA's on the digits, for three keys\n")
    print("| hidden | pretrained | random start |\n|---|---|---|")
    for hidden in (128, 64), (64,) * 6:
        cells = [
            ", ".join(
                f"{held_out_error(x, seed, hidden=hidden, pretrain=flag):.3f}" for seed in range(3)
            )
            for flag in (True, False)
        ]
        print(f"| {hidden} | {cells[0]} | {cells[1]} |", flush=True)


JOBS = {
    "som": race_som,
    "stress": stress,
    "sammon": race_sammon,
    "sammon-20k": large_sammon,
    "autoencoder": against_pca,
    "pretraining": pretraining,
}

if __name__ == "__main__":
    run_jobs(JOBS, __doc__)

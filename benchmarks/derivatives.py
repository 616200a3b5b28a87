"""What a gradient through a whole fit costs, and 256 bootstrap fits as one vmap.

python benchmarks/derivatives.py
"""

import argparse
import statistics

import jax
import jax.numpy as jnp
import numpy as np
from harness import FASHION_MNIST, fashion_mnist, measure, race
from sklearn import cluster, datasets, decomposition, linear_model

import jaxdr

KEY = jax.random.key(0)


def spread(model):
    """Signs and rotations leave it alone."""
    return ((model.embedding - model.embedding[0]) ** 2).sum(axis=1).std()


def gradients(x):
    y = x[:, 0] - x[:, 5]
    scores = {
        name: lambda x, name=name: spread(getattr(jaxdr, name).fit(x))
        for name in (
            "pca",
            "classical_scaling",
            "isomap",
            "kernel_pca",
            "diffusion_map",
            "lle",
            "sammon",
        )
    }
    scores["kmeans"] = lambda x: (jaxdr.kmeans.fit(x, 10, key=KEY).centers ** 2).sum()
    scores["lasso"] = lambda x: (jaxdr.lasso.fit(x, y, 0.01).coef ** 2).sum()
    print(f"\n## Value and gradient against the fit alone, {x.shape}, both under jit and warm\n")
    print("| | fit, s | with gradient, s | ratio | work space, MB | finite |\n" + "|---" * 6 + "|")
    for name, score in scores.items():
        programs = [jax.jit(f).lower(x).compile() for f in (score, jax.value_and_grad(score))]
        turns = [[measure(lambda f=f: f(x)) for f in programs] for _ in range(7)]
        fit, both = (statistics.median(turn[side][1] for turn in turns) for side in (0, 1))
        sizes = " to ".join(f"{f.memory_analysis().temp_size_in_bytes / 1e6:.0f}" for f in programs)
        is_finite = jnp.isfinite(turns[0][1][0][1]).all()
        print(
            f"| {name} | {fit:.3g} | {both:.3g} | {both / fit:.2f} | {sizes} | {is_finite} |",
            flush=True,
        )


def bootstraps():
    x, y = datasets.load_diabetes(return_X_y=True)
    rows = np.random.default_rng(0).integers(len(x), size=(256, len(x)))
    xs, ys = np.float32(x / x.std(axis=0))[rows], np.float32(y)[rows]
    jobs = {
        "PCA": (
            lambda x, y: jaxdr.pca.fit(x, 2).explained_variance.sum(),
            lambda x, y: decomposition.PCA(2).fit(x).explained_variance_.sum(),
        ),
        "k-means": (
            lambda x, y: jaxdr.kmeans.fit(x, 4, key=KEY).loss,
            lambda x, y: cluster.KMeans(4, random_state=0).fit(x).inertia_,
        ),
        "LASSO": (
            lambda x, y: jnp.abs(jaxdr.lasso.fit(x, y, 1.0).coef).sum(),
            lambda x, y: np.abs(linear_model.Lasso(1.0).fit(x, y).coef_).sum(),
        ),
    }
    for name, (ours, theirs) in jobs.items():
        batched = jax.jit(jax.vmap(ours))
        contenders = {
            "jaxdr": lambda batched=batched: batched(xs, ys),
            "scikit-learn": lambda theirs=theirs: list(map(theirs, xs, ys)),
        }
        race(
            f"256 bootstrap fits of {name}, {x.shape}",
            contenders,
            lambda _, r: {"mean": np.mean(r)},
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", default=FASHION_MNIST)
    images = fashion_mnist(parser.parse_args().images)[0][:2000]
    gradients(jnp.asarray(decomposition.PCA(50, random_state=0).fit_transform(images)))
    bootstraps()

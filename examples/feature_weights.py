"""Learn a weight for each column by `jax.grad` through a PCA fit, from a few labelled rows.

The wines that ship with scikit-learn get twelve more columns, which vary together but say nothing
of the kind of wine, and so take over the principal plane. PCA is fitted on all the rows. The loss
asks only that the labelled rows of each kind lie together in its plane.
"""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
import optax
from matplotlib import pyplot
from sklearn.datasets import load_wine

from jaxdr import pca, quality, standardize

N_NUISANCE, N_STEPS = 12, 60


def plane(log_weights, x):
    return pca.fit(x * jnp.exp(log_weights)[None], 2).embedding


def loss(log_weights, x, kinds, is_labelled):
    ratio = quality.calinski_harabasz(plane(log_weights, x), kinds, where=is_labelled)
    return 0.05 * jnp.square(log_weights).sum() - jnp.log(ratio)


@jax.jit
def learn(x, kinds, is_labelled):
    optimizer = optax.adam(0.05)

    def step(carry, _):
        log_weights, opt_state = carry
        gradient = jax.grad(loss)(log_weights, x, kinds, is_labelled)
        updates, opt_state = optimizer.update(gradient, opt_state)
        return (optax.apply_updates(log_weights, updates), opt_state), None

    start = jnp.zeros(x.shape[1])
    return jax.lax.scan(step, (start, optimizer.init(start)), length=N_STEPS)[0][0]


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", default="feature_weights.png")
    arguments = parser.parse_args(argv)
    rng, (wines, kinds) = np.random.default_rng(0), load_wine(return_X_y=True)
    factors = np.repeat(rng.normal(size=(len(wines), 2)), N_NUISANCE // 2, axis=1)
    x = standardize.fit(np.c_[wines, factors + 0.2 * rng.normal(size=factors.shape)]).data
    is_labelled = np.arange(len(x)) % 5 == 0

    log_weights = learn(x, kinds, is_labelled)

    figure, (*maps, bars) = pyplot.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
    for ax, name, logs in zip(
        maps, ("equal", "learned"), (0 * log_weights, log_weights), strict=True
    ):
        y = plane(logs, x)
        error = quality.nearest_neighbor_error(y, kinds, where=~is_labelled)
        print(f"1-NN error of the unlabelled rows, {name} weights {error:.3f}")
        edges = np.where(is_labelled, "black", "none")
        ax.scatter(*y.T, c=[f"C{kind}" for kind in kinds], edgecolors=edges, s=22)
        ax.set(title=f"{name.title()} weights: 1-NN error {error:.0%}", xticks=[], yticks=[])
    columns, weights = np.arange(x.shape[1]), np.exp(log_weights)
    bars.bar(columns[:-N_NUISANCE], weights[:-N_NUISANCE], color="C4", label="measured")
    bars.bar(columns[-N_NUISANCE:], weights[-N_NUISANCE:], color="0.6", label="added")
    bars.set(title="Learned weights", xlabel="column")
    bars.legend()
    figure.savefig(arguments.output, dpi=100)


if __name__ == "__main__":
    main()

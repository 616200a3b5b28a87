"""Train a vector-quantised autoencoder on the digits, in a data-parallel step.

The codebook (van den Oord, Vinyals and Kavukcuoglu 2017) is a k-means stream. Each device encodes
its share of the batch, and `axis_name` gives all of them the same centres. To try several devices
on a CPU, set JAX_NUM_CPU_DEVICES=4.
"""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jax.sharding import PartitionSpec as P
from matplotlib import pyplot
from sklearn.datasets import load_digits

import jaxdr
from jaxdr import kmeans

N_CODES, ROWS_PER_DEVICE, OPTIMIZER = 64, 128, optax.adam(3e-3)


def network(key, *widths):
    shapes = zip(jax.random.split(key, len(widths) - 1), widths, widths[1:], strict=False)
    return [(jax.random.normal(key, (a, b)) / a**0.5, jnp.zeros((1, b))) for key, a, b in shapes]


def applied(layers, x):
    for weights, bias in layers[:-1]:
        x = jax.nn.gelu(x @ weights + bias)
    return x @ layers[-1][0] + layers[-1][1]


def loss(params, codebook, x):
    z = applied(params["encoder"], x)
    codes = codebook.params[kmeans.predict(codebook, lax.stop_gradient(z))]
    rebuilt = applied(params["decoder"], z + lax.stop_gradient(codes - z))
    local = jnp.square(rebuilt - x).mean() + 0.05 * jnp.square(z - codes).mean()
    return lax.pmean(local, "data"), z


def step(state, x):
    params, opt_state, codebook = state
    gradient, z = jax.grad(loss, has_aux=True)(params, codebook, x)
    updates, opt_state = OPTIMIZER.update(gradient, opt_state)
    codebook = kmeans.update(codebook, z, axis_name="data")
    return optax.apply_updates(params, updates), opt_state, codebook


@jax.jit
def train(state, x, batches):
    mesh = jax.sharding.Mesh(jax.devices(), ("data",))
    parallel_step = jax.shard_map(step, mesh=mesh, in_specs=(P(), P("data")), out_specs=P())
    return lax.scan(lambda state, rows: (parallel_step(state, x[rows]), None), state, batches)[0]


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--output", default="vq_autoencoder.png")
    arguments = parser.parse_args(argv)
    x, digits = load_digits(return_X_y=True)
    x, keys = np.float32(x / 16), jax.random.split(jax.random.key(0), 4)
    first = {"encoder": network(keys[0], 64, 64, 2), "decoder": network(keys[1], 2, 64, 64)}
    shape = arguments.steps, ROWS_PER_DEVICE * jax.device_count()
    batches = jax.random.randint(keys[2], shape, 0, len(x))
    start = jax.random.normal(keys[3], (N_CODES, 2))

    figure, panels = pyplot.subplots(1, 3, figsize=(12, 4.2), layout="constrained")
    for ax, min_share in zip(panels, (0, 0.2), strict=False):
        codebook = kmeans.init_stream(None, N_CODES, init=start, decay=0.9, min_share=min_share)
        params, _, codebook = jax.device_get(
            train((first, OPTIMIZER.init(first), codebook), x, batches)
        )
        z = applied(params["encoder"], x)
        labels = np.asarray(kmeans.predict(jaxdr.check(codebook), z))
        pictures, n_used = applied(params["decoder"], codebook.params), len(np.unique(labels))
        error = np.square(pictures[labels] - x).mean()
        print(f"min_share={min_share}: codes in use {n_used}")
        print(f"min_share={min_share}: error {error:.4f}")
        ax.scatter(*z.T, c=digits, cmap="tab10", s=4, alpha=0.5)
        ax.scatter(*codebook.params.T, c="black", marker="+")
        ax.set_title(f"min_share={min_share}: {n_used} of {N_CODES} codes in use")
    tiles = np.pad(pictures.reshape(8, 8, 8, 8), [(0, 0), (0, 0), (1, 1), (1, 1)])
    panels[2].imshow(tiles.swapaxes(1, 2).reshape(80, 80), "gray_r", vmin=0, vmax=1)
    panels[2].set(title="The second codebook, decoded", xticks=[], yticks=[])
    figure.savefig(arguments.output, dpi=100)


if __name__ == "__main__":
    main()

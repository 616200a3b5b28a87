"""The k-means stream as a codebook, and balanced k-means, beside what they replace.

    python benchmarks/codebooks.py [codebook] [balanced] --data FOLDER

`codebook` trains a vector-quantised autoencoder on 4 x 4 patches of the images in `X` of
`mnist5k.npz`, which are 28 x 28 grey values of MNIST (LeCun, Cortes and Burges). It is scored on
held-out images. `balanced` needs k-means-constrained, which gets the same first centres and the
same limits on sizes.
"""

import argparse
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from sklearn.cluster import kmeans_plusplus
from sklearn.datasets import load_digits, make_blobs

from jaxdr import kmeans

N_CODES, WIDTH, BATCH, N_STEPS, DECAY, MIN_SHARE = 1024, 8, 2048, 600, 0.95, 0.05


def network(key, *widths):
    pairs = zip(jax.random.split(key, len(widths) - 1), widths, widths[1:], strict=False)
    return [(jax.random.normal(key, (a, b)) / a**0.5, jnp.zeros(b)) for key, a, b in pairs]


def applied(layers, x):
    for weights, bias in layers[:-1]:
        x = jax.nn.gelu(x @ weights + bias)
    return x @ layers[-1][0] + layers[-1][1]


def nearest(centers, z):
    return (jnp.square(centers).sum(axis=1) - 2 * z @ centers.T).argmin(axis=1)


def by_hand(centers):
    """The usual moving average, whose dead codes restart at random rows."""

    def update(state, z, labels, key):
        _, counts, sums = state
        counts = DECAY * counts + jnp.zeros(N_CODES).at[labels].add(1)
        sums = DECAY * sums + jnp.zeros_like(sums).at[labels].add(z)
        least = MIN_SHARE * counts.mean()
        rows = jax.random.choice(key, z, (N_CODES,), replace=False)
        sums = jnp.where(counts[:, None] < least, 2 * least * rows, sums)
        counts = jnp.where(counts < least, 2 * least, counts)
        return sums / counts[:, None], counts, sums

    return (centers, jnp.zeros(N_CODES), 0 * centers), lambda state: state[0], update


def by_stream(centers, **settings):
    state = kmeans.init_stream(None, N_CODES, init=centers, **settings)
    return state, lambda state: state.params, lambda state, z, *_: kmeans.update(state, z)


def trained(make_codebook, patches, held_out, seed):
    """The codes that held-out patches use, and their mean squared error."""
    keys = jax.random.split(jax.random.key(seed), 4)
    params = network(keys[0], 16, 64, WIDTH), network(keys[1], WIDTH, 64, 16)
    first = applied(params[0], jax.random.choice(keys[2], patches, (N_CODES,)))
    (codebook, centers_of, update), optimizer = make_codebook(first), optax.adam(3e-3)

    def loss(params, centers, x):
        z = applied(params[0], x)
        labels = nearest(centers, z)
        passed = z + jax.lax.stop_gradient(centers[labels] - z)
        error = jnp.square(applied(params[1], passed) - x).mean()
        return error + 0.25 * jnp.square(z - centers[labels]).mean(), (z, labels, error)

    def step(carry, key):
        (params, opt_state, codebook), keys = carry, jax.random.split(key)
        x = jax.random.choice(keys[0], patches, (BATCH,))
        gradient, (z, labels, _) = jax.grad(loss, has_aux=True)(params, centers_of(codebook), x)
        updates, opt_state = optimizer.update(gradient, opt_state)
        codebook = update(codebook, z, labels, keys[1])
        return (optax.apply_updates(params, updates), opt_state, codebook), None

    carry = params, optimizer.init(params), codebook
    params, _, codebook = jax.lax.scan(step, carry, jax.random.split(keys[3], N_STEPS))[0]
    _, labels, error = jax.jit(loss)(params, centers_of(codebook), held_out)[1]
    return len(np.unique(labels)), float(error)


def codebook(arguments):
    images = np.load(arguments.data / "mnist5k.npz")["X"]
    images = np.random.default_rng(0).permutation(images) / np.float32(255)
    patches = images.reshape(-1, 7, 4, 7, 4).swapaxes(2, 3).reshape(-1, 16)
    held_out, patches = jnp.split(patches, [len(patches) // 5])
    print(f"| Codebook | Codes in use, of {N_CODES} | Error |\n|---|---|---|")
    for name, make in {
        "Hand-written moving average with restarts": by_hand,
        "`decay`, `min_share`": lambda first: by_stream(first, decay=DECAY, min_share=MIN_SHARE),
    }.items():
        n_used, error = trained(make, patches, held_out, arguments.seed)
        print(f"| {name} | {n_used} | {error:.5f} |", flush=True)


def timed(fit):
    started = time.perf_counter()
    return fit(), time.perf_counter() - started


def balanced(arguments):
    from k_means_constrained import KMeansConstrained

    sizes = np.geomspace(50, 800, 20).astype(int)
    print("\n| Rows | k | Sizes over the mean | Loss over the peer's | Warm, s | Peer, s |")
    print("|---" * 6 + "|")
    for name, x, k in [
        ("Digits, 1,797 x 64", load_digits().data, 10),
        (f"Unequal blobs, {sizes.sum():,} x 8", make_blobs(sizes, 8, random_state=0)[0], 20),
        ("Log-normal, 10,000 x 16", np.random.default_rng(0).lognormal(0, 0.5, (10_000, 16)), 32),
    ]:
        x, mean = np.float32(x), len(x) / k
        start = kmeans_plusplus(x, k, random_state=arguments.seed)[0]
        limits = {"size_min": int(np.ceil(0.95 * mean)), "size_max": int(1.05 * mean)}
        peer = KMeansConstrained(k, **limits, init=np.float64(start), n_init=1)
        peer_seconds = timed(lambda peer=peer, x=x: peer.fit(np.float64(x)))[1]
        for _ in range(2):
            model, seconds = timed(
                lambda x=x, k=k, c=start: kmeans.fit(x, k, init=c, balanced=True)
            )
        shares = np.bincount(model.labels) / mean
        print(
            f"| {name} | {k} | {shares.min():.3f} to {shares.max():.3f} | "
            f"{model.loss / peer.inertia_:.4f} | {seconds:.3f} | {peer_seconds:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    jobs = {"codebook": codebook, "balanced": balanced}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", default=list(jobs), help=" or ".join(jobs))
    parser.add_argument("--data", type=Path, default=Path())
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for job in arguments.jobs:
        jobs[job](arguments)

"""Run by test_devices.py in a process of its own, since the device count is fixed at start-up."""

import contextlib
import sys

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from jaxdr import (
    dbscan,
    gaussian_mixture,
    kmeans,
    lda,
    neighbors,
    nmf,
    pca,
    spectral_embedding,
    standardize,
    tsne,
    umap,
)
from tests.oracles import rows_for

KEY = jax.random.key(0)
JOBS = {
    "standardize": lambda x: standardize.fit(x).data,
    "pca": lambda x: pca.fit(x).embedding,
    "neighbors": lambda x: neighbors.search(x, 5).distances,
    "kmeans": lambda x: kmeans.fit(x, 3, key=KEY).centers,
    "mixture": lambda x: gaussian_mixture.fit(x, 3, init=5 * np.eye(3), max_iter=3).means,
    "nmf": lambda x: nmf.fit(abs(x), 2, max_iter=3).embedding,
    "nmf-kl": lambda x: nmf.fit(abs(x), 2, loss="kl", max_iter=3).embedding,
    "dbscan": lambda x: dbscan.fit(x, 0.3).labels,
    "tsne": lambda x: tsne.fit(x, perplexity=5.0, max_iter=1, init=x[:, :2]).embedding,
    "umap": lambda x: umap.fit(x, key=KEY, max_iter=1, init=x[:, :2]).embedding,
    "spectral": lambda x: spectral_embedding.fit(x, n_neighbors=150).embedding,
    "lda": lambda x: lda.fit(x, 8, key=KEY, method="variational", max_iter=2).topics,
}
# XLA counts a loop's body once, so most of these get so few rows that their blocks make no loop.
ROWS = {
    "dbscan": rows_for("euclidean", 40_000),
    "tsne": rows_for("euclidean", 400),
    "umap": rows_for("euclidean", 400),
    "spectral": rows_for("euclidean", 400),
    "lda": np.float32(np.random.default_rng(0).poisson(1, (400, 40))),
}


def split(x, axis_type):
    mesh = jax.make_mesh((4,), ("any name",), axis_types=(axis_type,))
    return mesh, jax.device_put(x, NamedSharding(mesh, PartitionSpec("any name")))


def assert_close(got, expected, name):
    np.testing.assert_allclose(got, expected, atol=1e-3 * np.abs(expected).max(), err_msg=name)


def shares(program):
    """One device's bytes and operations."""
    memory = program.memory_analysis()
    n_bytes = memory.argument_size_in_bytes + memory.temp_size_in_bytes
    return np.array([n_bytes, program.cost_analysis()["flops"]])


def main(names):
    for name in names:
        job, x = JOBS[name], ROWS.get(name, rows_for("euclidean", 4100))
        mesh, rows = split(x, AxisType.Explicit)
        one = jax.jit(job).lower(x).compile()
        with jax.set_mesh(mesh):
            four = jax.jit(job).lower(rows).compile()
        assert_close(four(rows), one(x), name)
        assert (shares(four) < shares(one)).all(), (name, shares(four))  # bytes and operations
        assert "shard_map" in four.as_text(), name
    for axis_type in (AxisType.Auto, AxisType.Explicit):
        mesh, rows = split(x, axis_type)
        for context in (contextlib.nullcontext, lambda mesh=mesh: jax.set_mesh(mesh)):
            with context():
                got = JOBS["pca"](rows)
            assert_close(got, JOBS["pca"](x), axis_type)


if __name__ == "__main__":
    main(sys.argv[1:])

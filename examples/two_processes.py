"""PCA, k-means and t-SNE across processes, each of which loads only its own rows.

Start one copy for each file of rows. The files must have the same shape:

    python examples/two_processes.py 0 first.npy &
    python examples/two_processes.py 1 second.npy

They meet on this machine's loopback address. For several machines, pass the first one's address as
--coordinator, on a network that you trust: JAX's coordinator has no authentication. On a CPU, the
arrays travel over the address of this machine's host name.
"""

import argparse

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxdr import kmeans, pca, tsne


def analyse(x, n_steps):
    reduced = pca.fit(x, min(x.shape[1], 50)).embedding
    groups = kmeans.fit(reduced, 3, key=jax.random.key(0))
    picture = tsne.fit(reduced, max_iter=n_steps)
    return {"scores": reduced, "labels": groups.labels, "map": picture.embedding}


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rank", type=int)
    parser.add_argument("file", help="this process's rows, as .npy")
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--coordinator", default="127.0.0.1:29411")
    parser.add_argument("--steps", type=int, default=450)
    parser.add_argument("--output", default="results.npz")
    arguments = parser.parse_args(argv)
    # Left to its defaults, this would listen on every interface and look for a cloud's cluster.
    jax.distributed.initialize(
        arguments.coordinator,
        arguments.processes,
        arguments.rank,
        coordinator_bind_address=arguments.coordinator,
        cluster_detection_method="deactivate",
    )
    by_rows = NamedSharding(Mesh(jax.devices(), ("rows",)), PartitionSpec("rows"))
    x = jax.make_array_from_process_local_data(by_rows, np.load(arguments.file))
    results = process_allgather(analyse(x, arguments.steps), tiled=True)
    if arguments.rank == 0:
        np.savez(arguments.output, **results)
    jax.distributed.shutdown()


if __name__ == "__main__":
    main()

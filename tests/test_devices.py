import os
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from sklearn.cluster import DBSCAN, KMeans

from examples import two_processes
from jaxdr import dbscan, isomap, kmeans, neighbors, tsne
from jaxdr._core.execution import platforms
from tests.method import exhaustive
from tests.oracles import assert_lowers, distances, reference_affinities, rows_for

ROOT = Path(__file__).parents[1]


def python(*arguments, **environment):
    environment = {**os.environ, "JAX_PLATFORMS": "cpu", "PYTHONPATH": str(ROOT), **environment}
    return subprocess.Popen([sys.executable, *map(str, arguments)], cwd=ROOT, env=environment)


def exit_codes(*processes):
    try:
        return [process.wait(timeout=400) for process in processes]
    finally:
        for process in processes:
            process.kill()


@pytest.mark.parametrize(
    "jobs",
    [
        "standardize pca kmeans tsne",
        *exhaustive("neighbors dbscan lda", "umap spectral", "mixture nmf nmf-kl"),
    ],
)
def test_four_devices_give_one_devices_results(jobs):
    process = python("-m", "tests.on_four_devices", *jobs.split(), JAX_NUM_CPU_DEVICES="4")
    assert exit_codes(process) == [0]


@pytest.mark.exhaustive
def test_two_processes_give_one_processs_results(tmp_path):
    x, output = rows_for("euclidean", 90), tmp_path / "results.npz"
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    processes = []
    for rank, rows in enumerate(np.split(x, 2)):
        np.save(tmp_path / f"{rank}.npy", rows)
        options = "--coordinator", address, "--steps", 2, "--output", output
        processes.append(python(two_processes.__file__, rank, tmp_path / f"{rank}.npy", *options))
    assert exit_codes(*processes) == [0, 0]
    with np.load(output) as results:
        for name, expected in two_processes.analyse(x, 2).items():
            np.testing.assert_allclose(results[name], expected, atol=1e-2 * np.abs(expected).max())


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="every other test then does this")
def test_the_accelerators_kernels_are_right_on_a_cpu(monkeypatch):
    x = rows_for("euclidean", 4111)  # a shape that no other test has compiled
    monkeypatch.setitem(platforms.TABLE, "cpu", platforms.TABLE["gpu"])
    least = np.sort(distances(x[::50], x))[:, 1:6]
    np.testing.assert_allclose(neighbors.search(x, 5).distances[::50], least, rtol=1e-5)
    peer = KMeans(3, init=np.float64(x[:3]), tol=0).fit(np.float64(x))
    np.testing.assert_array_equal(kmeans.fit(x, 3, init=x[:3], tol=0).labels, peer.labels_)
    np.testing.assert_array_equal(dbscan.fit(x, 0.3).labels == -1, DBSCAN(0.3).fit(x).labels_ == -1)
    np.testing.assert_allclose(
        tsne.affinities(x[:78], 5.0).todense(),
        reference_affinities(x[:78], 5),
        rtol=2e-3,
        atol=1e-8,
    )


@pytest.mark.exhaustive
def test_the_kernels_for_many_rows_lower_and_batch(monkeypatch):
    """The rules' tables are too small to reach them."""

    def analysis(x):
        groups = kmeans.fit(x, 3, key=jax.random.key(0)), dbscan.fit(x, 0.3)
        return jax.tree.leaves((groups, tsne.fit(x), isomap.fit(x, max_bytes=2**40)))

    monkeypatch.setitem(platforms.TABLE, "cpu", platforms.TABLE["gpu"])
    assert_lowers(jax.vmap(analysis), jax.ShapeDtypeStruct((2, 20_000, 12), np.float32))

import os
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from sklearn.cluster import DBSCAN, KMeans

from examples import two_processes
from jaxdr import dbscan, greedy, isomap, kernel_pca, kmeans, lda, neighbors, toolkit, tsne
from jaxdr._core.ops.geometry import roots
from jaxdr._core.runtime import memory, platforms
from jaxdr._core.values.numerics import power_of_two
from tests.method import all_methods, exhaustive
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
        "standardize pca",
        *exhaustive(
            "kmeans", "tsne", "neighbors dbscan lda", "umap spectral", "mixture nmf nmf-kl"
        ),
    ],
)
def test_four_devices_give_one_devices_results(jobs):
    process = python("-m", "tests.on_four_devices", *jobs.split(), JAX_NUM_CPU_DEVICES="4")
    assert exit_codes(process) == [0]


@pytest.mark.parametrize(
    "jobs",
    [
        "layer:standardize",
        *exhaustive(
            "gradients streams fit:dbscan",
            "layer:pca layer:kmeans layer:dbscan layer:lda",
        ),
    ],
)
def test_layers_keep_their_sharding_and_fits_run_on_shards(jobs):
    process = python("-m", "tests.blocks_on_four_devices", *jobs.split(), JAX_NUM_CPU_DEVICES="4")
    assert exit_codes(process) == [0]


@pytest.mark.exhaustive
def test_four_devices_keep_one_devices_codebook():
    process = python("-m", "tests.codebook_on_four_devices", JAX_NUM_CPU_DEVICES="4")
    assert exit_codes(process) == [0]


SECOND_DEVICE = """
import sys, jax, numpy as np
from jaxdr._core.runtime import platforms, programs
from tests.method import all_methods
from tests.oracles import compilations

device = jax.devices()[1]
for method in (all_methods()[name] for name in sys.argv[1:]):
    rows, *rest = method.data(0)
    for kind in np.asarray, jax.numpy.asarray, lambda x: jax.device_put(x, device):
        with jax.default_device(device), platforms.tuned_as(platforms.ACCELERATOR):
            x = kind(rows)
            first = method.fit(x, *rest)
            for _ in "in memory", "on disk":
                with compilations() as events:
                    again = method.fit(x, *rest)
                assert events == [], (method.name, kind)
                jax.tree.map(np.testing.assert_array_equal, again, first)
                programs._program.cache_clear()
        held = [leaf for leaf in jax.tree.leaves(again) if isinstance(leaf, jax.Array)]
        assert all(leaf.devices() == {device} for leaf in held), (method.name, kind)
"""


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "names", ["pca kmeans umap hdbscan", "tsne dbscan leiden lasso", "lda nmf isomap som"]
)
def test_a_second_call_on_another_device_compiles_nothing(names, tmp_path):
    cache = {"JAXDR_CACHE": "1", "JAXDR_CACHE_DIR": str(tmp_path)}
    process = python("-c", SECOND_DEVICE, *names.split(), JAX_NUM_CPU_DEVICES="2", **cache)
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


@pytest.fixture(params=[platforms.ACCELERATOR.plain_work, *exhaustive(0)], ids=["plain", "fast"])
def either_form(request):
    """An accelerator's plain forms, and the fast ones that it takes for millions of rows."""
    with platforms.tuned_as(platforms.ACCELERATOR._replace(plain_work=request.param)):
        yield


@pytest.mark.exhaustive
@pytest.mark.skipif(jax.default_backend() != "cpu", reason="every other test then does this")
def test_the_accelerators_kernels_are_right_on_a_cpu(either_form):
    x = rows_for("euclidean", 4111)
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
def test_the_kernels_for_many_rows_lower_and_batch(either_form):
    """The rules' tables are too small to reach them."""

    def analysis(x):
        groups = kmeans.fit(x, 3, key=jax.random.key(0)), dbscan.fit(x, 0.3)
        return jax.tree.leaves((groups, tsne.fit(x), isomap.fit(x, max_bytes=2**40)))

    assert_lowers(jax.vmap(analysis), jax.ShapeDtypeStruct((2, 20_000, 12), np.float32))


@pytest.mark.exhaustive
@pytest.mark.parametrize("methods", ["pca", ""], ids=["some", "all"])
def test_the_accelerators_benchmark_checks_the_methods(methods, tmp_path):
    options = "--quick", "--output", tmp_path / "table.md", *methods.split()
    # As on a machine that has nothing but what the benchmark says it needs.
    for name in "platformdirs", "threadpoolctl", "regex", "sklearn", "pandas", "matplotlib":
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    bare = {"PYTHONPATH": str(tmp_path), "JAXDR_CACHE": "1", "JAXDR_CACHE_DIR": ""}
    assert exit_codes(python("benchmarks/accelerator.py", *options, **bare)) == [0]
    rows = (tmp_path / "table.md").read_text().splitlines()[4:]
    checked = {row.split()[1] for row in rows if "| ok: " in row}
    assert checked == (set(methods.split()) or {"neighbors", *all_methods()})


@pytest.mark.exhaustive
def test_the_accelerators_benchmark_ends_on_time():
    assert exit_codes(python("benchmarks/accelerator.py", "--minutes", 0)) == [1]


@pytest.fixture
def beside_a_gpu(monkeypatch):
    """JAX answers as if its default device were a GPU of 1,000 bytes."""
    gpu, devices = SimpleNamespace(memory_stats=lambda: {"bytes_limit": 1000}), jax.local_devices
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(
        jax, "local_devices", lambda backend: [gpu] if backend == "gpu" else devices(backend="cpu")
    )


def test_sizes_and_memory_follow_the_chosen_device(beside_a_gpu):
    x, cpu, seen = rows_for("euclidean", 90), jax.devices("cpu")[0], []

    def fit(x):
        toolkit.map_rows(lambda row: seen.append(platforms.tuning()) or row, x)
        return seen[-1]

    assert fit(x) is platforms.ACCELERATOR
    with pytest.raises(ValueError, match="only 1,000 can be had"):
        neighbors.search(x, 5)
    placed = jax.device_put(x, cpu)
    assert fit(placed) is platforms.CPU
    assert neighbors.search(placed, 5).indices.devices() == {cpu}
    for choice in (cpu, "cpu"):
        with jax.default_device(choice):
            assert fit(x) is platforms.CPU
            memory.check_room(2000, "This", "")


W = np.float32(np.random.default_rng(0).normal(size=(128, 128)))


def stretched(a, b):
    return jnp.linalg.norm(W @ (a - b))


COSTLY = {
    "dbscan": lambda x: dbscan.fit(x, 1.0, metric=stretched).labels,
    "neighbors": lambda x: neighbors.search(x, 5, metric=stretched).indices,
    "pairwise": lambda x: toolkit.pairwise(x, metric=stretched),
    "kernel": lambda x: kernel_pca.fit(x, kernel=stretched).embedding,
    "greedy": lambda x: greedy.fit(x, None, 1, loss=lambda x, _, m: ((x * m) @ x.T).std()).order,
}


@pytest.mark.parametrize(
    "name", ["dbscan", "pairwise", *exhaustive("neighbors", "kernel", "greedy")]
)
def test_tiles_allow_for_what_ones_own_function_allocates(name, accelerator):
    rows = jax.ShapeDtypeStruct((3000, 128), np.float32)
    assert jax.jit(COSTLY[name]).lower(rows).compile().memory_analysis().temp_size_in_bytes < 2**31


@pytest.mark.parametrize("n_numbers", [64, 1000, 10**4])
def test_a_function_is_right_in_parts_of_any_size(n_numbers):
    x = np.random.default_rng(0).normal(size=(23, 128))
    with platforms.tuned_as(platforms.CPU._replace(tile_elements=n_numbers)):
        got = toolkit.pairwise(x[:11], x, metric=stretched)
    np.testing.assert_allclose(got, distances(x[:11] @ W.T, x @ W.T), atol=1e-3)


@pytest.mark.exhaustive
@pytest.mark.xdist_group("lda")
def test_collapsed_lda_takes_the_same_steps_on_any_hardware():
    counts = np.random.default_rng(0).poisson(np.random.default_rng(1).gamma(0.3, 3, (300, 80)))
    topics = []
    for hardware in (platforms.CPU, platforms.ACCELERATOR):
        with platforms.tuned_as(hardware):
            problem = lda.prepare(counts, 16)
            state = lda.step(problem, lda.init(problem, key=jax.random.key(0)))
            topics.append(state.params.word_counts)
    np.testing.assert_allclose(*topics, rtol=1e-3)


@pytest.fixture(params=[1, -1], ids=["high", "low"])
def rough_roots(request, monkeypatch):
    """As on a GPU, roots are a bit or two off. The table is its own, so that no trace is shared."""
    monkeypatch.setattr(roots, "safe_sqrt", lambda s: jnp.sqrt(s) * (1 + request.param * 2.0**-22))
    with platforms.tuned_as(platforms.ACCELERATOR._replace(gather_rows=1000 + request.param)):
        yield


def test_roots_are_the_nearest_floats_on_any_hardware(rough_roots):
    squares = np.float32(np.r_[np.arange(5000), np.random.default_rng(0).lognormal(0, 9, 5000)])
    np.testing.assert_array_equal(jax.jit(roots.nearest_root)(squares), np.sqrt(squares))


@pytest.mark.exhaustive
@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
def test_a_pair_at_exactly_eps_is_near_on_any_hardware(rough_roots, kept_sparse, kind):
    x = np.float32(np.random.default_rng(0).integers(5, size=(60, 3)))
    true = np.float32(distances(x, x))
    for eps in np.unique(true)[1:]:
        for radius in (eps, np.nextafter(eps, np.float32(0))):
            counts = dbscan.neighbor_counts(kind(x), radius)
            np.testing.assert_array_equal(counts, (true <= radius).sum(axis=1))


def test_a_float64s_power_of_two_is_exact(float64):
    powers = 2.0 ** np.arange(-1000, 1000)
    sizes = np.r_[powers, np.nextafter(powers, 0), 1.4 * powers, 1.5 * powers]
    np.testing.assert_array_equal(power_of_two(jnp.asarray(sizes)), 2.0 ** np.frexp(sizes)[1])

"""What an accelerator is given to run: few waits, no wide sorts, ordered sums, and all it has."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

import jaxdr
from jaxdr import kmeans, neighbors, toolkit
from jaxdr._core.arrays import sums, top_k
from jaxdr.neighbors import _approximate, _products, _tiled
from tests.method import all_methods, exhaustive
from tests.oracles import rows_for

pytestmark = pytest.mark.usefixtures("accelerator")

KEY = jax.random.key(0)
FITS = {
    "neighbors": lambda x: neighbors.search(x, 90),
    "tsne": jaxdr.tsne.fit,
    "umap": lambda x: jaxdr.umap.fit(x, key=KEY),
    "kmeans": lambda x: kmeans.fit(x, 100, key=KEY),
    "dbscan": lambda x: jaxdr.dbscan.fit(x, 1.0),
    "hdbscan": jaxdr.hdbscan.fit,
    "leiden": lambda x: jaxdr.leiden.fit(x, key=KEY),
    "pca": jaxdr.pca.fit,
    "standardize": jaxdr.standardize.fit,
    "spectral_embedding": jaxdr.spectral_embedding.fit,
    "classical_scaling": jaxdr.classical_scaling.fit,
    "kernel_pca": lambda x: jaxdr.kernel_pca.fit(x, n_landmarks=100),
    "nmf": lambda x: jaxdr.nmf.fit(x, 5),
    "gaussian_mixture": lambda x: jaxdr.gaussian_mixture.fit(x, 5, key=KEY),
    "autoencoder": lambda x: jaxdr.autoencoder.fit(x, key=KEY),
    "parametric": lambda x: jaxdr.parametric.fit(x, key=KEY),
}
MOST_OPEN_LOOPS = {
    "neighbors": 1,
    "tsne": 4,
    "umap": 4,
    "kmeans": 2,
    "dbscan": 4,
    "hdbscan": 10,
    "leiden": 8,
}


def operations(jaxpr):
    for step in jaxpr.eqns:
        yield step
        for part in jax.tree.leaves(list(step.params.values())):
            if hasattr(part, "eqns"):
                yield from operations(part)


def operations_of(name, n=70_000):
    return list(operations(jax.make_jaxpr(FITS[name])(jax.ShapeDtypeStruct((n, 50), np.float32))))


@pytest.mark.parametrize(
    "name", ["neighbors", "umap", "kmeans", *exhaustive("tsne", "dbscan", "hdbscan", "leiden")]
)
def test_a_fit_has_few_loops_that_wait_for_the_host_and_sorts_no_long_row(name):
    """A loop whose trips are known is a scan."""
    steps = operations_of(name)
    assert sum(step.primitive.name == "while" for step in steps) <= MOST_OPEN_LOOPS[name]
    sorted_shapes = [
        step.invars[0].aval.shape
        for step in steps
        if step.primitive.name == "sort"
        or (step.primitive.name == "top_k" and step.params["k"] > 16)
    ]
    assert [shape for shape in sorted_shapes if len(shape) > 1 and shape[-1] > 1024] == []


@pytest.mark.parametrize(
    "name",
    ["tsne", "umap", *exhaustive(*sorted(FITS.keys() - {"tsne", "umap", "hdbscan", "leiden"}))],
)
def test_the_fits_that_are_said_to_repeat_on_a_gpu_add_floats_in_a_fixed_order(name):
    page = (Path(__file__).parents[1] / "docs/advanced/devices.md").read_text("utf-8")
    assert f"`{name}`" in re.search(r"Two calls on one GPU.*", page)[0]
    unordered = [
        step
        for step in operations_of(name)
        if step.primitive.name == "scatter-add"
        and not step.params["unique_indices"]
        and jnp.issubdtype(step.outvars[0].aval.dtype, jnp.inexact)
    ]
    assert unordered == []


def assert_suits_a_tpu(fit, *data):
    text = jax.export.export(jax.jit(lambda *data: jax.tree.leaves(fit(*data))), platforms=["tpu"])
    text = text(*data).mlir_module()
    assert "complex<f64>" not in text and not re.search(r"\bsvd\b", text)
    # A TPU holds a float64 as two float32, so it has no such bits.
    assert re.findall(r"bitcast_convert.*f64>\) ->", text) == []
    assert re.findall(r"all_reduce.*\n.*complex", text) == []


@pytest.mark.parametrize(
    "name", ["pca", *exhaustive(*(each for each in all_methods() if each != "pca"))]
)
def test_no_method_asks_a_tpu_for_what_it_lacks(name, float64):
    x, *rest = (np.float64(part) for part in all_methods()[name].data(0))
    assert_suits_a_tpu(all_methods()[name].fit, np.tile(x, 2), *rest)


@pytest.mark.parametrize("name", ["tsne", *exhaustive("umap", "kmeans", "dbscan", "hdbscan")])
def test_nor_does_a_large_fit_whose_rows_are_split_over_its_chips(name, float64):
    mesh = jax.sharding.AbstractMesh((4,), ("rows",), (jax.sharding.AxisType.Auto,))
    split = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("rows"))
    assert_suits_a_tpu(FITS[name], jax.ShapeDtypeStruct((70_000, 50), np.float64, sharding=split))


@pytest.mark.parametrize(("width", "k"), [(1025, 17), (30_011, 91), (5000, 512)])
def test_selection_by_groups_equals_a_stable_sort(width, k):
    rng = np.random.default_rng(width)
    values = np.float32([rng.normal(size=width), rng.integers(40, size=width), np.zeros(width)])
    values = np.r_[values, [np.where(np.arange(width) % 700 == 3, values[0], -np.inf)]]
    largest, positions = jax.jit(top_k, static_argnums=1)(values, k)
    expected = np.argsort(-values, axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(positions, expected)
    np.testing.assert_array_equal(largest, np.take_along_axis(values, expected, 1))


@pytest.mark.parametrize("longest", [1, 8, 9, 64, 513])
def test_sums_over_runs_equal_a_scatters(longest):
    rng = np.random.default_rng(longest)
    owners = np.repeat(
        np.arange(9, dtype=np.int32), [0, longest, *rng.integers(longest + 1, size=6), 0]
    )
    values, expected = np.float32(rng.normal(size=(len(owners), 2))), np.zeros((9, 2))
    np.add.at(expected, owners, values)
    got = jax.jit(lambda owners, values: sums.run_sums(owners, 9, longest)(values))(owners, values)
    np.testing.assert_allclose(got, expected, atol=1e-4)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_search_by_products_is_exact_among_tight_far_groups_and_copies(metric, monkeypatch):
    monkeypatch.setattr(_products, "_LEAST_WORK", 0)
    rng = np.random.default_rng(0)
    x = np.float32(rng.normal(size=(1100, 12)) + 1)
    x[:200], x[200:240] = 300 + 0.5 * x[:200], x[200]
    assert _products.is_worth_products(jaxdr._core.checks.as_metric(metric), x, len(x), 11)
    found, true = neighbors.search(x, 10, metric=metric), cdist(x, x, metric)
    np.fill_diagonal(true, np.inf)
    for got in found.distances, np.take_along_axis(true, found.indices, 1):
        np.testing.assert_allclose(got, np.sort(true)[:, :10], rtol=1e-3, atol=1e-10)


@pytest.mark.parametrize(("n", "is_exact"), [(2_000_000, True), (4_000_000, False)])
def test_the_search_is_exact_up_to_about_two_million_rows(n, is_exact):
    x, metric = np.broadcast_to(np.float32(0), (n, 50)), jaxdr._core.checks.EUCLIDEAN
    assert (
        _approximate.is_worth_leaves(metric, x, None, 15)
        == _tiled.is_worth_tiling(x, None, 16)
        != is_exact
    )


@pytest.mark.parametrize("max_iter", [3, 13, 300])
def test_steps_in_chunks_stop_where_single_steps_do(max_iter):
    x = rows_for("euclidean", 200)
    peer = KMeans(7, init=np.float64(x[:7]), tol=0, max_iter=max_iter).fit(np.float64(x))
    model = jax.jit(lambda x: kmeans.fit(x, 7, init=x[:7], tol=0, max_iter=max_iter))(x)
    assert model.n_iter == peer.n_iter_
    np.testing.assert_allclose(model.centers, peer.cluster_centers_, atol=1e-4)


def test_a_callback_still_sees_every_step():
    x, seen = rows_for("euclidean", 200), []
    model = kmeans.fit(
        x, 7, init=x[:7], tol=0, callback=lambda state: seen.append(int(state.n_iter))
    )
    assert seen == list(range(1, model.n_iter + 1))


@pytest.mark.parametrize("method", ["exact", "mesh"])
def test_sums_over_pairs_and_their_derivatives_equal_dense_autodiff(method):
    y = np.float32(5 * np.random.default_rng(0).normal(size=(300, 2)))

    def dense(y):
        return (1 / (1 + jnp.square(y[:, None] - y[None]).sum(axis=2))).sum() - len(y)

    def ours(y):
        return toolkit.pair_sum(lambda s: 1 / (1 + s), y, method=method)

    def along_y(function):
        return jax.jit(lambda y: jax.jvp(jax.value_and_grad(function), (y,), (y,)))(y)

    for got, expected in zip(*map(jax.tree.leaves, map(along_y, (ours, dense))), strict=True):
        allowed = (1e-4 if method == "exact" else 3e-2) * np.linalg.norm(expected)
        assert np.linalg.norm(got - expected) < allowed

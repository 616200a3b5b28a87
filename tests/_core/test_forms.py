"""Each operation's fast form gives what its plain form gives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage

from jaxdr import dbscan, hdbscan, hierarchical, kmeans, neighbors, toolkit
from jaxdr._core import compiled, ops
from jaxdr._core.checks.metrics import EUCLIDEAN
from jaxdr._core.runtime import platforms

pytestmark = pytest.mark.exhaustive


def rows(n, width, seed=0):
    rng = np.random.default_rng(seed)
    return np.float32(
        3 * rng.normal(size=(9, width))[np.arange(n) % 9] + rng.normal(size=(n, width))
    )


def in_both_forms(job, *data):
    """The fast and the plain result, of programs that are known to differ."""
    results, programs = [], []
    for plain_work in (0, np.inf):
        with platforms.tuned_as(platforms.CPU._replace(plain_work=plain_work)):
            program = jax.jit(job).lower(*data)
            programs.append(len(program.as_text()))
            results.append(program.compile()(*data))
    assert programs[0] > 1.05 * programs[1]
    return results


def manhattan(a, b):
    return jnp.abs(a - b).sum()


def test_nearest_centers():
    job = compiled(lambda x: ops.nearest_centers(EUCLIDEAN, x, x[:100] + 0.1))
    np.testing.assert_array_equal(*in_both_forms(job, rows(3000, 20) + 1000))


def test_lloyd_steps():
    fast, plain = in_both_forms(lambda x: kmeans.fit(x, 12, init=x[:12], tol=0.0), rows(3000, 40))
    assert fast.n_iter == plain.n_iter > 5
    np.testing.assert_array_equal(fast.labels, plain.labels)


@pytest.mark.parametrize("width", [3, 20])
def test_nearest_neighbors(width):
    fast, plain = in_both_forms(lambda x: neighbors.search(x, 5), np.round(20 * rows(3000, width)))
    np.testing.assert_array_equal(fast.indices, plain.indices)
    np.testing.assert_allclose(fast.distances, plain.distances, rtol=1e-6)


@pytest.mark.parametrize(
    ("width", "eps", "metric"),
    [(2, 1.0, "euclidean"), (12, 25.0, "euclidean"), (3, 5.0, manhattan)],
)
def test_passes_within_a_radius_also_at_ties(width, eps, metric):
    def job(x):
        return dbscan.fit(x, eps, metric=metric), dbscan.neighbor_counts(x, eps, metric=metric)

    (fast, fast_counts), (plain, plain_counts) = in_both_forms(
        job, np.round(10 * rows(4500, width))
    )
    assert plain.n_clusters > 3 and plain.is_border.any() and (plain.labels < 0).any()
    np.testing.assert_array_equal(fast.labels, plain.labels)
    np.testing.assert_array_equal(fast_counts, plain_counts)


def test_spanning_trees():
    fast, plain = in_both_forms(lambda x: hdbscan.fit(x, 20), rows(4500, 3))
    np.testing.assert_array_equal(fast.labels, plain.labels)
    np.testing.assert_allclose(fast.probabilities, plain.probabilities, atol=1e-5)


def test_wards_merges():
    fast, plain = in_both_forms(lambda x: hierarchical.fit(x).merges, rows(2500, 12))
    np.testing.assert_allclose(fast[:, 2], plain[:, 2], rtol=1e-4)


@pytest.mark.parametrize("d", [1, 2, 3])
def test_sums_over_edges(d):
    graph = toolkit.Graph.from_neighbors(neighbors.search(rows(2000, 5), 10))
    job = jax.grad(lambda y, graph: toolkit.edge_sum(lambda w, s: w * jnp.log1p(s), graph, y))
    np.testing.assert_allclose(*in_both_forms(job, rows(2000, d, 1), graph), atol=1e-4)


@pytest.mark.parametrize("scale", [0.05, 1, 6])
@pytest.mark.parametrize(
    "f", [lambda s: 1 / (1 + s), lambda s: jnp.exp(-s / 2), jnp.log1p], ids=["t", "normal", "log"]
)
def test_convolutions_on_a_mesh(f, scale):
    def job(y):
        return jax.value_and_grad(lambda y: toolkit.pair_sum(f, y, method="mesh"))(y)

    (fast, fast_gradient), (plain, plain_gradient) = in_both_forms(job, scale * rows(3000, 2))
    assert float(fast) == pytest.approx(float(plain), rel=2e-3)
    assert np.linalg.norm(fast_gradient - plain_gradient) < 0.02 * np.linalg.norm(plain_gradient)


@pytest.mark.parametrize(("metric", "shift"), [("euclidean", 0), ("euclidean", 3e3), ("cosine", 0)])
def test_spanning_trees_of_many_wide_rows(metric, shift, monkeypatch):
    monkeypatch.setattr("jaxdr._core.ops.graph.outgoing_edges._MANY_ROWS", 0)
    x = rows(4500, 12) + np.float32(shift) * np.float32(np.arange(4500) % 9 < 3)[:, None]
    heights = hierarchical.fit(x, linkage="single", metric=metric).merges[:, 2]
    np.testing.assert_allclose(heights, linkage(np.float64(x), "single", metric)[:, 2], rtol=2e-3)


def test_wards_merges_of_few_wide_rows():
    x = rows(400, 200)
    np.testing.assert_allclose(hierarchical.fit(x).merges, linkage(x, "ward"), rtol=1e-4)

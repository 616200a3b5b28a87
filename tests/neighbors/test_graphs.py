"""Graphs to and from other tools, and sparse distances."""

import jax
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import cluster
from sklearn import neighbors as peer

import jaxdr
from jaxdr import dbscan, diffusion_map, isomap, lle, neighbors, quality, toolkit, tsne
from tests.method import exhaustive, table
from tests.oracles import distances, reference_affinities, rows_for

pytestmark = pytest.mark.xdist_group("tsne")
(X,), NEW = table(0), table(1)[0][:8]
X = X + np.float32(np.random.default_rng(0).random(X.shape))  # without ties
BRIEF = {"perplexity": 5.0, "max_iter": 5}


def assert_same(graph, other):
    np.testing.assert_array_equal(graph.indices, other.indices)
    np.testing.assert_allclose(graph.distances, other.distances, rtol=1e-4)


def test_scikit_learns_graphs_come_in_and_go_out():
    own, search = neighbors.search(X, 6), peer.NearestNeighbors(n_neighbors=7).fit(X)
    lengths, indices = search.kneighbors(X)
    assert_same(neighbors.from_arrays(indices[:, ::-1], lengths[:, ::-1]), own)
    assert_same(neighbors.from_arrays(indices[:, 1:], lengths[:, 1:]), own)
    assert_same(neighbors.from_scipy(search.kneighbors_graph(X, mode="distance")), own)
    theirs = search.kneighbors_graph(None, 6, mode="distance")
    np.testing.assert_allclose(own.to_scipy().toarray(), theirs.toarray(), rtol=1e-5)
    assert_same(neighbors.from_scipy(theirs.maximum(theirs.T)), own)
    assert neighbors.search(X, 6, queries=NEW).to_scipy().shape == (8, 60)


def test_a_distance_of_zero_is_an_edge():
    twins = neighbors.search(X[np.arange(60) // 2], 6)
    assert twins.to_scipy().nnz == 360
    assert_same(neighbors.from_scipy(twins.to_scipy()), twins)
    assert_same(neighbors.search(twins.to_scipy(), 6, metric="precomputed"), twins)


@pytest.mark.parametrize(
    ("indices", "lengths", "cause"),
    [
        ([[1], [-2]], [[1], [1]], "a row that there is not.*rows 1"),
        ([[1, 1], [0, 2], [0, 1]], np.ones((3, 2)), "twice, in rows 0"),
        ([[1], [0]], [[1], [-1]], "negative"),
        ([[0.5], [0.5]], [[1], [0]], "distances first"),
        ([[0], [1]], [[0], [0]], "only the rows themselves"),
    ],
)
def test_a_bad_graph_names_its_fault(indices, lengths, cause):
    with pytest.raises(ValueError, match=cause):
        neighbors.from_arrays(indices, lengths)


@pytest.mark.parametrize("module", [tsne, isomap, lle, diffusion_map], ids=lambda m: m.__name__)
def test_a_graph_of_other_rows_is_refused(module):
    graph, changed = neighbors.search(X, 30), X + 50 * (np.arange(60) == 17)[:, None]
    squared = neighbors.from_arrays(graph.indices, graph.distances**2)
    for x, lists in ((X[::-1], graph), (changed, graph), (X, squared)):
        with pytest.raises(ValueError, match="built on other rows"):
            module.fit(x, graph=lists)


@pytest.mark.filterwarnings("ignore::jaxdr.FitWarning")
@pytest.mark.parametrize(
    "module", [tsne, *exhaustive(isomap, lle, diffusion_map)], ids=lambda m: m.__name__
)
def test_transform_uses_the_graphs_metric(module, tmp_path):
    jaxdr.save(tmp_path / "graph", neighbors.search(X, 15, metric="correlation"))
    graph = jaxdr.load(tmp_path / "graph")
    assert graph.metric == "correlation"
    model = module.fit(X, graph=graph, **BRIEF if module is tsne else {})
    placed = module.transform(model, NEW)
    moved = module.transform(model, NEW * (1 if module is lle else 3) + 100)
    np.testing.assert_allclose(moved, placed, atol=1e-2 * abs(placed).max())


def test_the_correlation_is_scipys():
    expected = distances(NEW, X, "correlation")
    got = toolkit.pairwise(NEW + 1e4, X, metric="correlation")
    np.testing.assert_allclose(got, expected, rtol=1e-3, atol=1e-6)


def test_tsne_takes_as_few_neighbours_as_its_perplexity():
    graph = neighbors.search(X, 6)
    assert tsne.affinities(None, 6.0, graph=graph).to_scipy().nnz >= 360
    with pytest.raises(ValueError, match="at most 6"):
        tsne.fit(X, perplexity=6.5, graph=graph)


def test_affinities_are_p_up_to_a_factor():
    p = sp.csr_array(reference_affinities(X, 5.0))
    expected = tsne.fit(X, **BRIEF)
    model = tsne.fit(X, affinities=7 * p, max_iter=5)
    np.testing.assert_allclose(
        model.embedding, expected.embedding, atol=1e-2 * abs(expected.embedding).max()
    )
    for bad, cause in (
        (sp.triu(p), "not symmetric"),
        (-p, "none negative"),
        (p[1:, 1:], "59 rows"),
    ):
        with pytest.raises(ValueError, match=cause):
            tsne.fit(X, affinities=bad)


@pytest.mark.exhaustive
def test_a_graph_or_sparse_distances_will_do_without_rows():
    x, classes = rows_for("euclidean", 90), np.arange(90) % 3
    graph, near = neighbors.search(x, 10), neighbors.search(x, 5, queries=x[:9] + 0.01).to_scipy()
    weights = toolkit.Graph.from_neighbors(graph, np.ones((90, 10)))
    for model in (
        tsne.fit(None, perplexity=8.0, graph=graph),
        tsne.fit(None, affinities=weights),
        tsne.fit(graph.to_scipy(), perplexity=8.0, metric="precomputed"),
    ):
        assert quality.nearest_neighbor_error(model.embedding, classes) < 0.03
        nearest = distances(tsne.transform(model, near), model.embedding).argmin(axis=1)
        np.testing.assert_array_equal(classes[nearest], classes[:9])
        with pytest.raises(ValueError, match="fitted without rows"):
            tsne.transform(model, x)
    with pytest.raises(ValueError, match="no distance between them is known"):
        isomap.fit(None, n_neighbors=3, graph=graph)
    with pytest.raises(ValueError, match="must hold the rows"):
        lle.fit(None, graph=graph)
    graph = neighbors.search(X, 6)
    for module, settings in ((isomap, {"n_neighbors": 6}), (diffusion_map, {})):
        bare, full = (module.fit(rows, graph=graph, **settings) for rows in (None, X))
        np.testing.assert_allclose(bare.embedding, full.embedding, atol=1e-4)
        placed = module.transform(bare, neighbors.search(X, 59, queries=NEW).to_scipy())
        np.testing.assert_allclose(placed, module.transform(full, NEW), atol=1e-3)


def test_an_absent_distance_means_far():
    pairs = sp.csr_array(([0.5] * 4, ([0, 1, 2, 3], [1, 0, 3, 2])), shape=(5, 5))
    for matrix in (pairs, sp.triu(pairs), pairs * 0):
        model = dbscan.fit(matrix, 1, min_samples=2, metric="precomputed")
        assert model.labels.tolist() == [0, 0, 1, 1, -1]
    with pytest.raises(ValueError, match="fewer distances"):
        neighbors.search(pairs, 1, metric="precomputed")
    with pytest.raises(TypeError, match="every pair"):
        quality.silhouette(pairs, [0, 0, 1, 1, 1], metric="precomputed")
    with pytest.raises(TypeError, match="would put absent pairs at 0"):
        jaxdr.sammon.fit(pairs, metric="precomputed")
    with pytest.raises(ValueError, match="symmetric"):
        dbscan.fit(pairs + sp.triu(pairs), 1, metric="precomputed")


def test_dbscan_of_a_radius_graph_matches_scikit_learn():
    search = peer.NearestNeighbors(radius=30).fit(X)
    matrix, expected = search.radius_neighbors_graph(mode="distance"), cluster.DBSCAN(25).fit(X)
    fit = jax.jit(lambda x: dbscan.fit(x, 25.0, metric="precomputed"))
    model, core = fit(jaxdr.SparseRows.from_scipy(matrix)), expected.core_sample_indices_
    np.testing.assert_array_equal(np.flatnonzero(model.is_core), core)
    table = distances(np.r_[X, NEW], X[core])
    labels = np.where(table.min(axis=1) <= 25, expected.labels_[core][table.argmin(axis=1)], -1)
    new = dbscan.predict(model, search.radius_neighbors_graph(NEW, mode="distance"))
    np.testing.assert_array_equal(np.r_[model.labels, new], labels)


def test_distances_that_rounding_put_below_zero_are_distances():
    x = np.float32(3 + np.random.default_rng(0).normal(size=(60, 300)))
    x[1] = x[0]
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    table = 1 - x @ x.T - np.float32(3e-7)
    found = neighbors.search(table, 6, metric="precomputed")
    assert table[0, 1] < 0 == found.distances[0, 0]
    with pytest.raises(ValueError, match="negative"):
        neighbors.search(table - 0.01, 6, metric="precomputed")


def test_traced_arrays_become_a_graph_or_set_a_flag():
    search = peer.NearestNeighbors(n_neighbors=4).fit(X)
    (lengths, indices), convert = search.kneighbors(X), jax.jit(neighbors.from_arrays)
    graph = jax.device_get(convert(indices[:, ::-1], np.float32(lengths[:, ::-1])))
    np.testing.assert_array_equal(graph.indices, np.c_[indices[:, 1:], np.full(len(X), -1)])
    np.testing.assert_allclose(graph.distances[:, :3], lengths[:, 1:], 1e-6)
    with pytest.raises(ValueError, match="one that there is not"):
        jaxdr.check(convert(indices + 1, np.float32(lengths)))


@pytest.mark.exhaustive
@pytest.mark.parametrize("affinities", [lambda x: tsne.affinities(x, 5.0), jaxdr.umap.affinities])
def test_traced_affinities_work_as_a_graph(affinities):
    @jax.jit
    def uses(x):
        weights = affinities(x)
        degrees = toolkit.Graph.from_scipy(weights).sum_edges(lambda weight: weight)
        values = toolkit.laplacian_eigenpairs(weights, 2).values
        jax.eval_shape(lambda: tsne.fit(None, affinities=weights, max_iter=1))
        return weights.todense(), degrees, weights.sum_edges(lambda weight: weight), values

    matrix, *degrees, values = jax.device_get(uses(X))
    np.testing.assert_allclose(degrees, [matrix.sum(axis=1)] * 2, 1e-5)
    laplacian = sp.csgraph.laplacian(np.float64(matrix), normed=True)
    np.testing.assert_allclose(values, np.linalg.eigvalsh(laplacian)[1:3], atol=1e-4)

import jax
import numpy as np
import pytest
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from jaxdr import leiden, neighbors, umap
from tests.method import table
from tests.oracles import assert_same_partition, compilations, distances

KEY = jax.random.key(0)


def modularity(weights, labels, resolution=1.0):
    members = np.eye(labels.max() + 1)[labels]
    between = members.T @ (weights / weights.sum()) @ members
    return between.trace() - resolution * (between.sum(axis=0) ** 2).sum()


def planted(seed, outside):
    rng, kinds = np.random.default_rng(seed), np.arange(96) % 6
    upper = np.triu(rng.random((96, 96)) < np.where(kinds == kinds[:, None], 0.5, outside), 1)
    return np.float64(upper | upper.T), kinds


def fit(weights, resolution=1.0, seed=0):
    return leiden.fit(
        None, resolution, affinities=scipy.sparse.csr_array(weights), key=jax.random.key(seed)
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("resolution", [0.5, 1.0, 4.0])
def test_communities_are_connected_sorted_and_as_good_as_the_planted_ones(resolution, seed):
    weights, kinds = planted(seed, 0.04)
    model = fit(weights, resolution, seed)
    labels = np.asarray(model.labels)
    assert connected_components(weights * (labels == labels[:, None]))[0] == model.n_clusters
    assert (np.diff(np.bincount(labels)) <= 0).all()
    np.testing.assert_allclose(model.modularity, modularity(weights, labels, resolution), atol=1e-5)
    assert model.modularity >= modularity(weights, kinds, resolution) - 0.005


@pytest.mark.exhaustive
def test_graphs_on_which_simultaneous_moves_would_swing():
    pairs, star = np.kron(np.eye(48), [[0, 1], [1, 0]]), np.zeros((96, 96))
    star[0, 1:] = star[1:, 0] = 1
    assert_same_partition(fit(pairs).labels, np.arange(96) // 2)
    assert fit(star).modularity >= -1e-6  # no split of a star beats the whole
    ring = np.roll(np.eye(96), 1, axis=0) + np.roll(np.eye(96), -1, axis=0)
    assert fit(ring).modularity > 1 - 2 / 96**0.5 - 0.01  # √n arcs are best


@pytest.mark.exhaustive
def test_padding_changes_no_move_among_many_batches():
    x = np.float32(np.random.default_rng(0).normal(size=(1100, 3)))
    graph = neighbors.search(x, 15)
    traced = jax.jit(lambda graph: leiden.fit(None, graph=graph, key=KEY).labels)(graph)
    np.testing.assert_array_equal(leiden.fit(None, graph=graph, key=KEY).labels, traced)


def test_resolution_0_gives_the_parts_and_a_sweep_compiles_once():
    weights, kinds = planted(0, 0)
    weights[5], weights[:, 5], kinds[5] = 0, 0, 6
    assert_same_partition(fit(weights, 0.0).labels, kinds)
    with compilations() as events:
        counts = [int(fit(weights, resolution).n_clusters) for resolution in (1.0, 10.0, 1000.0)]
    assert not events and 7 == counts[0] < counts[1] < counts[2] == 96


def test_rows_have_umaps_weights_and_new_rows_vote():
    (x,), (new,) = table(0), table(1)
    model = leiden.fit(x, key=KEY, n_neighbors=8)
    weights, labels = np.float64(umap.affinities(x, 8).todense()), np.asarray(model.labels)
    np.testing.assert_allclose(model.modularity, modularity(weights, labels), 1e-5)
    np.testing.assert_array_equal(
        leiden.fit(None, key=KEY, graph=neighbors.search(x, 8)).labels, labels
    )
    votes = labels[np.argsort(distances(new, x))[:, :8]]
    is_clear = (votes == votes[:, :1]).sum(axis=1) >= 7
    assert is_clear.sum() > 5
    np.testing.assert_array_equal(leiden.predict(model, new)[is_clear], votes[is_clear, 0])


@pytest.mark.exhaustive
def test_a_large_grid_with_a_hub_is_cut_as_well_as_by_squares():
    line = scipy.sparse.diags_array([np.ones(149)] * 2, offsets=[1, -1])
    grid = scipy.sparse.kronsum(line, line).tocsr()
    spokes = np.full((1, 22_500), 1e-3)
    weights = scipy.sparse.block_array([[grid, spokes.T], [spokes, None]]).tocsr()
    model = fit(weights)
    labels = np.asarray(model.labels)
    assert (
        model.modularity
        > modularity(grid, np.add.outer(np.arange(150) // 25 * 6, np.arange(150) // 25).ravel())
        - 0.01
    )
    edges = weights.tocoo()
    edges.data *= labels[edges.row] == labels[edges.col]
    edges.eliminate_zeros()
    assert connected_components(edges)[0] == model.n_clusters

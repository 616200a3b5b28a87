import numpy as np
import pytest
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import pdist, squareform
from sklearn.manifold import Isomap

from jaxdr import FitWarning, isomap, neighbors
from jaxdr._core.ops.graph import paths
from jaxdr._core.runtime.programs import compiled
from jaxdr.toolkit import Graph
from tests.embedding.spectral.samples import assert_same_axes, cloud, shares_compiles_with

pytestmark = shares_compiles_with("isomap")


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_scikit_learn(seed):
    x, new = cloud(seed), cloud(9)
    model, peer = isomap.fit(x, n_neighbors=6), Isomap(n_neighbors=6).fit(np.float64(x))
    expected = np.r_[peer.embedding_, peer.transform(np.float64(new))]
    assert_same_axes(np.r_[model.embedding, isomap.transform(model, new)], expected)
    lengths = squareform(peer.dist_matrix_, checks=False)
    fits = [np.corrcoef(lengths, pdist(peer.embedding_[:, :d]))[0, 1] for d in (1, 2)]
    np.testing.assert_allclose(model.residual_variance, 1 - np.square(fits), atol=1e-4)


@pytest.mark.exhaustive
def test_the_shortest_bridges_join_parts_and_duplicates_lie_together():
    along = np.r_[0:20, 100:120, 300:310, [310] * 10]
    with pytest.warns(FitWarning) as caught:
        model = isomap.fit(np.outer(along, [1, 0, 0, 0, 0]), n_neighbors=6)
    assert "3 connected components" in str(caught[0].message)
    assert_same_axes(model.embedding[:, 0], along - along.mean(), 1e-4)


def test_landmarks_place_every_row_of_a_complete_graph_on_a_plane():
    x = cloud() * np.float32([1, 1, 0, 0, 0])
    model = isomap.fit(x[:7], n_neighbors=6, n_landmarks=4)
    np.testing.assert_allclose(pdist(model.embedding), pdist(x[:7]), atol=1e-3)
    np.testing.assert_allclose(isomap.transform(model, x[:7]), model.embedding, atol=1e-3)
    expected = np.linalg.svd(x[:7] - x[:7].mean(axis=0))[1][:2] ** 2
    np.testing.assert_allclose(model.eigenvalues, expected, rtol=1e-3)


@pytest.mark.tuned
def test_both_ways_of_relaxing_agree_with_dijkstra():
    found = neighbors.search(cloud(), 6)
    lengths = np.zeros((60, 60))
    np.put_along_axis(lengths, np.asarray(found.indices), np.asarray(found.distances), 1)
    edges = Graph.from_neighbors(found)
    start = np.float32(np.where(np.eye(60), 0, np.inf))
    for relax in (paths.relaxed, paths._relaxed_together):
        got = compiled(relax)(edges, start)
        np.testing.assert_allclose(got, dijkstra(lengths, directed=False), rtol=1e-5)

import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import manifold

from jaxdr import neighbors, quality

X = np.float32(np.random.default_rng(0).normal(size=(203, 6)) * 0.8 ** np.arange(6))
Y, N, K = X[:, :2], 203, 12


def ranks(x):
    """Of each row j among the neighbours of row i, from 1; a row is last among its own."""
    return (cdist(x, x) + np.diag(np.full(len(x), np.inf))).argsort(axis=1).argsort(axis=1) + 1


def rank_score(chosen_in, ranked_in):
    excess = ((ranks(chosen_in) <= K) * np.maximum(ranks(ranked_in) - K, 0)).sum(axis=1)
    return 1 - 2 * excess / (K * (2 * N - 3 * K - 1))


EXPECTED = {
    "trustworthiness": rank_score(Y, X),
    "continuity": rank_score(X, Y),
    "neighbor_recall": ((ranks(X) <= K) & (ranks(Y) <= K)).sum(axis=1) / K,
}


def test_the_reference_averages_to_scikit_learns_score():
    peer = manifold.trustworthiness(X, Y, n_neighbors=K)
    np.testing.assert_allclose(EXPECTED["trustworthiness"].mean(), peer)


@pytest.mark.parametrize("name", EXPECTED)
def test_each_rows_score_matches_float64_and_unscored_rows_are_nan(name):
    score = getattr(quality, name)
    np.testing.assert_allclose(score(X, Y, per_row=True), EXPECTED[name], atol=1e-5)
    some = score(X, Y, max_rows=40, per_row=True)
    is_scored = ~np.isnan(some)
    assert isinstance(some, np.ndarray) and is_scored.sum() == 40
    np.testing.assert_allclose(some[is_scored], EXPECTED[name][is_scored], atol=1e-5)


def test_a_ready_graph_stands_in_for_the_rows():
    graph, expected = neighbors.search(X, 15), EXPECTED["neighbor_recall"]
    for x in (None, X):
        found = quality.neighbor_recall(x, Y, graph=graph, per_row=True)
        np.testing.assert_allclose(found, expected, atol=1e-6)
    traced = jax.jit(lambda graph: quality.neighbor_recall(None, Y, graph=graph))(graph)
    np.testing.assert_allclose(traced, expected.mean(), atol=1e-6)
    some = quality.neighbor_recall(None, Y, graph=graph, max_rows=40, per_row=True)
    assert np.isclose(some, expected, atol=1e-6).sum() == 40 == N - np.isnan(some).sum()


def test_a_graph_that_does_not_fit_is_refused():
    with pytest.raises(ValueError, match="neighbours"):
        quality.neighbor_recall(None, Y, graph=neighbors.search(X, 5))
    with pytest.raises(ValueError, match="embedding has 202"):
        quality.neighbor_recall(None, Y[1:], graph=neighbors.search(X, 15))
    with pytest.raises(ValueError, match="other rows"):
        quality.neighbor_recall(X[::-1], Y, graph=neighbors.search(X, 15))

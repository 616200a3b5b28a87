import jax
import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import jaxdr
from jaxdr import dbscan, neighbors, toolkit
from jaxdr.neighbors import _search

RNG = np.random.default_rng(0)
X = np.float32(RNG.poisson(1.0, (60, 5)) + np.eye(5)[RNG.integers(0, 5, 60)])
ROOTS = np.sqrt(np.float64(X) / X.sum(axis=1, keepdims=True))
TRUE = {
    "chebyshev": cdist(X, X, "chebyshev"),
    "hamming": cdist(X, X, "hamming"),
    "jaccard": cdist(X > 0, X > 0, "jaccard"),
    "hellinger": cdist(ROOTS, ROOTS) / np.sqrt(2),
    "minkowski": cdist(X, X, "minkowski", p=3),
}


def metric_of(name):
    return neighbors.minkowski(3) if name == "minkowski" else name


@pytest.mark.parametrize("name", TRUE)
def test_the_distances_are_scipys(name):
    np.testing.assert_allclose(toolkit.pairwise(X, metric=metric_of(name)), TRUE[name], atol=1e-5)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", TRUE)
def test_a_search_finds_the_nearest_and_a_model_saves_without_code(name, tmp_path):
    found = jax.jit(lambda x: neighbors.search(x, 6, metric=metric_of(name)))(X)
    np.testing.assert_allclose(found.distances, np.sort(TRUE[name])[:, 1:7], atol=1e-5)
    model = dbscan.fit(X, 1.001 * np.quantile(TRUE[name], 0.1), metric=metric_of(name))
    jaxdr.save(tmp_path / "model", model)
    np.testing.assert_array_equal(dbscan.predict(jaxdr.load(tmp_path / "model"), X), model.labels)


@pytest.mark.exhaustive
@pytest.mark.parametrize("radius", [0.0, 1.5, 100.0])
def test_all_rows_within_a_radius_are_found_copies_too(radius):
    x = np.vstack([X, X[:3]])
    near, true = neighbors.within_radius(x, radius), cdist(x, x)
    is_near = (true <= radius) & ~np.eye(len(x), dtype=bool)
    np.testing.assert_array_equal(np.diff(near.indptr), is_near.sum(axis=1))
    np.testing.assert_allclose(near.toarray(), true * is_near, atol=1e-5)


@pytest.mark.exhaustive
def test_long_lists_are_searched_in_blocks_to_the_same_result(monkeypatch):
    monkeypatch.setattr("jaxdr.neighbors._radius._MOST_ENTRIES", 1)
    true = cdist(X, X)
    radius = np.quantile(true, 0.4) + 1e-4
    near = neighbors.within_radius(X, radius)
    np.testing.assert_allclose(near.toarray(), true * (true <= radius), atol=1e-5)
    assert all((np.diff(part) >= 0).all() for part in np.split(near.data, near.indptr[1:-1]))


@pytest.mark.exhaustive
def test_too_many_pairs_are_refused_before_the_long_searches(monkeypatch):
    def find(metric, x, queries, k):
        assert k <= 64
        return _search.find(metric, x, queries, k)

    monkeypatch.setattr("jaxdr._core.runtime.memory._room", lambda **_: 4 * 10**9)
    monkeypatch.setattr("jaxdr.neighbors._radius.find", find)
    with pytest.raises(ValueError, match=r"1,600,000,000 pairs.* can be had here"):
        neighbors.within_radius(np.random.default_rng(0).random((40_000, 2)), 2.0)


def test_a_power_below_one_and_negative_shares_are_refused():
    with pytest.raises(ValueError, match="p must"):
        neighbors.minkowski(0.5)
    with pytest.raises(ValueError, match="negative"):
        neighbors.search(X - 1, 6, metric="hellinger")


@pytest.mark.exhaustive
@pytest.mark.parametrize("forms", [(csr_array, np.asarray), (np.asarray, csr_array)])
def test_new_rows_distances_need_not_be_stored_as_the_fitted_ones_are(forms):
    x, queries = forms[0](TRUE["minkowski"]), forms[1](TRUE["minkowski"][:8] + 1)
    found = neighbors.search(x, 6, queries=queries, metric="precomputed")
    np.testing.assert_allclose(found.distances, np.sort(TRUE["minkowski"][:8] + 1)[:, :6], 1e-6)

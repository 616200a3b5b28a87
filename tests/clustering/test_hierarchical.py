import numpy as np
import pytest
import scipy.sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from jaxdr import FitWarning, hierarchical, neighbors
from tests.oracles import FIT_METRICS, assert_same_partition, distances, rows_for

linkages = pytest.mark.parametrize("linkage", ["ward", "single", "average", "complete"])


def noise(seed, n=60, d=5):
    return np.float32(np.random.default_rng(seed).normal(size=(n, d)))


def assert_scipys(model, expected):
    np.testing.assert_array_equal(model.merges[:, [0, 1, 3]], expected[:, [0, 1, 3]])
    np.testing.assert_allclose(model.merges[:, 2], expected[:, 2], 2e-5)


@linkages
@pytest.mark.parametrize("offset", [0, 1e3])
@pytest.mark.parametrize("seed", range(3))
def test_the_merges_are_scipys(linkage, offset, seed):
    x = noise(seed) + np.float32(offset)
    assert_scipys(hierarchical.fit(x, linkage=linkage), hierarchy.linkage(np.float64(x), linkage))


@linkages
def test_a_chain_and_a_star_give_scipys_heights(linkage):
    chain = np.float32(np.arange(60.0)[:, None] ** 2 * [1, 0, 0, 0, 0])
    star = noise(0) * np.float32(1.2) ** np.arange(60, dtype=np.float32)[:, None]
    for x in (chain, star):
        expected = hierarchy.linkage(np.float64(x), linkage)[:, 2]
        np.testing.assert_allclose(
            hierarchical.fit(x, linkage=linkage).merges[:, 2], expected, 1e-5
        )


@linkages
def test_ties_give_a_valid_tree_whatever_the_rows_order(linkage):
    x, order = np.float32(noise(0) > 0), np.random.default_rng(0).permutation(60)
    model, shuffled = (hierarchical.fit(rows, linkage=linkage) for rows in (x, x[order]))
    assert hierarchy.is_valid_linkage(model.to_scipy()) and hierarchy.is_monotonic(model.to_scipy())
    for k in (2, 5, 11):
        assert_same_partition(hierarchical.cut(shuffled, k), hierarchical.cut(model, k)[order])


def test_cuts_are_scipys_and_new_rows_join_their_nearest():
    x, new = noise(1), noise(2)
    model, tree = hierarchical.fit(x, 4), hierarchy.linkage(np.float64(x), "ward")
    assert_same_partition(model.labels, hierarchy.fcluster(tree, 4, "maxclust"))
    assert_same_partition(
        hierarchical.cut(model, height=3.0), hierarchy.fcluster(tree, 3, "distance")
    )
    assert hierarchical.cut(model, 60).tolist() == list(range(60))
    expected = model.labels[distances(new, x).argmin(axis=1)]
    np.testing.assert_array_equal(hierarchical.predict(model, new), expected)


@pytest.mark.exhaustive
@pytest.mark.parametrize("d", [12, 2, 8])
def test_ward_of_many_rows_has_scipys_heights(d):
    x = noise(0, 2100, d)
    x[:700] += 3e3
    expected = hierarchy.linkage(np.float64(x), "ward")[:, 2]
    np.testing.assert_allclose(hierarchical.fit(x).merges[:, 2], expected, 1e-4)


@pytest.mark.exhaustive
@pytest.mark.parametrize("linkage", ["single", "average"])
@pytest.mark.parametrize("metric", FIT_METRICS)
def test_every_metric_gives_scipys_merges(metric, linkage):
    x = rows_for(metric, 60)
    expected = hierarchy.linkage(squareform(distances(x, x, metric), checks=False), linkage)
    merges = hierarchical.fit(x, linkage=linkage, metric=metric).merges
    np.testing.assert_array_equal(merges[:, [0, 1, 3]], expected[:, [0, 1, 3]])
    np.testing.assert_allclose(merges[:, 2], expected[:, 2], 1e-3)


@pytest.mark.exhaustive
def test_sparse_rows_and_distances(kept_sparse):
    x = noise(0) * (noise(1) > -1)
    for linkage in ("single", "complete"):
        model = hierarchical.fit(scipy.sparse.csr_array(x), linkage=linkage)
        assert_scipys(model, hierarchy.linkage(np.float64(x), linkage))
    x[:30] += 100
    with pytest.warns(FitWarning, match="several connected components"):
        model = hierarchical.fit(
            neighbors.search(x, 9).to_scipy(), linkage="single", metric="precomputed"
        )
    assert model.labels.tolist() == [0] * 30 + [1] * 30


def test_what_cannot_be_done_names_the_way_out():
    with pytest.raises(ValueError, match='linkage="average"'):
        hierarchical.fit(noise(0), metric="cosine")
    with pytest.raises(ValueError, match='"ward" or "single"'):
        hierarchical.fit(noise(0), linkage="complete", max_bytes=1000)
    with pytest.raises(ValueError, match="either n_clusters or height"):
        hierarchical.cut(hierarchical.fit(noise(0)))

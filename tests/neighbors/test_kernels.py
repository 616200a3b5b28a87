"""The searches that only some rows take: by a tree, on packed bits, and of one query."""

import jax
import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from jaxdr import estimators, neighbors
from jaxdr._core.checks.metrics import as_metric
from jaxdr.neighbors import _bits, _by_tree
from tests.method import exhaustive
from tests.oracles import compilations


def assert_nearest(found, true, *, has_exact_ties=False):
    expected = np.argsort(true, axis=1, kind="stable")[:, : found.indices.shape[1]]
    for got in found.distances, np.take_along_axis(true, np.asarray(found.indices), 1):
        np.testing.assert_allclose(got, np.take_along_axis(true, expected, 1), 2e-4, 1e-7)
    if has_exact_ties:
        np.testing.assert_array_equal(found.indices, expected)


def among_others(x, metric):
    true = cdist(x, x, metric)
    np.fill_diagonal(true, np.inf)
    return true


def uneven_points(seed, n=3000):
    """Whole numbers, and so with ties: a dense group, a wide one, a line, copies and an outlier."""
    rng = np.random.default_rng(seed)
    x = np.round(rng.normal(size=(n, 3)) * rng.choice([3, 300], (n, 1)))
    x[:400, 1:], x[400:700], x[-1] = 7, x[400], 2000
    return np.float32(x)


@pytest.mark.parametrize("metric", ["euclidean", *exhaustive("manhattan", "chebyshev")])
def test_a_tree_finds_the_nearest_and_gives_ties_to_the_lowest_index(metric):
    for seed in range(2):
        x = uneven_points(seed)
        assert _by_tree.is_worth_a_tree(as_metric(metric), x, len(x), 11)
        true = among_others(x, metric.replace("manhattan", "cityblock"))
        assert_nearest(neighbors.search(x, 10, metric=metric), true, has_exact_ties=True)


@pytest.mark.exhaustive
@pytest.mark.parametrize(("width", "k"), [(1, 1), (2, 80), (3, 5)])
def test_a_tree_serves_far_queries_and_masks_under_jit(width, k):
    x, queries = uneven_points(0)[:, :width], 3 * uneven_points(1)[:, :width]
    where = np.arange(len(x)) % 3 > 0
    found = jax.jit(lambda x, where: neighbors.search(x, k, queries=queries, where=where))(x, where)
    assert_nearest(found, np.where(where, cdist(queries, x), np.inf))


@pytest.mark.exhaustive
def test_a_tree_of_places_reaches_over_the_date_line_and_the_poles():
    from sklearn.metrics.pairwise import haversine_distances

    x = np.float32(np.random.default_rng(0).beta(0.3, 0.3, (3000, 2)) * 2 - 1) * np.float32(
        [1.5, 3.14]
    )
    true = haversine_distances(np.float64(x)) + np.diag(np.full(len(x), np.inf))
    found = neighbors.search(x, 10, metric="haversine")
    np.testing.assert_allclose(found.distances, np.sort(true)[:, :10], 1e-3, 1e-6)


@pytest.mark.parametrize(
    ("metric", "width"),
    [
        ("hamming", 70),
        *(
            pytest.param(*each, marks=pytest.mark.exhaustive)
            for each in [("jaccard", 70), ("hamming", 1100), ("jaccard", 1100)]
        ),
    ],
)
def test_packed_bits_give_scipys_distances_to_the_last_digit(metric, width):
    rng = np.random.default_rng(0)
    x = rng.random((1000, width)) < rng.random((1000, 1)) ** 3  # some rows are all 0
    assert _bits.is_worth_packing(as_metric(metric), np.float32(x), None)
    found, true = neighbors.search(x, 10, metric=metric), among_others(x, metric)
    assert_nearest(found, true, has_exact_ties=True)
    np.testing.assert_array_equal(found.distances, np.float32(np.sort(true)[:, :10]))


@pytest.mark.exhaustive
def test_one_query_with_a_third_value_keeps_all_from_being_packed():
    x = np.float32(np.random.default_rng(0).random((1000, 70)) < 0.5)
    queries = np.r_[x, 2 * x[:1]]
    found = neighbors.search(x, 10, queries=queries, metric="hamming")
    assert_nearest(found, cdist(queries, x, "hamming"), has_exact_ties=True)


@pytest.mark.exhaustive
def test_hellingers_distance_is_searched_in_tiles_also_with_rows_of_zeros():
    x = np.float32(np.random.default_rng(0).gamma(0.5, size=(3000, 12)))
    true = among_others(np.sqrt(np.float64(x) / x.sum(axis=1, keepdims=True) / 2), "euclidean")
    x[:2], true[:2], true[:, :2] = 0, 1, 1
    true[:2, :2] = [[np.inf, 0], [0, np.inf]]
    assert_nearest(neighbors.search(x, 10, metric="hellinger"), true)
    x[7, 3] = -1e-3
    with pytest.raises(ValueError, match="negative"):
        neighbors.search(x, 10, metric="hellinger")


def test_one_query_at_a_time_compiles_once_and_finds_the_nearest():
    x = np.float32(np.random.default_rng(0).normal(size=(700, 12)) + 1000)
    fitted = estimators.NearestNeighbors(n_neighbors=4).fit(x)
    fitted.kneighbors(x[:1])
    with compilations() as events:
        found = np.vstack([fitted.kneighbors(row[None] + 0.3)[1] for row in x[:5]])
    assert events == []
    np.testing.assert_array_equal(found, np.argsort(cdist(x[:5] + 0.3, x))[:, :4])


@pytest.mark.exhaustive
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
def test_a_sparse_rows_copy_does_not_hide_its_near_copy(metric, kept_sparse):
    rng = np.random.default_rng(0)
    x = np.float32(rng.random((40, 30)) * (rng.random((40, 30)) < 0.4))
    x = np.r_[x, x, x * np.float32(1 + 2e-3 * rng.normal(size=x.shape))]
    found = neighbors.search(csr_array(x), 3, queries=csr_array(x[:40]), metric=metric)
    assert (found.distances[:, :2] == 0).all()
    np.testing.assert_allclose(
        found.distances[:, 2], cdist(x[:40], x[80:], metric).diagonal(), 0.02
    )

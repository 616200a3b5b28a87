import numpy as np
import pytest
import scipy.sparse
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score

from jaxdr import hdbscan, neighbors
from tests.oracles import FIT_METRICS, assert_same_partition, distances, rows_for


def lumps(seed, n=60):
    rng = np.random.default_rng(seed)
    centers, widths = 12 * rng.normal(size=(5, 5)), rng.uniform(0.3, 3, (5, 1))
    kinds = rng.integers(5, size=n)
    return np.float32(centers[kinds] + widths[kinds] * rng.normal(size=(n, 5)))


def reachability(table, min_samples):
    cores = np.sort(table)[:, min_samples - 1]
    return np.maximum(table, np.maximum(cores, cores[:, None]))


def reference(table, min_cluster_size, min_samples):
    """The definition: take all of a cluster's longest edges away at once, again and again."""
    lengths = reachability(table, min_samples)

    def best(rows, birth):
        kept, stability = rows, 0.0
        while True:
            among = lengths[np.ix_(kept, kept)]
            level = minimum_spanning_tree(among).max()
            parts = connected_components(among < level * (1 - 1e-9))[1]
            large = [kept[parts == p] for p in set(parts) if (parts == p).sum() >= min_cluster_size]
            stability += (len(kept) - (len(large[0]) if len(large) == 1 else 0)) * (
                1 / level - birth
            )
            if len(large) != 1:
                break
            kept = large[0]
        below = [best(each, 1 / level) for each in large]
        worth = sum(value for value, _ in below)
        if birth and stability >= worth:
            return stability, [rows]
        return worth, [cluster for _, clusters in below for cluster in clusters]

    labels = np.full(len(table), -1)
    for label, rows in enumerate(best(np.arange(len(table)), 0)[1]):
        labels[rows] = label
    return labels


@pytest.mark.parametrize("seed", range(6))
def test_tied_edges_merge_at_once_as_the_definition_says(seed):
    x = np.unique(np.round(lumps(seed) / (1 + seed % 3)), axis=0)
    model = hdbscan.fit(x, 4, min_samples=2)
    assert_same_partition(model.labels, reference(distances(x, x), 4, 2))
    np.testing.assert_array_equal(hdbscan.predict(model, x), model.labels)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("selection", ["eom", "leaf"])
def test_without_ties_labels_and_probabilities_are_scikit_learns(selection, seed):
    x = lumps(seed)
    model = hdbscan.fit(x, 3, min_samples=2, selection=selection)
    peer = HDBSCAN(3, 2, cluster_selection_method=selection, copy=True).fit(np.float64(x))
    assert_same_partition(model.labels, peer.labels_)
    np.testing.assert_allclose(model.probabilities, peer.probabilities_, atol=1e-5)


def test_epsilon_joins_the_clusters_that_part_below_it():
    x = np.float32(np.r_[0:4, 7:11, 40:44, 49:53, 200])[:, None]
    model = hdbscan.fit(x, 3, min_samples=2)
    assert model.labels.tolist() == [0] * 4 + [1] * 4 + [2] * 4 + [3] * 4 + [-1]
    joined = hdbscan.recut(model, 3, epsilon=5.0)
    assert joined.labels.tolist() == [0] * 8 + [1] * 4 + [2] * 4 + [-1]
    assert hdbscan.predict(joined, [[5], [41.5], [120]]).tolist() == [0, 1, -1]
    # The last row leaves at 148, and the densest rows at 1.
    np.testing.assert_allclose(model.outlier_scores, [0] * 16 + [1 - 1 / 148], atol=1e-6)


def test_a_recut_equals_a_fresh_fit():
    x = lumps(0)
    again, fresh = (
        hdbscan.recut(hdbscan.fit(x, 3, min_samples=2), 11),
        hdbscan.fit(x, 11, min_samples=2),
    )
    assert fresh.n_clusters < hdbscan.fit(x, 3, min_samples=2).n_clusters
    for field in ("labels", "probabilities", "outlier_scores"):
        np.testing.assert_array_equal(getattr(again, field), getattr(fresh, field))


@pytest.mark.exhaustive
def test_a_weight_counts_as_that_many_rows():
    x, counts = lumps(1), np.random.default_rng(0).choice([0, 0, 0, 0, 1, 2, 7], 60)
    model, many = (
        hdbscan.fit(x, 6, min_samples=9, sample_weight=counts),
        hdbscan.fit(np.repeat(x, counts, 0), 6, min_samples=9),
    )
    assert many.n_clusters > 1 and (model.labels[counts == 0] == -1).all()
    assert_same_partition(np.repeat(model.labels, counts), many.labels)
    np.testing.assert_allclose(np.repeat(model.probabilities, counts), many.probabilities, 1e-5)
    assert_same_partition(
        hdbscan.predict(model, lumps(1) + 0.1), hdbscan.predict(many, lumps(1) + 0.1)
    )


def test_many_identical_rows_have_finite_scores():
    x = lumps(2)
    x[:20] = x[0]
    model = hdbscan.fit(x, 4, min_samples=2)
    assert len(set(model.labels[:20].tolist())) == 1 and (model.probabilities[:20] == 1).all()
    assert (model.probabilities[model.labels >= 0] > 0).all()
    assert ((model.outlier_scores >= 0) & (model.outlier_scores < 1)).all()


@pytest.mark.exhaustive
@pytest.mark.parametrize("metric", FIT_METRICS)
def test_every_metric_follows_the_definition(metric):
    x = rows_for(metric, 60)
    expected = reference(distances(x, x, metric), 5, 5)
    model = hdbscan.fit(x, metric=metric)
    assert_same_partition(model.labels, expected)
    np.testing.assert_array_equal(hdbscan.predict(model, x), model.labels)


@pytest.mark.exhaustive
@pytest.mark.parametrize("metric", ["euclidean", "earth_km", "cosine", "manhattan"])
def test_the_tree_of_many_rows_is_the_shortest(metric):
    rng = np.random.default_rng(0)
    centers = rng.uniform(-60, 60, (90, 2 + (metric == "cosine")))[rng.integers(90, size=4200)]
    x = np.float32(centers + 0.4 * rng.normal(size=centers.shape))
    lengths = reachability(distances(x, x, metric), 5)
    reach, is_out, expected = lengths[0].copy(), np.arange(len(x)) > 0, []
    while is_out.any():  # Prim's
        row = np.where(is_out, reach, np.inf).argmin()
        expected.append(reach[row])
        is_out[row], reach = False, np.minimum(reach, lengths[row])
    tree = hdbscan.fit(x, metric=metric)._tree
    np.testing.assert_allclose(tree.heights[tree.n_rows :][:4199], np.sort(expected), 1e-3)


@pytest.mark.exhaustive
def test_sparse_rows_and_sparse_distances_give_the_dense_result(kept_sparse):
    x = lumps(3)
    expected = hdbscan.fit(x)
    assert_same_partition(hdbscan.fit(scipy.sparse.csr_array(x)).labels, expected.labels)
    listed = hdbscan.fit(neighbors.search(x, 20).to_scipy(), metric="precomputed")
    assert adjusted_rand_score(listed.labels, expected.labels) == 1


def test_too_few_rows_name_the_setting():
    with pytest.raises(ValueError, match="Lower min_samples"):
        hdbscan.fit(lumps(0), 61)


def test_a_new_rows_strength_falls_from_a_training_rows_to_0_as_it_moves_away():
    rng = np.random.default_rng(0)
    x = np.float32(rng.normal(size=(60, 2)) + 20 * (np.arange(60) % 2)[:, None])
    model = hdbscan.fit(x, 10)
    expected = HDBSCAN(10, copy=True).fit(x).probabilities_
    np.testing.assert_allclose(hdbscan.predict_proba(model, x), expected, atol=0.02)
    away = np.float32(-np.geomspace(3, 100, 60)[:, None] * [1, 1])
    strengths = hdbscan.predict_proba(model, away)
    assert 0 < strengths[0] < 1 and (np.diff(strengths) <= 0).all() and strengths[-1] == 0
    np.testing.assert_array_equal(strengths > 0, hdbscan.predict(model, away) >= 0)

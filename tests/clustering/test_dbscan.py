import jax
import numpy as np
import pytest
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score

from jaxdr import dbscan
from tests.oracles import FIT_METRICS, assert_same_partition, distances, rows_for


def assert_like_the_peer(model, peer):
    is_core = np.isin(np.arange(len(peer.labels_)), peer.core_sample_indices_)
    np.testing.assert_array_equal(model.is_core, is_core)
    np.testing.assert_array_equal(model.labels[is_core], peer.labels_[is_core])
    np.testing.assert_array_equal(model.labels == -1, peer.labels_ == -1)
    np.testing.assert_array_equal(model.is_border, ~is_core & (peer.labels_ >= 0))
    assert model.n_clusters == peer.labels_.max() + 1 > 1


def assert_borders_join_the_nearest(labels, table, model, x=None):
    """`table` holds the distances from border rows to all rows."""
    core = np.flatnonzero(model.is_core)
    core = core if x is None else core[np.lexsort(x[core].T[::-1])]
    assert len(table) > 0
    np.testing.assert_array_equal(labels, model.labels[core[table[:, core].argmin(axis=1)]])


@pytest.mark.parametrize("metric", FIT_METRICS)
def test_every_metric_matches_scikit_learn(metric):
    x = rows_for(metric, 90)
    table = distances(x, x, metric)
    eps = float(np.quantile(table, 0.06)) * 1.001
    model = dbscan.fit(x, eps, metric=metric)
    assert_like_the_peer(model, DBSCAN(eps, metric="precomputed").fit(table))
    assert_borders_join_the_nearest(model.labels[model.is_border], table[model.is_border], model)
    if metric in ("euclidean", "precomputed", "earth_km"):
        np.testing.assert_array_equal(dbscan.predict(model, x[:70]), model.labels[:70])


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("width", "high", "eps"),
    [(2, 100, 2), (2, 160, 5**0.5), (12, 28, 2)],
)
@pytest.mark.tuned
def test_whole_numbers_at_exactly_eps_match_in_any_row_order(width, high, eps):
    rng = np.random.default_rng(0)
    x = np.float32(rng.integers(high, size=(5000, width)))
    x[:, 3:] = rng.random((5000, max(width - 3, 0))) < 0.03
    model = dbscan.fit(x + 1000, eps, min_samples=7)
    assert_like_the_peer(model, DBSCAN(eps + 1e-9, min_samples=7).fit(x))
    borders = np.asarray(model.is_border)
    assert_borders_join_the_nearest(model.labels[borders], distances(x[borders], x), model, x)
    order = rng.permutation(5000)
    shuffled = dbscan.fit(x[order], eps, min_samples=7)
    assert adjusted_rand_score(shuffled.labels, model.labels[order]) == 1


@pytest.mark.tuned
@pytest.mark.exhaustive
def test_tiled_places_and_new_rows_match_across_the_date_line():
    x = rows_for("earth_km", 5000)
    model = dbscan.fit(x, 80.0, metric="earth_km")
    peer = DBSCAN(80 / 6371.0088, metric="haversine").fit(np.radians(np.float64(x)))
    assert_like_the_peer(model, peer)
    np.testing.assert_array_equal(dbscan.predict(model, x[:700]), model.labels[:700])


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_scaling_rows_and_eps_together_changes_nothing(scale):
    x = rows_for("euclidean", 90)
    assert_like_the_peer(dbscan.fit(x * np.float32(scale), scale), DBSCAN(1.0).fit(x))


def test_weights_count_as_copies():
    x, weights = rows_for("euclidean", 90), np.random.default_rng(0).integers(0, 4, 90)
    model, is_kept = dbscan.fit(x, 1.0, sample_weight=weights), weights > 0
    peer = DBSCAN(1.0).fit(x[is_kept], sample_weight=weights[is_kept])
    np.testing.assert_array_equal(np.flatnonzero(model.is_core[is_kept]), peer.core_sample_indices_)
    assert not model.is_core[~is_kept].any()
    is_core = model.is_core
    assert_same_partition(model.labels[is_core], peer.labels_[peer.core_sample_indices_])
    np.testing.assert_array_equal(model.labels[is_kept] == -1, peer.labels_ == -1)
    is_near = distances(x, x) <= 1
    np.testing.assert_array_equal(dbscan.neighbor_counts(x, 1.0), is_near.sum(axis=1))
    counts = dbscan.neighbor_counts(x, 1.0, sample_weight=weights)
    np.testing.assert_array_equal(counts, is_near @ weights)


def test_k_distances_say_which_rows_are_core():
    x = rows_for("euclidean", 90)
    np.testing.assert_allclose(dbscan.k_distances(x), np.sort(distances(x, x))[:, 4], rtol=1e-5)
    eps = np.sort(dbscan.k_distances(x))[40]
    assert dbscan.fit(x, eps).is_core.sum() == 41


def test_eps_vmaps_and_a_negative_one_is_flagged():
    x, radii = rows_for("euclidean", 90), np.float32([0.9, 1.3, -1])
    models = jax.vmap(lambda eps: dbscan.fit(x, eps))(radii)
    for index in (0, 1):
        model = jax.tree.map(lambda leaf, index=index: leaf[index], models)
        assert_like_the_peer(model, DBSCAN(float(radii[index])).fit(x))
    assert models.status.ok.tolist() == [True, True, False]


def test_a_long_chain_is_one_cluster():
    model = dbscan.fit(np.arange(300.0)[:, None] * 0.1, 0.1001, min_samples=3)
    assert (model.n_clusters, model.is_core.sum(), model.labels.min()) == (1, 298, 0)


@pytest.mark.exhaustive
def test_rows_that_are_all_neighbours_are_one_cluster():
    x = np.float32(np.random.default_rng(0).random((100_000, 2)))
    assert (dbscan.fit(x, 2.0).labels == 0).all()


def test_bad_settings_name_their_cause():
    x = rows_for("euclidean", 90)
    with pytest.raises(ValueError, match="eps must be at least 0"):
        dbscan.fit(x, -1.0)
    with pytest.raises(ValueError, match="negative"):
        dbscan.fit(x, 1.0, sample_weight=-np.ones(90))
    with pytest.raises(ValueError, match="returned NaN"):
        dbscan.fit(x, 1.0, metric=lambda a, b: jax.numpy.sqrt(a[0] - b[0]))
    with pytest.raises(ValueError, match="degrees"):
        dbscan.fit(rows_for("earth_km", 90), 0.1, metric="haversine")

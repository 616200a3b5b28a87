"""Hundreds of clusters, where a row tests only the centres near its own."""

import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import cluster, preprocessing

from jaxdr import FitWarning, estimators, kmeans

pytestmark = pytest.mark.exhaustive

KEY, K = jax.random.key(0), 512


def uneven_groups(n=6000, width=12):
    rng = np.random.default_rng(0)
    labels = rng.zipf(1.3, n) % 200
    x = 6 * rng.normal(size=(200, width))[labels]
    return np.float32(x + rng.normal(size=x.shape) * rng.uniform(0.2, 2, (200, 1))[labels])


X = uneven_groups()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_labels_are_the_nearest_centres_at_scikit_learns_loss(metric):
    assert kmeans.prepare(X, K, metric=metric).has_many_centers
    model = kmeans.fit(X, K, key=KEY, metric=metric)
    rows = X if metric == "euclidean" else preprocessing.normalize(X)
    squares = cdist(rows, model.centers, "sqeuclidean")
    np.testing.assert_array_equal(model.labels, kmeans.predict(model, X))
    np.testing.assert_allclose(squares[np.arange(len(X)), model.labels], squares.min(1), 1e-4, 1e-9)
    assert len(np.unique(model.labels)) == K
    assert squares.min(axis=1).sum() < 1.02 * cluster.KMeans(K, random_state=0).fit(rows).inertia_


@pytest.mark.parametrize(("scale", "shift"), [(1e-15, 0), (1e12, 0), (1, 1e4)])
def test_the_units_and_the_origin_barely_change_the_loss(scale, shift):
    moved = kmeans.fit(np.float32(scale * X + shift), K, key=KEY)
    assert moved.loss / scale**2 == pytest.approx(kmeans.fit(X, K, key=KEY).loss, rel=0.03)


def test_rows_without_weight_draw_no_centre():
    x, weights = X.copy(), np.float32(np.arange(len(X)) % 3)
    x[weights == 0] += 1e4
    model = kmeans.fit(x, K, key=KEY, sample_weight=weights)
    peer = cluster.KMeans(K, random_state=0).fit(X, sample_weight=weights)
    assert np.abs(model.centers).max() < 100 and model.loss < 1.03 * peer.inertia_


def test_as_many_clusters_as_distinct_rows_have_no_loss_and_more_are_flagged():
    assert kmeans.fit(np.resize(X[:K], X.shape), K, key=KEY).loss < 1e-3
    with pytest.warns(FitWarning, match="distinct"):
        assert kmeans.fit(np.resize(X[:300], X.shape), K, key=KEY).loss < 1e-3


def test_under_jit_the_gradient_of_the_loss_is_twice_each_rows_offset():
    def loss(x):
        return (model := kmeans.fit(x, K, key=KEY)).loss, model

    gradient, model = jax.jit(jax.grad(loss, has_aux=True))(X)
    assert model.converged
    expected = 2 * (X - model.centers[model.labels])
    assert np.linalg.norm(gradient - expected) < 0.05 * np.linalg.norm(expected)


def test_mini_batches_of_many_rows_reach_the_peers_loss_and_label_every_row():
    x = uneven_groups(40_000)
    x = x[np.argsort(x[:, 0])]  # so that the first rows are no fair sample
    fitted = estimators.MiniBatchKMeans(20, random_state=0).fit(x)
    squares = cdist(x, fitted.cluster_centers_, "sqeuclidean")
    np.testing.assert_array_equal(fitted.labels_, squares.argmin(axis=1))
    assert fitted.inertia_ == pytest.approx(squares.min(axis=1).sum(), rel=1e-4)
    peers = [cluster.MiniBatchKMeans(20, random_state=seed).fit(x).inertia_ for seed in range(5)]
    assert fitted.inertia_ < 1.02 * np.mean(peers)


def test_mini_batches_follow_the_weights_and_name_the_callers_bad_row():
    x = uneven_groups(40_000)
    weights = np.float32(x[:, 0] > 0)
    fitted = estimators.MiniBatchKMeans(20, random_state=0).fit(x, sample_weight=weights)
    assert (fitted.cluster_centers_[:, 0] > 0).all()
    assert fitted.inertia_ == pytest.approx(-fitted.score(x[weights > 0]), rel=1e-4)
    x[30_000:, 2] = np.nan
    with pytest.raises(ValueError, match="first in row 30000"):
        estimators.MiniBatchKMeans(20).fit(x)


def test_mini_batches_of_a_frame_and_of_sparse_rows_equal_those_of_the_array():
    import pandas as pd
    import polars as pl
    from scipy.sparse import csr_array

    x, names = uneven_groups(40_000), list("abcdefghijkl")
    tables = (
        x,
        pd.DataFrame(x, np.arange(len(x))[::-1], names),
        pl.DataFrame(x, names),
        csr_array(x),
    )
    first, *others = (estimators.MiniBatchKMeans(20, random_state=0).fit(each) for each in tables)
    assert [each.inertia_ for each in others] == pytest.approx([first.inertia_] * 3, rel=1e-3)
    assert others[0].model_.feature_names == tuple(names)

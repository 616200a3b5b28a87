"""Sparse rows give what the same rows give when dense."""

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import cluster, linear_model, manifold, metrics, preprocessing

import jaxdr
from jaxdr import (
    dbscan,
    diffusion_map,
    isomap,
    kmeans,
    lasso,
    lle,
    neighbors,
    pca,
    quality,
    standardize,
    tsne,
)
from tests.method import exhaustive
from tests.oracles import distances

f4 = np.float32
pytestmark = pytest.mark.xdist_group("sparse rows")


def documents(seed=0, n=60, width=400):
    """Three overlapping subjects, a twin, and one row that is far longer than the others."""
    rng = np.random.default_rng(seed)
    odds = 0.01 + 0.5 * (abs(np.arange(width) - 10 - 12 * (np.arange(n) % 3)[:, None]) < 12)
    odds[5] = 0.3
    x = f4((rng.random((n, width)) < odds) * rng.uniform(1, 2, (n, width)))
    x[3] = x[0]
    return x


X, NEW, CLASSES = documents(), documents(1)[:8], np.arange(60) % 3
ROWS = sp.csr_array(X)


@pytest.mark.exhaustive
def test_these_rows_stay_sparse_and_full_ones_do_not():
    assert isinstance(dbscan.fit(ROWS, 5.0)._rows, jaxdr.SparseRows)
    assert not isinstance(dbscan.fit(sp.csr_array(X[:, :5]), 1.0)._rows, jaxdr.SparseRows)


def assert_nearest(found, table):
    expected = np.sort(table, axis=1)[:, : found.indices.shape[1]]
    np.testing.assert_allclose(found.distances, expected, rtol=2e-5, atol=1e-12)
    listed = np.take_along_axis(table, np.asarray(found.indices), axis=1)
    np.testing.assert_allclose(listed, expected, rtol=2e-5, atol=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "correlation", *exhaustive("cosine", "manhattan")])
def test_neighbours_are_those_of_float64(metric):
    table = distances(X, X, metric) + np.diag([np.inf] * 60)
    assert_nearest(neighbors.search(ROWS, 6, metric=metric), table)


@pytest.mark.exhaustive
@pytest.mark.parametrize("metric", ["euclidean", "correlation", "cosine", "manhattan"])
def test_queries_may_be_of_the_other_kind_and_all_of_it_traces(metric):
    for x, queries in ((ROWS, NEW), (X, sp.csr_array(NEW)), (ROWS, sp.csr_array(NEW))):
        found = neighbors.search(x, 6, queries=queries, metric=metric)
        assert_nearest(found, distances(NEW, X, metric))
    traced = jax.jit(lambda x: neighbors.search(x, 6, metric=metric))
    table = distances(X, X, metric) + np.diag([np.inf] * 60)
    assert_nearest(traced(jaxdr.SparseRows.from_scipy(ROWS)), table)


@pytest.mark.tuned
@pytest.mark.parametrize("scale", [1, 1e-25, 1e25])
def test_neighbours_are_right_far_from_the_origin_and_at_any_scale(scale):
    x = f4(scale * (X + 1e4 * (np.arange(400) == CLASSES[:, None])))
    found = neighbors.search(sp.csr_array(x), 6)
    assert_nearest(
        jax.tree.map(lambda a: a / f4(scale) if a.dtype == f4 else a, found),
        (distances(x, x) + np.diag([np.inf] * 60)) / scale,
    )


@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", range(3))
def test_many_ragged_rows_in_very_many_columns(seed):
    rng = np.random.default_rng(seed)
    x = f4(rng.normal(size=(1500, 3000)) * (rng.random((1500, 3000)) < 0.003))
    x[:40] = rng.normal(size=(40, 3000)) * (rng.random((40, 3000)) < 0.2)  # several turns
    x[100:103] = 0
    narrow = sp.csr_array(x)
    wide = sp.csr_array((narrow.data, narrow.indices * 80_000, narrow.indptr), (1500, 2**28))
    table = metrics.euclidean_distances(np.float64(x)) + np.diag([np.inf] * 1500)
    for rows in (narrow, wide):
        assert_nearest(neighbors.search(rows, 6), table)


def test_rows_without_a_direction_are_listed():
    x = X * (np.arange(60) % 25 != 7)[:, None]
    for rows in (x, sp.csr_array(x)):
        for metric in ("cosine", "correlation"):
            with pytest.raises(ValueError, match=r"rows 7, 32, 57\."):
                neighbors.search(rows, 6, metric=metric)
        with pytest.raises(ValueError, match=r"empty document.*rows 7, 32, 57\."):
            kmeans.fit(rows, 3, key=jax.random.key(0), metric="cosine")


EMBEDDINGS = {
    "tsne": (tsne, {"perplexity": 5.0, "max_iter": 5}),
    "isomap": (isomap, {"n_neighbors": 6, "n_landmarks": 20}),
    "lle": (lle, {"n_neighbors": 6, "reg": 0.01}),
    "diffusion": (diffusion_map, {"sigma": 4.0}),
    "listed diffusion": (diffusion_map, {"n_neighbors": 6}),
}


@pytest.mark.filterwarnings("ignore:The neighbour graph has", "ignore:Some groups of rows")
@pytest.mark.parametrize(
    "name", exhaustive("lle", "tsne", "isomap", "diffusion", "listed diffusion")
)
def test_an_embedding_equals_that_of_the_dense_rows(name, tmp_path):
    module, settings = EMBEDDINGS[name]
    dense = module.fit(X, **settings)
    jaxdr.save(tmp_path / "model", module.fit(ROWS, **settings))
    model, slack = jaxdr.load(tmp_path / "model"), 5e-3 * abs(dense.embedding).max()
    np.testing.assert_allclose(model.embedding, dense.embedding, atol=slack)
    for fitted, rows in ((model, NEW), (model, sp.csr_array(NEW)), (dense, sp.csr_array(NEW))):
        placed = module.transform(fitted, rows)
        np.testing.assert_allclose(placed, module.transform(dense, NEW), atol=4 * slack)


@pytest.mark.exhaustive
def test_isomap_bridges_sparse_rows_as_dense_ones():
    x = X + f4(30) * (np.arange(400) == 100 + CLASSES[:, None])
    with pytest.warns(jaxdr.FitWarning, match="3 connected components"):
        models = [isomap.fit(rows, n_neighbors=6) for rows in (x, sp.csr_array(x))]
    np.testing.assert_allclose(*(model.eigenvalues for model in models), rtol=1e-4)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("metric", "eps"),
    [
        ("euclidean", 5.9),
        ("euclidean", 6.2),
        ("cosine", 0.5),
    ],
)
def test_dbscan_matches_scikit_learn(metric, eps):
    peer, model = cluster.DBSCAN(eps, metric=metric).fit(X), dbscan.fit(ROWS, eps, metric=metric)
    core = peer.core_sample_indices_
    assert 5 < len(core) < 55
    np.testing.assert_array_equal(np.flatnonzero(model.is_core), core)
    np.testing.assert_array_equal(model.labels[core], peer.labels_[core])
    table = distances(np.r_[X, NEW], X[core], metric)
    expected = np.where(table.min(axis=1) <= eps, peer.labels_[core][table.argmin(axis=1)], -1)
    np.testing.assert_array_equal(
        np.r_[model.labels, dbscan.predict(model, sp.csr_array(NEW))], expected
    )


def test_the_silhouette_matches_scikit_learn():
    expected = metrics.silhouette_score(X, CLASSES, metric="cosine")
    np.testing.assert_allclose(quality.silhouette(ROWS, CLASSES, metric="cosine"), expected, 1e-4)


@pytest.mark.exhaustive
def test_the_scores_of_a_map_match_those_of_the_dense_rows():
    x, y = documents(2)[4:], np.random.default_rng(0).normal(size=(56, 2)) + CLASSES[4:, None]
    np.testing.assert_allclose(
        quality.trustworthiness(sp.csr_array(x), y),
        manifold.trustworthiness(x, y, n_neighbors=12),
        1e-4,
    )
    for score in (quality.continuity, quality.neighbor_recall):
        np.testing.assert_allclose(
            *(score(rows, y, max_rows=20) for rows in (x, sp.csr_array(x))), 1e-4
        )


FAR = np.c_[
    f4(1.7e9 + 3600 * np.random.default_rng(0).random(60)), X[:, 1:-1], np.full(60, f4(0.7))
]


def test_standardize_only_scales():
    model, peer = standardize.fit(sp.csr_array(FAR)), preprocessing.StandardScaler(with_mean=False)
    scaled = peer.fit_transform(np.float64(FAR))
    np.testing.assert_allclose(model.data.to_scipy().toarray(), scaled, rtol=1e-5)
    np.testing.assert_allclose(standardize.transform(model, FAR), scaled, rtol=1e-5)
    back = standardize.inverse_transform(model, standardize.transform(model, sp.csr_array(FAR)))
    np.testing.assert_allclose(back.to_scipy().toarray(), FAR, rtol=1e-5)
    with pytest.raises(ValueError, match="would fill its zeros"):
        standardize.transform(standardize.fit(X[:, :5]), sp.csr_array(X[:, :5]))


@pytest.mark.parametrize("is_scaled", [False, *exhaustive(True)])
def test_pca_is_right_far_from_the_origin(is_scaled):
    model = pca.fit(sp.csr_array(FAR), 1, standardize=is_scaled)
    z = preprocessing.scale(np.float64(FAR) - FAR[0], with_std=is_scaled) * (59 / 60) ** (
        is_scaled / 2
    )
    u, s, _ = np.linalg.svd(z, full_matrices=False)
    np.testing.assert_allclose(model.explained_variance, s[0] ** 2 / 59, rtol=1e-4)
    scores = model.embedding[:, 0] - model.embedding.mean()  # float32 holds the mean to 64 seconds
    np.testing.assert_allclose(abs(scores), abs(u[:, 0] * s[0]), atol=1e-3 * s[0])


@pytest.mark.exhaustive
def test_the_loss_of_k_means_is_right_far_from_the_origin():
    x = X + f4(1e4) * (np.arange(400) == CLASSES[:, None])
    model = kmeans.fit(sp.csr_array(x), 3, init=x[:3])
    expected = sum(20 * np.float64(x[label == CLASSES]).var(axis=0).sum() for label in range(3))
    np.testing.assert_allclose(model.loss, expected, rtol=1e-4)


OFFSETS = {
    "one column": f4(1e5) * (np.arange(400) == 399),
    "a column for each class": f4(1e4) * (np.arange(400) == 399 - CLASSES[:, None]),
    "a column that one class lacks": f4(1e5) * (np.arange(400) == 399) * (CLASSES[:, None] > 0),
}


@pytest.mark.exhaustive
@pytest.mark.parametrize("kind", OFFSETS)
def test_k_means_far_from_the_origin_matches_float64(kind):
    x = X + OFFSETS[kind]
    rows, exact = sp.csr_array(x), np.float64(x)
    peer = cluster.KMeans(6, init=exact[6:12], n_init=1, tol=0).fit(exact)
    model = kmeans.fit(rows, 6, init=x[6:12], tol=0.0)
    np.testing.assert_array_equal(model.labels, peer.labels_)
    np.testing.assert_allclose(model.centers, peer.cluster_centers_, rtol=2e-7, atol=1e-5)
    np.testing.assert_array_equal(kmeans.predict(model, rows[:1]), peer.labels_[:1])
    distances = np.linalg.norm(exact[:, None] - model.centers, axis=2)
    np.testing.assert_allclose(kmeans.transform(model, rows), distances, rtol=1e-3, atol=1e-2)
    seeded = kmeans.fit(rows, 3, key=jax.random.key(0), n_init=3)
    assert seeded.loss < 1.1 * cluster.KMeans(3, n_init=3, random_state=0).fit(exact).inertia_


TARGET = X[:, [3, 15, 30]] @ f4([2, -1, 3]) + f4(np.sin(np.arange(60)))


@pytest.mark.exhaustive
def test_the_lasso_matches_scikit_learn():
    x, y = np.c_[FAR[:, :-2], FAR[:, 3], FAR[:, -1]], TARGET + (FAR[:, 0] - FAR[0, 0]) / 1000
    model = lasso.fit(sp.csr_array(x), y, 0.3, standardize=True)
    scaler = preprocessing.StandardScaler().fit(np.float64(x))
    peer = linear_model.Lasso(0.3, tol=1e-10).fit(scaler.transform(np.float64(x))[:, :-2], y)
    assert peer.coef_[0] > 0
    np.testing.assert_allclose(model.coef * scaler.scale_, np.r_[peer.coef_, 0, 0], atol=2e-3)
    np.testing.assert_allclose(
        *(lasso.predict(model, rows) for rows in (x, sp.csr_array(x))), atol=0.5
    )
    chosen = lasso.transform(model, ROWS).to_scipy().toarray()
    np.testing.assert_array_equal(chosen, X[:, np.asarray(model.support)])


@pytest.mark.exhaustive
def test_the_lassos_classes_folds_and_gradient_are_those_of_dense_rows():
    def slope(x):
        def error(alpha):
            return (lasso.fit(x, TARGET, alpha, standardize=True).coef ** 2).sum()

        return jax.grad(error)(0.3)

    for result in (
        lambda x: lasso.predict_proba(lasso.fit(x, CLASSES, 0.02, loss="logistic"), x),
        lambda x: lasso.cross_validate(x, TARGET, 5, cv=3, min_ratio=0.1).losses,
        slope,
    ):
        np.testing.assert_allclose(result(ROWS), result(X), rtol=5e-3, atol=1e-3)


def test_a_sparse_frame_counts_as_sparse():
    frame = pd.DataFrame.sparse.from_spmatrix(ROWS).add_prefix("w")
    mixed, expected = frame.assign(w7=X[:, 7]), dbscan.fit(ROWS, 5.0)
    for rows in (frame, mixed):
        model = dbscan.fit(rows, 5.0)
        np.testing.assert_array_equal(model._rows.to_scipy().toarray(), X)
        np.testing.assert_array_equal(
            dbscan.predict(model, rows.iloc[:8, ::-1]), expected.labels[:8]
        )
    assert isinstance(standardize.fit(frame).data, jaxdr.SparseRows)
    with pytest.raises(ValueError, match=r"NaN.*'w7'"):
        dbscan.fit(frame.assign(w7=np.nan), 5.0)

"""`where=` beyond the rules that all fits share: scores, searches, settings and later cuts."""

import functools

import jax
import numpy as np
import pytest
import scipy.sparse
from sklearn import metrics
from sklearn.manifold import trustworthiness
from sklearn.neighbors import NearestNeighbors

import jaxdr
from jaxdr import (
    auto_clustering,
    dbscan,
    hdbscan,
    hierarchical,
    kmeans,
    lasso,
    leiden,
    neighbors,
    nmf,
    quality,
    standardize,
    tsne,
    umap,
)
from tests.method import exhaustive

RNG, KEY = np.random.default_rng(0), jax.random.key(0)
CLASSES, OTHERS = np.arange(70) % 3, RNG.integers(4, size=70)
X = np.float32(RNG.normal(size=(70, 4)) + 5 * np.eye(4)[CLASSES])
Y = X[:, 1:3]
WHERE = (RNG.random(70) < 0.6) & (np.arange(70) > 0)


def spoilt(values):
    return np.where(WHERE, values.T, np.nan if values.dtype.kind == "f" else 99).T.astype(
        values.dtype
    )


def masked(function, *data, is_traced=True, where=WHERE):
    run = jax.jit(function) if is_traced else function
    return jax.device_get(run(*map(spoilt, data), where=where))


TRACED_OR_NOT = pytest.mark.parametrize("is_traced", [False, *exhaustive(True)])
# Where no peer has the score, the law is that of the kept rows alone.
SCORES = {
    "trustworthiness": ((X, Y), functools.partial(trustworthiness, n_neighbors=12)),
    "continuity": ((X, Y), lambda x, y: trustworthiness(y, x, n_neighbors=12)),
    "neighbor_recall": ((X, Y), quality.neighbor_recall),
    "nearest_neighbor_error": ((Y, CLASSES), quality.nearest_neighbor_error),
    "target_r2": ((Y, X[:, 0]), quality.target_r2),
    "silhouette": ((X, CLASSES), metrics.silhouette_score),
    "davies_bouldin": ((X, CLASSES), metrics.davies_bouldin_score),
    "calinski_harabasz": ((X, CLASSES), metrics.calinski_harabasz_score),
    "adjusted_rand_index": ((CLASSES, OTHERS), metrics.adjusted_rand_score),
    "normalized_mutual_info": ((np.arange(70), OTHERS), metrics.normalized_mutual_info_score),
}


@pytest.mark.parametrize(
    "name", ["silhouette", *exhaustive(*sorted(SCORES.keys() - {"silhouette"}))]
)
@TRACED_OR_NOT
def test_a_score_is_that_of_the_kept_rows(name, is_traced):
    data, reference = SCORES[name]
    got = masked(getattr(quality, name), *data, is_traced=is_traced)
    np.testing.assert_allclose(got, reference(*(part[WHERE] for part in data)), 1e-4, 1e-6)


@pytest.mark.exhaustive
def test_scores_of_single_rows_and_of_clusters_go_with_the_mask():
    got = masked(functools.partial(quality.trustworthiness, per_row=True), X, Y)
    np.testing.assert_allclose(
        got[WHERE].mean(), trustworthiness(X[WHERE], Y[WHERE], n_neighbors=12), 1e-5
    )
    assert not got[~WHERE].any()
    expected = quality.separation(X[WHERE], CLASSES[WHERE]).scores
    np.testing.assert_allclose(masked(quality.separation, X, CLASSES).scores[:3], expected, 1e-3)


@TRACED_OR_NOT
@pytest.mark.parametrize("queries", [None, X[:5] + 1], ids=["own", "queries"])
def test_a_search_finds_only_kept_rows_by_their_own_numbers(queries, is_traced):
    search = functools.partial(neighbors.search, n_neighbors=3, queries=queries)
    found = masked(search, X, is_traced=is_traced)
    distances, indices = NearestNeighbors(n_neighbors=3).fit(X[WHERE]).kneighbors(queries)
    rows = WHERE if queries is None else np.ones(5, bool)
    np.testing.assert_array_equal(found.indices[rows], np.flatnonzero(WHERE)[indices])
    np.testing.assert_allclose(found.distances[rows], distances, 1e-5)
    assert (found.indices[~rows] == -1).all() and np.isinf(found.distances[~rows]).all()


def assert_labels(got, expected):
    np.testing.assert_array_equal(got[WHERE], expected)
    assert (got[~WHERE] == -1).all()


@pytest.mark.exhaustive
@pytest.mark.parametrize("is_traced", [False, True])
def test_later_cuts_keep_the_mask(is_traced):
    tree = masked(functools.partial(hierarchical.fit, linkage="single"), X, is_traced=is_traced)
    alone = hierarchical.fit(X[WHERE], linkage="single")
    np.testing.assert_allclose(tree.to_scipy(), alone.merges, 1e-5)
    assert_labels(hierarchical.cut(tree, 5), hierarchical.cut(alone, 5))
    assert_labels(hierarchical.cut(tree, height=2.0), hierarchical.cut(alone, height=2.0))
    model, alone = masked(hdbscan.fit, X, is_traced=is_traced), hdbscan.fit(X[WHERE])
    assert_labels(hdbscan.recut(model, 3).labels, hdbscan.recut(alone, 3).labels)
    np.testing.assert_allclose(
        hdbscan.predict_proba(model, X), hdbscan.predict_proba(alone, X), 1e-4
    )


@pytest.mark.exhaustive
def test_a_masked_auto_clustering_can_be_cut_and_followed():
    model = masked(functools.partial(auto_clustering.fit, key=KEY), X, is_traced=False)
    alone = auto_clustering.fit(X[WHERE], key=KEY)
    assert_labels(model.levels.T, alone.levels.T)
    assert_labels(auto_clustering.cut(model, 2), auto_clustering.cut(alone, 2))
    later = auto_clustering.fit(spoilt(X), key=KEY, like=model, where=WHERE)
    assert_labels(later.labels, auto_clustering.fit(X[WHERE], key=KEY, like=alone).labels)


WEIGHTS, GAPS = np.float32(OTHERS), np.where(OTHERS[:, None] == np.arange(4), np.nan, X)
SETTINGS = {
    "weights": (lambda x, w, **k: dbscan.fit(x, 2.0, sample_weight=w, **k).labels, X, WEIGHTS),
    "restarts": (lambda x, **k: kmeans.fit(x, 4, key=KEY, init="random", **k).centers, X),
    "medians": (lambda x, **k: standardize.fit(x, robust=True, fill_missing=True, **k).data, GAPS),
    "gaps": (lambda x, m, **k: nmf.fit(abs(x), 2, mask=m, **k).embedding, GAPS, 1.0 * (GAPS == X)),
    "classes": (lambda x, y, **k: lasso.fit(x, y, 0.05, loss="logistic", **k).coef, X, OTHERS % 2),
    "short lists": (lambda x, **k: tsne.fit(x, perplexity=20.0, max_iter=2, **k).loss[None], X),
    "copies": (
        lambda x, **k: leiden.fit(x, key=KEY, n_neighbors=4, **k).labels,
        X[np.arange(70) % 14],
    ),
}


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", SETTINGS)
def test_other_arguments_with_a_row_each_follow_a_traced_mask(name):
    fit, *data = SETTINGS[name]
    data = [np.float32(part) if part.dtype == float else part for part in data]
    got, expected = masked(fit, *data), fit(*(part[WHERE] for part in data))
    np.testing.assert_allclose(got[WHERE] if len(got) == 70 else got, expected, 1e-2, 1e-3)


@pytest.mark.exhaustive
@pytest.mark.filterwarnings("ignore:.*before it converged:jaxdr.FitWarning")
def test_a_masked_map_can_be_followed():
    fit = functools.partial(umap.fit, key=KEY, max_iter=4)
    model, alone = fit(spoilt(X), labels=CLASSES, where=WHERE), fit(X[WHERE], labels=CLASSES[WHERE])
    expected = fit(X[WHERE], like=alone).embedding
    np.testing.assert_array_equal(
        fit(spoilt(X), like=model, where=WHERE).embedding[WHERE], expected
    )
    with pytest.raises(ValueError, match="traced where cannot be combined with like"):
        jax.eval_shape(functools.partial(fit, like=model), X, where=WHERE)


def test_too_few_rows_raise_or_set_a_flag():
    few, fit = np.arange(70) < 2, functools.partial(kmeans.fit, X, 3, init=X[:3], max_iter=0)
    with pytest.raises(ValueError, match="n_clusters must be at most 2"):
        fit(where=few)
    model = jax.jit(fit)(where=few)
    assert np.isnan(model.centers).all()
    with pytest.raises(ValueError, match="where keeps too few rows"):
        jaxdr.check(model)


def test_what_cannot_take_a_mask_says_so():
    with pytest.raises(ValueError, match=r"sparse rows. Pass x\[where\]"):
        kmeans.fit(scipy.sparse.csr_array(X), 2, key=KEY, where=WHERE)
    with pytest.raises(ValueError, match=r"precomputed.*x\[where\]\[:, where\]"):
        dbscan.fit(metrics.pairwise_distances(X), 1.0, metric="precomputed", where=WHERE)
    with pytest.raises(ValueError, match="graph or affinities"):
        leiden.fit(None, key=KEY, affinities=1 - np.eye(70), where=WHERE)
    with pytest.raises(ValueError, match="traced where cannot be combined with max_rows"):
        jax.eval_shape(functools.partial(quality.silhouette, max_rows=9), X, CLASSES, where=WHERE)

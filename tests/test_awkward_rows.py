"""Awkward data for the methods that work on neighbours, and for mixtures and NMF."""

import jax
import numpy as np
import optax
import pandas as pd
import pytest
import scipy.sparse
from scipy.cluster.hierarchy import linkage
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.manifold import trustworthiness

from jaxdr import (
    auto_clustering,
    gaussian_mixture,
    hdbscan,
    hierarchical,
    leiden,
    neighbors,
    nmf,
    quality,
    som,
    spectral_clustering,
    spectral_embedding,
    tsne,
    umap,
)
from tests.oracles import assert_same_partition, distances

pytestmark = [pytest.mark.exhaustive, pytest.mark.filterwarnings("ignore::jaxdr.FitWarning")]

KEY, KINDS = jax.random.key(0), np.arange(60) % 3
X = np.float32(np.random.default_rng(0).normal(size=(60, 3)) + 20 * np.eye(3)[KINDS])
ON_GRAPHS = {
    "umap": lambda x, **more: umap.fit(x, key=KEY, **more).embedding,
    "spectral_embedding": lambda x, **more: spectral_embedding.fit(x, **more).embedding,
    "leiden": lambda x, **more: leiden.fit(x, 0.2, key=KEY, **more).labels,
    "auto_clustering": lambda x, **more: auto_clustering.fit(x, key=KEY, **more).labels,
    "spectral_clustering": lambda x, **more: spectral_clustering.fit(x, 3, key=KEY, **more).labels,
}
ON_DISTANCES = ON_GRAPHS | {
    "hdbscan": lambda x, **more: hdbscan.fit(x, 10, min_samples=3, **more).labels,
    "single": lambda x, **more: hierarchical.fit(x, 3, linkage="single", **more).labels,
}


def each_of(fits):
    return pytest.mark.parametrize("fit", fits.values(), ids=fits)


def assert_finds_the_kinds(result, kinds=KINDS):
    if result.ndim == 1:
        assert quality.adjusted_rand_index(result, kinds) == 1
    else:
        assert quality.nearest_neighbor_error(result, kinds) == 0


@each_of(ON_DISTANCES)
def test_metres_count_beside_thousands_of_kilometres(fit):
    places = np.array([[48, 179.9], [48.001, 179.9], [-33, -70]])[KINDS]
    places += np.random.default_rng(0).normal(0, 5e-5, (60, 2))
    assert_finds_the_kinds(fit(np.float32(places), metric="earth_km"))


@each_of(ON_DISTANCES)
def test_constant_and_tiny_columns_do_no_harm(fit):
    assert_finds_the_kinds(fit(np.float32(np.c_[X, np.full(60, 0.7), 1e-9 * X[::-1, 0]])))


@each_of(ON_DISTANCES)
def test_wrong_units_are_named(fit):
    for metric, cause in (("haversine", "radians"), ("earth_km", "latitude")):
        with pytest.raises(ValueError, match=cause):
            fit(10 * X[:, :2], metric=metric)


@each_of(ON_GRAPHS)
def test_too_many_neighbours_and_another_tables_graph_are_refused(fit):
    with pytest.raises(ValueError, match="at most 9"):
        fit(X[:10], n_neighbors=10)
    with pytest.raises(ValueError, match="other rows"):
        fit(X[::-1], graph=neighbors.search(X, 15))


@each_of(ON_DISTANCES)
def test_absent_distances_mean_far(fit):
    table = distances(X, X)
    assert_finds_the_kinds(fit(scipy.sparse.csr_array(table * (table < 10)), metric="precomputed"))


@each_of(ON_DISTANCES)
def test_distances_that_round_below_0_are_taken(fit):
    rows = np.float32(3 + np.tile(X, 100))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    table = 1 - rows @ rows.T
    assert table.min() < 0
    assert_finds_the_kinds(fit(table, metric="precomputed"))


@each_of(ON_DISTANCES)
def test_sparse_rows_far_from_0_and_sparse_frames_keep_their_detail(fit, kept_sparse):
    rows = scipy.sparse.csr_array(np.float32(np.c_[np.full(60, 1.7e9), X, np.zeros((60, 40))]))
    assert_finds_the_kinds(fit(rows))
    assert_finds_the_kinds(fit(pd.DataFrame(rows.toarray()).astype(pd.SparseDtype("f4", 0))))


@each_of(ON_DISTANCES)
def test_an_empty_document_is_named_under_the_cosine(fit):
    with pytest.raises(ValueError, match="rows 7"):
        fit(X * (np.arange(60) != 7)[:, None], metric="cosine")


@each_of({name: fit for name, fit in ON_DISTANCES.items() if name != "leiden"})
def test_long_chains_stay_whole(fit):
    kinds = np.arange(900) % 3
    assert_finds_the_kinds(fit(np.c_[np.arange(900) // 3 * 0.125, 5 * kinds]), kinds)


@each_of(ON_DISTANCES | {"leiden": lambda x: leiden.fit(x, 0.0, key=KEY).labels})
def test_no_pair_of_50000_rows_overflows_an_index(fit):
    kinds = np.arange(50_001) % 3
    x = np.random.default_rng(0).random((50_001, 3)) + 5 * np.eye(3)[kinds]
    result = fit(np.float32(x))
    if result.ndim == 1:  # HDBSCAN may leave a few out
        assert quality.adjusted_rand_index(result, kinds) > 0.99
    else:
        assert quality.nearest_neighbor_error(result, kinds) < 0.01


@pytest.mark.parametrize("name", ["ward", "average", "complete", "single"])
def test_small_merges_keep_their_heights_beside_large_ones(name):
    x = np.float32(X / 100 + 1e3 * np.eye(3)[KINDS])
    heights = hierarchical.fit(x, linkage=name).merges[:, 2]
    np.testing.assert_allclose(heights, linkage(np.float64(x), name)[:, 2], rtol=1e-4)


def test_rows_of_no_weight_leave_no_trace():
    weights = np.float32(np.arange(60) % 29 != 0)
    marked, kept = np.where(weights[:, None] > 0, X, 999999999), weights > 0
    labels = hdbscan.fit(marked, 10, min_samples=3, sample_weight=weights).labels
    assert_same_partition(labels, np.where(kept, KINDS, -1))
    model = gaussian_mixture.fit(marked, 3, key=KEY, sample_weight=weights)
    means = [X[kept & (kind == KINDS)].mean(axis=0) for kind in range(3)]
    np.testing.assert_allclose(model.means[model.labels[3:6]], means, atol=1e-4)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_rows_of_no_weight_do_not_crowd_out_a_new_rows_neighbours(metric):
    rng = np.random.default_rng(1)
    new = np.float32(X + rng.normal(size=X.shape))
    x, weights = np.r_[new[:2].repeat(30, axis=0), X], np.repeat([0.0, 1.0], 60)

    def results(rows, **more):
        given = [distances(each, rows) for each in (rows, new)] if metric == "precomputed" else None
        rows, asked = given or (rows, new)
        model = hdbscan.fit(rows, 10, min_samples=3, metric=metric, **more)
        return hdbscan.predict(model, asked), hdbscan.predict_proba(model, asked)

    labels, strengths = results(x, sample_weight=weights)
    np.testing.assert_array_equal(labels, KINDS)
    np.testing.assert_allclose(strengths, results(X)[1], rtol=1e-5)


@pytest.mark.parametrize("method", [umap, tsne])
def test_a_start_in_other_units_gives_as_good_a_map_and_an_earlier_map_is_kept(method):
    x = load_digits().data[:200]
    start = PCA(2, svd_solver="full").fit_transform(x)
    start /= np.abs(start).max()
    usual = method.fit(x, key=KEY, init=10 * start)
    for fit, given in [
        (method.fit, 1e4 * start),
        (method.fit, 1e-3 * start),
        (jax.jit(method.fit), 1e3 * start + 1e6),
    ]:
        y = fit(x, key=KEY, init=given).embedding
        assert trustworthiness(x, y) > trustworthiness(x, usual.embedding) - 0.005
        assert np.ptp(y, axis=0).max() < 2 * np.ptp(usual.embedding, axis=0).max()
    # A map that is wide only because one cluster lies far out is still a map.
    wide = usual.embedding + 400 * (load_digits().target[:200, None] == 0)
    for earlier in (usual.embedding, np.float32(wide)):
        first = method.init(method.prepare(x, init=earlier), key=KEY).params
        np.testing.assert_array_equal(first[:200], earlier)


def test_a_codebook_in_other_units_does_not_collapse():
    usual = som.fit(X, (3, 3))
    for start in (1e4 * usual.codebook, 1e-3 * usual.codebook - 100):
        assert som.fit(X, (3, 3), init=start).loss < 1.2 * usual.loss
    kept = som.init(som.prepare(X, (3, 3), init=usual.codebook)).params
    np.testing.assert_array_equal(kept, usual.codebook)


def test_long_sums_keep_their_digits():
    x = np.float32(100 + np.random.default_rng(0).random((2_000_000, 1)))
    model = gaussian_mixture.fit(x, 1, key=KEY)
    np.testing.assert_allclose(model.means, x.mean(dtype=float), atol=2e-5)
    np.testing.assert_allclose(model.covariances, x.var(dtype=float), rtol=1e-4)
    for loss in ("squared", "kl"):
        parts = nmf.fit(np.c_[x, 2 * x], 1, loss=loss)
        np.testing.assert_allclose(parts.embedding @ parts.components, np.c_[x, 2 * x], rtol=1e-4)


def test_a_mixture_keeps_constant_and_tiny_columns():
    tiny = 1e-9 * np.random.default_rng(1).normal(size=60)
    model = gaussian_mixture.fit(np.float32(np.c_[X, np.full(60, 0.7), tiny]), 3, key=KEY)
    assert_finds_the_kinds(model.labels)
    np.testing.assert_allclose(model.covariances[model.labels[0], 4, 4], tiny[::3].var(), 1e-3)


@pytest.mark.parametrize("loss", ["squared", "kl"])
@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
def test_an_empty_document_and_an_unseen_word_get_no_share_of_any_part(loss, kind, kept_sparse):
    counts = np.float32([[2, 1, 0, 0], [4, 1, 3, 0], [0, 0, 0, 0]])
    model = nmf.fit(kind(counts), 2, loss=loss)
    np.testing.assert_allclose(model.embedding @ model.components, counts, atol=0.02)
    new = nmf.transform(model, kind(np.float32([[0, 0, 0, 5], [2, 1, 0, 5]])))
    np.testing.assert_allclose(new, [[0, 0], model.embedding[0]], atol=0.02)


def test_gradients_are_finite_at_copies_of_a_row():
    x = np.float32(np.random.default_rng(0).normal(size=(60, 3)))
    x[1] = x[0]
    problem = umap.prepare(x)
    for function, at in (
        (lambda y: umap.loss(problem, y), x[:, :2]),
        (lambda x: (umap.affinities(x).todense() ** 2).sum(), x),
        (lambda x: spectral_embedding.fit(x).eigenvalues.sum(), x),
        (lambda x: gaussian_mixture.fit(x, 1, key=KEY).loss, x),
    ):
        gradient = jax.jit(jax.grad(function))(at)
        assert np.isfinite(gradient).all() and gradient.any()


def test_umap_survives_a_line_search():
    default, searched = (umap.fit(X, key=KEY, optimizer=each) for each in (None, optax.lbfgs()))
    assert searched.loss < 1.2 * default.loss


@pytest.mark.parametrize("method", [umap, tsne])
def test_affinities_that_are_passed_on_keep_duplicates_with_their_kind(method):
    rows = np.r_[np.arange(60), np.arange(60).repeat(4)]
    weights = method.affinities(X[rows], 8).to_scipy()
    assert (weights[np.arange(60, 300), rows[60:]] > 0).all()
    assert method is umap or weights.sum() == pytest.approx(1)
    assert_finds_the_kinds(method.fit(None, key=KEY, affinities=weights).embedding, KINDS[rows])


@pytest.mark.parametrize("method", [umap, tsne])
def test_a_row_without_affinities_lies_just_outside_the_map(method):
    weights = scipy.sparse.block_diag([method.affinities(X, 8).to_scipy(), [[0]]])
    y = method.fit(None, key=KEY, affinities=weights).embedding
    radii = np.linalg.norm(y - (y[:60].min(axis=0) + y[:60].max(axis=0)) / 2, axis=1)
    assert 1 < radii[60] / radii[:60].max() < 1.5

"""float64 rows get the float64 answer, and ordinary rows stay in float32."""

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import cdist
from sklearn import cluster, mixture

import jaxdr
from jaxdr import (
    FitWarning,
    SparseRows,
    classical_scaling,
    dbscan,
    gaussian_mixture,
    greedy,
    hierarchical,
    kmeans,
    lasso,
    neighbors,
    pca,
    quality,
    standardize,
    toolkit,
)
from jaxdr._core.runtime import precision
from jaxdr._core.values import rounding
from tests.method import for_methods, table
from tests.oracles import assert_same_partition, distances

pytestmark = pytest.mark.filterwarnings("ignore:.*before it converged:jaxdr.FitWarning")
slow = pytest.mark.exhaustive

KEY, X = jax.random.key(0), np.float64(table(0)[0])
STAMPS = 1.7e9 + (86400.0 * np.arange(30)[:, None] + 20 * np.arange(5)).reshape(-1, 1)
DAYS = np.arange(150) // 5


def rng():
    return np.random.default_rng(0)


def sites():
    r = rng()
    corners = np.c_[5e5 + 2e4 * r.random(200), 5.4e6 + 2e4 * r.random(200)]
    return corners.repeat(5, 0) + r.normal(0, 0.1, (1000, 2))


def places():
    pairs = rng().uniform([35.67, 139.68], [35.69, 139.7], (40, 1, 2)) + np.diag(
        [0, 0.72 / 111_195]
    )
    return np.radians(pairs.reshape(-1, 2))


DENSE = {
    "timestamps": (STAMPS, 30, 3, "euclidean", 30),
    "whole timestamps": (STAMPS.astype(np.int64), 30, 3, "euclidean", 30),
    "one minute": (1.7e9 + 20.0 * (np.c_[:60] // 20) + rng().random((60, 1)), 2, 5, "euclidean", 3),
    "decimals": (np.arange(100)[:, None] / 10, 0.1000001, 3, "euclidean", 1),
    "long decimals": (np.arange(3000)[:, None] / 10, 0.1000001, 3, "manhattan", 1),
    "map coordinates": (sites(), 0.4, 4, "euclidean", 200),
    "places": (places(), 1 / 6_371_009, 2, "haversine", 40),
    "equal to eps": (np.c_[[0, 1]] * (np.arange(30) < 3), 0.1, 2, "hamming", 1),
    "equal to eps in float32": (np.float32([[0], [1]] * (np.c_[:30].T < 3)), 0.1, 2, "hamming", 1),
}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[slow] * (name != "timestamps")) for name in DENSE]
)
def test_dbscan_keeps_detail_on_the_scale_of_eps(name):
    x, eps, min_samples, metric, n_clusters = DENSE[name]
    model = dbscan.fit(x, eps, min_samples=min_samples, metric=metric)
    peer = cluster.DBSCAN(eps, min_samples=min_samples, metric=metric, algorithm="ball_tree").fit(x)
    assert model.n_clusters == n_clusters
    assert_same_partition(model.labels, peer.labels_)
    np.testing.assert_array_equal(dbscan.predict(model, x), model.labels)


@slow
def test_a_radius_search_keeps_the_same_detail():
    for x, radius in ((STAMPS, 30), (np.arange(100)[:, None] / 10, 0.1000001)):
        expected = cdist(x, x) * (cdist(x, x) <= radius)
        np.testing.assert_allclose(neighbors.within_radius(x, radius).toarray(), expected, 1e-6)


@slow
def test_the_share_of_unequal_columns_is_the_nearest_float():
    for width in (3, 30, 49, 70):
        rows = np.float32(np.tri(width + 1, width, -1))
        for metric in ("hamming", "jaccard"):
            expected = np.float32(cdist(rows, rows, metric))
            np.testing.assert_array_equal(toolkit.pairwise(rows, metric=metric), expected)


@slow
def test_hamming_tells_long_codes_apart():
    codes = np.r_[[[20240100, 1], [20240101, 1]], rng().integers(0, 2**30, (500, 2))]
    assert neighbors.search(codes, 1, metric="hamming").distances[0, 0] == 0.5


@slow
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("n", [300, 6000])
def test_the_neighbours_in_a_small_tight_group_keep_their_distances(metric, n):
    x = rng().normal(size=(n, 4))
    x[: n // 30] = (x[0] + 1e-6 * x[1 : 1 + n // 30]) * (2 + x[:, :1] ** 2)[: n // 30] ** (
        metric == "cosine"
    )
    unit = x / np.linalg.norm(x, axis=1, keepdims=True)
    some = cdist(unit[:9], unit) ** 2 / 2 if metric == "cosine" else distances(x[:9], x, metric)
    found = neighbors.search(x, 3, metric=metric)
    np.testing.assert_allclose(found.distances[:9], np.sort(some)[:, 1:4], 1e-4)


@slow
def test_queries_just_beside_the_rows_keep_their_distances():
    found = neighbors.search(X / 7, 1, queries=X / 7 + 1e-6)
    np.testing.assert_allclose(found.distances, 1e-6 * 5**0.5, 1e-4)


@slow
def test_heights_scores_and_spreads_keep_their_digits():
    np.testing.assert_allclose(
        hierarchical.fit(sites()).merges[:, 2], linkage(sites(), "ward")[:, 2], 1e-6
    )
    assert kmeans.fit(STAMPS, 30, init=STAMPS[::5]).loss == pytest.approx(30 * 4000)
    model = gaussian_mixture.fit(STAMPS[:10], 2, init=STAMPS[:10:5])
    np.testing.assert_allclose(model.covariances, 800, 1e-3)
    assert quality.silhouette(STAMPS, DAYS) == pytest.approx(1 - 40 / 86400, abs=2e-6)


@for_methods(lambda method: method.name not in ("lda", "tfidf", "nmf"), is_slow=True)
def test_an_offset_gives_the_answer_of_float64_also_for_new_rows_and_when_loaded(method, tmp_path):
    x, *rest = method.data(0)
    x, new = (rows + 1.7e12 * np.eye(5)[1] for rows in (x, method.data(1)[0][:8]))

    def results(model):
        more = [getattr(method.module, method.new_rows)(model, new)] if method.new_rows else []
        return getattr(model, method.result), *more

    jaxdr.save(tmp_path / "model", method.fit(x, *rest))
    got = results(jaxdr.load(tmp_path / "model"))
    with jax.enable_x64():
        expected = results(method.fit(x, *map(np.float64, rest)))
    for ours, theirs in zip(got, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-9)


@slow
def test_a_column_keeps_its_detail_beside_larger_ones_and_in_few_rows():
    frame = pd.DataFrame({"income": 1e9 * rng().random(5000), "day": 20240100})
    frame.loc[7, "day"] += 1
    for x in (frame, np.c_[frame.income, 1e-50 * frame.income], 1e100 * X[:, :2]):
        expected = scipy.stats.zscore(np.float64(x))
        np.testing.assert_allclose(standardize.fit(x).data, expected, 1e-6, 1e-6)


@slow
def test_a_column_that_is_constant_but_for_the_rounding_of_float64_stays_constant():
    x = np.c_[STAMPS, np.where(DAYS % 2, 0.3, 0.1 + 0.2)]
    np.testing.assert_allclose(standardize.fit(x).data[:, 1], 0, atol=1e-12)


@slow
@pytest.mark.parametrize("kind", [scipy.sparse.coo_array, lambda x: SparseRows.from_scipy(csr(x))])
def test_sparse_rows_keep_their_detail(kind, kept_sparse):
    model = dbscan.fit(kind(np.c_[STAMPS, np.zeros((150, 40))]), 30, min_samples=3)
    np.testing.assert_array_equal(model.labels, DAYS)


def csr(x):
    return scipy.sparse.csr_array(x)


@slow
def test_a_target_and_columns_that_nearly_repeat_keep_their_detail():
    a, b, noise = rng().normal(size=(3, 200))
    for x, y in (
        (np.float32(np.c_[a, b]), 1.7e9 + 3 * a + noise),
        (np.c_[1e7 * a, b], 1e7 * a + 3 * b + noise),
        (np.c_[1e4 * a, 1e4 * a + b], 3 * b + noise),
    ):
        basis = np.linalg.qr(np.c_[np.ones(200), x])[0]
        expected = basis @ (basis.T @ y)
        for module, model in (
            (greedy, greedy.fit(x, y, 2)),
            (lasso, lasso.fit(x, y, 1e-9, refit=True)),
        ):
            np.testing.assert_allclose(module.predict(model, x), expected, 0, 0.01)


@slow
def test_a_thin_component_keeps_its_density():
    a, b = rng().normal(size=(2, 200))
    x = np.c_[1e4 * a, 1e4 * a + b]
    model = gaussian_mixture.fit(x, 1, key=KEY, reg=0)
    assert -model.loss == pytest.approx(mixture.GaussianMixture().fit(x).score(x), 1e-5)


def variances(x, k, center=True):
    x = np.float64(x) - center * np.float64(x).mean(axis=0)
    return np.linalg.svd(x, compute_uv=False)[:k] ** 2 / (len(x) - 1)


def streamed(x, k, size):
    state = pca.init_stream(x[:size], k)
    for start in range(size, len(x), size):
        state = pca.update(state, x[start : start + size])
    return pca.finish_stream(state)


def with_factors(n, width, *sizes):
    r = rng()
    x = r.normal(size=(n, width)) * np.r_[9, 7, 5, 3, np.ones(width - 4)]
    return x + r.normal(size=(n, len(sizes))) * sizes @ r.normal(size=(len(sizes), width))


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float64, marks=slow)])
def test_one_strong_factor_leaves_the_next_axes(dtype):
    x = rng().normal(size=(2000, 5)) * [5, 3, 2, 1, 1] + 5000 * (np.c_[:2000] >= 200)
    x = x.astype(dtype)
    for model in (pca.fit(x, 3), streamed(x, 3, 500)):
        np.testing.assert_allclose(model.explained_variance, variances(x, 3), 1e-4)


@slow
@pytest.mark.parametrize("shape", [(3000, 40), (100, 600)])
@pytest.mark.parametrize("center", [True, False])
def test_so_do_several_in_tall_wide_and_sparse_rows_and_under_jit(shape, center, kept_sparse):
    x = np.float32(with_factors(*shape, 3000, 100) + 2000 * (not center))
    models = [pca.fit(rows, 5, center=center) for rows in (x, csr(x))]
    models.append(jax.jit(lambda x: pca.fit(x, 5, center=center))(x))
    for model in models:
        np.testing.assert_allclose(model.explained_variance, variances(x, 5, center), 1e-3)


@slow
def test_an_axis_below_the_rounding_of_the_columns_is_found_in_float64():
    a, b, c = rng().normal(size=(3, 500))
    x = np.c_[1e8 * a, 1e8 * b, 1e8 * (a + b), c]
    for model in (pca.fit(x, 3), streamed(x, 3, 100)):
        np.testing.assert_allclose(model.explained_variance, variances(x, 3), 1e-6)
    for rows, metric in (
        (x, "euclidean"),
        (cdist(x * [1e-5, 1e-5, 1e-5, 1], x * [1e-5, 1e-5, 1e-5, 1]), "precomputed"),
    ):
        found = classical_scaling.fit(rows, 3, metric=metric).eigenvalues[2]
        assert found == pytest.approx(499 * variances(x, 3)[2], 1e-4)


@slow
@pytest.mark.parametrize("size", [1, 20])
def test_a_stream_keeps_detail_that_only_later_batches_show(size):
    for times in (1.7e9 + 3 + np.arange(60) // 20, np.r_[np.arange(20), 1e9 + np.arange(40)]):
        x = np.c_[times, times + X[:, 0] / 100]
        np.testing.assert_allclose(streamed(x, 2, size).explained_variance, variances(x, 2), 1e-4)
    state = kmeans.init_stream([[0.0], [1.7e9]], 2, init=[[0], [1.7e9]])
    state = kmeans.update(state, 1.7e9 + np.c_[1:6])
    assert kmeans.finish_stream(state).centers[1, 0] == pytest.approx(1.7e9 + 2.5, abs=1e-3)


@slow
def test_the_pieces_follow_prepare_in_a_loop_and_in_a_scan():
    problem = kmeans.prepare(STAMPS, 30, init=STAMPS[::5])
    first = kmeans.init(problem)
    scanned = jax.lax.scan(lambda state, _: (kmeans.step(problem, state), None), first, length=2)[0]
    for state in (kmeans.step(problem, first), scanned):
        centers = np.asarray(kmeans.finish(problem, state).centers)
        np.testing.assert_allclose(centers - STAMPS[::5], 40)


def test_the_users_own_trace_can_only_warn():
    frame = pd.DataFrame({"size": X[:, 0], "time": 1_700_000_000 + np.arange(60)})
    with pytest.warns(FitWarning, match="wipes out detail in columns 'time'.*outside jit") as seen:
        jax.eval_shape(lambda: standardize.fit(frame))
    assert [each.filename for each in seen] == [__file__]
    model = standardize.fit(frame)
    with pytest.warns(FitWarning, match="fitted in float64"):
        jax.eval_shape(lambda x: standardize.transform(model, x), np.float32(frame))
    with pytest.raises(ValueError, match="overflow float32"):
        jax.eval_shape(lambda: standardize.fit(X * 1e60))
    assert not jax.enable_x64.value


def test_a_tpu_can_only_warn(monkeypatch):
    monkeypatch.setattr(precision, "platform", lambda: "tpu")
    with pytest.warns(FitWarning, match="no float64"):
        assert standardize.fit(X + 1.7e9).data.dtype == np.float32


ORDINARY = {
    "normal": lambda r, shape: r.normal(size=shape),
    "prices": lambda r, shape: r.lognormal(3, 2, shape).round(2),
    "counts": lambda r, shape: r.poisson(3, shape),
    "years": lambda r, shape: r.integers(1990, 2025, shape),
    "temperatures": lambda r, shape: r.normal(37, 0.4, shape).round(1),
    "filled gaps": lambda r, shape: np.where(r.random(shape) < 0.2, 5.1, r.normal(5.1, 1, shape)),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_tables_ask_for_no_float64(name):
    r = rng()
    for _ in range(30):
        x = ORDINARY[name](r, (int(10 ** r.uniform(1, 4.3)), r.integers(3, 40)))
        assert not rounding.blurred_columns(x) and not rounding.blurs_clusters(x)
        assert not rounding.blurs_neighbors(x, is_angle=False, is_centered=False)


def test_an_offset_of_any_size_is_either_harmless_or_noticed():
    r = rng()
    for _ in range(200):
        x = r.normal(size=(r.integers(2, 3000), 3)) * 10 ** r.uniform(-9, 9, 3)
        x[:, 1] += 10 ** r.uniform(0, 12) * x[:, 1].std()
        loss = (abs(np.float32(x) - x).max(axis=0) / x.std(axis=0)).max()
        assert rounding.blurred_columns(x) == [1] or loss < 2e-3

import jax
import numpy as np
import pytest
from sklearn import manifold, metrics
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor, NearestNeighbors

from jaxdr import quality
from tests.oracles import distances

RNG = np.random.default_rng(0)
X = np.float32(RNG.normal(size=(803, 12)) * 0.8 ** np.arange(12))
Y = X[:, :2]
LABELS = (X[:, 0] > 0) + 2 * (X[:, 2] > 0.5)
FAR_APART = np.float32(X + 1e4 * (LABELS[:, None] % 2))


def nearest(x, k):
    return NearestNeighbors(n_neighbors=k, algorithm="kd_tree").fit(np.float64(x)).kneighbors()[1]


@pytest.mark.parametrize("x", [X, FAR_APART], ids=["plain", "far apart"])
def test_rank_scores_match_float64(x):
    table = distances(x, x)
    expected = manifold.trustworthiness(table, np.float64(Y), n_neighbors=12, metric="precomputed")
    np.testing.assert_allclose(quality.trustworthiness(x, Y), expected, atol=1e-5)
    expected = manifold.trustworthiness(np.float64(Y), np.float64(x), n_neighbors=12)
    np.testing.assert_allclose(quality.continuity(x, Y), expected, atol=1e-5)


def test_a_sample_of_rows_estimates_the_score():
    estimate = quality.trustworthiness(X, Y, max_rows=300)
    np.testing.assert_allclose(estimate, manifold.trustworthiness(X, Y, n_neighbors=12), atol=0.01)


def test_ties_are_perfect_against_themselves_and_chance_when_collapsed():
    assert quality.trustworthiness(np.round(Y), np.round(Y)) == 1
    assert abs(quality.continuity(X, 0 * Y) - 0.5) < 0.05


def test_recall_error_and_r2_match_scikit_learn():
    shared = [len({*a} & {*b}) for a, b in zip(nearest(X, 12), nearest(Y, 12), strict=True)]
    np.testing.assert_allclose(quality.neighbor_recall(X, Y), np.mean(shared) / 12, rtol=1e-5)
    error = np.mean(LABELS[nearest(Y, 1)[:, 0]] != LABELS)
    np.testing.assert_allclose(quality.nearest_neighbor_error(Y, LABELS.astype(str)), error, 1e-5)
    target, folds = X[:, 0] + X[:, 3] + 50, PredefinedSplit(np.arange(len(X)) % 5)
    predicted = cross_val_predict(KNeighborsRegressor(15), Y, np.float64(target), cv=folds)
    np.testing.assert_allclose(
        quality.target_r2(Y, target), metrics.r2_score(target, predicted), 1e-4
    )


@pytest.mark.parametrize(
    ("x", "metric"), [(X, "euclidean"), (FAR_APART, "euclidean"), (X, "cosine"), (X, "manhattan")]
)
def test_silhouette_matches_float64(x, metric):
    labels = np.r_[LABELS[:-1], 9]
    table = distances(x, x, metric) * (1 - np.eye(len(x)))
    expected = metrics.silhouette_score(table, labels, metric="precomputed")
    np.testing.assert_allclose(quality.silhouette(x, labels, metric=metric), expected, atol=1e-5)
    if metric == "cosine":
        traced = jax.jit(lambda labels: quality.silhouette(x, labels, metric=metric))(labels)
        np.testing.assert_allclose(traced, expected, atol=1e-5)


@pytest.mark.parametrize("counts", [(1, 1), (1, 5), (3, 4), (50_000, 9), (50_000, 50_000)])
def test_agreement_matches_scikit_learn_without_overflow(counts):
    rng = np.random.default_rng(0)
    a = rng.integers(counts[0], size=50_000) - 1
    b = np.where(rng.random(50_000) < 0.7, a, rng.integers(10**6, size=50_000)) % counts[1]
    expected = metrics.adjusted_rand_score(a, b), metrics.normalized_mutual_info_score(a, b)
    found = quality.adjusted_rand_index(a, b), quality.normalized_mutual_info(a, b)
    np.testing.assert_allclose(found, expected, atol=2e-5)


def test_traced_nan_gives_nan():
    broken = Y.copy()
    broken[0, 0] = np.nan
    assert np.isnan(jax.jit(quality.trustworthiness)(X, broken))
    assert np.isnan(jax.jit(quality.nearest_neighbor_error)(broken, LABELS))


def test_bad_input_names_its_cause():
    with pytest.raises(ValueError, match="must match"):
        quality.trustworthiness(X, Y[1:])
    with pytest.raises(ValueError, match="at most 4"):
        quality.trustworthiness(X[:10], Y[:10])
    with pytest.raises(ValueError, match="one cluster"):
        quality.silhouette(X, 0 * LABELS)
    with pytest.raises(ValueError, match="constant"):
        quality.target_r2(Y, 0 * LABELS)
    with pytest.raises(ValueError, match="missing values in rows 1"):
        quality.adjusted_rand_index(["a", None], [0, 1])


@pytest.mark.parametrize("name", ["davies_bouldin", "calinski_harabasz"])
@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e4, 1), (0, 1e-25)])
def test_the_scores_of_means_are_scikit_learns(name, offset, unit):
    labels, rng = np.arange(60) % 4, np.random.default_rng(0)
    x = np.float32(offset + rng.normal(size=(60, 5)) + 2 * np.eye(5)[labels])
    expected = getattr(metrics, f"{name}_score")(np.float64(x) - offset, labels)
    score, rows = getattr(quality, name), x * np.float32(unit)
    np.testing.assert_allclose([score(rows, labels), jax.jit(score)(rows, labels)], expected, 1e-4)

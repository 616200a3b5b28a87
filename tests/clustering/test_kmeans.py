import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from scipy.optimize import minimize
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from jaxdr import FitWarning, kmeans
from tests.method import exhaustive
from tests.oracles import FIT_METRICS, assert_derivative, distances, rows_for

KEY = jax.random.key(0)
DIGITS = load_digits().data + np.random.default_rng(0).random((1797, 64))
WEIGHTS = np.random.default_rng(0).integers(0, 4, 90)


def reference_costs(x, centers, metric):
    if metric == "precomputed":
        return np.float64(x) @ np.asarray(centers).T
    return distances(x, centers, metric) ** (2 if metric == "euclidean" else 1)


@pytest.mark.parametrize("offset", [0, 1e3])
@pytest.mark.parametrize("width", [pytest.param(4, marks=pytest.mark.exhaustive), 64])
@pytest.mark.tuned
def test_lloyd_matches_float64_scikit_learn(width, offset):
    x = np.float32(DIGITS[:, -width:] + offset)
    peer = KMeans(20, init=np.float64(x[:20]), tol=0).fit(np.float64(x))
    model = kmeans.fit(x, 20, init=x[:20], tol=0)
    np.testing.assert_array_equal(model.labels, peer.labels_)
    np.testing.assert_allclose(model.centers, peer.cluster_centers_, atol=2e-4)
    np.testing.assert_allclose(model.loss, peer.inertia_, rtol=1e-5)
    assert model.n_iter == peer.n_iter_


@pytest.mark.parametrize("metric", FIT_METRICS)
def test_the_loss_is_the_sum_never_rises_and_labels_are_predictions(metric):
    x, states = rows_for(metric, 90), []
    settings = {"metric": metric, "init": "random_partition", "n_init": 1}
    model = kmeans.fit(x, 4, key=KEY, sample_weight=WEIGHTS, callback=states.append, **settings)
    losses = [WEIGHTS @ reference_costs(x, state.params, metric).min(axis=1) for state in states]
    assert len(losses) > 1 and all(b <= a * (1 + 1e-6) for a, b in itertools.pairwise(losses))
    np.testing.assert_allclose(model.loss, losses[-1], rtol=1e-4)
    np.testing.assert_array_equal(model.labels, kmeans.predict(model, x))
    costs = kmeans.transform(model, x) ** (2 if metric == "euclidean" else 1)
    np.testing.assert_allclose(costs, reference_costs(x, model.centers, metric), 1e-4, 1e-5)

    members = np.flatnonzero(model.labels == 0)
    if metric == "precomputed":
        best = (WEIGHTS[members] @ x[np.ix_(members, members)]).min()
    else:

        def cost(center):
            return WEIGHTS[members] @ reference_costs(x[members], center[None], metric)[:, 0]

        best = minimize(cost, np.float64(model.centers[0]), method="Nelder-Mead").fun
    assert WEIGHTS[members] @ np.array(costs)[members, 0] <= best * 1.01


def test_manhattan_centres_are_medians():
    x = rows_for("manhattan", 90)
    model = kmeans.fit(x, 4, key=KEY, metric="manhattan", init="random_partition", n_init=1, tol=0)
    medians = [np.median(x[model.labels == label], axis=0) for label in range(4)]
    np.testing.assert_allclose(model.centers, medians, rtol=1e-6)


@pytest.mark.exhaustive
def test_a_cost_without_a_gradient_finds_its_clusters():
    rng = np.random.default_rng(0)
    x = rng.integers(5, size=(3, 12))[np.arange(90) % 3]
    x = np.where(rng.random(x.shape) < 0.1, 9, x)
    model = kmeans.fit(x, 3, key=KEY, metric=lambda a, b: (a != b).sum())
    assert adjusted_rand_score(model.labels, np.arange(90) % 3) == 1


@pytest.mark.exhaustive
def test_restarts_keep_the_best_and_plus_plus_finds_rare_clusters():
    x = np.float32(DIGITS[:, -4:])
    once = [kmeans.fit(x, 20, key=jax.random.key(seed)).loss for seed in range(6)]
    peers = [KMeans(20, random_state=seed).fit(x).inertia_ for seed in range(6)]
    assert np.mean(once) < 1.03 * np.mean(peers)
    assert kmeans.fit(x, 20, key=KEY, n_init=12).loss <= np.sort(once)[1]
    x[:3] = 1e3 * np.eye(3, 4)
    assert (np.bincount(kmeans.fit(x, 20, key=KEY).labels) == 1).sum() >= 3


@pytest.mark.parametrize("scale", [1e-25, 1, 1e10])
@pytest.mark.filterwarnings("ignore:.*squares underflow")
def test_tight_clusters_far_apart_are_told_apart_at_any_scale(scale):
    rng, classes = np.random.default_rng(0), np.arange(1797) % 20
    centers = 1e4 * rng.normal(size=(2, 64))[np.arange(20) % 2] + rng.normal(size=(20, 64))
    x = np.float32(scale * (centers[classes] + 0.1 * rng.normal(size=(1797, 64))))
    np.testing.assert_array_equal(kmeans.fit(x, 20, init=x[:20], tol=0).labels, classes)


def test_an_empty_cluster_restarts_and_an_outlier_leaves_no_trace():
    x = np.float32(DIGITS[:, -4:])
    start = np.r_[x[:17], np.full((3, 4), -1e3)]
    x[-1] = 1e9
    model = kmeans.fit(x, 20, init=start, tol=0)
    means = [np.float64(x[model.labels == label]).mean(axis=0) for label in range(20)]
    np.testing.assert_allclose(model.centers, means, rtol=1e-5, atol=1e-5)


@pytest.mark.exhaustive
def test_a_long_sum_keeps_its_digits():
    x = np.float32(100 + np.random.default_rng(0).random(2_000_000))[:, None]
    np.testing.assert_allclose(kmeans.fit(x, 1, key=KEY).centers, 100.50013, atol=2e-5)


@pytest.mark.exhaustive
@pytest.mark.parametrize("init", ["k-means++", "random_partition"])
def test_more_clusters_than_distinct_rows_stops_and_warns(init):
    x = np.repeat([[0.0, 0], [1, 0], [0, 1]], 5, 0)
    with pytest.warns(FitWarning, match="fewer distinct rows"):
        model = kmeans.fit(x, 5, key=KEY, init=init, n_init=1)
    assert model.converged and model.loss == 0 and np.isfinite(model.centers).all()


@pytest.mark.parametrize("metric", exhaustive("cosine", "euclidean"))
def test_sparse_rows_give_the_dense_result(metric, kept_sparse):
    x = np.float32(DIGITS * (DIGITS > 9))
    dense = kmeans.fit(x, 20, init=x[:20], metric=metric)
    model = kmeans.fit(scipy.sparse.csr_array(x), 20, init=x[:20], metric=metric)
    np.testing.assert_array_equal(model.labels, dense.labels)
    np.testing.assert_allclose(model.loss, dense.loss, rtol=1e-4)
    seeded = kmeans.fit(scipy.sparse.csr_array(x), 20, key=KEY, metric=metric)
    assert seeded.loss < 1.1 * dense.loss


def test_sparse_rows_that_float32_cannot_square_say_so(kept_sparse):
    x = rows_for("euclidean", 90)
    with pytest.raises(ValueError, match="so large or so small"):
        kmeans.fit(scipy.sparse.csr_array(x * 1e-25), 3, init=x[:3])


def test_a_stream_comes_close_to_the_full_fit():
    x = rows_for("euclidean", 9000)
    state = kmeans.init_stream(x[:300], 6, key=KEY)
    for batch in np.split(x[300:], 29):
        state = kmeans.update(state, batch)
    loss = reference_costs(x, kmeans.finish_stream(state).centers, "euclidean").min(axis=1).sum()
    assert loss < 1.03 * KMeans(6, random_state=0).fit(x).inertia_


@pytest.mark.parametrize("metric", ["euclidean", *exhaustive("cosine")])
def test_a_streams_centre_is_the_mean_of_all_the_rows_that_it_was_given(metric):
    x = np.float64(rows_for("euclidean", 1500))
    x += np.arange(1500)[:, None] / 1000  # a drift, so that weighing later batches more would show
    x = x / np.linalg.norm(x, axis=1, keepdims=True) if metric == "cosine" else x
    state = kmeans.init_stream(x[:300], 6, key=KEY, metric=metric)
    labels = [reference_costs(x[:300], state.params, metric).argmin(axis=1)]
    for batch in np.split(x[300:], 4):
        labels.append(reference_costs(batch, state.params, metric).argmin(axis=1))
        state = kmeans.update(state, batch)
    means = np.array([x[np.concatenate(labels) == each].mean(axis=0) for each in range(6)])
    means /= np.linalg.norm(means, axis=1, keepdims=True) if metric == "cosine" else 1
    np.testing.assert_allclose(state.params, means, atol=1e-4)


@pytest.mark.parametrize("metric", ["euclidean", *exhaustive("cosine", "manhattan")])
def test_the_fit_has_derivatives_in_rows_and_weights(float64, metric):
    def score(table):
        model = kmeans.fit(
            table[:, :3], 3, init=5 * np.eye(3), metric=metric, tol=0, sample_weight=table[:, 3]
        )
        return jnp.sin(model.centers).sum() + model.loss

    weights = 1 + np.random.default_rng(0).random(30)
    assert_derivative(score, np.c_[rows_for(metric, 30), weights])


def test_a_descent_refuses_a_derivative():
    with pytest.raises(TypeError, match="no derivative"):
        fit = lambda x: kmeans.fit(x, 3, key=KEY, metric="haversine").centers.sum()  # noqa: E731
        jax.eval_shape(jax.grad(fit), rows_for("haversine", 90))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_clusters": 11}, "at most 10"),
        ({"sample_weight": -np.ones(10)}, "negative"),
        ({"sample_weight": np.ones(9)}, "one value for each row"),
        ({"init": np.ones((3, 2))}, "3 centres"),
        ({"metric": "cosine"}, "all zeros"),
        ({"metric": "haversine"}, "degrees"),
    ],
)
def test_bad_input_names_its_cause(settings, message):
    with pytest.raises(ValueError, match=message):
        kmeans.fit(np.outer(np.arange(10), [1, 2]), **{"n_clusters": 2, "key": KEY, **settings})

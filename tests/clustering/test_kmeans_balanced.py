"""k-means with clusters of nearly equal size."""

import jax
import numpy as np
import pytest
import scipy.sparse
from scipy.optimize import linprog

from jaxdr import estimators, kmeans
from tests.oracles import assert_derivative, distances

KEY, RNG = jax.random.key(0), np.random.default_rng(0)
X = np.float32(RNG.normal(size=(400, 3)) + 6 * np.repeat(np.eye(4, 3), [250, 100, 30, 20], axis=0))


def assert_balanced(labels, k):
    sizes = np.bincount(labels, minlength=k)
    mean = len(labels) / k
    assert ((abs(sizes - mean) <= 0.05 * mean) | (abs(sizes - mean) < 1)).all(), sizes


def least_loss(costs):
    """The best assignment to clusters within 5% of equal size, as a linear program."""
    n, k = costs.shape
    of_rows = scipy.sparse.kron(scipy.sparse.eye(n), np.ones((1, k)))
    sizes = scipy.sparse.kron(np.ones((1, n)), scipy.sparse.eye(k))
    limits = np.repeat([1.05 * n / k, -0.95 * n / k], k)
    return linprog(
        costs.ravel(), scipy.sparse.vstack([sizes, -sizes]), limits, of_rows, np.ones(n)
    ).fun


def test_balanced_labels_cost_little_more_than_the_best_ones():
    model = kmeans.fit(X, 4, init=X[::100], balanced=True)
    assert_balanced(model.labels, 4)
    costs = distances(X, model.centers, "euclidean") ** 2
    np.testing.assert_allclose(model.loss, costs[np.arange(400), model.labels].sum(), rtol=1e-5)
    assert model.loss < 1.02 * least_loss(costs)
    means = [X[model.labels == each].mean(axis=0) for each in range(4)]
    np.testing.assert_allclose(model.centers, means, atol=0.05)


@pytest.mark.parametrize(
    "x", [np.ones_like(X), X[np.arange(400) % 3], np.r_[X[1:], 1e4 * X[:1]], X + 1e4, X * 1e-12]
)
def test_ties_outliers_and_scales_do_not_upset_the_balance(x):
    assert_balanced(kmeans.fit(x, 4, init=x[::100], balanced=True).labels, 4)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("x", "k", "settings"),
    [
        (X[:50], 13, {"n_init": 2}),
        (X[:7], 7, {}),
        (X, 1, {}),
        (X, 5, {"metric": "manhattan"}),
        (scipy.sparse.csr_array(X), 5, {"metric": "cosine"}),
    ],
)
def test_any_fit_can_be_balanced(x, k, settings, kept_sparse):
    assert_balanced(kmeans.fit(x, k, key=KEY, balanced=True, **settings).labels, k)


@pytest.mark.exhaustive
def test_only_the_rows_that_a_traced_mask_keeps_are_balanced():
    masks = np.arange(400) < np.array([[400], [300]])
    models = jax.vmap(lambda where: kmeans.fit(X, 4, key=KEY, where=where, balanced=True))(masks)
    for labels, where in zip(np.asarray(models.labels), masks, strict=True):
        assert_balanced(labels[where], 4)


@pytest.mark.exhaustive
def test_a_balanced_fit_has_derivatives(float64):
    start = np.float64(X[::100])
    assert_derivative(
        lambda x: kmeans.fit(x, 4, init=start, tol=0, balanced=True).centers.sum(),
        np.float64(X[::10]),
    )


@pytest.mark.exhaustive
@pytest.mark.tuned
def test_many_tied_rows_are_balanced():
    x = X[RNG.integers(0, 30, 9000)]
    assert_balanced(kmeans.fit(x, 12, key=KEY, balanced=True).labels, 12)


@pytest.mark.exhaustive
def test_the_estimator_balances():
    assert_balanced(estimators.KMeans(4, init=X[::100], balanced=True).fit(X).labels_, 4)


def test_weights_are_refused():
    with pytest.raises(ValueError, match="takes no sample_weight"):
        kmeans.fit(X, 4, key=KEY, balanced=True, sample_weight=np.ones(400))

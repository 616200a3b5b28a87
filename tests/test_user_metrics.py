"""A user's metric gets the checks of a precomputed matrix, and no metric makes a fit hang."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage

from jaxdr import dbscan, hdbscan, hierarchical, neighbors, quality
from jaxdr._core.arrays.loops import bounded_while
from tests.method import exhaustive, for_methods, table

X = table(0)[0]


def takes_a_metric(method):
    return "metric" in inspect.signature(method.module.fit).parameters


def fit(method, x, metric):
    more = {"linkage": "average"} if method.name == "hierarchical" else {}
    return method.fit(x, metric=metric, **more)


def cosine(u, v):
    return 1 - u @ v / (jnp.linalg.norm(u) * jnp.linalg.norm(v))


def negative_product(u, v):
    return -(u @ v)


def closeness(u, v):
    return 1 / (1 + jnp.abs(u - v).sum())


def negative_for_one_row(u, v):
    return jnp.abs(u - v).sum() - 1e4 * ((u[0] == 0.5) | (v[0] == 0.5)) * (u != v).any()


def uphill(u, v):
    return jnp.maximum(u - v, 0).sum()


@pytest.mark.parametrize("kind", ["average", *exhaustive("complete", "single")])
def test_rounding_below_zero_is_zero(kind):
    x = np.random.default_rng(0).normal(size=(40, 8))
    x = np.float32(np.r_[x, 3 * x[:20]])
    assert jax.vmap(cosine)(x[:20], x[40:]).min() < 0
    heights = hierarchical.fit(x, 3, linkage=kind, metric=cosine).merges[:, 2]
    assert heights.min() >= 0
    np.testing.assert_allclose(heights, linkage(np.float64(x), kind, "cosine")[:, 2], atol=1e-6)


@for_methods(takes_a_metric)
def test_a_negative_metric_and_a_similarity_are_refused_by_name(method):
    with pytest.raises(ValueError, match="negative distance"):
        fit(method, X, negative_product)
    with pytest.raises(ValueError, match="similarity"):
        fit(method, X, closeness)


def test_the_search_and_the_scores_refuse_them_too():
    with pytest.raises(ValueError, match="negative distance"):
        neighbors.search(X, 3, metric=negative_product)
    with pytest.raises(ValueError, match="negative distance"):
        quality.silhouette(X, np.arange(60) % 3, metric=negative_product)


@pytest.mark.exhaustive
@for_methods(takes_a_metric)
def test_one_row_at_negative_distances_is_refused(method):
    x = np.r_[X, table(1)[0], table(2)[0]]
    x[1, 0] = 0.5  # not among the rows on which the metric is tried first
    with pytest.raises(ValueError, match="negative"):
        fit(method, x, negative_for_one_row)


@pytest.mark.exhaustive
# A network measures no distances to new rows.
@for_methods(lambda each: takes_a_metric(each) and each.new_rows and each.name != "parametric")
@pytest.mark.filterwarnings("ignore::jaxdr.FitWarning")
def test_a_new_row_at_negative_distances_gets_no_plausible_result(method):
    model, rows = fit(method, X, negative_for_one_row), X[:8].copy()
    rows[1, 0] = 0.5
    for name in {method.new_rows, "predict"} & set(method.module.__all__):
        result = jax.jit(getattr(method.module, name))(model, rows)[1]
        assert (result == -1 if result.dtype.kind == "i" else np.isnan(result)).all()


@pytest.mark.parametrize(
    "fit",
    [
        lambda **metric: dbscan.fit(X, 20.0, **metric),
        lambda **metric: hdbscan.fit(X, **metric),
        lambda **metric: hierarchical.fit(X, linkage="average", **metric),
    ],
)
def test_trees_and_densities_refuse_an_asymmetric_metric(fit):
    with pytest.raises(ValueError, match="symmetric metric"):
        fit(metric=uphill)


@pytest.mark.parametrize("kind", exhaustive("average", "complete", "single"))
def test_a_traced_fit_on_a_bad_metric_ends_with_a_flag(kind):
    for metric in (negative_product, uphill):
        model = jax.jit(lambda x, f=metric: hierarchical.fit(x, linkage=kind, metric=f))(X)
        assert not model.status.ok and (model.labels == -1).all()


def test_a_loop_that_would_never_end_stops_and_says_so():
    assert bounded_while(lambda count: count >= 0, lambda count: count + 1, 0, 7) == (7, True)
    assert bounded_while(lambda count: count < 7, lambda count: count + 1, 0, 7) == (7, False)

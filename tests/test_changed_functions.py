"""A user's function that reads a setting follows that setting, and otherwise compiles once."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.spatial.distance import cdist

from jaxdr import greedy, kernel_pca, neighbors, parametric, sammon, som, toolkit, tsne
from tests.method import for_methods, table
from tests.oracles import compilations
from tests.test_user_metrics import fit, takes_a_metric

pytestmark = pytest.mark.filterwarnings("ignore::jaxdr.FitWarning")
X, KEY = table(0)[0], jax.random.key(0)


def weighted(settings):
    return lambda a, b: (settings["w"] * jnp.abs(a - b)).sum()


@pytest.mark.parametrize("kind", [float, np.asarray, jnp.asarray, "in place"])
def test_a_search_follows_its_metrics_settings(kind):
    settings = {"w": 1.0 if kind is float else np.ones(5, np.float32)}
    metric, nearest = weighted(settings), np.sort(cdist(X, X, "cityblock"))[:, 1:4]
    np.testing.assert_allclose(neighbors.search(X, 3, metric=metric).distances, nearest)
    with compilations() as events:
        neighbors.search(X, 3, metric=metric)
    assert not events
    if kind == "in place":
        settings["w"] *= 2
    else:
        settings["w"] = kind(2 * settings["w"])
    np.testing.assert_allclose(neighbors.search(X, 3, metric=metric).distances, 2 * nearest)


@pytest.mark.exhaustive
def test_so_does_a_search_under_grad():
    metric = weighted(settings := {"w": 1.0})
    slope = jax.grad(lambda t: neighbors.search(t * X, 3, metric=metric).distances.sum())
    first, settings["w"] = slope(1.0), 2.0
    assert slope(1.0) == pytest.approx(2 * first)


def assert_follows(run, make, first, second):
    """`run` of a function whose setting has changed equals `run` of a new function."""
    function = make(settings := {"w": first})
    before, settings["w"] = run(function), second
    after, expected = run(function), run(make({"w": second}))
    assert not np.allclose(before, expected)
    np.testing.assert_allclose(after, expected, 1e-5)


@pytest.mark.exhaustive
@for_methods(takes_a_metric)
def test_every_fit_follows_its_metric(method):
    def run(metric):
        return getattr(fit(method, X, metric), method.result)

    assert_follows(run, weighted, np.float32([1, 0, 0, 0.1, 1]), np.float32([0, 0.2, 1, 1, 0.1]))


def own_method(settings):
    return toolkit.gradient_method(
        lambda x: x, lambda x, key: x[0], lambda x, c: ((settings["w"] * x - c) ** 2).mean()
    )


def linear(settings):
    return lambda key, x: jnp.ones((5, 2)), lambda w, x: settings["w"] * x @ w / 100


OTHERS = {
    "kernel": (
        lambda f: kernel_pca.fit(X, kernel=f).eigenvalues,
        lambda s: lambda a, b: s["w"] * a @ b,
    ),
    "map kernel": (
        lambda f: tsne.fit(X, perplexity=5, max_iter=5, kernel=f).loss,
        lambda s: lambda square: (1 + square) ** -s["w"],
    ),
    "penalty": (
        lambda f: sammon.fit(X, max_iter=5, penalty=f).loss,
        lambda s: lambda y: s["w"] * jnp.square(y / 100).mean(),
    ),
    "schedule": (
        lambda f: sammon.fit(X, max_iter=5, optimizer=optax.sgd(f)).embedding,
        lambda s: lambda step: s["w"] / (1 + step),
    ),
    "width": (lambda f: som.fit(X, (4, 3), sigma=f).codebook, lambda s: lambda t: s["w"] + 0 * t),
    "loss": (
        lambda f: greedy.fit(X, X[:, 0], 1, loss=f).losses,
        lambda s: lambda x, y, mask: s["w"] * jnp.where(mask, 0, x.var(axis=0)).sum(),
    ),
    "network": (
        lambda f: parametric.fit(X, key=KEY, max_iter=2, network=f).embedding,
        linear,
    ),
    "own method": (lambda method: method.fit(X, max_iter=50).params, own_method),
    "pair_sum": (lambda f: toolkit.pair_sum(f, X[:, :2]), lambda s: lambda d: 1 / (s["w"] + d)),
}


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", OTHERS)
def test_every_other_kind_of_function_is_followed(name):
    assert_follows(*OTHERS[name], 1.0, 2.0)

"""float64 references that several test files share."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import brentq
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

from tests.method import exhaustive


def chebyshev(a, b):
    return jnp.abs(a - b).max()


METRICS = ["euclidean", "cosine", "manhattan", "haversine", "earth_km", "precomputed", chebyshev]
# For the tests that compile a whole fit for each. The haversine is "earth_km" in other units.
FIT_METRICS = [metric for metric in METRICS if metric != "haversine"] + exhaustive("haversine")


def distances(a, b, metric="euclidean"):
    a, b = np.asarray(a, float), np.asarray(b, float)
    if metric == "precomputed":
        return a
    if metric == "haversine":
        return haversine_distances(a, b)
    if metric == "earth_km":
        return 6371.0088 * haversine_distances(np.radians(a), np.radians(b))
    return cdist(a, b, {"manhattan": "cityblock", chebyshev: "chebyshev"}.get(metric, metric))


def rows_for(metric, n, seed=0):
    """Three loose clusters that suit the metric. On a sphere, one lies across the date line."""
    rng = np.random.default_rng(seed)
    if metric in ("haversine", "earth_km"):
        places = np.array([[10, 180], [-40, 20], [60, -70]])[np.arange(n) % 3]
        places = places + 5 * rng.normal(size=(n, 2))
        places[:, 1] = (places[:, 1] + 180) % 360 - 180
        return np.float32(places if metric == "earth_km" else np.radians(places))
    x = 5 * np.eye(3)[np.arange(n) % 3] + rng.normal(size=(n, 3))
    return np.float32(cdist(x, x) if metric == "precomputed" else x)


def reference_affinities(x, perplexity, metric="euclidean"):
    n, table = len(x), distances(x, x, metric) ** 2 + np.diag([np.inf] * len(x))
    p = np.zeros((n, n))
    for row, squares in enumerate(table):
        near = np.argsort(squares, kind="stable")[: min(int(3 * perplexity), n - 1)]
        excess = squares[near] - squares[near[0]]

        def weights(log_beta, excess=excess):
            unscaled = np.exp(-np.exp(log_beta) * excess) + 1e-300
            return unscaled / unscaled.sum()

        found = brentq(lambda b: weights(b) @ np.log(weights(b)) + np.log(perplexity), -200, 200)
        p[row, near] = weights(found)
    return (p + p.T) / (2 * n)


def slope(function, point, direction, step=1e-6):
    """The central finite difference of a scalar function."""
    return (function(point + step * direction) - function(point - step * direction)) / (2 * step)


def assert_derivative(function, point, seed=0, step=1e-6, rtol=1e-4):
    """Forward and reverse mode both agree with central differences. Needs float64."""
    direction = np.random.default_rng(seed).normal(size=np.shape(point))
    point = np.asarray(point, float)
    expected = slope(function, point, direction, step)
    assert abs(expected) > 1e-7
    forward = jax.jit(lambda at: jax.jvp(function, (at,), (direction,))[1])(point)
    reverse = np.sum(jax.jit(jax.grad(function))(point) * direction)
    np.testing.assert_allclose([forward, reverse], expected, rtol=rtol)


def assert_lowers(function, *data):
    """For CUDA and TPU, with no host callback, no float64, and products at full precision."""
    text = jax.export.export(jax.jit(function), platforms=["cuda", "tpu"])(*data).mlir_module()
    assert "callback" not in text and "f64" not in text
    products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    assert [line for line in products if "HIGHEST" not in line] == []


@contextlib.contextmanager
def compilations():
    events = []

    def listen(event, duration, **_):
        if event.endswith("backend_compile_duration"):
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield events
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def assert_same_partition(got, expected):
    """The same noise, and the same clusters under any numbers."""
    got, expected = np.asarray(got), np.asarray(expected)
    np.testing.assert_array_equal(got == -1, expected == -1)
    np.testing.assert_array_equal(got == got[:, None], expected == expected[:, None])

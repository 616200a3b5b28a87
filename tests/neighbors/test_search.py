import jax
import numpy as np
import pytest

from jaxdr import neighbors
from tests.oracles import METRICS, assert_derivative, chebyshev, distances, rows_for


def assert_true_neighbors(found, x, metric="euclidean", queries=None, atol=0.0, stride=1):
    """On every `stride`-th row: the least distances, each beside the row that has it."""
    rows = np.arange(len(found.indices))[::stride]
    table = distances((x if queries is None else queries)[rows], x, metric).copy()
    if queries is None:
        table[np.arange(len(rows)), rows] = np.inf
    k = found.indices.shape[1]
    least, indices = np.sort(table, axis=1)[:, :k], np.asarray(found.indices)[rows]
    np.testing.assert_allclose(found.distances[rows], least, rtol=2e-5, atol=atol)
    np.testing.assert_allclose(np.take_along_axis(table, indices, 1), least, rtol=2e-5, atol=atol)
    assert (np.diff(np.sort(indices), axis=1) > 0).all()
    return table


@pytest.mark.parametrize("metric", METRICS)
def test_every_metric_finds_what_float64_finds(metric):
    x = rows_for(metric, 90)
    assert_true_neighbors(neighbors.search(x, 5, metric=metric), x, metric, atol=1e-6)
    queries = x[:7] * np.float32(0.99)
    found = neighbors.search(x, 5, queries=queries, metric=metric)
    assert_true_neighbors(found, x, metric, queries, atol=1e-6)


def awkward(kind, n, width):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, width)) * 0.6 ** np.arange(width)
    return np.float32(
        {
            "plain": x,
            "far from the origin": x + 1e4,
            "far clusters": x + 1e4 * rng.normal(size=(4, width))[np.arange(n) % 4],
            "outlier": np.r_[x[1:], np.full((1, width), 1e15)],
            "huge": x * 1e25,
            "tiny": x * 1e-25,
            "ties": np.round(4 * x),
            "duplicates": x[np.minimum(np.arange(n) % 3000, 2950)],
        }[kind]
    )


KINDS = (
    "plain",
    "far from the origin",
    "far clusters",
    "outlier",
    "huge",
    "tiny",
    "ties",
    "duplicates",
)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("n", "width"),
    [(200, 3), (4000, 2), (2500, 20), (11_700, 10)],
)
@pytest.mark.tuned
def test_every_kernel_is_right_on_awkward_rows(n, width):
    for kind in KINDS:
        x, stride = awkward(kind, n, width), max(n // 150, 1)
        found = neighbors.search(x, 5)
        table = assert_true_neighbors(found, x, stride=stride)
        if kind in ("ties", "duplicates"):
            lowest_first = np.argsort(table, axis=1, kind="stable")[:, :5]
            np.testing.assert_array_equal(found.indices[::stride], lowest_first)


def test_tiled_queries_do_not_depend_on_their_company():
    x, queries = awkward("ties", 4000, 2), awkward("ties", 2500, 2)[::-1] + 1
    together, alone = (neighbors.search(x, 5, queries=q) for q in (queries, queries[:9]))
    assert_true_neighbors(together, x, queries=queries, stride=20)
    np.testing.assert_array_equal(together.indices[:9], alone.indices)


@pytest.mark.tuned
@pytest.mark.exhaustive
def test_near_places_on_a_whole_globe_are_right_to_metres():
    rng = np.random.default_rng(0)
    towns = np.c_[rng.uniform(-80, 80, 200), rng.uniform(-179, 179, 200)]
    x = np.float32(towns.repeat(20, axis=0) + 0.003 * rng.normal(size=(4000, 2)))
    found = neighbors.search(x, 5, metric="earth_km")
    assert_true_neighbors(found, x, "earth_km", atol=1e-3, stride=20)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_tiled_kernels_keep_the_width_of_floats(float64, dtype):
    x = jax.ShapeDtypeStruct((20_000, 12), dtype)
    assert jax.eval_shape(lambda x: neighbors.search(x, 5), x).distances.dtype == dtype


def test_small_integers_do_not_wrap():
    found = neighbors.search(np.uint8([[0, 0], [16, 32], [200, 10]]), 2)
    np.testing.assert_allclose(found.distances[0] ** 2, [1280, 40100], rtol=1e-6)


def test_distances_have_derivatives(float64):
    x = np.random.default_rng(0).normal(size=(20, 3))
    assert_derivative(lambda x: neighbors.search(x, 3).distances.sum(), x)
    x[1] = x[0]
    assert np.isfinite(jax.grad(lambda x: neighbors.search(x, 3).distances.sum())(x)).all()


def test_a_partial_metric_is_traced():
    x, scales = rows_for("euclidean", 90), np.float32([[1, 1, 1], [5, 1, 0]])

    def search(scale):
        metric = jax.tree_util.Partial(lambda s, a, b: chebyshev(a * s, b * s), scale)
        return neighbors.search(x, 5, metric=metric)

    found = jax.tree.map(lambda leaf: leaf[1], jax.vmap(search)(scales))
    assert_true_neighbors(found, x * scales[1], chebyshev, atol=1e-5)


def test_traced_nan_spoils_the_result():
    x = awkward("plain", 4000, 2)
    x[5, 0] = np.nan
    found = jax.jit(lambda x: neighbors.search(x, 5))(x)
    assert found.status.non_finite and (found.indices == -1).all()
    assert np.isnan(found.distances).all()


@pytest.mark.parametrize(
    ("x", "k", "metric", "message"),
    [
        (np.eye(10), 10, "euclidean", "at most 9"),
        (np.eye(10), 0, "euclidean", "at least 1"),
        (np.eye(3), 1, "l7", "must be one of"),
        ([[0, 0], [1, 1]], 1, "cosine", "all zeros"),
        ([[50, 14], [48, 2]], 1, "haversine", "degrees"),
        ([[120, 14], [48, 2]], 1, "earth_km", "latitude exceeds 90"),
        (np.eye(3), 1, "earth_km", "two columns"),
        (np.ones((2, 3)), 1, "precomputed", "square"),
        (np.eye(3), 1, "precomputed", "similarities"),
        (np.eye(3) - 1, 1, "precomputed", "negative"),
        (np.eye(3), 1, lambda a, b: a - b, "one number"),
        (np.eye(3), 1, lambda a, b: (a @ b) / (a @ b), "returned NaN"),
    ],
)
def test_bad_input_names_its_cause(x, k, metric, message):
    with pytest.raises(ValueError, match=message):
        neighbors.search(x, k, metric=metric)

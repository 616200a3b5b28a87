"""The toolkit's sums over edges and over pairs, against dense float64 autodiff."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdr import SparseRows, neighbors, toolkit, tsne, umap
from tests.method import exhaustive
from tests.oracles import rows_for

X = rows_for("euclidean", 90)


def squares(y):
    return ((y[:, None] - y[None]) ** 2).sum(axis=2)


def assert_as_dense(ours, dense, y, value, tolerance):
    """The value, and the gradients in the map and in a number that the function closes over."""
    got = jax.jit(jax.value_and_grad(ours, (0, 1)))(np.float32(y), value)
    with jax.enable_x64():
        expected = jax.jit(jax.value_and_grad(dense, (0, 1)))(np.float64(y), value)
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True):
        assert np.linalg.norm(np.float64(a) - np.asarray(b)) <= tolerance * np.linalg.norm(b)


GRAPHS = {
    "graph": lambda: toolkit.Graph.from_neighbors(neighbors.search(X, 3)),
    "tsne": lambda: tsne.affinities(X, 5.0),
    "umap": lambda: umap.affinities(X),
}


@pytest.mark.parametrize("kind", ["tsne", *exhaustive("graph", "umap")])
def test_any_function_is_summed_over_the_edges_alone(kind):
    graph = GRAPHS[kind]()
    weights = graph.to_scipy().toarray()

    def f(rate, w, s):  # not finite at 0, and not 0 without weight
        return 1 + jnp.log(w) + w * (rate * s) ** 0.3

    def ours(y, rate):
        return jax.jit(lambda graph: toolkit.edge_sum(lambda w, s: f(rate, w, s), graph, y))(graph)

    def dense(y, rate):
        i, j = np.nonzero(weights)
        return f(rate, np.float64(weights[i, j]), squares(y)[i, j]).sum()

    assert_as_dense(ours, dense, X[:, :2], 0.7, 1e-4)


KERNELS = {
    "t": lambda rate, s: 1 / (1 + rate * s),
    "distance": lambda rate, s: jnp.sqrt(rate * s),
    "singular": lambda rate, s: -jnp.log(rate * s / (1 + rate * s)),
}


@pytest.mark.parametrize(
    ("kernel", "n", "d", "method", "tolerance"),
    [
        ("singular", 90, 2, "auto", 1e-4),
        *(
            pytest.param(*case, marks=pytest.mark.exhaustive)
            for case in [
                ("distance", 1100, 5, "exact", 1e-4),
                ("t", 3000, 1, "mesh", 0.02),
                ("t", 3000, 2, "auto", 0.02),
                ("distance", 3000, 2, "auto", 0.02),
                ("singular", 3000, 2, "auto", 1e-3),
                ("t", 3000, 3, "tree", 0.02),
            ]
        ),
    ],
)
def test_any_function_is_summed_over_all_pairs(kernel, n, d, method, tolerance):
    rng, f = np.random.default_rng(0), KERNELS[kernel]
    y = np.float32(10 * rng.normal(size=(7, d))[np.arange(n) % 7] + 2 * rng.normal(size=(n, d)))

    def ours(y, rate):
        return toolkit.pair_sum(lambda s: f(rate, s), y, method=method)

    def dense(y, rate):
        return jnp.where(np.eye(n, dtype=bool), 0, f(rate, squares(y) + np.eye(n))).sum()

    assert_as_dense(ours, dense, y, 0.7, tolerance)


@pytest.mark.exhaustive
def test_the_sums_batch_and_have_second_derivatives():
    graph, y = toolkit.Graph.from_scipy(1 - np.eye(6)), X[:6, :2]

    def ours(y):
        return toolkit.edge_sum(lambda w, s: w * s**2, graph, y) + toolkit.pair_sum(jnp.cos, y)

    def dense(y):
        return (squares(y) ** 2 + jnp.cos(squares(y))).sum() - 6

    for transform in (jax.vmap, lambda f: jax.vmap(jax.hessian(f))):
        got, expected = (jax.jit(transform(f))(np.stack([y, y / 2])) for f in (ours, dense))
        np.testing.assert_allclose(got, expected, atol=1e-4 * np.abs(expected).max())


def test_rows_in_one_place_exert_no_force_on_each_other():
    gradient = jax.jit(jax.grad(lambda y: toolkit.pair_sum(jnp.sqrt, y)))
    assert gradient(np.float32([[0], [0], [3]])).ravel().tolist() == pytest.approx([-2, -2, 4])


def test_what_cannot_be_summed_is_refused():
    graph = toolkit.Graph.from_scipy(1 - np.eye(3))
    with pytest.raises(TypeError, match=r"Graph\.from_scipy"):
        toolkit.edge_sum(jnp.multiply, SparseRows.from_scipy(graph.to_scipy()), X[:3])
    with pytest.raises(ValueError, match="y has 4 rows, but graph has 3"):
        toolkit.edge_sum(jnp.multiply, graph, X[:4])
    with pytest.raises(ValueError, match="one number"):
        toolkit.pair_sum(lambda s: jnp.stack([s, s]), X)
    with pytest.raises(ValueError, match="1 or 2"):
        toolkit.pair_sum(jnp.exp, X, method="mesh")

"""A researcher's own methods get the rules, and the pieces match their peers."""

import collections
import dataclasses
import inspect
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
import scipy.sparse
from scipy.optimize import minimize
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.neighbors import kneighbors_graph

import jaxdr
from jaxdr import neighbors, pca, toolkit
from jaxdr._core.checks import inputs
from jaxdr._core.values.records import SAVED
from jaxdr._core.values.tracing import is_concrete
from tests.oracles import METRICS, assert_derivative, compilations, distances, rows_for

X, KEY = rows_for("euclidean", 90), jax.random.key(0)


def prepare(x, n_components=2):
    return {"target": toolkit.pairwise(x), "start": pca.fit(x, n_components).embedding}


def misfit(problem, y):
    return jnp.mean((toolkit.pairwise(y) - problem["target"]) ** 2)


MDS = toolkit.gradient_method(prepare, lambda problem, key: problem["start"], misfit)


def reference_misfit(y):
    return 2 * ((pdist(np.float64(y).reshape(90, -1)) - pdist(X)) ** 2).sum() / 90**2


@pytest.mark.parametrize("optimizer", [None, optax.adam(0.05)], ids=["lbfgs", "adam"])
def test_a_loss_becomes_a_method_that_reaches_scipys_minimum(optimizer):
    model = MDS.fit(X, optimizer=optimizer, max_iter=3000)
    assert model.converged and model.status.ok and 0 < model.n_iter < 3000
    assert model.loss == pytest.approx(reference_misfit(model.params), rel=1e-4)
    peer = minimize(reference_misfit, np.float64(model.params).ravel(), method="L-BFGS-B")
    assert model.loss < 1.001 * peer.fun


def test_a_start_at_the_optimum_converges():
    assert MDS.fit(X * [1, 1, 0]).loss < 1e-10


def test_input_is_checked_once_and_other_rows_compile_nothing(monkeypatch):
    MDS.fit(X)
    looks, look = [], inputs._as_float
    monkeypatch.setattr(inputs, "_as_float", lambda *given: looks.append(given[0]) or look(*given))
    with compilations() as events:
        MDS.fit(pd.DataFrame(rows_for("euclidean", 90, seed=1)), max_iter=900, tol=1e-3)
    assert (sum(map(is_concrete, looks)), events) == (1, [])
    with pytest.raises(ValueError, match=r"NaN.*'b'"):
        MDS.fit(pd.DataFrame({"a": [1, 2, 3], "b": [1, None, 3]}))
    with pytest.raises(ValueError, match="tol must be at least 0"):
        MDS.fit(X, tol=-1)


def test_it_runs_under_jit_and_vmap_flags_nan_and_refuses_a_derivative():
    models = jax.jit(jax.vmap(MDS.fit))(np.stack([X, X * np.nan]))
    assert models.loss[0] == pytest.approx(MDS.fit(X).loss.item(), rel=1e-3)
    assert models.status.non_finite.tolist() == [False, True] and np.isnan(models.params[1]).all()
    with pytest.raises(TypeError, match="no derivative"):
        jax.eval_shape(jax.grad(lambda x: MDS.fit(x).loss), X)


def test_it_has_progress_a_callback_a_penalty_and_warnings(capsys):
    with pytest.warns(jaxdr.FitWarning, match="after 2 steps"):
        MDS.fit(X, progress=True, callback=lambda state: state.n_iter == 2)
    assert "2/1000" in capsys.readouterr().err
    model = MDS.fit(X, penalty=lambda y: ((y[0] - 9) ** 2).sum())
    np.testing.assert_allclose(model.params[0], 9, atol=0.01)
    with pytest.raises(ValueError, match="diverged"):
        MDS.fit(X, optimizer=optax.sgd(1e6))
    assert list(inspect.signature(MDS.fit).parameters)[:3] == ["x", "n_components", "optimizer"]


def test_a_saved_state_resumes_to_the_fit(tmp_path):
    problem = MDS.prepare(X)
    jaxdr.save(tmp_path / "state", MDS.step(problem, MDS.init(problem)))
    state = jaxdr.load(tmp_path / "state")
    while not state.converged:
        state = MDS.step(problem, state)
    jaxdr.save(tmp_path / "model", MDS.finish(problem, state))
    np.testing.assert_allclose(jaxdr.load(tmp_path / "model").params, MDS.fit(X).params, atol=1e-2)


def test_an_own_step_gets_static_sizes_and_a_fresh_key_each_time():
    def step(problem, state):
        return state.params + problem["scale"] * jax.random.normal(state.key, (problem["size"],))

    walk = toolkit.iterative_method(
        lambda x, *, size, scale=1.0, name="text": {"size": size, "scale": scale, "name": name},
        lambda problem, key: 0 * jax.random.normal(key, (problem["size"],)),
        step,
        lambda problem, params: params.var(),
        max_iter=100,
        tol=None,
    )
    model = walk.fit(X, size=2000, scale=2.0, key=KEY)
    assert model.converged and model.loss == pytest.approx(100 * 2**2, rel=0.1)
    with pytest.raises(ValueError, match="needs a key"):
        walk.fit(X, size=2000)


def test_an_own_step_stops_by_tol_or_by_its_own_word():
    def halving(step):
        return toolkit.iterative_method(
            lambda x: x[0], lambda a, _: 0 * a, step, lambda a, b: a @ b
        )

    model = halving(lambda goal, state: (state.params + goal) / 2).fit(X, tol=1e-3)
    assert model.n_iter in (10, 11)
    np.testing.assert_allclose(model.params, X[0], rtol=1e-3)
    own = halving(lambda _, state: dataclasses.replace(state, converged=state.n_iter == 4))
    assert own.fit(X).n_iter == 5


class Line(NamedTuple):
    center: jax.Array
    direction: jax.Array


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Boxed:
    line: Line
    name: str = dataclasses.field(metadata={"static": True})


def along(line, x):
    return (x - line.center) @ line.direction


def line_method(wrap=lambda line: line, **more):
    """The first principal axis, by descent on a fresh batch of rows at each step."""

    def loss(x, params):
        line = getattr(params, "line", params)
        return jnp.square(x - line.center - along(line, x)[:, None] * line.direction).mean()

    return toolkit.gradient_method(
        lambda x: x,
        lambda x, key: wrap(Line(x.mean(axis=0), jnp.ones(3) / 2)),
        loss,
        objective=lambda x, params, state: loss(jax.random.choice(state.key, x, (32,)), params),
        optimizer=optax.adam(optax.linear_schedule(0.03, 0, 500)),
        max_iter=500,
        tol=None,
        **more,
    )


LONG = pd.DataFrame(X * np.float32([4, 1, 1]), columns=["a", "b", "c"])


def test_a_sampled_loss_with_a_transform_saves_its_named_tuple(tmp_path):
    method = line_method(transform=lambda model, x: along(model.params, x))
    jaxdr.save(tmp_path / "model", method.fit(LONG, key=KEY))
    model = jaxdr.load(tmp_path / "model")
    assert type(model.params) is Line
    assert abs(model.params.direction @ np.linalg.eigh(LONG.cov())[1][:, -1]) > 0.99
    expected = along(model.params, LONG.to_numpy())
    np.testing.assert_allclose(method.transform(model, LONG.iloc[:, ::-1]), expected, atol=1e-4)
    traced = jax.jit(method.transform)(model, LONG.to_numpy())
    np.testing.assert_allclose(traced, expected, atol=1e-4)
    with pytest.raises(ValueError, match="1 columns, but 3"):
        method.transform(model, X[:, :1])
    with pytest.raises(TypeError, match="transform="):
        MDS.transform(model, X)


@toolkit.record
class Fitted:
    params: object
    status: jaxdr.Status = None
    columns: object = None


def test_parameters_of_any_pytree_class_load_into_an_example(tmp_path):
    method = line_method(
        lambda line: Boxed(line, "first"),
        finish=lambda x, state: Fitted(state.params),
        transform=lambda model, x: along(model.params.line, x),
    )
    jaxdr.save(path := tmp_path / "model", model := method.fit(LONG, key=KEY))
    loaded = jaxdr.load(path, params=Boxed(Line(0, 0), "first"))
    assert jax.tree.structure(loaded) == jax.tree.structure(model)
    expected = along(model.params.line, LONG.to_numpy())
    np.testing.assert_allclose(method.transform(loaded, LONG.iloc[:, ::-1]), expected, atol=1e-4)
    with pytest.raises(ValueError, match="any pytree of the same structure"):
        jaxdr.load(path)
    with pytest.raises(ValueError, match=r"does not fit.*\.line\.center"):
        jaxdr.load(path, params=Boxed(Line(None, 0), "first"))


def test_a_named_tuple_whose_class_is_not_defined_says_so(tmp_path):
    kind = collections.namedtuple("Segment", "center direction")
    jaxdr.save(tmp_path / "line", kind(1, 2))
    kind.__name__ = "Other"
    with pytest.raises(ValueError, match=r"named tuple Segment\(center, direction\).*its class"):
        jaxdr.load(tmp_path / "line")


def test_the_samplers_estimates_have_the_exact_sums_as_their_means():
    graph = toolkit.Graph.from_neighbors(neighbors.search(X, 3))
    w, s = graph.to_scipy().toarray(), cdist(X, X, "sqeuclidean")
    sampler, d = toolkit.EdgeSampler.from_graph(graph), w.sum(axis=1)
    heads, tails, weights = map(np.asarray, sampler.edges(KEY, 20_000))
    assert w[heads, tails].all()
    assert weights @ s[heads, tails] == pytest.approx((w * s).sum(), rel=0.05)

    def estimate(key):
        return sampler.estimate(lambda s: s, lambda s: s / 50, X, key)

    expected = (w * s + (d + d[:, None]) / 180 * s / 50).sum()
    values = jax.jit(lambda keys: jax.lax.map(estimate, keys))(jax.random.split(KEY, 200))
    assert values.mean() == pytest.approx(expected, rel=0.02)
    with pytest.raises(ValueError, match="negative weights"):
        toolkit.EdgeSampler.from_graph(toolkit.Graph.from_scipy([[0, -1], [-1, 0]]))


@toolkit.record
class Ratios:
    values: jax.Array
    status: jaxdr.Status = None


@toolkit.direct_method
def ratios(x, divisor=1.0):
    return Ratios(x / divisor)


def test_a_direct_method_checks_its_input_and_its_result(tmp_path):
    with pytest.raises(TypeError, match="text"):
        ratios([["a"]])
    with pytest.raises(ValueError, match="result holds NaN"):
        ratios(X, 0.0)
    models = jax.vmap(ratios, (None, 0))(X, np.float32([2, 0]))
    assert models.status.ok.tolist() == [True, False] and np.isnan(models.values[1]).all()
    jaxdr.save(tmp_path / "model", models)
    np.testing.assert_array_equal(jaxdr.load(tmp_path / "model").values[0], X / 2)


def test_a_record_whose_class_is_not_defined_says_so(tmp_path, monkeypatch):
    jaxdr.save(tmp_path / "model", ratios(X))
    monkeypatch.delitem(SAVED, "user.Ratios")
    with pytest.raises(ValueError, match=r"record Ratios.*import its class"):
        jaxdr.load(tmp_path / "model")


def test_mistakes_in_a_method_name_their_remedy():
    with pytest.raises(TypeError, match="field `status`"):
        toolkit.direct_method(lambda x: x)(X)
    with pytest.raises(TypeError, match="adds the argument tol"):
        toolkit.gradient_method(lambda x, tol: x, None, None)
    with pytest.raises(TypeError, match="DataFrame cannot be compiled"):
        toolkit.gradient_method(lambda x: pd.DataFrame(x), None, None).fit(X)


@pytest.mark.parametrize("metric", METRICS)
def test_pairwise_matches_float64(metric):
    x = rows_for(metric, 90)
    expected = distances(x[:7], x, metric)
    got = (
        toolkit.pairwise(x[:7], x, metric=metric)
        if metric != "precomputed"
        else toolkit.pairwise(x, metric=metric)[:7]
    )
    np.testing.assert_allclose(got, expected, atol=1e-5 * expected.max())


@pytest.mark.parametrize(("scale", "offset"), [(1, 1e4), (1e25, 0), (1e-25, 0)])
def test_pairwise_is_right_at_any_place_and_scale_with_a_finite_gradient(scale, offset):
    x = np.float32(np.random.default_rng(0).normal(size=(20, 12)) * scale + offset)
    np.testing.assert_allclose(toolkit.pairwise(x), cdist(x, x), rtol=1e-5)
    gaps = np.float64(x)[:, None] - x
    expected = 2 * (gaps / (cdist(x, x) + np.eye(20))[..., None]).sum(axis=1)
    np.testing.assert_allclose(
        jax.grad(lambda x: toolkit.pairwise(x).sum())(x), expected, atol=1e-4
    )


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"sigma": 2.0}, {"metric": "rbf", "gamma": 1 / 8}),
        ({"kernel": "polynomial", "degree": 2}, {"metric": "poly", "degree": 2, "gamma": 1}),
        ({"kernel": "linear"}, {"metric": "linear"}),
        ({"kernel": "cosine"}, {"metric": "cosine"}),
    ],
)
def test_kernel_matrix_matches_scikit_learn(ours, theirs):
    expected = pairwise_kernels(np.float64(X[:7]), X, **theirs)
    np.testing.assert_allclose(toolkit.kernel_matrix(X[:7], X, **ours), expected, 1e-4, 1e-5)


def test_rows_are_mapped_and_summed_in_blocks():
    x = np.float32(np.random.default_rng(0).random(3001))

    def gaps(row, weight):
        return {"sum": weight * jnp.abs(row - x).sum(), "pair": jnp.stack([row, weight])}

    table = np.abs(np.float64(x)[:, None] - x).sum(axis=1)
    np.testing.assert_allclose(toolkit.map_rows(gaps, x, 2 * x)["sum"], 2 * x * table, rtol=1e-5)
    program = jax.jit(lambda x: toolkit.sum_rows(gaps, x, 2 * x)).lower(x).compile()
    np.testing.assert_allclose(program(x)["sum"], 2 * x @ table, rtol=1e-5)
    np.testing.assert_allclose(program(x)["pair"], [x.sum(), 2 * x.sum()], rtol=1e-5)
    assert "3001,3001" not in program.as_text()
    with pytest.raises(ValueError, match="same number of rows"):
        toolkit.map_rows(gaps, x, x[1:])


def test_eigenpairs_unpack_to_nan_unless_they_have_converged():
    pairs = toolkit.top_eigenpairs(np.cov(X.T), 2)
    values, _ = pairs
    np.testing.assert_allclose(values, np.linalg.eigvalsh(np.cov(X.T))[:0:-1], rtol=1e-5)
    assert all(np.isnan(part).all() for part in dataclasses.replace(pairs, converged=np.False_))
    with pytest.raises(ValueError, match="not symmetric"):
        toolkit.top_eigenpairs(X[:3], 2)


@pytest.mark.parametrize("seed", range(4))
def test_a_graph_matches_scipy(seed):
    x = rows_for("euclidean", 90, seed) * np.float32([1, 1, seed])
    listed = kneighbors_graph(np.float64(x), 3, mode="distance")
    expected = listed.maximum(listed.T)
    found = neighbors.search(x, 3)
    for graph in toolkit.Graph.from_neighbors(found), toolkit.Graph.from_scipy(expected):
        np.testing.assert_allclose(graph.to_scipy().toarray(), expected.toarray(), rtol=1e-5)
        n_parts, labels = csgraph.connected_components(expected)
        np.testing.assert_array_equal(graph.parts()[0], labels)
        assert graph.parts()[1] == n_parts > 1
    sums = toolkit.Graph.from_neighbors(found, 2 * found.distances, combine=jnp.add).to_scipy()
    np.testing.assert_allclose(sums.toarray(), 2 * (listed + listed.T).toarray(), rtol=1e-5)


def test_sums_over_edges_leave_out_the_padding(float64):
    graph = toolkit.Graph.from_neighbors(neighbors.search(np.float64(X), 3))
    weights = graph.to_scipy().toarray()

    @jax.jit
    def sums(y):
        return graph.sum_edges(lambda w, a, b: 1 + w * jnp.linalg.norm(a - b), y)

    expected = ((weights > 0) + weights * cdist(X[:, :2], X[:, :2])).sum(axis=1)
    np.testing.assert_allclose(sums(np.float64(X[:, :2])), expected, rtol=1e-9)
    assert_derivative(lambda y: sums(y).sum(), X[:, :2])


def test_the_laplacian_matches_scipy_with_parts_and_a_lone_row():
    listed = kneighbors_graph(X, 12)
    weights = scipy.sparse.block_diag([listed + listed.T, [[0]]]).tocsr()
    laplacian = csgraph.laplacian(weights, normed=True).toarray()
    values, vectors = toolkit.laplacian_eigenpairs(toolkit.Graph.from_scipy(weights), 5)
    np.testing.assert_allclose(values, np.linalg.eigvalsh(laplacian)[1:6], atol=1e-5)
    np.testing.assert_allclose(laplacian @ vectors, vectors * values[None], atol=1e-3)


def test_what_is_no_graph_is_refused():
    with pytest.raises(ValueError, match="not symmetric"):
        toolkit.Graph.from_scipy(kneighbors_graph(X, 3))
    with pytest.raises(ValueError, match="own neighbour"):
        toolkit.Graph.from_neighbors(neighbors.search(X, 3, queries=X))
    with pytest.raises(ValueError, match="negative"):
        toolkit.laplacian_eigenpairs(toolkit.Graph.from_scipy(-np.ones((3, 3))), 1)

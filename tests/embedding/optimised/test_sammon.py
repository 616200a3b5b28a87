import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.tree_util import Partial
from scipy.optimize import minimize
from scipy.spatial.distance import cdist, pdist, squareform

import jaxdr
from jaxdr import sammon
from jaxdr._core import ops
from jaxdr._core.runtime import platforms
from jaxdr._core.runtime.programs import compiled
from jaxdr.embedding.sammon import _fit, _initialization, _optimum
from tests.method import exhaustive, table
from tests.oracles import assert_derivative, chebyshev, distances, rows_for, slope

X = table(0)[0]
D = pdist(np.float64(X))


def stress(y, d=D):
    r = pdist(np.float64(y))
    return ((d - r)[d > 0] ** 2 / d[d > 0]).sum() / d.sum()


def test_the_loss_is_the_stress_and_no_higher_than_scipys():
    model, start = sammon.fit(X), np.float64(sammon.init(sammon.prepare(X)).params)
    assert model.loss == pytest.approx(stress(model.embedding), rel=1e-5)
    peer = minimize(lambda y: 1e4 * stress(y.reshape(-1, 2)), start.ravel(), method="L-BFGS-B")
    assert model.loss <= peer.fun / 1e4 * (1 + 1e-5)


def test_distances_of_zero_leave_the_stress_and_its_gradient_right():
    few, twins = (np.float32(np.random.default_rng(0).normal(size=(n, 3))) for n in (6, 20))
    twins[1] = twins[0]

    @jax.jit
    def at_two_columns(x):
        return jax.value_and_grad(sammon.loss, 1)(sammon.prepare(x, init=x[:, :2]), x[:, :2])

    value, gradient = at_two_columns(few)
    np.testing.assert_allclose((value, gradient[0, 0]), (0.0269932, -0.0252461), rtol=1e-4)
    value, gradient = at_two_columns(twins)
    assert value == pytest.approx(0.0448671, rel=1e-4) and np.isfinite(gradient).all()


@pytest.fixture
def small_tiles():
    with platforms.tuned_as(platforms.tuning()._replace(tile_elements=200)):
        yield


@compiled
def curvature(y, pairs):
    return (
        ops.table_curvature(functools.partial(_fit.pair_cost, pairs), pairs.tiles, y) / pairs.total
    )


@pytest.mark.tuned
def test_tiles_give_the_stress_and_its_derivatives(small_tiles):
    x = np.float32(np.random.default_rng(0).normal(size=(23, 12)) + 100)
    x[20] = x[3]
    y, d = np.float64(x[:, :2]) - 100, pdist(np.float64(x))
    problem, nudge = sammon.prepare(x, init=y), np.outer(np.arange(23) == 11, [0, 1])
    assert problem.pairs.tiles.shape == (6, 8, 8) and problem.pairs.duplicates[20] == 3
    value, gradient = compiled(jax.value_and_grad(sammon.loss, 1))(problem, np.float32(y))
    expected = stress(y, d), slope(lambda y: stress(y, d), y, nudge)
    np.testing.assert_allclose((value, gradient[11, 1]), expected, rtol=1e-4)
    unit = problem.pairs.unit
    second = curvature(np.float32(y) / unit, problem.pairs)[11, 1] / unit**2
    bend = stress(y + 1e-4 * nudge, d) - 2 * stress(y, d) + stress(y - 1e-4 * nudge, d)
    assert second == pytest.approx(bend / 1e-8, rel=1e-3)


@pytest.mark.parametrize("metric", ["cosine", "earth_km", "precomputed", chebyshev])
def test_any_metric_gives_its_own_stress(metric):
    x, y = rows_for(metric, 60), X[:, :2] / 50
    d = squareform(distances(x, x, metric), checks=False)
    assert sammon.loss(sammon.prepare(x, metric=metric, init=y), y) == pytest.approx(
        stress(y, d), rel=1e-4
    )


def test_many_precomputed_rows_start_from_a_sample(monkeypatch):
    monkeypatch.setattr(_initialization, "_MOST_SCALED_ROWS", 20)
    plane = X[:41, :2]
    start = sammon.prepare(cdist(plane, plane), metric="precomputed").start
    np.testing.assert_allclose(pdist(start), pdist(plane), atol=0.02)


def test_the_pseudo_newton_step_never_raises_the_stress():
    losses = []
    model = sammon.fit(
        X, optimizer="pseudo_newton", callback=lambda s: losses.append(stress(s.params))
    )
    assert np.diff(losses).max() < 1e-8
    assert model.loss == pytest.approx(sammon.fit(X).loss.item(), rel=0.02)


def test_an_own_scan_with_adam_works_and_has_a_gradient():
    problem = sammon.prepare(X, optimizer=optax.adam(0.01))

    def final_loss(start):
        state = dataclasses.replace(sammon.init(problem), params=start)
        state = jax.lax.scan(lambda s, _: (sammon.step(problem, s), None), state, length=100)[0]
        return sammon.loss(problem, state.params)

    value, gradient = jax.jit(jax.value_and_grad(final_loss))(sammon.init(problem).params)
    assert (
        value == pytest.approx(sammon.fit(X).loss.item(), rel=0.05) and np.isfinite(gradient).all()
    )


def test_a_run_that_diverges_says_so():
    with pytest.raises(ValueError, match="diverged"):
        sammon.fit(X, optimizer=optax.sgd(10.0), max_iter=5)


def test_twins_land_together_from_any_start():
    x = X.copy()
    x[[7, 30]] = x[0]
    model = sammon.fit(x, init=np.random.default_rng(0).normal(size=(60, 2)))
    assert (np.asarray(model.embedding)[[7, 30]] == model.embedding[:1]).all()
    assert model.loss == pytest.approx(stress(model.embedding, pdist(x)), rel=1e-5)
    same = sammon.fit(np.ones_like(X))
    assert same.loss == 0 and not same.embedding.any()


def test_near_twins_and_flat_rows_converge():
    x = X / 100
    x[1] = x[0] + 1e-6
    twinned = sammon.fit(x[[0, 0, *range(2, 60)]])
    np.testing.assert_allclose(sammon.fit(x).loss, twinned.loss, rtol=0.01)
    assert sammon.fit(X[:, :1] * np.arange(5)).loss < 1e-9


@pytest.mark.parametrize(("factor", "offset"), [(1, 1e4), (2.0**80, 0), (2.0**-80, 0), (3, 0)])
def test_shifting_and_scaling_leave_the_stress_alone(factor, offset):
    model = sammon.fit(X * np.float32(factor) + offset)
    assert stress(model.embedding / factor) == pytest.approx(sammon.fit(X).loss.item(), rel=1e-3)


def test_a_new_row_minimises_its_own_stress():
    model, rows = sammon.fit(X), np.r_[X[:1], X[1:8] + 3]
    places = np.float64(sammon.transform(model, rows))
    np.testing.assert_allclose(places[0], model.embedding[0], atol=1e-4)
    for place, d in zip(places[1:], cdist(rows[1:], X), strict=True):
        best = minimize(lambda y, d=d: ((cdist([y], model.embedding) - d) ** 2 / d).sum(), place)
        np.testing.assert_allclose(place, best.x, atol=0.02)


def test_a_metric_with_negative_values_is_refused():
    with pytest.raises(ValueError, match="negative"):
        sammon.prepare(X, metric=lambda a, b: a[0] - b[0], init="random")


def test_a_fit_past_max_bytes_is_refused():
    with pytest.raises(ValueError, match=r"max_bytes.*sample"):
        sammon.fit(np.zeros((60_000, 1)))


def pull_to_a_line(weight, y):
    """It resists turns, and one of the two shifts."""
    return weight * jnp.mean(y[:, 1] ** 2)


@pytest.mark.parametrize("penalised", [False, *exhaustive(True)])
@pytest.mark.exhaustive
def test_the_fits_derivative_is_that_of_the_optimum(float64, penalised):
    x = np.float64(X[:8, :3]) / 50
    weights = np.random.default_rng(0).normal(size=(8, 8))

    def summary(x):
        penalty = Partial(pull_to_a_line, x[0, 0] / 100) if penalised else None
        model = sammon.fit(x, init=X[:8, :2] / 50, penalty=penalty)
        y = model.embedding
        pinned = y[0, 1] if penalised else 0
        return (weights * ((y[:, None] - y[None]) ** 2).sum(axis=2)).sum() + model.loss + pinned

    # Each mode compiles a whole fit, so they share one program.
    direction = np.random.default_rng(1).normal(size=x.shape)

    @jax.jit
    def modes(x):
        value, forward = jax.linearize(summary, x)
        return (
            value,
            forward(direction),
            (jax.linear_transpose(forward, x)(1.0)[0] * direction).sum(),
        )

    expected = slope(lambda x: modes(x)[0], x, direction, step=1e-4)
    np.testing.assert_allclose(modes(x)[1:], expected, rtol=1e-4)


@pytest.mark.exhaustive
def test_the_gradient_is_finite_on_awkward_rows_and_nan_before_convergence():
    def spread(x, state):
        problem = sammon.prepare(x, init=state.params)
        return (
            _optimum.at_optimum(_fit.objective, problem, state.params, state.converged)
            .var(axis=0)
            .sum()
        )

    def gradient_at(x, **settings):
        model = sammon.fit(x, **settings)
        state = dataclasses.replace(
            sammon.init(sammon.prepare(x)), params=model.embedding, converged=model.converged
        )
        return gradient(x, state)

    gradient = jax.jit(jax.grad(spread))
    for x in X[np.arange(60) % 50], X[:, :1] * np.float32(np.arange(5)):
        assert 0 < np.abs(gradient_at(x)).max() < 100
    with pytest.warns(jaxdr.FitWarning, match="before it converged"):
        assert np.isnan(gradient_at(X, max_iter=2)).all()


@pytest.mark.exhaustive
def test_transform_has_the_derivative_of_its_steps(float64):
    model = sammon.fit(X)
    model = jax.tree.map(lambda a: np.float64(a) if a.dtype == np.float32 else a, model)
    assert_derivative(lambda rows: sammon.transform(model, rows).sum(), X[:2] + 3)


def power(exponent, d):
    return d**-exponent


def weighted_stress(y, w):
    return (w * (D - pdist(np.float64(y))) ** 2).sum() / (w * D**2).sum()


def test_the_defaults_shortcut_equals_autodiff_of_the_same_weight():
    y, both = X[:, :2], jax.jit(jax.value_and_grad(sammon.loss, 1))
    quick, plain = (both(sammon.prepare(X, weight=w), y) for w in (None, Partial(power, 1.0)))
    np.testing.assert_allclose(quick[0], plain[0], rtol=1e-5)
    np.testing.assert_allclose(quick[1], plain[1], atol=1e-4 * np.abs(plain[1]).max())


@pytest.mark.exhaustive
@pytest.mark.parametrize("exponent", [0.0, 2.0])
def test_another_weight_gives_the_minimum_of_its_own_stress(exponent, tmp_path):
    model, w = sammon.fit(X, weight=Partial(power, exponent)), D**-exponent
    assert model.loss == pytest.approx(weighted_stress(model.embedding, w), rel=1e-5)
    start = np.float64(model.embedding).ravel()
    peer = minimize(lambda y: 1e4 * weighted_stress(y.reshape(-1, 2), w), start, method="L-BFGS-B")
    assert model.loss <= peer.fun / 1e4 * (1 + 1e-4)
    assert model.loss < 0.98 * weighted_stress(sammon.fit(X).embedding, w)

    jaxdr.save(tmp_path / "map", model)
    rows = X[:8] + 3
    places = np.float64(sammon.transform(jaxdr.load(tmp_path / "map", weight=power), rows))
    for place, d in zip(places, cdist(rows, X), strict=True):
        cost = lambda y, d=d: ((cdist([y], model.embedding) - d) ** 2 * d**-exponent).sum()  # noqa: E731
        np.testing.assert_allclose(place, minimize(cost, place, tol=1e-9).x, atol=0.1)


def test_the_curvature_follows_the_weight():
    pairs = sammon.prepare(X, weight=Partial(power, 2.0)).pairs
    y, nudge = np.float64(X[:, :2]), 1e-2 * np.outer(np.arange(60) == 11, [0, 1])
    second = curvature(X[:, :2] / pairs.unit, pairs)[11, 1] / pairs.unit**2
    bend = np.dot([1, -2, 1], [weighted_stress(y + side * nudge, D**-2.0) for side in (1, 0, -1)])
    assert second == pytest.approx(bend / 1e-4, rel=1e-3)


@pytest.mark.parametrize("weight", [jnp.negative, jnp.zeros_like, lambda d: jnp.log(d - 50)])
def test_what_is_no_weight_is_refused(weight):
    with pytest.raises(ValueError, match="weight returned"):
        sammon.prepare(X, weight=weight)


@pytest.mark.exhaustive
def test_the_fit_has_a_derivative_in_the_weights_argument(float64):
    def spread(exponent):
        x = np.float64(X[:8, :3]) / 50
        return sammon.fit(x, weight=Partial(power, exponent)).embedding.var(axis=0).sum()

    both = jax.jit(jax.value_and_grad(spread))
    np.testing.assert_allclose(both(1.5)[1], slope(lambda at: both(at)[0], 1.5, 1, 1e-4), 1e-4)

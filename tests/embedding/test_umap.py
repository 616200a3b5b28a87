from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.sparse
from scipy.optimize import brentq, curve_fit
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from sklearn.datasets import load_digits, make_swiss_roll
from sklearn.manifold import trustworthiness

from jaxdr import neighbors, umap
from jaxdr._core.runtime.contexts import at_full_precision
from jaxdr.embedding._curve import curve_for
from jaxdr.embedding.umap._fit import sampled_loss
from tests.method import exhaustive
from tests.oracles import assert_derivative, distances, rows_for

KEY = jax.random.key(0)
X, CLASSES = rows_for("euclidean", 90), np.arange(90) % 3


def reference_weights(x, k, metric="euclidean"):
    table = distances(x, x, metric) + np.diag([np.inf] * len(x))
    w = np.zeros_like(table)
    for row, lengths in enumerate(table):
        near = np.argsort(lengths, kind="stable")[:k]
        excess = np.maximum(lengths[near] - lengths[near][lengths[near] > 0].min(), 0)
        rate = brentq(lambda r, e=excess: np.exp(-r * e).sum() - np.log2(k + 1), 0, 1e9)
        w[row, near] = np.exp(-rate * excess)
    return w + w.T - w * w.T


def reference_curve(min_dist):
    gaps = np.linspace(0, 3, 300)[1:]
    wanted = np.where(gaps < min_dist, 1, np.exp(min_dist - gaps))
    return curve_fit(lambda gap, a, b: 1 / (1 + a * gap ** (2 * b)), gaps, wanted)[0]


def error_of(y, classes):
    return np.mean(
        classes[(distances(y, y) + np.diag([np.inf] * len(y))).argmin(axis=1)] != classes
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_weights_are_those_of_float64_at_any_scale(seed):
    x = rows_for("euclidean", 90, seed)
    x[1], x[2] = x[0], 1e3
    got = umap.affinities(x * np.float32(1e-20) ** (seed - 1)).todense()
    np.testing.assert_allclose(got, reference_weights(x, 15), atol=2e-3)


def test_a_and_b_are_scipys_fit():
    np.testing.assert_allclose(reference_curve(0.1), [1.577, 0.895], atol=1e-3)
    for min_dist in (0, 0.1, 0.5, 1):
        curve = curve_for(np.float32(min_dist), 2)
        np.testing.assert_allclose([np.exp(curve.log_a), curve.b], reference_curve(min_dist), 1e-3)


def test_the_loss_is_its_formula_and_epochs_follow_its_gradient():
    problem, y = umap.prepare(X), np.float32(np.random.default_rng(0).normal(size=(90, 2)) * 3)
    w, (a, b) = reference_weights(X, 15), reference_curve(0.1)
    q, degrees = 1 / (1 + a * (distances(y, y) ** 2 + 1e-3) ** b), w.sum(axis=1)
    pushes = 5 * (degrees[:, None] + degrees) / 180 * (1 - np.eye(90))
    expected = -(w * np.log(q)).sum() - (pushes * np.log(1 - q)).sum()
    value, gradient = jax.value_and_grad(umap.loss, 1)(problem, y)
    np.testing.assert_allclose(value, expected, rtol=1e-3)

    def estimate(epoch):
        return jax.grad(at_full_precision(sampled_loss), 1)(
            problem, y, epoch, jax.random.key(epoch)
        )

    mean = jax.jit(lambda: jax.lax.map(estimate, jnp.arange(16_000)).mean(axis=0))()
    assert np.linalg.norm(mean - gradient) < 0.05 * np.linalg.norm(gradient)


@pytest.mark.tuned("for its size")
def test_digits_stay_together_and_new_ones_land_among_their_class():
    x, digits = load_digits(return_X_y=True)
    model = umap.fit(x[::2], key=KEY)
    assert trustworthiness(x[::2], model.embedding, n_neighbors=12) > 0.975
    assert error_of(model.embedding, digits[::2]) < 0.04
    nearest = distances(umap.transform(model, x[1::2]), model.embedding).argmin(axis=1)
    assert np.mean(digits[::2][nearest] == digits[1::2]) > 0.95
    np.testing.assert_array_equal(umap.transform(model, x[::2]), model.embedding)


@pytest.mark.exhaustive
def test_more_copies_than_neighbours_land_together_and_parts_stay_apart():
    x = np.float32(X + 100 * np.eye(3)[CLASSES])
    x[:60:3] = x[0]
    y = np.asarray(umap.fit(x, key=KEY).embedding)
    assert np.ptp(y[:60:3], axis=0).max() == 0 and error_of(y, CLASSES) == 0
    assert np.median(pdist(y[1::3])) > 0.3


@pytest.mark.exhaustive
def test_labels_part_what_the_rows_do_not_and_may_be_missing():
    halves = np.arange(90) % 2
    assert error_of(umap.fit(X, key=KEY).embedding, halves) > 0.2
    assert error_of(umap.fit(X, key=KEY, labels=halves).embedding, halves) < 0.05
    some = np.where(np.arange(90) < 20, -1, halves)
    named = [None if each < 0 else "ab"[each] for each in some]
    w = reference_weights(X, 15)
    w *= np.where(
        (some < 0) | (some < 0)[:, None], np.exp(-1), np.where(some == some[:, None], 1, np.exp(-5))
    )
    w /= w.max(axis=1, keepdims=True)
    for labels in (some, named, np.where(some < 0, np.nan, some)):
        np.testing.assert_allclose(
            umap.affinities(X, labels=labels).todense(), w + w.T - w * w.T, atol=3e-3
        )
    with pytest.raises(ValueError, match="fractions"):
        umap.fit(X, key=KEY, labels=X[:, 0])


@pytest.mark.exhaustive
def test_a_sweep_of_min_dist_is_one_call():
    maps = jax.vmap(lambda each: umap.fit(X, key=KEY, min_dist=each).embedding)(
        jnp.array([0.0, 0.8])
    )
    tight, loose = (np.median(np.sort(distances(y, y))[:, 1]) for y in maps)
    assert loose > 2 * tight


@pytest.mark.exhaustive
def test_the_digits_part_on_a_line():
    x, digits = load_digits(return_X_y=True)
    assert error_of(umap.fit(x, 1, key=KEY).embedding, digits) < 0.04  # umap-learn's is 0.024


@pytest.mark.exhaustive
@pytest.mark.parametrize("d", [1, 3, 12])
def test_any_number_of_dimensions(d):
    y = umap.fit(X[:45], d, key=KEY).embedding
    assert y.shape == (45, d) and error_of(y, CLASSES[:45]) < 0.1


GIVEN = {
    "a narrow graph": lambda: {"x": None, "graph": neighbors.search(X, 10)},
    "affinities": lambda: {"x": None, "affinities": umap.affinities(X).to_scipy()},
    "sparse rows": lambda: {"x": scipy.sparse.csr_array(np.pad(X, ((0, 0), (0, 300))))},
    "a metric": lambda: {"x": X, "metric": lambda a, b: jnp.abs(a - b).max()},
    "distances": lambda: {"x": distances(X, X), "metric": "precomputed"},
    "a random start": lambda: {"x": X, "init": "random"},
    "an optimizer": lambda: {"x": X, "optimizer": optax.rmsprop(0.05)},
    "a line search": lambda: {"x": X, "optimizer": optax.lbfgs(), "max_iter": 50},
}


@pytest.mark.parametrize("name", exhaustive(*GIVEN))
def test_every_way_in_gives_a_good_map(name):
    assert error_of(umap.fit(**GIVEN[name](), key=KEY).embedding, CLASSES) < 0.03


@pytest.mark.exhaustive
def test_a_penalty_holds_a_row_in_place():
    model = umap.fit(X, key=KEY, penalty=lambda y: 100 * jnp.square(y[0] - 5).sum())
    np.testing.assert_allclose(model.embedding[0], 5, atol=0.2)


@pytest.mark.exhaustive
def test_the_start_unrolls_a_sheet():
    x, position = make_swiss_roll(1500, random_state=0)
    start = umap.init(umap.prepare(x), key=KEY).params
    assert abs(spearmanr(start[:, 0], position)[0]) > 0.95


@pytest.mark.exhaustive
def test_the_weights_and_a_step_have_derivatives(float64):
    x = np.float64(X[:30])
    assert_derivative(
        lambda x: jnp.sin(umap.affinities(x, 6).todense() * jnp.arange(30.0)[None]).sum(), x, 1
    )
    problem = umap.prepare(x, n_neighbors=6, optimizer=optax.sgd(0.1))
    state = umap.init(problem, key=KEY)
    assert_derivative(
        lambda y: jnp.sin(umap.step(problem, replace(state, params=y)).params).sum(), x[:, :2]
    )

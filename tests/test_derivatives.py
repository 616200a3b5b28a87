"""Every derivative that the manual promises is right to second order, in both modes."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial

from jaxdr import (
    classical_scaling,
    diffusion_map,
    gaussian_mixture,
    isomap,
    kernel_pca,
    kmeans,
    lasso,
    lle,
    neighbors,
    pca,
    sammon,
    spectral_embedding,
    standardize,
    toolkit,
    tsne,
    umap,
)
from tests.method import for_methods
from tests.test_rules import in_float64

pytestmark = [
    pytest.mark.usefixtures("float64"),
    pytest.mark.filterwarnings("ignore:.*before it converged:jaxdr.FitWarning"),
]

KEY, RNG = jax.random.key(0), np.random.default_rng(0)
X = RNG.normal(size=(30, 3)) * [3, 2, 1] + 2 * (np.arange(30) % 2)[:, None]
MOVE, SHARES, Y = RNG.normal(size=X.shape), RNG.random(30), X @ [1, 0, -1] + RNG.normal(size=30)
WIDE = RNG.normal(size=(2, 12, 200)) * 0.9 ** np.arange(200)


def rows(t):
    return X + t * MOVE


def weights(t):
    return 1 + SHARES + t * MOVE[:, 0]


def gaps(model):
    """Rigid motions leave these alone."""
    return jnp.square(model.embedding[:6] - model.embedding[6:12]).sum(axis=1)


def stream(x):
    return pca.finish_stream(pca.update(pca.init_stream(x[:12], 2), x[12:]))


def affinities(t):
    found = neighbors.search(X, 8)
    return toolkit.Graph.from_neighbors(
        found, 1 + jnp.asarray(SHARES)[found.indices] + t * MOVE[:, :1]
    )


def mixture(x=X, **settings):
    settings = {"init": X[:2], "tol": 0.0, "max_iter": 5000} | settings
    return gaussian_mixture.fit(x, 2, **settings).means


def stress(x=X, **settings):
    return gaps(sammon.fit(x[:12], 2, tol=1e-12, max_iter=3000, **settings))


def regression(x=X, y=Y, alpha=0.2, **settings):
    return lasso.fit(x, y, alpha, tol=1e-14, **settings).coef


def few_steps(module, x=X, **settings):
    problem = module.prepare(x, n_neighbors=12, init=X[:, :2] / 10, **settings)
    state = module.init(problem, key=KEY)
    return jax.lax.scan(lambda s, _: (module.step(problem, s), None), state, length=2)[0].params


ENTRIES = {
    "standardize": lambda t: standardize.fit(rows(t)).data,
    "standardize robust": lambda t: standardize.fit(rows(t), robust=True).data,
    "pca": lambda t: pca.fit(rows(t), 2, whiten=True).embedding,
    "pca of repeated discarded axes": lambda t: (
        pca.fit(jnp.pad(rows(t), ((0, 0), (0, 3))), 2).embedding
    ),
    "pca of a faint axis": lambda t: (
        pca.fit(rows(t) * np.array([[1e7, 1, 0.5]]), 2, whiten=True).embedding
    ),
    "pca stream": lambda t: stream(rows(t)).components,
    "pca wide": lambda t: pca.fit(WIDE[0] + t * WIDE[1], 2).embedding,
    "classical_scaling": lambda t: classical_scaling.fit(rows(t), metric="cosine").embedding,
    "isomap": lambda t: isomap.fit(rows(t / 20), n_neighbors=6).embedding,
    "isomap landmarks": lambda t: isomap.fit(rows(t), n_neighbors=6, n_landmarks=12).embedding,
    "kernel_pca": lambda t: kernel_pca.fit(rows(t)).embedding,
    "kernel_pca landmarks": lambda t: kernel_pca.fit(rows(t), n_landmarks=12).embedding,
    "kernel_pca sigma": lambda t: kernel_pca.fit(X, sigma=3 + t).embedding,
    "kernel_pca coef0": lambda t: kernel_pca.fit(X, kernel="polynomial", coef0=9 + t).embedding,
    "diffusion_map": lambda t: diffusion_map.fit(rows(t), sigma=3 + t, alpha=0.5 + t).embedding,
    "diffusion_map graph": lambda t: (
        diffusion_map.fit(rows(t), sigma=3 + t, alpha=0.5 + t, n_neighbors=8).embedding
    ),
    "spectral_embedding": lambda t: spectral_embedding.fit(rows(t), n_neighbors=8).embedding,
    "spectral_embedding affinities": lambda t: (
        spectral_embedding.fit(None, affinities=affinities(t)).embedding
    ),
    "lle": lambda t: lle.fit(rows(t), n_neighbors=8, reg=0.1 + t).embedding,
    "sammon": lambda t: stress(rows(t)),
    "sammon weight": lambda t: stress(weight=Partial(lambda p, d: d**-p, 1 + t)),
    "kmeans": lambda t: kmeans.fit(rows(t), 2, key=KEY, tol=0, sample_weight=weights(t)).centers,
    "kmeans cosine": lambda t: kmeans.fit(rows(t), 2, key=KEY, tol=0, metric="cosine").centers,
    "kmeans loss": lambda t: kmeans.fit(rows(t), 2, key=KEY, tol=0).loss,
    "gaussian_mixture": lambda t: mixture(rows(t), sample_weight=weights(t), reg=0.1 + t),
    "lasso": lambda t: regression(rows(t), Y + t, 0.2 + t, sample_weight=weights(t)),
    "lasso path": lambda t: lasso.path(rows(t), Y, np.array([0.4, 0.2]), tol=1e-14).coef,
    "lasso logistic": lambda t: regression(
        rows(t), Y > 0, 0.02 + t, loss="logistic", standardize=True
    ),
    "tsne steps": lambda t: few_steps(tsne, rows(t), perplexity=4 + t, method="exact"),
    "tsne affinities": lambda t: tsne.affinities(rows(t), 4 + t, n_neighbors=12).todense(),
    "umap affinities": lambda t: umap.affinities(rows(t), 8).todense(),
    "neighbors": lambda t: neighbors.search(rows(t), 4).distances,
}
QUICK = ("pca",)


def assert_second_derivative(function, step=1e-4, rtol=2e-3):
    """Of a mixture of the results, against central differences of the function itself."""

    def scalar(t):
        result = function(t)
        return jnp.sum(result * np.cos(np.arange(result.size)).reshape(result.shape))

    def orders(t):
        (value, first), (_, forward) = jax.jvp(jax.value_and_grad(scalar), (t,), (1.0,))
        return value, first, forward

    at = jax.jit(orders)
    (low, low_slope, _), (high, high_slope, _), (_, first, second) = at(-step), at(step), at(0.0)
    np.testing.assert_allclose(first, (high - low) / (2 * step), rtol)
    np.testing.assert_allclose(second, (high_slope - low_slope) / (2 * step), rtol, 1e-9)
    return scalar, second


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.exhaustive] * (name not in QUICK)) for name in ENTRIES],
)
def test_a_fits_second_derivative_is_right(name):
    assert assert_second_derivative(ENTRIES[name])[1] != 0 or name == "standardize robust"


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["pca", "gaussian_mixture", "lasso", "lle"])
def test_reverse_over_reverse_and_the_third_order_are_right_too(name):
    scalar = assert_second_derivative(ENTRIES[name])[0]
    assert_second_derivative(jax.grad(scalar))
    np.testing.assert_allclose(
        jax.jit(jax.grad(jax.grad(scalar)))(0.0), jax.jit(jax.hessian(scalar))(0.0), 1e-6
    )


@pytest.mark.exhaustive
def test_the_iterative_eigensolver_has_a_second_derivative():
    first, second = np.random.default_rng(0).normal(size=(2, 1100, 6))

    def top(t):
        factor = (first + t * second) * 0.7 ** np.arange(6)[None]
        return toolkit.top_eigenpairs(factor @ factor.T, 2).scaled_by(jnp.sqrt)

    assert_second_derivative(top)


@pytest.mark.exhaustive
def test_among_repeated_eigenvalues_the_second_derivative_is_refused():
    def plane(t):
        vectors = toolkit.top_eigenpairs(np.diag([2.0, 2, 1]) + t * np.ones((3, 3)), 2).vectors
        return (vectors @ vectors.T)[0, 2]

    assert jax.grad(plane)(0.0) == pytest.approx(1)  # the coupling over the gap
    assert np.isnan(jax.hessian(plane)(0.0))


@pytest.mark.exhaustive
@for_methods(lambda method: method.new_rows and method.name != "som" and method.result != "labels")
def test_new_rows_have_the_right_second_derivative(method):
    model, new = in_float64(method.fit(*method.data(0))), np.float64(method.data(1)[0][:8])
    move = np.random.default_rng(0).uniform(0.1, 0.5, new.shape) * (new != 0)
    apply = functools.partial(getattr(method.module, method.new_rows), model)

    def results(t):
        result = apply(new + (1 + 10 * t) * move)
        return jnp.square(result.todense() if hasattr(result, "todense") else result)

    assert_second_derivative(results)


@pytest.mark.exhaustive
@for_methods(lambda method: method.is_iterative)
def test_a_loss_has_the_right_second_derivative(method):
    data = [np.float64(part) for part in method.data(0)]
    problem = method.module.prepare(*data, *method.size, **method.settings)
    params = method.module.step(problem, method.module.init(problem, **method.keyed())).params

    def loss(t):
        def moved(leaf):
            return leaf * (1 + t * np.cos(np.arange(leaf.size)).reshape(leaf.shape))

        return method.module.loss(problem, jax.tree.map(moved, params))

    assert_second_derivative(loss)

"""What the eigenproblem embeddings have in common."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdr import classical_scaling, diffusion_map, isomap, kernel_pca, lle, spectral_embedding
from tests.embedding.spectral.cases import METHODS
from tests.embedding.spectral.samples import cloud, shares_compiles_with
from tests.oracles import slope

for_methods = pytest.mark.parametrize(
    "method", [pytest.param(m, id=m.name, marks=shares_compiles_with(m.name)) for m in METHODS]
)
# Each takes the rows and a number near 1, which scales its continuous settings.
FITS = {
    "classical_scaling": lambda x, s: classical_scaling.fit(x * s, metric="manhattan"),
    "isomap": lambda x, s: isomap.fit(x * s, n_neighbors=6),
    "kernel_pca": lambda x, s: kernel_pca.fit(x, sigma=5 * s, n_landmarks=20),
    "diffusion_map": lambda x, s: diffusion_map.fit(x, sigma=3 * s, alpha=s / 2, n_neighbors=6),
    "lle": lambda x, s: lle.fit(x, n_neighbors=6, reg=0.01 * s),
    "spectral_embedding": lambda x, s: spectral_embedding.fit(x * s, n_neighbors=6),
}


@for_methods
@pytest.mark.exhaustive
def test_derivatives_of_fit_and_transform_agree_with_finite_differences(float64, method):
    def score(point):
        model = FITS[method.name](point[:60], 1 + point[-1, 0] / 100)
        y = jnp.vstack([model.embedding, method.module.transform(model, point[60:])])
        return jnp.sin(y @ y[0] / (y * y).mean()).sum()

    @jax.jit
    def value_and_slopes(point):
        value, linear = jax.linearize(score, point)
        reverse = jax.linear_transpose(linear, point)(1.0)[0]
        return value, linear(direction), (reverse * direction).sum()

    point = np.float64(np.r_[cloud(0), cloud(1)])
    direction = np.random.default_rng(0).normal(size=point.shape)
    expected = slope(lambda at: value_and_slopes(at)[0], point, direction)
    np.testing.assert_allclose(value_and_slopes(point)[1:], expected, rtol=1e-4)


@pytest.mark.parametrize("name", ["isomap", "lle", "spectral_embedding"])
@pytest.mark.exhaustive
def test_a_graphs_gradient_is_finite_on_duplicates_of_low_rank(name):
    gradient = jax.jit(jax.grad(lambda x: (FITS[name](x, 1.0).embedding ** 4).sum()))
    x = cloud() * np.float32([1, 1, 0, 0, 0])
    x[1:4] = x[0]
    assert np.isfinite(gradient(x)).all() and np.any(gradient(x))
    assert np.isfinite(gradient(np.ones_like(x))).all()


@for_methods
def test_row_order_changes_nothing(method):
    x, order = 8 * cloud(), np.random.default_rng(0).permutation(60)
    expected = np.asarray(method.fit(x).embedding)[order]
    np.testing.assert_allclose(
        method.fit(x[order]).embedding, expected, atol=method.tolerance * expected.max()
    )


@pytest.mark.exhaustive
@for_methods
@pytest.mark.filterwarnings("ignore::jaxdr.FitWarning")
def test_identical_rows_give_a_finite_result(method):
    assert np.isfinite(method.fit(np.ones((60, 5))).embedding).all()


@pytest.mark.parametrize(
    ("fit", "remedy"),
    [
        (functools.partial(classical_scaling.fit, metric="manhattan"), "n_landmarks"),
        (isomap.fit, "n_landmarks"),
        (kernel_pca.fit, "n_landmarks"),
        (diffusion_map.fit, "n_neighbors"),
    ],
)
def test_a_dense_fit_past_max_bytes_names_the_scalable_option(fit, remedy):
    with pytest.raises(ValueError, match=f"max_bytes.*{remedy}"):
        fit(np.zeros((100_000, 2)))


@pytest.mark.parametrize("module", [isomap, diffusion_map, lle])
def test_too_many_neighbours_give_the_limit(module):
    with pytest.raises(ValueError, match="at most 9"):
        module.fit(cloud()[:10], n_neighbors=10)

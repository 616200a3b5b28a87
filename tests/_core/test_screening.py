"""The one bound on a screening product, and the exact results that rest on it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from jaxdr._core import ops
from jaxdr._core.checks.metrics import EUCLIDEAN
from jaxdr._core.ops.geometry.screening import screening_error, screening_product
from jaxdr._core.runtime import platforms


def awkward_offsets(rng, width):
    """Rows of any size, which share a direction or a sign, or which all round the same way."""
    x = rng.normal(size=(64, width)) * 10.0 ** rng.uniform(-3, 3, (64, 1))
    x[:16] = x[0] * (1 + 1e-3 * rng.normal(size=(16, width)))
    x[16:32] = np.abs(x[16:32])
    x[32:40] = 2.0 ** rng.integers(-2, 3, (8, 1)) * (1 + 0.99 * 2.0**-8)
    return np.float32(x)


@pytest.mark.parametrize("format", [jnp.float32, jnp.bfloat16])
@pytest.mark.parametrize("width", [9, 700])
def test_no_screened_square_is_further_off_than_the_bound(format, width):
    @jax.jit
    def screened(x):
        own = (x * x).sum(axis=1)
        return own[:, None] + own[None] - 2 * screening_product(x, x.T, format)

    shares = []
    for seed in range(10):
        x = awkward_offsets(np.random.default_rng(seed), width)
        true, own = cdist(x, x, "sqeuclidean"), np.square(np.float64(x)).sum(axis=1, keepdims=True)
        bound = np.asarray(screening_error(x, own, true, format))
        shares.append((np.abs(np.asarray(screened(x)) - true) / bound).max())
    assert 0.01 < max(shares) <= 1


@pytest.mark.exhaustive
def test_the_nearest_of_thousands_of_centres_is_exact_after_a_product_in_bfloat16():
    rng = np.random.default_rng(0)
    centers = 50 * rng.normal(size=(30, 20))[np.arange(1100) % 30] + rng.normal(size=(1100, 20))
    centers[550:] = 50 * rng.normal(size=(550, 20))
    centers[-5:] = centers[-10:-5]
    centers = np.float32(centers)
    x = np.float32(centers[rng.integers(1100, size=2000)] + rng.normal(size=(2000, 20)))
    tuned = platforms.tuned_as(platforms.CPU._replace(bfloat16_columns=16))
    with tuned, jax.numpy_rank_promotion("allow"):
        program = jax.jit(lambda *both: ops.nearest_centers(EUCLIDEAN, *both)).lower(x, centers)
    assert "bf16" in program.as_text()
    np.testing.assert_array_equal(program.compile()(x, centers), cdist(x, centers).argmin(axis=1))

"""A large table of 8-bit or 16-bit numbers is never widened whole, and gives the same answer."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdr import kmeans, pca
from jaxdr._core.checks import inputs

pytestmark = pytest.mark.exhaustive

KEY = jax.random.key(0)
IS_NEW_JAX = jax.__version_info__ >= (0, 12)  # 0.10 widens bfloat16 itself on a CPU
for_types = pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.float16, jnp.bfloat16])


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr("jaxdr._core.checks.narrow._PIECE_ENTRIES", 2**13)


def rows(dtype, n=1500, width=16):
    """Over the whole range of 8 bits, so that a difference in those would wrap around."""
    rng = np.random.default_rng(0)
    x = rng.integers(0, 240, (6, width))[np.arange(n) % 6] + rng.integers(0, 16, (n, width))
    return (x - 128 * (dtype is np.int8)).astype(dtype)


@for_types
def test_new_rows_are_widened_a_part_at_a_time(dtype, monkeypatch):
    x, lengths, copy = rows(dtype), [], inputs._private_copy
    model = pca.fit(np.float32(x))
    monkeypatch.setattr(inputs, "_private_copy", lambda a, b: lengths.append(len(a)) or copy(a, b))
    expected = (np.float64(x) - model.mean) @ model.components.T
    np.testing.assert_allclose(pca.transform(model, x), expected, atol=1e-3)
    assert lengths == [512, 512, 476]


@for_types
@pytest.mark.parametrize(
    ("shape", "settings"),
    [((1500, 16), {}), ((1500, 16), {"center": False}), ((300, 400), {"standardize": True})],
)
def test_pca_gives_the_axes_of_the_widened_rows(dtype, shape, settings):
    x = rows(dtype, *shape)
    got, expected = (pca.fit(each, 3, **settings) for each in (x, np.float32(x)))
    assert got.embedding.dtype == np.float32
    np.testing.assert_allclose(got.embedding, expected.embedding, atol=0.02)


@pytest.mark.parametrize("dtype", [np.int8, jnp.bfloat16])
@pytest.mark.parametrize(
    ("width", "k", "init"),
    [
        (16, 6, "k-means++"),
        (4, 6, "k-means++"),
        (16, 6, "random"),
        (16, 6, "random_partition"),
        (16, 512, "k-means++"),
    ],
)
def test_k_means_gives_the_clusters_of_the_widened_rows(dtype, width, k, init):
    x = rows(dtype, 5000, width)
    assert kmeans.prepare(x, k).x.dtype == dtype
    got, expected = (kmeans.fit(each, k, key=KEY, init=init) for each in (x, np.float32(x)))
    assert got.centers.dtype == np.float32
    assert got.loss == pytest.approx(expected.loss, rel=1e-5 if k < 512 else 0.02)
    np.testing.assert_array_equal(got.labels, kmeans.predict(got, np.float32(x)))


def test_a_stream_starts_from_narrow_rows():
    x = rows(np.int8)
    got, expected = (kmeans.init_stream(each, 6, key=KEY) for each in (x, np.float32(x)))
    np.testing.assert_allclose(
        kmeans.update(got, x).params, kmeans.update(expected, x).params, 1e-4
    )


@pytest.mark.parametrize("dtype", [np.int8, jnp.bfloat16 if IS_NEW_JAX else np.float16])
@pytest.mark.parametrize(
    "fit",
    [pca.fit, lambda x: kmeans.fit(x, 10, key=KEY), lambda x: kmeans.fit(x, 1100, key=KEY)],
    ids=["pca", "kmeans", "many"],
)
def test_a_compiled_fit_holds_no_wide_copy(dtype, fit):
    x = jax.ShapeDtypeStruct((1_000_000, 256), dtype)
    work_space = jax.jit(fit).lower(x).compile().memory_analysis().temp_size_in_bytes
    assert work_space < 0.9 * 4 * x.size


def test_a_bad_value_is_named_by_its_own_row_and_flagged_under_jit():
    x = rows(np.float16)
    model, x[1200, 3] = pca.fit(x), np.nan
    for call in pca.fit, lambda x: kmeans.fit(x, 6, key=KEY), lambda x: pca.transform(model, x):
        with pytest.raises(ValueError, match="first in row 1200"):
            call(x)
    assert jax.jit(pca.fit)(x).status.non_finite

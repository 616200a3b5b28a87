"""Each quick way of doing a simple thing, against the obvious way."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import kstest

from jaxdr._core.arrays.blocks import order_of
from jaxdr._core.ops.geometry import nearest
from jaxdr._core.ops.geometry.curves import _hilbert_digits
from jaxdr._core.runtime.contexts import at_full_precision
from jaxdr._core.runtime.programs import compiled
from jaxdr.embedding.autoencoder._network import as_normal, random_batch
from jaxdr.embedding.lle import _factors as factors
from tests.oracles import distances

KEY = jax.random.key(0)


@pytest.mark.parametrize(("n", "n_bits"), [(1000, 12), (5000, 28), (600_000, 28)])
@pytest.mark.tuned
def test_sorting_by_digits_sorts(n, n_bits):
    keys = np.random.default_rng(n).integers(2**n_bits, size=n, dtype=np.int32)
    keys[:2] = 2**n_bits - 1, 0
    order = np.asarray(compiled(order_of)(keys, n_bits))
    np.testing.assert_array_equal(keys[order], np.sort(keys))
    np.testing.assert_array_equal(np.sort(order), np.arange(n))


@pytest.mark.parametrize("k", [1, 128, 1024, 1025])
@pytest.mark.tuned
def test_screened_labels_and_bounds_hold_in_float64(k):
    rng = np.random.default_rng(k)
    centers = np.float32(rng.integers(4, size=(k, 16)))
    centers[-1] = centers[0]
    # Whole numbers tie exactly, and a nudge leaves gaps below the bits that hold the column.
    x = np.float32(rng.integers(4, size=(300, 16)) + 2.0**-12 * rng.integers(2, size=(300, 16)))
    x[:2] = centers[0], centers[k // 2]
    found = compiled(lambda c, x: nearest.screened(nearest.screen_of(c), x))(centers, x)
    table, rows = distances(x, centers), np.arange(300)
    own = table[rows, found.labels]
    np.testing.assert_allclose(own, table.min(axis=1), rtol=2e-7)
    assert found.labels[0] == 0
    assert (found.upper >= own).all()
    table[rows, found.labels] = np.inf
    assert (found.lower[:, 0] <= table.min(axis=1)).all()


@pytest.mark.exhaustive
def test_sweeps_narrow_a_band(monkeypatch):
    x = np.random.default_rng(0).normal(size=(2000, 5))
    table = distances(x, x)
    indices = np.int32(table.argsort(axis=1)[:, 1:9])
    graph = indices, np.float32(np.take_along_axis(table, indices, 1)), np.zeros(2000, np.int32)
    places, span = map(np.asarray, factors.band_order(*graph))
    np.testing.assert_array_equal(np.sort(places), np.arange(2000))
    assert span == np.abs(places[indices] - places[:, None]).max()
    monkeypatch.setattr(factors, "_MOST_SWEEPS", 0)
    assert 100 * span < 95 * jax.jit(
        lambda *a: at_full_precision(inspect.unwrap(factors.band_order))(*a)[1]
    )(*graph)


def test_one_draw_gives_a_fair_batch_and_normal_noise():
    rows, uniform = jax.jit(lambda key: random_batch(key, jnp.arange(5e3), 4000, 5))(KEY)
    assert kstest(rows / 5e3, "uniform").pvalue > 1e-3
    assert kstest(np.ravel(as_normal(uniform)), "norm").pvalue > 1e-3
    assert np.abs(np.corrcoef(rows, uniform.T) - np.eye(6)).max() < 0.06


@pytest.mark.parametrize("d", [2, 3, 4])
def test_the_curve_takes_only_short_steps_through_a_grid(d):
    cells = np.int32(np.indices((8,) * d).reshape(d, -1))
    digits = np.array(_hilbert_digits(list(cells), 3))
    bits = [digits[axis] >> bit & 1 for bit in range(3) for axis in reversed(range(d))]
    assert (np.abs(np.diff(cells[:, np.lexsort(bits)])).sum(axis=0) == 1).all()

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdr._core.arrays import blocks, sums


@pytest.mark.parametrize(("n", "size"), [(1, 4), (12, 4), (13, 4), (101, 7)])
def test_blocks_equal_the_whole(n, size):
    x = np.float32(np.random.default_rng(n).normal(size=(n, 2)))

    def work(x):
        return blocks.over_blocks(
            lambda b, is_new: (2 * b, (b[:, 0] ** 2).sum(where=is_new)), x, size
        )

    doubled, total = work(x)
    np.testing.assert_array_equal(doubled, 2 * x)
    np.testing.assert_allclose(total, (x[:, 0] ** 2).sum(), rtol=1e-5)
    np.testing.assert_allclose(jax.grad(lambda x: work(x)[1])(x), x * [2, 0], rtol=1e-6)


@pytest.mark.parametrize("n", [1000, 5000])
@pytest.mark.parametrize("share", [0, 0.3, 1])
@pytest.mark.tuned
def test_each_selected_row_is_visited_once(share, n):
    mask = np.random.default_rng(0).random(n) < share
    visits = blocks.over_selected(
        mask, 64, lambda seen, rows: seen.at[rows].add(1, mode="drop"), jnp.zeros(n)
    )
    np.testing.assert_array_equal(visits, mask)
    np.testing.assert_array_equal(blocks.running_count(mask), np.cumsum(mask))


@pytest.mark.parametrize("n_labels", [5, 300])
def test_an_accelerators_sums_by_label_are_right(n_labels, accelerator):
    rng = np.random.default_rng(0)
    values, labels = np.float32(rng.normal(size=(2000, 2))), rng.integers(-1, n_labels + 1, 2000)
    expected = (labels == np.arange(n_labels)[:, None]) @ np.float64(values)
    np.testing.assert_allclose(sums.label_sums(values, labels, n_labels), expected, atol=1e-4)

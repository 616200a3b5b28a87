"""Sparse rows against the same arithmetic on a dense float64 matrix."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp
from jax.experimental.sparse import BCOO, BCSR
from numpy.testing import assert_allclose, assert_array_equal

from jaxdr._core import sparse
from jaxdr._core.checks.sparse_input import as_sparse
from jaxdr._core.runtime.contexts import at_full_precision
from jaxdr._core.sparse import SparseRows


def ragged(seed=0):
    """Rows from empty to full, and an empty column."""
    rng = np.random.default_rng(seed)
    density = rng.permutation([0, 0, 1, 0.8, 0.4, 0.1, 0.1, 0.05, 0.02])[:, None]
    dense = np.float32(rng.normal(size=(9, 41)) * (rng.random((9, 41)) < density))
    dense[:, 7] = 0
    return dense


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
def test_every_scipy_format_makes_the_round_trip(layout):
    for kind in (sp.csr_array, sp.csr_matrix):
        x = SparseRows.from_scipy(kind(ragged()).asformat(layout))
        assert_array_equal(x.to_scipy().toarray(), ragged())
        assert_array_equal(x.todense(), ragged())


def test_duplicates_are_summed_without_wrapping_or_changing_the_input():
    values, columns = np.uint8([200, 1, 200]), [2, 0, 2]
    csr = sp.csr_array((values, columns, [0, 3]), (1, 3))
    bcoo = BCOO((jnp.array([200, 1, 200, 9]), jnp.array([[0, 2], [0, 0], [0, 2], [1, 3]])),
                shape=(1, 3))  # fmt: skip
    for x in (csr, sp.coo_array((values, ([0, 0, 0], columns))), bcoo):
        assert_array_equal(sparse.row_squares(as_sparse(x)), [160001])
    assert_array_equal(jax.jit(lambda x: sparse.row_squares(as_sparse(x)))(bcoo), [160001])
    assert csr.indices.tolist() == columns


@at_full_precision
def arithmetic(x, left, right, center):
    x = as_sparse(x)
    return [
        x @ right,
        x @ right[:, 0],
        sparse.transpose(x) @ left,
        sparse.row_squares(sparse.scale_rows(x, left[:, 0])),
        sparse.row_sums(sparse.scale_columns(x, center)),
        sparse.row_sizes(x),
        9 * sparse.column_moments(x, jnp.ones(9))[1] ** 2,
        sparse.sums_by_label(x, jnp.arange(9) % 2, 2),
        sparse.dense_rows(x, jnp.array([8, 2, 2, 0, 1, 3, 4, 5, 6, 7])),
        sparse.dense_rows(x[2:7], jnp.arange(5)),
        sparse.without_zeros(x).todense(),
    ]


def dense_arithmetic(x, left, right, center):
    return [
        x @ right,
        x @ right[:, 0],
        x.T @ left,
        ((x * left[:, :1]) ** 2).sum(1),
        x @ center,
        abs(x).max(1),
        9 * x.var(axis=0),
        jnp.stack([x[::2].sum(0), x[1::2].sum(0)]),
        x[np.array([8, 2, 2, 0, 1, 3, 4, 5, 6, 7])],
        x[2:7],
        x,
    ]


def factors(seed):
    rng = np.random.default_rng(seed)
    return [np.float32(rng.normal(size=shape)) for shape in [(9, 3), (41, 3), 41]]


@pytest.mark.parametrize("kind", [as_sparse, np.asarray, lambda x: BCOO.fromdense(x, nse=150)])
def test_traced_arithmetic_equals_dense(kind):
    traced = jax.jit(arithmetic)
    for seed in range(8):
        expected = dense_arithmetic(np.float64(ragged(seed)), *factors(seed))
        for got, want in zip(traced(kind(ragged(seed)), *factors(seed)), expected, strict=True):
            assert_allclose(got, want, rtol=1e-5, atol=1e-5)


def test_derivatives_equal_dense_also_at_zeros():
    def gradients(compute):
        def total(*parts):
            return sum(jnp.sin(compute(*parts)[i]).sum() for i in (0, 2, 3, 6, 7, 8))

        return jax.jit(jax.grad(total, (0, 1, 2, 3)))(ragged(), *factors(0))

    for got, want in zip(gradients(arithmetic), gradients(dense_arithmetic), strict=True):
        assert_allclose(got, want, rtol=2e-3, atol=2e-3)


def test_concrete_transposes_and_jax_formats():
    assert_array_equal(sparse.transpose(as_sparse(ragged())).to_scipy().toarray(), ragged().T)
    for x in (BCSR.fromdense(ragged()), BCOO.fromdense(ragged(), n_batch=1)):
        assert_array_equal(as_sparse(x).to_scipy().toarray(), ragged())


@pytest.mark.parametrize(
    "rows", [slice(2, 6), slice(None, None, -2), slice(0), [8, 8, 0], -1, np.arange(9) % 2 == 0]
)
def test_rows_are_selected_as_numpy_does(rows):
    for seed in range(4):
        got = as_sparse(ragged(seed))[rows].to_scipy().toarray()
        assert_array_equal(got, np.atleast_2d(ragged(seed)[rows]))


def test_one_long_row_does_not_widen_the_others():
    matrix = sp.vstack([sp.csr_array(np.ones((1, 20_000))), sp.eye_array(1000, 20_000)])
    assert sum(leaf.nbytes for leaf in jax.tree.leaves(as_sparse(matrix))) < 20 * matrix.nnz


def test_a_long_column_sums_accurately():
    column = np.float32(100 + np.random.default_rng(0).random((500_000, 1)))
    total = jax.jit(sparse.column_sums)(as_sparse(column))
    assert_allclose(total, column.sum(dtype=float), rtol=3e-6)


def test_bad_input_names_its_cause():
    x = as_sparse(ragged())
    for bad in (np.nan, np.inf):
        with pytest.raises(ValueError, match=r"NaN.*infinite.*columns 1, first in row 1"):
            as_sparse(sp.csr_array([[1, 0], [0, bad]]))
    with pytest.raises(TypeError, match="complex"):
        as_sparse(sp.csr_array([[1j]]))
    with pytest.raises(ValueError, match="41 columns, but 3"):
        as_sparse(x, n_columns=3)
    with pytest.raises(ValueError, match="too few rows"):
        as_sparse(x[:0])
    with pytest.raises(ValueError, match="do not multiply"):
        x @ np.ones(9)
    with pytest.raises(TypeError, match="todense"):
        np.asarray(x)
    with pytest.raises(IndexError):
        x[9]

"""Squared distances and means of sparse rows, which keep their digits far from 0."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core import sparse
from jaxdr._core.arrays.loops import most_in_batch
from jaxdr._core.arrays.sums import label_totals
from jaxdr._core.ops.geometry.sparse_gaps import gap_of, quantum_for, stored_parts, whole_parts
from jaxdr._core.sparse import SparseRows
from jaxdr._core.values.numerics import Scalar, safe_divide, spread_rows, take
from jaxdr._core.values.records import record, static
from jaxdr._core.values.tracing import is_concrete

_LEAST_DIGITS = 4e4
"""A square is kept if it is this many times its own rounding."""


@record
class SparseCenters:
    """How sparse rows meet dense centres."""

    may_cancel: bool = static(default=True)
    """Whether the rows lie so far from 0 that a product needs a second, careful measure."""

    @staticmethod
    def suited_to(x: SparseRows) -> "SparseCenters":
        """Without the second measure, unless a sample is far nearer to each other than to 0."""
        if not is_concrete(x):
            return SparseCenters()
        rows = x.to_scipy().astype(float)
        norms = rows.power(2).sum(axis=1)
        sample = np.r_[spread_rows(len(x), min(len(x), 12)), np.argsort(norms)[-4:]]
        squares = norms[:, None] + norms[sample] - 2 * (rows @ rows[sample].T).toarray()
        least, most = 1e-15 * norms[sample], _LEAST_DIGITS * np.finfo(x.dtype).eps * norms[sample]
        is_blurred = (squares > least) & (squares < most)
        return SparseCenters(bool((is_blurred.sum(axis=0) > 1).any()))

    def squares(self, x: SparseRows, centers: Array) -> Array:
        """(n, k): |x|² + |c|² - 2 x·c, and where that cancels, the difference itself."""
        norms = sparse.row_squares(x)[:, None]
        table = jnp.maximum(norms + (centers * centers).sum(axis=1) - x @ (2 * centers.T), 0)
        if not self.may_cancel:
            return table
        is_blurred = table < _LEAST_DIGITS * jnp.finfo(x.dtype).eps * norms

        def to_center(each: tuple[Array, Array, Array]) -> Array:
            center, squares, is_blurred = each

            def measure_again() -> Array:
                exact = self.own_squares(x, center[None], jnp.zeros(len(x), jnp.int32))
                return jnp.where(is_blurred, exact, squares)

            return lax.cond(most_in_batch(is_blurred.any()), measure_again, lambda: squares)

        return lax.map(to_center, (centers, table.T, is_blurred.T)).T

    @staticmethod
    def own_squares(x: SparseRows, centers: Array, labels: Array, factor: Scalar = 1) -> Array:
        """(n,): |factor · (x - c)|², for the centre that each row's label names."""
        (values, columns, rows), centers = sparse.entries(x), centers * factor
        quanta = quantum_for(jnp.square(centers).sum(axis=1, keepdims=True))
        own = take(labels, rows)
        theirs = take(centers, (own[:, None], columns), "clip")
        parts = stored_parts(jnp.square, values * factor, theirs, take(quanta, own, "clip"))
        whole = [part.sum(axis=1)[labels] for part in whole_parts(jnp.square, centers, quanta)]
        return gap_of([sparse.sum_chunks(x, part.sum(axis=1)) for part in parts], whole)

    def means(self, x: SparseRows, weights: Array, labels: Array, sizes: Array) -> Array:
        """Plain sums lose the digits of clusters that lie far from 0, so those are summed again."""
        values, columns, rows = sparse.entries(x)

        def sums_of(values: Array, weights: Array) -> Array:
            weighted = sparse.scale_rows(sparse.with_values(x, values), weights)
            return sparse.sums_by_label(weighted, labels, len(sizes))

        rough = safe_divide(sums_of(values, weights), sizes)
        if not self.may_cancel:
            return rough

        def correction() -> Array:
            is_stored, counted = values != 0, (weights > 0).astype(jnp.int32)
            own = take(rough, (take(labels, rows)[:, None], columns), "clip")
            gaps = jnp.where(is_stored, values - own, 0)
            n_stored = sums_of(is_stored.astype(jnp.int32), counted)
            is_full = n_stored == label_totals(counted, labels, len(sizes))[:, None]
            return lax.stop_gradient(is_full * safe_divide(sums_of(gaps, weights), sizes))

        is_far = (sizes * rough**2).sum() > 0.99 * (weights * sparse.row_squares(x)).sum()
        return rough + lax.cond(most_in_batch(is_far), correction, lambda: jnp.zeros_like(rough))

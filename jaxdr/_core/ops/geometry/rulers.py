"""The distances from a few rows at a time to all rows, whether these are dense or sparse."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import sparse
from jaxdr._core.arrays.blocks import block_rows, materialize, over_selected
from jaxdr._core.arrays.derivatives import refuse_derivative
from jaxdr._core.checks.metrics import Metric
from jaxdr._core.checks.sparse_input import from_dense, is_sparse
from jaxdr._core.checks.sparse_metrics import distances_in
from jaxdr._core.ops.geometry.distances import common_unit, distance_table, distances_to_within
from jaxdr._core.ops.geometry.duplicates import hashes_of
from jaxdr._core.ops.geometry.roots import nearest_root
from jaxdr._core.ops.geometry.sparse_gaps import gap_of, quantum_for, stored_parts, whole_parts
from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.sparse import SparseRows
from jaxdr._core.values.numerics import power_of_two, safe_divide, safe_sqrt, take
from jaxdr._core.values.records import record, static
from jaxdr._core.values.tracing import PyTree, ceil_div

Scale = Callable[[Array], Array]

_EXACT_AT_ONCE = 8


@record
class Ruler:
    """Dense rows and queries, divided by a `unit` that keeps their squares in range."""

    metric: Metric
    unit: Array
    rows: Any
    queries: Any

    @property
    def block_size(self) -> int:
        """How many queries to measure at once."""
        return max(block_rows(len(self.rows)), min(self.rows.shape[1], 128))

    def distances(self, chosen: Array, scale_of: Scale | None = None) -> Array:
        """(chosen queries, rows), in the unit. `scale_of` is as in `distances_to_within`."""
        if isinstance(self.queries, SparseRows):
            return distances_in(sparse.dense_rows(self.queries, chosen))
        block = take(self.queries, chosen, "clip")
        if scale_of is None:
            return distance_table(self.metric, block, self.rows)
        return distances_to_within(self.metric, block, self.rows, scale_of)


@record
class SparseRuler(Ruler):
    """`queries` holds the rows too, and any other queries after them, from `first` on."""

    sizes: Array
    """Of each of `queries`: the sum of its squares, or of its absolute values."""
    levels: Array | None
    """For the correlation, their means, times the root of the number of columns."""
    hashes: list[Array]
    first: int = static()

    @property
    def block_size(self) -> int:
        return max(block_rows(len(self.rows)), 2 * tuning().min_block_rows)

    def distances(self, chosen: Array, scale_of: Scale | None = None) -> Array:
        chosen = jnp.minimum(chosen + self.first, len(self.queries) - 1)
        if scale_of is None or self.metric.name == "manhattan":
            return self._finished(chosen, self._gaps(chosen))
        quick = self._finished(chosen, self._expanded(chosen))
        a, b = (take(each, chosen)[:, None] == each[: len(self.rows)] for each in self.hashes)
        # Only copies are at exactly 0, so that `scale_of` may leave them out.
        quick = jnp.where(a & b, 0, jnp.maximum(quick, jnp.finfo(quick.dtype).tiny))
        scale = 2 * scale_of(quick) if self.metric.name == "cosine" else scale_of(quick) ** 2
        is_blurred = 32 * jnp.finfo(quick.dtype).eps * take(self.sizes, chosen) > 1e-3 * scale

        def settle(table: Array, batch: Array) -> Array:
            some = take(chosen, batch, "clip")
            return table.at[batch].set(self._finished(some, self._gaps(some)), mode="drop")

        return over_selected(is_blurred, _EXACT_AT_ONCE, settle, quick)

    def _expanded(self, chosen: Array) -> Array:
        """|a|² + |b|² - 2a·b."""

        def add(products: Array, block: Array, slots: Array) -> Array:
            table = materialize(block.T)
            return self._summed(products, slots, lambda a, at: sparse.weighted_rows(a, at, table))

        none = jnp.zeros((len(self.rows), len(chosen)), self.sizes.dtype)
        products = sparse.over_used_columns(self.queries, chosen, add, none)
        return take(self.sizes, chosen)[:, None] + self.sizes[: len(self.rows)] - 2 * products.T

    def _gaps(self, chosen: Array) -> Array:
        """Σ f(a - b), by subtracting first."""
        f, quantum = _term_of(self.metric), quantum_for(take(self.sizes, chosen))

        def add(sums: PyTree, block: Array, slots: Array) -> PyTree:
            table = materialize(block.T)

            def of_chunks(values: Array, positions: Array) -> list[Array | int]:
                values = jnp.where(positions == len(table) - 1, 0, values)
                # Written out, the slots fuse into vector loops.
                slots = [
                    stored_parts(f, values[:, i, None], take(table, positions[:, i]), quantum)
                    for i in range(values.shape[1])
                ]
                return [sum(part) for part in zip(*slots, strict=True)]

            whole = jnp.stack(whole_parts(f, table, quantum)).sum(axis=1)
            return self._summed(sums[0], slots, of_chunks), sums[1] + whole

        own, whole = (jnp.zeros((size, len(chosen)), quantum.dtype) for size in (len(self.rows), 2))
        return gap_of(*sparse.over_used_columns(self.queries, chosen, add, ([own] * 3, whole))).T

    def _summed(self, totals: PyTree, slots: Array, of_chunks: Callable[..., PyTree]) -> PyTree:
        """Add to each row's total what its chunks give, in parts that stay in the cache."""
        n_chunks = len(sparse.entries(self.rows)[2])
        size = min(block_rows(4 * jax.tree.leaves(totals)[0].shape[1]), n_chunks)

        def add_part(part: Array, totals: PyTree) -> PyTree:
            start = jnp.minimum(part * size, n_chunks - size)
            values, columns, rows = (
                lax.dynamic_slice_in_dim(each, start, size) for each in sparse.entries(self.rows)
            )
            values = jnp.where((start + jnp.arange(size) >= part * size)[:, None], values, 0)
            found = lax.optimization_barrier(
                of_chunks(*materialize((values, take(slots, columns))))
            )
            return jax.tree.map(lambda total, more: sparse.add_at(total, rows, more), totals, found)

        return lax.fori_loop(0, ceil_div(n_chunks, size), add_part, totals)

    def _finished(self, chosen: Array, sums: Array) -> Array:
        if self.levels is not None:
            sums -= (take(self.levels, chosen)[:, None] - self.levels[: len(self.rows)]) ** 2
        if self.metric.name == "euclidean":
            return nearest_root(sums)
        return jnp.maximum(sums, 0) / (2 if self.metric.name == "cosine" else 1)


def ruler_for(metric: Metric, x: Any, queries: Any = None) -> Ruler:
    """From the `queries`, by default the rows themselves, to the rows `x`."""
    sets = [x] if queries is None else [x, queries]
    if not any(map(is_sparse, sets)):
        unit = common_unit(metric, x)
        return Ruler(metric, unit, x / unit, sets[-1].astype(x.dtype) / unit)
    sets = refuse_derivative(sets, "A distance between sparse rows", "Pass them dense.")
    if metric.name == "precomputed":
        return Ruler(metric, jnp.ones((), x.dtype), sets[0], sets[-1])
    return _sparse_ruler(metric, *(rows if is_sparse(rows) else from_dense(rows) for rows in sets))


def _sparse_ruler(metric: Metric, x: SparseRows, *queries: SparseRows) -> SparseRuler:
    both, levels = sparse.without_unused_columns(sparse.stacked(x, *queries)), None
    unit = common_unit(metric, sparse.entries(x)[0], 20)
    both = sparse.with_values(both, sparse.entries(both)[0] / unit)
    if metric.name == "cosine":
        both = sparse.scale_rows(both, 1 / power_of_two(sparse.row_sizes(both)))
        levels = sparse.row_sums(both) / x.shape[1] ** 0.5 * metric.is_centered
        inverse = safe_divide(1, safe_sqrt(sparse.row_squares(both) - levels**2))
        both, levels = sparse.scale_rows(both, inverse), levels * inverse
    sizes = sparse.row_sums(sparse.with_values(both, _term_of(metric)(sparse.entries(both)[0])))
    values, columns, owners = (part[: len(sparse.entries(x)[2])] for part in sparse.entries(both))
    rows = SparseRows(values, columns, owners, (len(x), both.shape[1]))
    levels = levels if metric.is_centered else None
    return SparseRuler(
        metric, unit, rows, both, sizes, levels, hashes_of(both), len(x) * len(queries)
    )


def _term_of(metric: Metric) -> Callable[[Array], Array]:
    return jnp.abs if metric.name == "manhattan" else jnp.square

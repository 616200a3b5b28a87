"""The plain form of the three passes: a block of rows against all, or the stored distances."""

from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import sparse
from jaxdr._core.arrays.blocks import map_blocks, materialize, over_selected
from jaxdr._core.arrays.rows import vmapped_as
from jaxdr._core.checks.metrics import Metric
from jaxdr._core.checks.sparse_input import is_sparse
from jaxdr._core.checks.sparse_metrics import distances_in
from jaxdr._core.ops.geometry.distances import by_columns, paired
from jaxdr._core.ops.geometry.rulers import Ruler
from jaxdr._core.ops.graph.components import components, connected_components
from jaxdr._core.ops.graph.forests import numbered
from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.sparse import SparseRows
from jaxdr._core.values.numerics import take
from jaxdr._core.values.records import record

Counter: TypeAlias = Callable[[Callable[[Array], Array], Array, Array, Array], Array]
"""(one row's distances, eps, rows, the others' weights) -> the weight within eps of each row."""


def distances_from_row(
    measure: Callable[[Metric, Array, Array], Array], metric: Metric, others: Array
) -> Callable[[Array], Array]:
    """`measure` from one row to the `others`. A user's function gets a batch in parts that fit."""
    if metric.name != "function":
        return lambda row: measure(metric, row, others)
    of_row = vmapped_as(lambda rows, metric, others: measure(metric, rows[:, None], others))
    return lambda row: of_row(row, metric, others)


def counted(
    count: Counter,
    metric: Metric,
    distances: Callable[[Array], Array],
    eps: Array,
    rows: Array,
    weights: Array,
) -> Array:
    """`count`, but NaN for a row that a user's metric gives an invalid distance."""
    counts = count(distances, eps, rows, weights)
    if metric.name != "function":
        return counts
    return jnp.where(jnp.isnan(jax.vmap(distances)(rows)).any(axis=1), jnp.nan, counts)


@record
class Listed:
    """Sparse distances: only the stored pairs can be near."""

    eps: Array
    distances: SparseRows

    def count(self, count: Counter, weights: Array, enough: Array | float) -> Array:
        def count_of_one_chunk(values: Array, columns: Array) -> Array:
            return count(distances_in, self.eps, values[None], take(weights, columns))[0]

        values, columns, _ = sparse.entries(self.distances)
        counts = jax.vmap(count_of_one_chunk)(values, columns)
        return weights + sparse.sum_chunks(self.distances, counts)

    def connect(self, is_core: Array) -> Array:
        n, (values, columns, rows) = len(is_core), sparse.entries(self.distances)
        is_edge = (distances_in(values) <= self.eps) & is_core[columns] & is_core[rows, None]
        parts = connected_components(jnp.where(is_edge, columns, rows[:, None]), rows[:, None], n)[
            0
        ]
        return numbered(jnp.where(is_core, parts, n), n)

    def attach(self, core_labels: Array, is_loose: Array) -> Array:
        values, columns, rows = sparse.entries(self.distances)
        distances, n = distances_in(values), len(core_labels)
        is_near = (distances <= self.eps) & (core_labels[columns] >= 0) & is_loose[rows, None]
        distances = jnp.where(is_near, distances, jnp.inf)
        least = jax.ops.segment_min(distances.min(axis=1), rows, len(is_loose))
        nearest = jnp.where(is_near & (distances == least[rows, None]), columns, n)
        return take(
            core_labels, jax.ops.segment_min(nearest.min(axis=1), rows, len(is_loose)), "fill", -1
        )


@record
class Measured:
    """Rows of which every pair is measured."""

    eps: Array
    ruler: Ruler
    keys: Array
    """(keys, n): numbers that a row's values alone decide. Ties go to the lowest, key by key."""

    def count(self, count: Counter, weights: Array, enough: Array | float) -> Array:
        metric, rows = self.ruler.metric, self.ruler.rows
        if is_sparse(rows):  # a row is then its number, and a block of them one sparse product
            of_row = vmapped_as(lambda chosen, pairs: pairs._distances(chosen))
            numbers = jnp.arange(len(rows), dtype=jnp.int32)
            distances, queries = lambda row: of_row(row, self), numbers
        elif metric.name == "precomputed":
            distances, queries = lambda row: row, rows
        else:
            distances, queries = distances_from_row(paired, metric, by_columns(rows)), rows
        return map_blocks(
            lambda block: counted(count, metric, distances, self.eps, block, weights),
            queries,
            self._batch_size,
        )

    def connect(self, is_core: Array) -> Array:
        n = len(is_core)

        def join(roots: Array, batch: Array) -> Array:
            is_edge = (self._distances(batch) <= self.eps) & is_core & (batch < n)[:, None]

            def offers(roots: Array, _: None) -> tuple[Array, None, Array]:
                # As floats, whose minimum is quicker.
                own = jnp.where(is_edge, roots.astype(jnp.float32), n).min(axis=1, keepdims=True)
                lowest = jnp.minimum(jnp.where(is_edge, own, n).min(axis=0).astype(int), roots)
                return lowest.astype(jnp.int32), None, (lowest < roots).any()

            return components(offers, roots, None)

        roots = over_selected(is_core, self._batch_size, join, jnp.arange(n, dtype=jnp.int32))
        return numbered(jnp.where(is_core, roots, n), n)

    def attach(self, core_labels: Array, is_loose: Array) -> Array:
        def settle(labels: Array, batch: Array) -> Array:
            distances = jnp.where(core_labels >= 0, self._distances(batch), jnp.inf)
            least = distances.min(axis=1)
            is_nearest = distances == least[:, None]
            winners = lax.scan(_with_lowest, is_nearest, self.keys)[0].argmax(axis=1)
            found = jnp.where(least <= self.eps, core_labels[winners], -1)
            return labels.at[batch].set(found, mode="drop")

        unknown = jnp.full(len(is_loose), -1, jnp.int32)
        return over_selected(is_loose, self._batch_size, settle, unknown)

    @property
    def _batch_size(self) -> int:
        """On a CPU, small batches waste less, and most find their rows already connected."""
        is_small = tuning().is_cpu and not is_sparse(self.ruler.rows)
        return tuning().min_block_rows if is_small else self.ruler.block_size

    def _distances(self, chosen: Array) -> Array:
        # Dense rows are measured exactly, by subtracting first.
        is_dense = not is_sparse(self.ruler.rows)
        return materialize(self.ruler.distances(chosen, None if is_dense else lambda _: self.eps))


def _with_lowest(is_tied: Array, key: Array) -> tuple[Array, None]:
    return is_tied & (key == jnp.where(is_tied, key, jnp.inf).min(axis=1, keepdims=True)), None

"""DBSCAN's passes for sparse rows, a block against all at a time, and for sparse distances."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxdr._core import sparse
from jaxdr._core.arguments.metrics import Metric
from jaxdr._core.arguments.sparse_input import is_sparse
from jaxdr._core.arguments.sparse_metrics import distances_in
from jaxdr._core.execution.blocks import arg_min, map_blocks, over_selected, stored
from jaxdr._core.geometry.rulers import Ruler, ruler_for
from jaxdr._core.graph.forests import numbered
from jaxdr._core.graph.parts import components, parts_of
from jaxdr._core.sparse import SparseRows
from jaxdr._core.values.numerics import take
from jaxdr._core.values.records import record


@record
class Listed:
    """Sparse distances: only the stored pairs can be near."""

    eps: Array
    distances: SparseRows

    def count_neighbors(self, weights: Array, enough: Any) -> Array:
        def count_of_one_chunk(distances: Array, columns: Array) -> Array:
            return ((distances <= self.eps) * take(weights, columns)).sum()

        values, columns, _ = sparse.entries(self.distances)
        counts = jax.vmap(count_of_one_chunk)(distances_in(values), columns)
        return weights + sparse.sum_chunks(self.distances, counts)

    def connect(self, is_core: Array) -> Array:
        n, (values, columns, rows) = len(is_core), sparse.entries(self.distances)
        is_edge = (distances_in(values) <= self.eps) & is_core[columns] & is_core[rows, None]
        parts = parts_of(jnp.where(is_edge, columns, rows[:, None]), rows[:, None], n)[0]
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
    """Sparse rows, of which every pair is measured."""

    eps: Array
    ruler: Ruler
    ranks: Array
    """A number for each row that its values alone decide, to settle ties."""

    def count_neighbors(self, weights: Array, enough: Any) -> Array:
        def count_of_one_row(distances: Array) -> Array:
            return ((distances <= self.eps) * weights).sum()

        def counts(chosen: Array) -> Array:
            return jax.vmap(count_of_one_row)(self._distances(chosen))

        return map_blocks(counts, jnp.arange(len(weights), dtype=jnp.int32), self.ruler.block_size)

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

        roots = over_selected(is_core, self.ruler.block_size, join, jnp.arange(n, dtype=jnp.int32))
        return numbered(jnp.where(is_core, roots, n), n)

    def attach(self, core_labels: Array, is_loose: Array) -> Array:
        def settle(labels: Array, batch: Array) -> Array:
            distances = jnp.where(core_labels >= 0, self._distances(batch), jnp.inf)
            least = distances.min(axis=1)
            winners = arg_min(jnp.where(distances == least[:, None], self.ranks, jnp.inf))[1]
            found = jnp.where(least <= self.eps, core_labels[winners], -1)
            return labels.at[batch].set(found, mode="drop")

        unknown = jnp.full(len(is_loose), -1, jnp.int32)
        return over_selected(is_loose, self.ruler.block_size, settle, unknown)

    def _distances(self, chosen: Array) -> Array:
        return stored(self.ruler.distances(chosen, lambda _: self.eps))


def sparse_pairs(metric: Metric, eps: Array, x: Any, queries: Any = None) -> Listed | Measured:
    """The queries are by default the rows themselves."""
    if metric.name == "precomputed":
        return Listed(eps, x if queries is None else queries)
    ruler = ruler_for(metric, x, queries)
    values, columns, _ = sparse.entries(x if is_sparse(x) else ruler.rows)
    ranks = sparse.sum_chunks(ruler.rows, (values * jnp.cos(columns)).sum(axis=1))
    return Measured(eps / ruler.unit, ruler, ranks)

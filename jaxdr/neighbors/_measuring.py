"""The end of a tiled search: the rows of the nearest groups are measured, by subtracting first."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arrays.blocks import over_selected
from jaxdr._core.arrays.top_k import nearly_least, top_k
from jaxdr._core.checks.metrics import Metric
from jaxdr._core.ops.geometry.distances import paired
from jaxdr._core.ops.geometry.index import Index
from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.values.numerics import Count, take
from jaxdr.neighbors._direct import direct_search


def nearest_in_groups(
    metric: Metric,
    rows: Array,
    positions: Array,
    n: Count,
    queries: Any,
    groups: Array,
    k: int,
) -> tuple[Array, Array]:
    """Indices and distances (m, k), for `rows` (groups, size, D) that hold these `positions`."""

    def measure(each: tuple[Array, Array]) -> Array:
        return paired(metric, each[0], take(rows, each[1], "clip")).ravel()

    fitting = max(tuning().tile_elements // 2 // (groups.shape[1] * rows[0].size), 1)
    batch_size = min(2 ** (fitting.bit_length() - 1), len(queries))
    distances = lax.map(measure, (queries, groups), batch_size=batch_size)
    members = take(positions.reshape(rows.shape[:2]), groups, "fill", positions.size)
    indices = members.reshape(distances.shape)
    return least_distances(indices, jnp.where(indices < n, distances, jnp.inf), k)


@compiled
def collected(
    metric: Metric,
    x: Array,
    n: Count,
    queries: Any,
    index: Index,
    found: tuple[Array, Array, Array],
) -> tuple[Array, Array]:
    """Each query's list, in the queries' own order."""
    indices, distances, is_unsettled = map(index.scatter, found)
    return with_the_unsettled(metric, x, n, queries, (indices, distances), is_unsettled)


def with_the_unsettled(
    metric: Metric,
    x: Array,
    n: Count,
    queries: Array,
    lists: tuple[Array, Array],
    is_unsettled: Array,
) -> tuple[Array, Array]:
    """The lists, with those of the unsettled queries from the direct search."""

    def settle(result: tuple[Array, Array], batch: Array) -> tuple[Array, Array]:
        direct = direct_search(metric, x, take(queries, batch, "clip"), lists[0].shape[1], n)
        return jax.tree.map(lambda old, new: old.at[batch].set(new, mode="drop"), result, direct)

    return over_selected(is_unsettled, tuning().min_block_rows // 4, settle, lists)


def least_distances(indices: Array, distances: Array, k: int) -> tuple[Array, Array]:
    """The `k` least distances of each row; among equals, the lowest indices."""
    positions, levels = nearly_least(distances, k + 1)

    def break_ties(lists: list[Array], batch: Array) -> list[Array]:
        own, lengths = (take(a, batch, "clip") for a in (indices, distances))
        last = -top_k(-lengths, k)[0][:, -1:]
        priority = jnp.where(lengths == last, -own.astype(jnp.float32), (last - lengths) * jnp.inf)
        positions = top_k(priority, k)[1]
        kept = [jnp.take_along_axis(a, positions, axis=1) for a in (lengths, own)]
        pairs = zip(lists, lax.sort(kept, num_keys=2), strict=True)
        return [old.at[batch].set(new, mode="drop") for old, new in pairs]

    lists = [jnp.take_along_axis(a, positions[:, :k], 1, mode="clip") for a in (distances, indices)]
    has_ties = (levels[:, 1:] == levels[:, :-1]).any(axis=1)
    least, chosen = over_selected(has_ties, tuning().min_block_rows // 8, break_ties, lists)
    return chosen, least

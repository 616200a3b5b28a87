"""Search among sparse rows, and among sparse distances."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core import sparse
from jaxdr._core.arrays.cores import map_on_cores
from jaxdr._core.arrays.top_k import top_k
from jaxdr._core.checks.metrics import BAD_METRIC, Metric
from jaxdr._core.checks.sparse_metrics import distances_in
from jaxdr._core.ops.geometry.rulers import Ruler, ruler_for
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.sparse import SparseRows
from jaxdr._core.sparse._rows import Rows
from jaxdr._core.values.numerics import Count, Valid, take
from jaxdr._core.values.status import Flag, status_of
from jaxdr._core.values.tracing import ceil_div
from jaxdr.neighbors._direct import joined
from jaxdr.neighbors._lists import Neighbors

_TOO_FEW = Flag(
    "too_few_distances",
    "Some rows hold fewer distances than the neighbours that are asked for, and an absent entry "
    "means far. Ask for fewer, or store more.",
    fatal=True,
)


def sparse_search(
    metric: Metric, x: Any, n: Valid, queries: Any, k: int, chosen: Any = None
) -> Neighbors:
    """The nearest among the first n rows, for all or the `chosen` queries. Either may be dense."""
    if metric.name == "precomputed":
        return _least_stored(x if queries is None else queries, k)
    if chosen is None:
        chosen = np.arange(len(x if queries is None else queries), dtype=np.int32)
    ruler, blocks = _in_blocks(metric, x, queries, chosen)
    found = map_on_cores(_search_block, (ruler, n), blocks, k, queries is None, name="Neighbours")
    return _as_neighbors(found, len(chosen))


@compiled
def _in_blocks(metric: Metric, x: Rows, queries: Rows | None, chosen: Array) -> tuple[Ruler, Array]:
    ruler = ruler_for(metric, x, queries)
    size = min(ruler.block_size, len(chosen))
    return ruler, jnp.resize(chosen, (ceil_div(len(chosen), size), size))


def _search_block(
    shared: tuple[Ruler, Count], chosen: Array, k: int, is_self: bool
) -> tuple[Array, Array]:
    ruler, n = shared
    rows = jnp.arange(len(ruler.rows))

    def of_others(distances: Array) -> Array:
        return jnp.where((rows >= n) | ((rows == chosen[:, None]) & is_self), jnp.inf, distances)

    def nearest_but_copies(quick: Array) -> Array:
        return jnp.where(quick == 0, jnp.inf, of_others(quick)).min(axis=1)

    distances = ruler.distances(chosen, nearest_but_copies)
    closeness, indices = top_k(-of_others(distances), k)
    return indices, -closeness * ruler.unit


@compiled
def _as_neighbors(found: tuple[Array, Array], m: int) -> Neighbors:
    indices, distances = joined(found, m)
    return Neighbors(indices, distances, status_of({BAD_METRIC: jnp.isnan(distances).any()}))


@compiled
def _least_stored(stored: SparseRows, k: int) -> Neighbors:
    """Past a row's last entry, its distances are infinite."""
    values, columns, rows = sparse.entries(stored)
    owners = jnp.broadcast_to(rows[:, None], values.shape).ravel()
    ordered = lax.sort((owners, distances_in(values).ravel(), columns.ravel()), num_keys=3)
    queries = jnp.arange(len(stored), dtype=jnp.int32)[:, None]
    positions = jnp.searchsorted(rows, queries) * values.shape[1] + jnp.arange(k)
    is_own = take(owners, positions, "fill", -1) == queries
    distances = jnp.where(is_own, take(ordered[1], positions, "clip"), jnp.inf)
    status = status_of({_TOO_FEW: jnp.isinf(distances).any()})
    return Neighbors(take(ordered[2], positions, "clip"), distances, status)

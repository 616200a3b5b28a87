"""The choice among the forms of the passes."""

from typing import Any, TypeAlias

import jax.numpy as jnp
from jax import Array

from jaxdr._core import sparse
from jaxdr._core.checks.metrics import Metric
from jaxdr._core.checks.sparse_input import is_sparse
from jaxdr._core.ops.geometry.distances import FEW_COLUMNS
from jaxdr._core.ops.geometry.rulers import ruler_for
from jaxdr._core.ops.radius.plain import Listed, Measured
from jaxdr._core.ops.radius.screened import Screened
from jaxdr._core.ops.radius.space import is_blunt, space_of
from jaxdr._core.ops.radius.tiled import Tiled
from jaxdr._core.runtime.platforms import takes_plain_form, tuning

RadiusPairs: TypeAlias = Listed | Measured | Screened | Tiled
"""Each can `count` the weight near a row, `connect` marked rows, and `attach` others to those."""


def pairs_within(metric: Metric, eps: Array, x: Any, queries: Any = None) -> RadiusPairs:
    """The pairs of a query and a row within `eps`. The queries are by default the rows."""
    asked = x if queries is None else queries
    if metric.name == "precomputed" and is_sparse(asked):
        return Listed(eps, asked)
    is_dense, work = not (is_sparse(x) or is_sparse(asked)), len(asked) * len(x) * (x.shape[1] + 8)
    if is_dense and metric.name != "precomputed" and not takes_plain_form(work, 1e8):
        return _in_tiles(metric, eps, x, queries, None)
    ruler = ruler_for(metric, x, queries)
    if is_dense:
        keys = x.T[: 0 if metric.name == "precomputed" else None]
    else:
        values, columns, _ = sparse.entries(x if is_sparse(x) else ruler.rows)
        keys = sparse.sum_chunks(ruler.rows, (values * jnp.cos(columns)).sum(axis=1))[None]
    return Measured(eps / ruler.unit, ruler, keys)


def regrouped(pairs: RadiusPairs, metric: Metric, eps: Array, is_marked: Array) -> RadiusPairs:
    """The same pairs. Where boxes rule out few tiles, the marked rows get tiles of their own."""
    if not (isinstance(pairs, Tiled | Screened) and is_blunt(pairs.rows)):
        return pairs
    return _in_tiles(metric, eps, pairs.rows, None, is_marked)


def _in_tiles(
    metric: Metric, eps: Array, x: Array, queries: Array | None, is_apart: Array | None
) -> Screened | Tiled:
    is_screened = metric.name in ("euclidean", "cosine") and x.shape[1] > FEW_COLUMNS
    size = 2 * tuning().search_tile if is_screened else None
    space, corners = space_of(metric, eps, x, queries, is_apart, size)
    return Screened(space, x, corners) if is_screened else Tiled(space, x)

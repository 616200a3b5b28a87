"""The choice among the forms of the passes."""

from typing import Any, TypeAlias

import jax.numpy as jnp
from jax import Array

from jaxdr._core import sparse
from jaxdr._core.checks.metrics import Metric
from jaxdr._core.checks.sparse_input import is_sparse
from jaxdr._core.execution.platforms import takes_plain_form
from jaxdr._core.ops.geometry.rulers import ruler_for
from jaxdr._core.ops.radius.plain import Listed, Measured
from jaxdr._core.ops.radius.space import is_blunt, space_of
from jaxdr._core.ops.radius.tiled import Tiled

RadiusPairs: TypeAlias = Listed | Measured | Tiled
"""Each can `count` the weight near a row, `connect` marked rows, and `attach` others to those."""


def pairs_within(metric: Metric, eps: Array, x: Any, queries: Any = None) -> RadiusPairs:
    """The pairs of a query and a row within `eps`. The queries are by default the rows."""
    asked = x if queries is None else queries
    if metric.name == "precomputed" and is_sparse(asked):
        return Listed(eps, asked)
    is_dense, work = not (is_sparse(x) or is_sparse(asked)), len(asked) * len(x) * (x.shape[1] + 8)
    if is_dense and metric.name != "precomputed" and not takes_plain_form(work, 1e8):
        return Tiled(space_of(metric, eps, x, queries), x)
    ruler = ruler_for(metric, x, queries)
    if is_dense:
        keys = x.T[: 0 if metric.name == "precomputed" else None]
    else:
        values, columns, _ = sparse.entries(x if is_sparse(x) else ruler.rows)
        keys = sparse.sum_chunks(ruler.rows, (values * jnp.cos(columns)).sum(axis=1))[None]
    return Measured(eps / ruler.unit, ruler, keys)


def regrouped(pairs: RadiusPairs, metric: Metric, eps: Array, is_marked: Array) -> RadiusPairs:
    """The same pairs. Where boxes rule out few tiles, the marked rows get tiles of their own."""
    if isinstance(pairs, Tiled) and is_blunt(pairs.rows):
        return Tiled(space_of(metric, eps, pairs.rows, is_apart=is_marked), pairs.rows)
    return pairs

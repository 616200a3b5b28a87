"""Leiden's algorithm: local moving, refinement and aggregation, level by level."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import Count, Graph, Role, arrays, compiled, ops
from jaxdr.clustering._communities.aggregation import Level, aggregated, first_level
from jaxdr.clustering._communities.local_moving import moved


@compiled(Role.SEQUENTIAL_STAGE)
def communities(
    graph: Graph, nodes: ops.Nodes, resolution: Array, key: Array, max_iter: Count
) -> tuple[Array, Array, Array]:
    """Each row's community, the largest first; their number; and the modularity."""
    n = nodes.n
    rows, salt = first_level(graph, n), jax.random.bits(key, dtype=jnp.uint32)
    alone = jnp.arange(graph.n_rows, dtype=jnp.int32)

    def iterate(iteration: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
        labels = _through_the_levels(
            rows, best[0], resolution, salt * (2 * iteration.astype(jnp.uint32) + 1)
        )
        is_inside = arrays.take(labels, graph._owners)[:, None] == arrays.take(labels, rows.targets)
        totals = arrays.label_totals(rows.degrees, labels, len(labels))
        modularity = (rows.weights * is_inside).sum() - resolution * (totals**2).sum()
        return jax.tree.map(
            lambda *both: jnp.where(modularity < best[1], *both), best, (labels, modularity)
        )

    labels, modularity = lax.fori_loop(
        0, max_iter, iterate, (alone, jnp.full_like(resolution, -jnp.inf))
    )
    labels = ops.largest_first(nodes.shared(labels), arrays.valid_mask(labels, n))
    return labels, (labels * arrays.valid_mask(labels, n)).max() + 1, modularity


def _through_the_levels(rows: Level, labels: Array, resolution: Array, salt: Array) -> Array:
    """Each row's node at the last level. Nodes only ever merge along edges, so it is connected."""
    nodes = jnp.arange(len(labels), dtype=jnp.int32)

    def coarsen(
        state: tuple[Level, Array, Array, Array],
    ) -> tuple[Level, Array, Array, Array]:
        level, labels, homes, _ = state

        def improve(labels: Array, is_refining: Array) -> tuple[Array, Array]:
            return (
                moved(
                    level, labels, resolution, salt + level.n_nodes.astype(jnp.uint32), is_refining
                ),
            ) * 2

        labels, groups = lax.scan(improve, labels, jnp.array([False, True]))[1]
        numbers = arrays.running_count(groups == nodes) - 1
        groups, n_groups = arrays.take(numbers, groups), numbers[level.n_nodes - 1] + 1
        labels = nodes.at[groups].set(
            arrays.take(ops.min_at(nodes[-1] + 0 * nodes, labels, groups), labels)
        )
        return (
            aggregated(level, groups, n_groups),
            labels,
            arrays.take(groups, homes),
            n_groups < level.n_nodes,
        )

    start = rows, labels, nodes, jnp.array(True)
    return arrays.bounded_while(lambda state: state[3], coarsen, start, len(nodes))[0][2]

"""The labels of rows in tiles: core rows are connected, and a border row joins the nearest.

Both fast forms supply only their sweep over the near pairs.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arrays.loops import bounded_while
from jaxdr._core.ops.graph.components import components
from jaxdr._core.ops.graph.forests import numbered
from jaxdr._core.ops.radius.space import Space
from jaxdr._core.values.numerics import take

T = TypeVar("T")


class Nearest(NamedTuple):
    size: Array
    lowest: Array
    """The least priority among the core rows at that distance."""
    highest: Array

    def with_rows(self, size: Array, sizes: Array, ranks: Array) -> "Nearest":
        """With the rows along axis 1 of `sizes`, after which the least distance is `size`."""

        def least(old: Array, ranks: Array) -> Array:
            found = jnp.where(sizes == size[:, None], ranks, jnp.inf).min(axis=1)
            return jnp.minimum(jnp.where(size < self.size, jnp.inf, old), found)

        return Nearest(size, least(self.lowest, ranks), least(self.highest, -ranks))


def connected(
    lowest_near: Callable[[Array, Array, T], tuple[Array, T, Array]],
    space: Space,
    is_core: Array,
    first_memory: Callable[[Array], T],
) -> Array:
    """Each core row's component, numbered by their first rows; -1 for the other rows.

    `lowest_near(roots, is_core, memory)` gives the lowest root within eps of each core row, its
    next memory, and whether any row has found a lower one. All lie in their tiles.
    """
    is_core = space.index.gather(is_core) & space.index.is_row
    nowhere = is_core.size  # the root of all that is not core

    def offers(forest: Array, memory: T) -> tuple[Array, T, Array]:
        roots = jnp.where(is_core, forest[:-1].reshape(is_core.shape), jnp.inf)
        # As floats, whose minimum is quicker.
        lowest, memory, has_hooked = lowest_near(roots.astype(jnp.float32), is_core, memory)
        lowest = jnp.where(is_core, lowest, nowhere).astype(jnp.int32)
        return jnp.append(lowest, nowhere), memory, has_hooked

    alone = jnp.where(jnp.append(is_core, False), jnp.arange(nowhere + 1, dtype=jnp.int32), nowhere)
    roots = components(offers, alone, first_memory(is_core))
    return numbered(space.index.scatter(roots[:-1].reshape(is_core.shape)), nowhere)


def attached(
    improved: Callable[[Nearest, Array, Array, Array], Nearest],
    space: Space,
    rows: Array,
    core_labels: Array,
    is_loose: Array,
) -> Array:
    """The label of each loose query's nearest core row within eps, or -1.

    `core_labels` has -1 where a row is not core. `improved(best, is_asked, is_core, priorities)`
    sweeps the asked queries over the core rows. All lie in their tiles.
    """
    is_core = space.index.gather(core_labels >= 0)
    is_loose = space.query_index.gather(is_loose) & space.query_index.is_row

    def settle(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        labels, is_asked, is_tie_break = state
        # Sorting by coordinates is slow, so it waits until two clusters are equally near.
        positions = jnp.arange(len(rows), dtype=jnp.int32)
        order = lax.cond(is_tie_break, lambda: _by_coordinates(rows), lambda: positions)
        priorities = jnp.where(is_tie_break, positions.at[order].set(positions), core_labels)
        unknown = jnp.full(is_asked.shape, jnp.inf, jnp.float32)
        best = Nearest(unknown.astype(rows.dtype), unknown, unknown)
        best = improved(best, is_asked, is_core, space.index.gather(priorities).astype(jnp.float32))
        is_found, winner = is_asked & (best.size < jnp.inf), best.lowest.astype(jnp.int32)
        winner = jnp.where(is_tie_break, core_labels[order].at[winner].get(mode="clip"), winner)
        is_tied = is_found & (best.lowest != -best.highest) & ~is_tie_break
        return jnp.where(is_found, winner, labels), is_tied, jnp.array(True)

    start = jnp.full(is_loose.shape, -1, jnp.int32), is_loose, jnp.array(False)
    return space.query_index.scatter(bounded_while(lambda s: s[1].any(), settle, start, 2)[0][0])


def _by_coordinates(rows: Array) -> Array:
    """The order of the rows by their first column, then their second, and so on."""

    def sort_by(order: Array, column: Array) -> tuple[Array, None]:
        return lax.sort((take(column, order), order), num_keys=1, is_stable=True)[1], None

    return lax.scan(sort_by, jnp.arange(len(rows), dtype=jnp.int32), rows.T, reverse=True)[0]

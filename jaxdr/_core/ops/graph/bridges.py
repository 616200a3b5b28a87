"""The shortest bridges between the connected components of a graph."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arrays.blocks import arg_min, block_rows, over_selected
from jaxdr._core.ops.geometry.rulers import Ruler
from jaxdr._core.ops.graph.components import component_roots
from jaxdr._core.ops.graph.forests import min_at
from jaxdr._core.values.numerics import Boolean, spread_rows, take

_N_SAMPLED = 1024


def shortest_bridges(
    ruler: Ruler, components: Array, n_bridges: Array, n_slots: int, may_leave: Boolean = True
) -> tuple[Array, Array]:
    """The ends and lengths of a tree over the components: in turn, the smallest one's exit.

    A bridge starts at a row that `may_leave`. Rows in the component n are left out, and so is a
    component whose exit is infinitely long.
    """
    n, dtype = len(components), ruler.unit.dtype

    def join_smallest(slot: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        components, ends, lengths = state
        sizes = jnp.bincount(components, length=n)
        is_inside = components == jnp.argmin(jnp.where(sizes > 0, sizes, n + 1))
        is_barred = is_inside | (components == n)

        def shorten(best: tuple[Array, Array], batch: Array) -> tuple[Array, Array]:
            distances = ruler.distances(batch)
            least, others, _ = arg_min(
                jnp.where(is_barred | (batch[:, None] == n), jnp.inf, distances)
            )
            length, row, _ = arg_min(least)
            pair = jnp.stack([batch[row], others[row]])
            return jnp.minimum(length, best[0]), jnp.where(length < best[0], pair, best[1])

        none = jnp.array(jnp.inf, dtype), jnp.zeros(2, jnp.int32)
        length, pair = over_selected(is_inside & may_leave, min(block_rows(n), 64), shorten, none)
        joined = jnp.where(length < jnp.inf, components[pair[1]], n)
        components = jnp.where(is_inside, joined, components)
        return components, ends.at[slot].set(pair), lengths.at[slot].set(length)

    start = components, jnp.zeros((n_slots, 2), jnp.int32), jnp.zeros(n_slots, dtype)
    return lax.fori_loop(0, jnp.minimum(n_bridges, n_slots), join_smallest, start)[1:]


def nearest_joined(
    ruler: Ruler, components: Array, is_node: Array, n_parts: Array, k: int
) -> Array:
    """Single linkage of the nodes' components, down to k, or as far as distances are known.

    A gap is measured from a sample of the rows to all others, since all pairs could take far
    longer than the rest of a fit.
    """
    n, rows = len(components), jnp.arange(len(components), dtype=jnp.int32)
    is_sampled = np.zeros(n, bool)
    is_sampled[spread_rows(n, min(n, _N_SAMPLED))] = True
    is_first = take(min_at(jnp.full_like(rows, n), components, rows), components) == rows
    n_bridges = jnp.where(n_parts > k, n_parts - 1, 0)
    ends, lengths = shortest_bridges(
        ruler, jnp.where(is_node, components, n), n_bridges, n, is_first | is_sampled
    )
    order = jnp.argsort(jnp.where(rows < n_bridges, lengths, jnp.inf), stable=True)
    ends = take(components, jnp.where((rows < n_parts - k)[:, None], take(ends, order), 0))
    return take(component_roots(ends[:, 0], ends[:, 1], n), components)

"""Forests as arrays of parents, in which a root is its own. Each walk takes log(depth) steps."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jaxdr._core.arrays.blocks import order_of, running_count
from jaxdr._core.arrays.loops import until_settled
from jaxdr._core.sparse import add_at
from jaxdr._core.values.numerics import take


def flattened(parents: Array) -> Array:
    """Each node's root."""

    def jump(pair: tuple[Array, Array]) -> tuple[Array, Array]:
        return take(pair[0], pair[0]), pair[0]

    first = jump((parents, parents))
    return until_settled(
        lambda pair: (pair[0] != pair[1]).any(), jump, first, len(parents).bit_length()
    )[0][0]


def cut_at(is_marked: Array, parents: Array) -> Array:
    """The forest in which the marked nodes are roots too."""
    return jnp.where(is_marked, jnp.arange(len(parents), dtype=parents.dtype), parents)


def nearest_marked(is_marked: Array, parents: Array) -> Array:
    """The first marked node on the way up from each node, itself included; or else the root."""
    return flattened(cut_at(is_marked, parents))


def over_subtrees(values: Array, parents: Array, scatter: Callable[..., Array] = add_at) -> Array:
    """Each node's sum over itself and all below it, or what another `scatter` makes of them."""
    n = len(parents)

    def jump(pair: tuple[Array, Array]) -> tuple[Array, Array]:
        values, above = pair
        return scatter(values, above, values), take(above, above)

    # One more node, above the roots, takes what they hand up.
    above = jnp.append(jnp.where(parents == jnp.arange(n), n, parents), n)
    start = jnp.pad(values, (0, 1)), above
    (sums, _), _ = until_settled(lambda pair: pair[1].min() < n, jump, start, n.bit_length())
    return sums[:n]


def min_at(totals: Array, indices: Array, amounts: Array) -> Array:
    """`totals.at[indices].min(amounts)` for indices known to be in range."""
    return totals.at[indices].min(amounts, mode="promise_in_bounds", wrap_negative_indices=False)


def numbered(roots: Array, no_root: int) -> Array:
    """Rows with the same root as clusters, numbered by their first rows; -1 for `no_root`."""
    rows, has_root = jnp.arange(len(roots), dtype=jnp.int32), roots < no_root
    first = take(min_at(jnp.full(no_root + 1, len(roots), jnp.int32), roots, rows), roots)
    return jnp.where(has_root, take(running_count(has_root & (first == rows)), first) - 1, -1)


def largest_first(labels: Array, is_row: Array) -> Array:
    """Labels under n, numbered anew by their sizes, and then by their first rows."""
    n, labels = len(labels), numbered(labels, len(labels))
    order = order_of(
        n - add_at(jnp.zeros_like(labels), labels, is_row.astype(jnp.int32)), n.bit_length()
    )
    return take(order.at[order].set(jnp.arange(n, dtype=jnp.int32)), labels)

"""Sums over the rows that share a label."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.blocks import block_rows, sum_blocks
from jaxdr._core.platforms import tuning

_FEW_LABELS = 256


def label_sums(values: Array, labels: Array, n_labels: int) -> Array:
    """The sum of a block's `values` for each label. Labels out of range are left out."""
    if tuning().is_serial or n_labels > _FEW_LABELS:
        # Without the barrier, XLA would scatter straight into the caller's running sum.
        places = jnp.zeros((n_labels, *values.shape[1:]), values.dtype).at[labels]
        sums = places.add(values, mode="drop", wrap_negative_indices=False)
        return lax.optimization_barrier(sums)
    # On an accelerator, a scatter into few places is one long queue.
    members = jax.nn.one_hot(labels, n_labels, dtype=values.dtype)
    return jnp.tensordot(members, values, (0, 0), precision="highest")


def sum_by_label(
    term: Callable[[Any, Array], Array], rows: Any, labels: Array, n_labels: int
) -> Array:
    """`label_sums(term(rows, labels), ...)` in blocks, which keeps long sums accurate."""

    def block_sums(block: tuple[Any, Array], is_new: Array) -> Array:
        return label_sums(term(*block), jnp.where(is_new, block[1], n_labels), n_labels)

    width = max(leaf[0].size for leaf in jax.tree.leaves(rows))
    size = max(min(block_rows(width), 16 * tuning().gather_rows), n_labels)
    return sum_blocks(block_sums, (rows, labels), size)


def label_totals(values: Array, labels: Array, n_labels: int) -> Array:
    """The sum of `values` for each label, over any number of rows."""
    return sum_by_label(lambda block, _: block, values, labels, n_labels)

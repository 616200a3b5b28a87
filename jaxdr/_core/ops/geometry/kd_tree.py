"""A k-d tree of points in a few dimensions, and a beam search for the leaves nearest to queries."""

import functools
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arrays.blocks import materialize
from jaxdr._core.arrays.top_k import nearly_least
from jaxdr._core.values.numerics import Count, safe_divide, take
from jaxdr._core.values.records import record
from jaxdr._core.values.tracing import ceil_div

LEAF_ROWS, FAN = 16, 16
_ONE_MORE = (0, 1), (0, 0), (0, 0), (0, 0)


@record
class KDTree:
    """Each level ends with an empty node, which stands for all that are out of range."""

    positions: Array
    """(leaves, `LEAF_ROWS`): the row in each place. Padding comes last."""
    boxes: list[Array]
    """From the root on, (parents, 2, D, `FAN`): each child's low corner, and minus its high one."""


def kd_tree(points: Array, n: Count) -> KDTree:
    """Of the first n points. Each node is halved along its widest axis."""
    n_leaves = FAN * ceil_div(len(points), FAN * LEAF_ROWS)
    depth, leaves = (n_leaves - 1).bit_length(), jnp.arange(n_leaves, dtype=jnp.int32)
    columns, n_steps = materialize(points.T), 2 ** min(30 - depth, 20)

    def corners(positions: Array) -> tuple[Array, Array, Array]:
        values = materialize(jnp.stack([take(each, positions, "clip") for each in columns]))
        low, high = (jnp.where(positions < n, values, far) for far in (jnp.inf, -jnp.inf))
        return values, low.min(axis=2), high.max(axis=2)

    def halve(positions: Array, height: Array) -> tuple[Array, None]:
        values, low, high = corners(positions)
        nodes = leaves >> height
        low = take(jnp.full_like(low.T, jnp.inf).at[nodes].min(low.T), nodes)
        widths = take(jnp.full_like(high.T, -jnp.inf).at[nodes].max(high.T), nodes) - low
        is_widest = jnp.arange(len(values)) == widths.argmax(axis=1, keepdims=True)
        low, scale = materialize((low.T, safe_divide(n_steps - 1, widths).T * is_widest.T))
        steps = functools.reduce(jnp.add, list((values - low[..., None]) * scale[..., None]))
        steps = jnp.where(positions < n, jnp.clip(steps.astype(jnp.int32), 0, n_steps), n_steps + 1)
        keys = nodes[:, None] * (2 * n_steps) + steps
        ordered = lax.sort((keys.ravel(), positions.ravel()), num_keys=1, is_stable=False)[1]
        return ordered.reshape(positions.shape), None

    start = jnp.arange(n_leaves * LEAF_ROWS, dtype=jnp.int32).reshape(n_leaves, LEAF_ROWS)
    positions = lax.scan(halve, start, jnp.arange(depth, 0, -1, dtype=jnp.int32))[0]
    _, low, high = corners(positions)
    level = jnp.stack([low, -high])
    boxes: list[Array] = []
    while not boxes or level.shape[2] > 1:
        spare = [(0, 0), (0, 0), (0, -level.shape[2] % FAN)]
        level = jnp.pad(level, spare, constant_values=jnp.inf).reshape(2, len(low), -1, FAN)
        boxes.append(jnp.pad(jnp.moveaxis(level, 2, 0), _ONE_MORE, constant_values=jnp.inf))
        level = level.min(axis=3)
    return KDTree(jnp.pad(positions, _ONE_MORE[:2], constant_values=positions.size), boxes[::-1])


def nearest_leaves(
    tree: KDTree, queries: Array, size_of: Callable[[list[Array]], Array], beams: tuple[int, int]
) -> tuple[Array, Array]:
    """The leaves (m, beam) nearest to each query, and a floor (m,) under its gaps from the others.

    `size_of` joins the gaps along the axes. `beams` are the nodes kept on the way, and at the end.
    """
    nodes, floors = jnp.zeros((len(queries), 1), jnp.int32), jnp.full_like(queries[:, 0], jnp.inf)
    for level, boxes in enumerate(tree.boxes, 1):
        children = nodes[..., None] * FAN + jnp.arange(FAN, dtype=jnp.int32)
        children = children.reshape(len(queries), -1)
        n_children = len(tree.boxes[level] if level < len(tree.boxes) else tree.positions) - 1
        if (beam := beams[level == len(tree.boxes)]) >= min(n_children, children.shape[1]):
            nodes = children[:, :n_children]
            continue
        own = materialize(take(boxes, materialize(nodes), "clip"))
        gaps = [
            jnp.maximum(jnp.maximum(own[:, :, 0, axis] - at, own[:, :, 1, axis] + at), 0)
            for axis, at in enumerate(queries.T[..., None, None])
        ]
        positions, levels = nearly_least(size_of(gaps).reshape(children.shape), beam + 1)
        nodes = jnp.take_along_axis(children, positions[:, :-1], axis=1, mode="clip")
        floors = jnp.minimum(floors, levels[:, -1])
    return nodes, floors

"""From the hierarchy of rows to that of clusters, and the choice among those."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import Role, arrays, checks, compiled, ops, sparse

_MOST_DENSITY = 1e25
"""Stands for λ = 1/0, beside a λ of 1 at the top."""


class Condensed(NamedTuple):
    """Clusters, the root first and each before its children, and where each row leaves them."""

    parents: Array
    births: Array
    """The distance under which each is apart from its siblings."""
    ends: Array
    """The least distance above 0 at which it loses a row."""
    stabilities: Array
    n_clusters: Array
    clusters: Array
    """(n,): the last that each row is in."""
    exits: Array
    """(n,): the distance under which it is in none."""


class Choice(NamedTuple):
    labels: Array
    probabilities: Array
    outlier_scores: Array
    n_clusters: Array
    reaches: Array
    """(n,): the distance at which each row's cluster is born; 0 for noise."""


@compiled(Role.STAGE)
def condensed(tree: ops.Dendrogram, min_cluster_size: Array) -> Condensed:
    """A split into two or more large parts ends a cluster. Small parts only fall out of it."""
    heights, eps = tree.heights, jnp.finfo(tree.heights.dtype).eps
    is_root = jnp.arange(len(heights)) == len(heights) - 1
    # Merges at one height are one merge of many parts, so that no order among them matters.
    is_apart = is_root | (arrays.take(heights, tree.parents) > heights * (1 + 8 * eps))
    above = arrays.take(ops.nearest_marked(is_apart, tree.parents), tree.parents)
    is_large = is_apart & (tree.sizes >= checks.with_slack(min_cluster_size)) & ~is_root
    n_large = sparse.add_at(jnp.zeros_like(above), above, is_large.astype(jnp.int32))
    is_birth = is_root | (is_large & (arrays.take(n_large, above) > 1))
    counts = arrays.running_count(is_birth)
    clusters = arrays.take(counts[-1] - counts, ops.nearest_marked(is_birth, tree.parents))
    exits = ops.nearest_marked(is_large, tree.parents)[: tree.n_rows]

    unit = arrays.power_of_two(jnp.where(heights < jnp.inf, heights, 0).max())
    densities = jnp.minimum(unit / heights, _MOST_DENSITY)
    masses = jnp.where(is_large, tree.sizes * (densities - arrays.take(densities, above)), 0)
    masses = jnp.where(is_root, tree.sizes * densities, masses)
    none, positions = jnp.full_like(heights, jnp.inf), jnp.where(is_birth, clusters, len(heights))
    return Condensed(
        parents=jnp.zeros_like(above).at[positions].set(arrays.take(clusters, above), mode="drop"),
        births=none.at[positions].set(arrays.take(heights, above), mode="drop"),
        ends=ops.min_at(
            none, clusters, jnp.where((is_large | is_root) & (heights > 0), heights, jnp.inf)
        ),
        stabilities=sparse.add_at(jnp.zeros_like(heights), clusters, masses),
        n_clusters=counts[-1],
        clusters=arrays.take(clusters, exits),
        exits=arrays.take(heights, exits),
    )


def chosen(tree: Condensed, selection: str, epsilon: Array, may_be_single: bool) -> Choice:
    """The flat clustering, and each row's two scores."""
    n_slots = (
        max(arrays.bucket(int(tree.n_clusters), 1), 2**15) if checks.is_concrete(tree) else None
    )
    return _chosen(
        tree, selection, epsilon, may_be_single, n_slots and min(n_slots, len(tree.parents))
    )


@compiled(Role.STAGE)
def _chosen(
    tree: Condensed, selection: str, epsilon: Array, may_be_single: bool, n_slots: int | None
) -> Choice:
    parents, births, ends, stabilities = (part[:n_slots] for part in tree[:4])
    is_cluster = (jnp.arange(len(parents)) > 0) & (jnp.arange(len(parents)) < tree.n_clusters)
    is_kept = is_cluster.at[parents].set(False)
    if selection == "eom":
        is_kept = _by_excess_of_mass(parents, stabilities, is_cluster, is_kept)
    outermost = is_kept & (arrays.take(ops.nearest_marked(is_kept, parents), parents) == 0)
    is_root_best = stabilities[0] * (selection == "eom") >= (stabilities * outermost).sum()
    lifted = ops.nearest_marked((births >= epsilon) | (parents == 0), parents)
    is_kept = jnp.zeros_like(is_kept).at[lifted].max(is_kept)
    is_kept &= arrays.take(ops.nearest_marked(is_kept, parents), parents) == 0

    own = arrays.take(ops.nearest_marked(is_kept, parents), tree.clusters)
    labels = ops.numbered(jnp.where(own > 0, own, len(parents)), len(parents))

    reaches = jnp.where(own > 0, arrays.take(births, own), 0)
    if may_be_single:
        is_single = is_root_best | (is_kept & (births < epsilon)).any()
        last = jnp.where(epsilon > 0, epsilon, ends[0]) * (1 + 8 * jnp.finfo(ends.dtype).eps)
        is_in = (tree.exits <= last) & (tree.exits < jnp.inf)
        labels, own = jnp.where(is_single, is_in.astype(labels.dtype) - 1, labels), own * ~is_single
        reaches = jnp.where(is_single, jnp.where(is_in, last * (1 + 1e-5), 0), reaches)

    def share(distances: Array) -> Array:
        """Each row's λ over that of a distance."""
        return jnp.where(tree.exits == jnp.inf, 0, jnp.minimum(distances / tree.exits, 1))

    densest = arrays.take(ops.over_subtrees(ends, parents, ops.min_at), tree.clusters)
    probabilities = jnp.where(labels >= 0, share(arrays.take(ends, own)), 0)
    return Choice(labels, probabilities, 1 - share(densest), labels.max() + 1, reaches)


def _by_excess_of_mass(
    parents: Array, stabilities: Array, is_cluster: Array, is_leaf: Array
) -> Array:
    """Which clusters are as stable as the best choice below them.

    Each round judges all at once against the last round's choice, which can only improve.
    """

    def improve(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        is_kept, n_rounds = state[0], state[2]
        worths = ops.over_subtrees(
            stabilities * is_kept, ops.cut_at(arrays.take(is_kept, parents), parents)
        )
        below = sparse.add_at(jnp.zeros_like(worths), parents, worths)
        return is_cluster & (stabilities * (1 + 1e-5) >= below), is_kept, n_rounds + 1

    def is_changing(state: tuple[Array, Array, Array]) -> Array:
        return (state[0] != state[1]).any() & (state[2] <= len(parents))

    return lax.while_loop(is_changing, improve, (is_leaf, ~is_leaf, jnp.int32(0)))[0]

"""Connected components."""

from collections.abc import Callable
from typing import TypeVar

import jax.numpy as jnp
from jax import Array

from jaxdr._core.arrays.blocks import running_count
from jaxdr._core.arrays.loops import bounded_while
from jaxdr._core.ops.graph.forests import flattened
from jaxdr._core.runtime.programs import compiled
from jaxdr._core.runtime.roles import Role
from jaxdr._core.values.numerics import Count, take

T = TypeVar("T")


def components(
    offers: Callable[[Array, T], tuple[Array, T, Array]], roots: Array, memory: T
) -> Array:
    """The lowest node in each node's component, from a forest in which each points at its root.

    In each round, every root hooks onto the lowest root that one of its nodes has an edge to. The
    edges need never be stored: `offers(roots, memory)` gives that lowest root for each node, its
    next memory, and whether another round is due.
    """

    def one_round(state: tuple[Array, T, Array]) -> tuple[Array, T, Array]:
        lowest, memory, is_due = offers(*state[:2])
        return flattened(state[0].at[state[0]].min(lowest)), memory, is_due

    # A round joins two components at least, but for a few that only widen the search.
    start = roots, memory, jnp.array(True)
    return bounded_while(lambda state: state[2], one_round, start, len(roots) + 4)[0][0]


def component_roots(ends: Array, other_ends: Count, n: int) -> Array:
    """The first row of each of n rows' component, for edges whose two ends broadcast together."""

    def offers(roots: Array, _: None) -> tuple[Array, None, Array]:
        a, b = take(roots, ends), take(roots, other_ends)
        return roots.at[jnp.maximum(a, b)].min(jnp.minimum(a, b)), None, (a != b).any()

    return components(offers, jnp.arange(n, dtype=jnp.int32), None)


@compiled(Role.STAGE)
def connected_components(ends: Array, other_ends: Count, n: int) -> tuple[Array, Array]:
    """`component_roots`, numbered from 0, and how many there are."""
    roots = component_roots(ends, other_ends, n)
    counts = running_count(roots == jnp.arange(n))
    return take(counts, roots) - 1, counts[-1]

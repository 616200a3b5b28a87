"""Work on a set whose size is traced, at a cost that follows the size."""

import functools
from collections.abc import Callable
from typing import TypeVar

import jax.numpy as jnp
from jax import Array, lax

T = TypeVar("T")


def with_room_for(count: Array, work: Callable[[int], T], smallest: int, largest: int) -> T:
    """`work(size)` for the first of a few static sizes that holds `count`, or for `largest`.

    All sizes are in one compiled program. Under `vmap` each of them runs, which costs little more
    than the largest alone.
    """
    sizes = [largest]
    # Each size takes as long to compile, but only large ones cost much to run.
    while (smaller := sizes[0] // (2 if sizes[0] > 512 else 3)) >= smallest:
        sizes.insert(0, smaller)
    branches = [functools.partial(work, size) for size in sizes]
    return lax.switch((count > jnp.array(sizes)).sum(), branches)

"""Loops and branches that depend on values. Every such loop has a bound, so that it ends."""

from collections.abc import Callable
from typing import TypeVar

import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.values.status import Flag
from jaxdr._core.values.tracing import PyTree, is_concrete

T = TypeVar("T")

UNFINISHED = Flag(
    "unfinished",
    "The tree was not complete after the most rounds that valid distances can need. Check that "
    "the metric is symmetric, finite and never negative.",
    fatal=True,
)


def bounded_while(
    is_unfinished: Callable[[T], PyTree], step: Callable[[T], T], state: T, max_trips: int
) -> tuple[T, Array]:
    """`lax.while_loop` of at most `max_trips`, and whether that bound has cut it short."""
    last = lax.while_loop(
        lambda carry: is_unfinished(carry[0]) & (carry[1] < min(max_trips, 2**31 - 1)),
        lambda carry: (step(carry[0]), carry[1] + 1),
        (state, jnp.int32(0)),
    )[0]
    return last, is_unfinished(last)


def until_settled(
    is_unsettled: Callable[[T], PyTree], step: Callable[[T], T], state: T, max_trips: int
) -> tuple[T, Array]:
    """`bounded_while` of a few steps that change nothing once it has settled.

    An accelerator takes them all, which costs less than waiting for the host after each.
    """
    if tuning().is_cpu:
        return bounded_while(is_unsettled, step, state, max_trips)
    last = lax.scan(lambda state, _: (step(state), None), state, length=max_trips)[0]
    return last, is_unsettled(last)


@custom_vmap
def most_in_batch(choice: Array) -> Array:
    """`choice`, or under `vmap` its largest value. A branch on it then still runs one side only."""
    return choice


@most_in_batch.def_vmap
def _most(size: int, is_batched: list[bool], choices: Array) -> tuple[Array, bool]:
    return most_in_batch(choices.max(axis=0) if is_batched[0] else choices), False


def static_if_known(choice: Array) -> Array | int:
    """A concrete choice as a Python number, so that a program compiles only that `branch`."""
    return int(choice) if is_concrete(choice) else choice


def branch(choice: Array | int, *branches: Callable[[], T]) -> T:
    """`lax.switch`. A Python number traces only its own branch."""
    if isinstance(choice, int):
        return branches[choice]()
    return lax.switch(choice.astype(jnp.int32), branches)

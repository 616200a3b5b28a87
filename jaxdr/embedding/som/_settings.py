"""The schedules and the start, as users give them."""

import math
from typing import Annotated, Any

import jax.numpy as jnp
from jax import Array

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.given import Check, Given, rows_check
from jaxdr._core.arguments.settings import as_choice, as_function
from jaxdr._core.values.bundles import Bundle
from jaxdr.embedding.som._grid import as_grid


def _schedule(end: Check) -> Check:
    """A function of time, or the number at one `end` of the default schedule."""

    def run(value: Any, name: str, given: Given) -> Any:
        return as_function(value, name) if callable(value) else end.run(value, name, given)

    return Check(f"a schedule, or {end}", run)


def _start(init: Any, name: str, given: Given) -> Any:
    if isinstance(init, str):
        return as_choice(init, name, ("pca", "random"))
    if given["metric"].name == "precomputed":
        raise ValueError('With metric="precomputed", init must be "pca" or "random".')
    start, n_units = takes.more_rows(init, name, given), math.prod(given["grid"])
    if len(start) != n_units:
        raise ValueError(f"init needs a row for each of {n_units} units, not {len(start)}.")
    return start


Grid = Annotated[Any, Check("sides", lambda grid, _, given: as_grid(grid, given["topology"]))]
Start = Annotated[Any, rows_check('"pca", "random" or a codebook', _start)]
Width = Annotated[Any, _schedule(takes.number(positive=True))]
Rate = Annotated[Any, _schedule(takes.number(high=1, positive=True))]


def sigma_at(problem: Bundle, time: Array) -> Array:
    """σ(t): by default it shrinks from a quarter of the longest side."""
    if callable(last := problem.sigma):
        return jnp.asarray(last(time), time.dtype)
    return last * jnp.maximum(max(problem.grid) / 4 / last, 1) ** (_to_go(problem, time) ** 2)


def rate_at(problem: Bundle, time: Array) -> Array:
    """α(t): by default it falls linearly to 0."""
    if callable(first := problem.learning_rate):
        return jnp.asarray(first(time), time.dtype)
    return first * _to_go(problem, time)


def _to_go(problem: Bundle, time: Array) -> Array:
    # Online, t runs up to the end of the last epoch; in batches, only to its start.
    end = (problem.max_iter - (problem.method == "batch")).astype(time.dtype)
    return jnp.maximum(end - time, 0) / jnp.maximum(end, 1)

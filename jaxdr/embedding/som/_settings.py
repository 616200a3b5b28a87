"""The schedules and the initialisation, as users give them."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array
from jax.tree_util import Partial

from jaxdr._core import ArrayLike, Metric, checks
from jaxdr.embedding.som._records import Problem


def as_schedule(
    inputs: checks.Inputs, value: float | Array | Callable, name: str, high: float | None = None
) -> Array | Partial:
    """A function of time, or the number at one end of the default schedule."""
    if callable(value):
        return checks.as_function(value, name)
    return inputs.number(value, name, 0, high, positive=True)


def as_initialization(
    inputs: checks.Inputs, init: str | ArrayLike, x: Array, metric: Metric, n_units: int
) -> tuple[str, Array | None]:
    """The name of an initialisation, or else `"given"` and the codebook."""
    if isinstance(init, str):
        return checks.as_choice(init, "init", ("pca", "random")), None
    if metric.name == "precomputed":
        raise ValueError('With metric="precomputed", init must be "pca" or "random".')
    start = inputs.more_rows(init, "init", x, metric)
    if len(start) != n_units:
        raise ValueError(f"init needs a row for each of {n_units} units, not {len(start)}.")
    return "given", start


def sigma_at(problem: Problem, time: Array) -> Array:
    """σ(t): by default it shrinks from a quarter of the longest side."""
    if callable(last := problem.sigma):
        return jnp.asarray(last(time), time.dtype)
    return last * jnp.maximum(max(problem.grid) / 4 / last, 1) ** (_to_go(problem, time) ** 2)


def rate_at(problem: Problem, time: Array) -> Array:
    """α(t): by default it falls linearly to 0."""
    if callable(first := problem.learning_rate):
        return jnp.asarray(first(time), time.dtype)
    return first * _to_go(problem, time)


def _to_go(problem: Problem, time: Array) -> Array:
    # Online, t runs up to the end of the last epoch; in batches, only to its start.
    end = jnp.asarray(problem.max_iter - (problem.method == "batch"), time.dtype)
    return jnp.maximum(end - time, 0) / jnp.maximum(end, 1)

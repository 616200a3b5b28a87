"""k-means++: rows that lie far apart, for centres to start from."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arrays.blocks import block_rows, map_blocks, materialize
from jaxdr._core.arrays.sums import column_mean
from jaxdr._core.ops.geometry.roots import nearest_root
from jaxdr._core.ops.geometry.screening import quick_format, screening_product
from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.values.numerics import Count, lengths, matmul, power_of_two, safe_divide, take
from jaxdr._core.values.tracing import bucket, ceil_div

_SAMPLED_FOR_A_SEED, _BATCH, _N_TRIALS = 8, 32, 2


def plus_plus(
    costs_to: Callable[[Array], Array], weights: Array, n: Count, k: Count, n_slots: int, key: Array
) -> Array:
    """Draw a few rows in proportion to their cost, and keep the one that lowers the loss most.

    That gives k of the first n rows, in `n_slots`. `costs_to` takes a few rows to (few, n) costs.
    """
    tries, n_tries = jnp.arange(2 + int(math.log(n_slots))), 2 + jnp.log(k).astype(int)
    uniform = jax.random.uniform(key, (n_slots * 2 * len(tries),), weights.dtype)
    # Laid out by the real numbers of centres and tries, so that padding changes no draw.
    uniform = take(uniform, jnp.arange(2 * n_slots).reshape(-1, 2, 1) * n_tries + tries, "clip")

    def pick(index: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        costs, chosen = state
        odds = weights * jnp.maximum(costs, 0)
        trials = _draw(jnp.where((index == 0) | ~odds.any(), weights, odds), n, uniform[index])
        outcomes = jnp.where(weights > 0, jnp.minimum(costs, costs_to(trials)), 0)
        losses = jnp.where(tries < n_tries, (outcomes * weights).sum(axis=1), jnp.inf)
        best = jnp.where(index == 0, 0, losses.argmin())
        return outcomes[best], chosen.at[index].set(trials[best].astype(jnp.int32))

    start = jnp.full_like(weights, jnp.inf), jnp.zeros(n_slots, jnp.int32)
    # An accelerator fills the spare slots too, since the host would wait for each of k trips.
    chosen = lax.fori_loop(0, k if tuning().is_cpu else n_slots, pick, start)[1]
    return jnp.where(jnp.arange(n_slots) < k, chosen, chosen[0])  # row 0 may have no weight


def _draw(odds: Array, n: Count, uniform: Array) -> Array:
    """Rows in proportion to `odds`: one of √n runs, then a row. One long cumsum is far slower."""

    def choose(odds: Array, uniform: Array) -> Array:
        ends = jnp.cumsum(odds, axis=-1)
        is_reached = (ends >= uniform[:, None] * ends[..., -1:]) & (odds > 0)
        return is_reached.argmax(axis=-1)

    most = math.isqrt(len(odds))
    length = jnp.minimum(nearest_root(jnp.asarray(n, float)).astype(int), most)
    odds = jnp.pad(odds, (0, 4 * most))
    runs = jax.vmap(lambda run: lax.dynamic_slice_in_dim(odds, run * length, most))(
        jnp.arange(most + 2)
    )
    runs = jnp.where(jnp.arange(most) < length, runs, 0)
    chosen = choose(runs.sum(axis=1), uniform[0])
    return chosen * length + choose(runs[chosen], uniform[1])


def many_seeds(x: Array, weights: Array, k: Count, n_slots: int, key: Array) -> Array:
    """`plus_plus` under the Euclidean distance, for hundreds of seeds or more.

    It works on a sample, and draws the trials of many seeds at once, so that one matrix product
    measures them. A trial that an earlier seed has made useless then lowers the loss least.
    """
    sample_key, key = jax.random.split(key)
    rows, weights, points = _far_sample(
        x, weights, _SAMPLED_FOR_A_SEED * bucket(n_slots, 8), sample_key
    )
    format, norms = quick_format(points), (points * points).sum(axis=1)
    columns = materialize((-2 * points.T).astype(format))

    def pick_batch(batch: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        odds = weights * state[0]
        uniform = jax.random.uniform(
            jax.random.fold_in(key, batch), (2, _BATCH * _N_TRIALS), odds.dtype
        )
        trials = _draw(jnp.where(odds.any(), odds, weights), len(rows), uniform)
        products = materialize(screening_product(take(points, trials), columns, format))

        def pick(costs: Array, each: tuple[Array, Array]) -> tuple[Array, Array]:
            squares = jnp.maximum(each[1] + norms + take(norms, each[0])[:, None], 0)
            outcomes = materialize(jnp.minimum(costs, squares))
            best = matmul(outcomes, weights).argmin()
            return outcomes[best], each[0][best]

        each = trials.reshape(_BATCH, -1), products.reshape(_BATCH, _N_TRIALS, -1)
        costs, seeds = lax.scan(pick, state[0], each)
        return costs, state[1].at[batch].set(take(rows, seeds))

    start = (
        4 * jnp.full_like(norms, norms.max()),
        jnp.zeros((ceil_div(n_slots, _BATCH), _BATCH), jnp.int32),
    )
    chosen = lax.fori_loop(0, len(start[1]), pick_batch, start)[1].ravel()[:n_slots]
    return jnp.where(jnp.arange(n_slots) < k, chosen, chosen[0])


def _far_sample(x: Array, weights: Array, size: int, key: Array) -> tuple[Array, Array, Array]:
    """Rows, their weights, and their scaled offsets. Half are drawn by their cost at the mean.

    A small, distant group then keeps its part in the loss (Bachem, Lucic and Krause 2018).
    """
    mean = column_mean(x, weights)
    distances = map_blocks(lambda rows: lengths(rows - mean), x, block_rows(x.shape[1]))
    unit = power_of_two(jnp.where(weights > 0, distances, 0).max())
    costs = jnp.where(weights > 0, weights * jnp.square(distances / unit), 0)
    odds = weights / weights.sum() + safe_divide(costs, costs.sum())
    ends = jnp.cumsum(odds)
    marks = (jnp.arange(size, dtype=ends.dtype) + jax.random.uniform(key, (), ends.dtype)) / size
    rows = jnp.searchsorted(ends, marks * ends[-1]).astype(jnp.int32)
    rows = jnp.where(take(weights, rows, "fill", 0) > 0, rows, weights.argmax().astype(jnp.int32))
    return (
        rows,
        take(weights / weights.sum(), rows) / take(odds, rows),
        (take(x, rows) - mean) / unit,
    )

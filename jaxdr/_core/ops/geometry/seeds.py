"""k-means++: rows that lie far apart, for centres to start from."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.ops.geometry.roots import nearest_root
from jaxdr._core.runtime.platforms import tuning
from jaxdr._core.values.numerics import Count, take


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

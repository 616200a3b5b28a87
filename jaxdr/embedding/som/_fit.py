"""The self-organising map: its epoch, its start, and `fit`."""

import math
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.inputs import with_shape
from jaxdr._core.arguments.metrics import BAD_METRIC
from jaxdr._core.arguments.settings import as_key
from jaxdr._core.execution.memory import check_room
from jaxdr._core.method import loop
from jaxdr._core.method.iterative import iterative_method
from jaxdr._core.method.states import State
from jaxdr._core.values.bundles import Bundle
from jaxdr._core.values.numerics import take
from jaxdr._core.values.status import Trouble, any_non_finite, status_of
from jaxdr.embedding.som._grid import neighbors_on, positions_on
from jaxdr.embedding.som._records import SOM
from jaxdr.embedding.som._settings import Grid, Rate, Start, Width
from jaxdr.embedding.som._training import batch_epoch, online_epoch, principal_start, random_start
from jaxdr.embedding.som._units import gaps, mean_distance, units_of, winners

_DIVERGED = Trouble(
    "diverged",
    "The training diverged. A schedule must give finite values, and learning_rate must stay "
    "between 0 and 1.",
    fatal=True,
)


def _epoch(problem: Bundle, state: State) -> Array:
    time = state.n_iter.astype(state.params.dtype)
    if problem.method == "batch":
        return batch_epoch(problem, state.params, time)
    return online_epoch(
        problem, state.params, time, jax.random.fold_in(state._key, state.n_iter + 1)
    )


def _quantization_error(problem: Bundle, codebook: Array) -> Array:
    codebook = with_shape(codebook, "params", (len(problem.positions), problem.x.shape[1]))
    units = units_of(problem.metric, problem.x, codebook)
    return mean_distance(units, problem.x, winners(units, problem.x))


def _prepare(given: Bundle) -> dict[str, Any]:
    x, n_units = given.x, math.prod(given.grid)
    n_bytes = n_units * (3 * x.shape[1] * x.dtype.itemsize + 64 * len(given.grid))
    check_room(n_bytes, f"A map of {n_units:,} units", "Use a smaller grid")
    if given.method == "online" and given.metric.name == "precomputed":
        raise ValueError('method="online" needs coordinates. For distances, use method="batch".')
    return {"positions": jax.device_put(positions_on(given.grid, given.topology).astype(x.dtype))}


def _init(problem: Bundle, key: Array | None) -> State:
    later, codebook = (
        as_key(key, 'method="online"') if problem.method == "online" else None,
        problem.init,
    )
    if isinstance(codebook, str):
        is_random = codebook == "random"
        codebook = (
            random_start(problem, as_key(key, 'init="random"'))
            if is_random
            else principal_start(problem)
        )
    return State(codebook, _key=later)


def _result(problem: Bundle, state: State) -> SOM:
    x, codebook, positions = problem.x, state.params, problem.positions
    units = units_of(problem.metric, x, codebook)
    labels = winners(units, x)
    error = mean_distance(units, x, labels)
    neighbors = neighbors_on(problem.grid, problem.topology)
    is_real = neighbors != np.arange(neighbors.shape[1])
    shares = (is_real / is_real.sum(axis=0)).astype(x.dtype)
    heights = (gaps(units, x, jnp.asarray(neighbors, jnp.int32)) * shares).sum(axis=0)
    status = status_of({_DIVERGED: any_non_finite(codebook), BAD_METRIC: jnp.isnan(error)})
    results = (
        take(positions, labels),
        labels,
        codebook,
        positions,
        error,
        state.n_iter,
        state.converged,
    )
    private = heights.reshape(problem.grid), units.spreads, problem.metric
    return SOM(*results, status, *private, problem.grid, problem.topology)


def fit(
    x: takes.SeveralRows,
    grid: Grid = (10, 10),
    *,
    key: Array | None = None,
    method: Literal["batch", "online"] = "batch",
    topology: Literal["rectangular", "hexagonal"] = "rectangular",
    metric: takes.Metric = "euclidean",
    init: Start = "pca",
    sigma: Width = 0.4,
    learning_rate: Rate = 0.5,
    max_iter: takes.Steps = 20,
    max_time: float | None = None,
    callback: loop.Callback | None = None,
    progress: bool | None = None,
) -> SOM:
    """Fit a grid of units m_i to the rows, so that neighbouring units are alike (Kohonen 1982).

    A row's winner W is its nearest unit, and h = exp(-|g_i - g_W|² / 2σ(t)²) for grid positions
    g. `"batch"` sets each unit to the h-weighted mean of the rows. `"online"` visits the rows one
    by one: m_i += α(t) h (x - m_i). With U units, an epoch takes O((n + U)UD) time and
    O((n + U)D) memory.

    Args:
        x: (n, D) rows.
        grid: The number of units along each side; any number of sides.
        key: Needed for `method="online"` and `init="random"`.
        method: `"batch"` or `"online"`.
        topology: `"rectangular"`, or `"hexagonal"` for two sides.
        metric: As in `neighbors.search`. It picks the winners. Means are taken on the sphere for
            the cosine and for places. `"precomputed"` needs `method="batch"`.
        init: `"pca"`, `"random"` rows, or a (U, D) codebook.
        sigma: The last σ, in grid steps; it shrinks to that from a quarter of the longest side.
            Or an optax schedule of t, the number of epochs so far (fractional when online).
        learning_rate: The first α, which falls linearly to 0; or a schedule of t. Online only.
        max_iter: The number of epochs.
        max_time: Stop after this many seconds of epochs.
        callback: Sees the state after each epoch, and stops the run by returning true.
        progress: Show a bar; by default on a terminal or in a notebook, after two seconds.

    Examples:
        >>> from jaxdr import som
        >>> som.fit([[0], [1], [50], [51]], (2,)).labels.tolist()
        [0, 0, 1, 1]
    """
    return _SOM.fit(**locals())


_SOM = iterative_method(
    _prepare,
    _init,
    _epoch,
    _quantization_error,
    finish=_result,
    derivative="Its embedding moves in jumps.",
    settings=fit,
    name="the SOM",
)
prepare, init, step = _SOM.prepare, _SOM.init, _SOM.step
loss, finish = _SOM.loss, _SOM.finish

"""Mini-batch k-means, for rows that arrive a batch at a time: the calls and their checks."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core import ArrayLike, Flag, Status, Work, checks, compiled, loop, status_of
from jaxdr.clustering.kmeans._fit import State, _init, lloyd, prepare
from jaxdr.clustering.kmeans._inputs import check_room_for, rows_and_status
from jaxdr.clustering.kmeans._moving_means import with_batch
from jaxdr.clustering.kmeans._records import EMPTY_CLUSTERS, KMeans, Stream

_SKIPPED_ROWS = Flag(
    "skipped_rows",
    "Rows that hold NaN or infinity were left out of the stream. Check what produces the batches.",
)
_DEAD_CENTERS = Flag(
    "dead_centers",
    "Some centres no longer get rows, so the stream has drifted away from them. Shuffle the rows, "
    "or pass init_stream a decay, which forgets, and a min_share, which restarts such centres.",
)

_MOST_MISSED = 100
"""Without a drift, a centre misses so many rows in a run with a probability of e^-100."""


@loop.piece
def init_stream(
    batch: ArrayLike | None,
    n_clusters: int,
    *,
    key: Array | None = None,
    metric: str = "euclidean",
    init: str | ArrayLike = "k-means++",
    n_init: int | str = "auto",
    decay: float | Array | None = None,
    min_share: float | Array = 0,
    sample_weight: ArrayLike | None = None,
) -> Stream:
    """Start mini-batch k-means (Sculley 2010), from a first batch or from given centres.

    By default a centre is the mean of all its rows, so every batch, especially the first, should be
    a representative sample: shuffle sorted rows. With `decay`, it is a moving average, which
    follows rows that drift. The state holds O(kD) numbers.

    Args:
        batch: (m, D) rows, which are clustered in full. None starts at the centres in `init`.
        n_clusters: k.
        key: Needed unless `init` gives the centres.
        metric: `"euclidean"` or `"cosine"`.
        init: As in `fit`.
        n_init: As in `fit`.
        decay: The share of its count that a centre keeps at each batch, from 0 to 1.
        min_share: A centre with less than this part of the mean count restarts at one of the
            batch's costliest rows. It is from 0 to 1.
        sample_weight: (m,) non-negative weights of the first batch.

    Examples:
        >>> from jaxdr import kmeans
        >>> state = kmeans.init_stream(None, 2, init=[[1], [9]], decay=0.5)
        >>> state = kmeans.update(state, [[0], [0], [10]])
        >>> state = kmeans.update(state, [[2], [10]])
        >>> state.params.tolist(), state.counts.tolist()
        ([[1.0], [10.0]], [2.0, 1.5])
    """
    checks.as_choice(metric, "metric", ("euclidean", "cosine"))
    if batch is None and (isinstance(init, str) or sample_weight is not None):
        raise ValueError("Without a batch, pass (k, D) centres as init, and no sample_weight.")
    rows = cast(ArrayLike, init) if batch is None else batch
    problem = checks.refuse_derivative(
        prepare(
            rows, n_clusters, metric=metric, init=init, n_init=n_init, sample_weight=sample_weight
        ),
        "kmeans.init_stream",
    )
    checks.keep_batch()
    inputs = checks.Inputs(work=Work.ROWS)
    inputs.as_data(problem.x, status_of({_SKIPPED_ROWS: np.False_}, problem.status))
    kept, share = (
        inputs.optional_number(decay, "decay", 1),
        inputs.number(min_share, "min_share", 0, 1),
    )
    is_plain = batch is not None and decay is None and checks.is_exactly(share, 0)

    state: State = _init(problem, key=key)
    if batch is not None:
        state = loop.run(loop.Chunks(lloyd), problem, state)
    zeros = jnp.zeros_like(state.params[:, 0])
    stream = Stream(
        params=state.params,
        counts=zeros,
        n_iter=jnp.zeros((), jnp.int32),
        status=problem.status,
        _sizes=jnp.zeros_like(zeros),  # no two leaves share memory, so that a step can donate them
        _missed=jnp.zeros_like(zeros),
        _loss=jnp.zeros((), zeros.dtype),
        _metric=problem.metric,
        _decay=None if kept is None else jnp.copy(kept),
        _min_share=None if is_plain else jnp.copy(share),
    )
    if batch is not None:
        x, n = inputs.laid_out(problem.x)
        weights = None if sample_weight is None else inputs.per_row(problem.sample_weight, fill=0)
        stream = with_batch(stream, x, n, weights)
    return checks.named(inputs.result(stream), problem.feature_names)


@checks.public
def update(
    state: Stream,
    batch: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    axis_name: Hashable | None = None,
) -> Stream:
    """The state after one more batch: each centre moves to the running mean of its rows.

    Args:
        state: From `init_stream` or `update`.
        batch: (m, D) rows. In a dense array, a row with NaN or infinity is left out, and sets
            `status.skipped_rows`.
        sample_weight: (m,) non-negative weights, which may all be 0.
        axis_name: Inside `jax.shard_map`, the axis or axes over which the batch is split. Every
            device then gets the state that has seen all the rows.
    """
    inputs = checks.Inputs(state, Stream, "state", work=Work.ROWS)
    batch, is_finite = _with_finite_rows(inputs.by_name(batch, "batch"), state.params)
    batch, status = rows_and_status(batch, state._metric, "batch", state._n_columns)
    weights, status = _weights(sample_weight, is_finite, batch, status)
    if axis_name is not None:
        status = jax.tree.map(lambda flag: lax.psum(jnp.int32(flag), axis_name) > 0, status)
    checks.keep_batch()
    check_room_for(batch, len(state.params))
    x, n = inputs.laid_out(inputs.noted(batch, checks.checked(status)))
    bare = replace(state, status=checks.all_clear())  # so that new flags need no new program
    return inputs.result(with_batch(bare, x, n, inputs.per_row(weights, fill=0), axis_name))


@checks.public
def finish_stream(state: Stream) -> KMeans:
    """The model of all the batches. `labels` is empty: `predict` gives them.

    `loss` adds up each batch's loss at the centres as they were when it arrived. It never decays.
    """
    return checks.Inputs(state, Stream, "state").fitted(_model(state))


@compiled
def _model(state: Stream) -> KMeans:
    has_drifted = (state._missed > _MOST_MISSED).mean() > 0.5
    flags = {EMPTY_CLUSTERS: (state.counts == 0).any(), _DEAD_CENTERS: has_drifted}
    if state._decay is not None:
        flags = {_DEAD_CENTERS: (state.counts <= 1e-3 * state.counts.mean()).any()}
    results = jnp.zeros(0, jnp.int32), state.params, state._loss, state.n_iter, jnp.array(True)
    return KMeans(*results, status_of(flags), state._metric)


def _with_finite_rows(batch: Any, centers: Array) -> tuple[ArrayLike, Any]:
    """An array with a centre in place of each non-finite row, and which rows were finite.

    Anything else, and an array that is known to be finite, comes back as it is, with None.
    """
    is_array = isinstance(batch, Array | np.ndarray) and not np.ma.isMaskedArray(batch)
    if not (is_array and batch.shape[1:] == centers.shape[1:]):
        return batch, None
    if not jnp.issubdtype(batch.dtype, jnp.floating):
        return batch, None
    if isinstance(batch, Array):
        is_whole = checks.is_concrete(batch) and not compiled(checks.any_non_finite)(batch)
    else:
        is_whole = bool(np.isfinite(batch).all())
    if is_whole:
        return batch, None
    xp: Any = np if isinstance(batch, np.ndarray) and checks.is_concrete(centers) else jnp
    is_finite = xp.isfinite(batch).all(axis=1)
    dtype = batch.dtype if batch.dtype.itemsize >= 4 else np.float32
    stand_in = xp.asarray(centers)[:1].astype(dtype)
    return xp.where(is_finite[:, None], batch.astype(dtype), stand_in), is_finite


def _weights(
    sample_weight: ArrayLike | None, is_finite: Any, batch: Any, status: Status
) -> tuple[Array | None, Status]:
    """The rows' weights, or None if all are 1, and the batch's status with their flags."""
    weights = None
    flags: dict[Flag, Any] = {_SKIPPED_ROWS: np.False_}
    if sample_weight is not None:
        weights = checks.as_vector(sample_weight, "sample_weight", len(batch))
        is_finite = jnp.isfinite(weights) & (True if is_finite is None else is_finite)
    if is_finite is not None:
        weights = jnp.where(is_finite, 1 if weights is None else weights, 0).astype(batch.dtype)
        flags = {_SKIPPED_ROWS: ~is_finite.all(), checks.BAD_WEIGHTS: weights.min() < 0}
    return weights, status_of(flags, status)

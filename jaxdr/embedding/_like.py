"""The argument `like`: from an earlier model or from coordinates, to an anchor for each row."""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core import ArrayLike, Flag, Rows, arrays, checks, compiled, ops, status_of
from jaxdr.embedding._alignment import Alignment
from jaxdr.neighbors._ready import GraphInputs
from jaxdr.neighbors._search import default_recall, find

_N_NEIGHBORS = 5
_SAME_ROW = 0.01
"""A row is unchanged if an earlier one is this much nearer than the last of its neighbours."""
_TRUST_IN_NEW_ROWS = 0.05

_BAD_ANCHORS = Flag(
    "bad_like",
    "like holds NaN or infinity. Pass the map of a fit that has succeeded.",
    fatal=True,
)


class Anchors(NamedTuple):
    """Each row's place on the earlier map (n, d), and how much that counts (n,)."""

    places: Array
    trust: Array

    def alignment(self, inputs: checks.Inputs, nodes: ops.Nodes) -> Alignment:
        """For the rows that take part in the fit."""
        return Alignment.to(inputs.per_row(self.places), inputs.per_row(self.trust), nodes.valid)


def anchors_of(
    inputs: checks.Inputs,
    like: Any,
    model_class: type,
    x: ArrayLike | None,
    data: GraphInputs,
    d: int,
    *,
    has_init: bool,
) -> Anchors | None:
    """The checked `like`, for the rows `x` of a map of d components."""
    if like is None:
        return inputs.noted(None, checks.all_clear(_BAD_ANCHORS))
    if has_init:
        raise ValueError("like and init both say where the rows start. Pass only one of them.")
    inputs.refuse_traced_mask("like")
    if dataclasses.is_dataclass(like):
        _check_model(like, model_class, data, d)
        anchors = _from_model(checks.without_masked_rows(like, "like"), inputs.kept(x), data)
    else:
        anchors = _from_coordinates(inputs.kept(like, "like"), data.x, d)
    status = status_of({_BAD_ANCHORS: checks.any_non_finite(anchors.places)})
    return inputs.noted(anchors, checks.refuse_failure(status))


def _from_coordinates(like: ArrayLike, rows: Rows, d: int) -> Anchors:
    places = checks.as_matrix(like, "like")
    if places.shape != (len(rows), d):
        raise ValueError(
            f"like must have shape {(len(rows), d)}, with n_components coordinates for each row, "
            f"but has {places.shape}. If the rows have changed, pass the earlier model itself."
        )
    return Anchors(places.astype(rows.dtype), jnp.asarray(np.ones(len(rows), rows.dtype)))


def _check_model(model: Any, model_class: type, data: GraphInputs, d: int) -> None:
    remedy = "If the rows are the same and in the same order, pass its embedding as like."
    if not issubclass(type(model), model_class):
        raise TypeError(
            f"like must be a {model_class.__name__} model or coordinates, but is a "
            f"{type(model).__name__}. {remedy}"
        )
    checks.Inputs(model, model_class, "like")
    if (n_components := model.embedding.shape[1]) != d:
        raise ValueError(
            f"like is a map of {n_components} components, but n_components is {d}. Pass "
            f"n_components={n_components}, or leave like out."
        )
    if "precomputed" in (model._metric.name, data.metric.name):
        raise ValueError(
            "A model as like needs the rows of both fits, but one of them has only distances or "
            f"a graph. {remedy}"
        )
    if data.x.shape[1] != model._rows.shape[1]:
        raise ValueError(
            f"like was fitted on {model._rows.shape[1]} columns, but x has {data.x.shape[1]}. "
            f"Pass the same columns. {remedy}"
        )


def _from_model(model: Any, x: ArrayLike, data: GraphInputs) -> Anchors:
    rows, names = data.x, model.feature_names
    if names and checks.names_of(x) not in (None, names):
        rows = checks.Inputs(model, type(model)).rows(x, metric=model._metric, sparse=True)
    metric, earlier, rows = lax.stop_gradient((model._metric, model._rows, rows))
    k, recall = min(_N_NEIGHBORS, len(earlier)), data.recall or default_recall(len(earlier))
    near = find(metric, earlier, rows, k, recall=recall)
    places, trust = _among_neighbors(model.embedding, near.indices, near.distances)
    return Anchors(places.astype(data.x.dtype), trust.astype(data.x.dtype))


@compiled
def _among_neighbors(y: Array, indices: Array, distances: Array) -> tuple[Array, Array]:
    """An unchanged row has its own place, and a new one that of its most central neighbour."""
    is_unchanged = distances[:, 0] <= _SAME_ROW * distances[:, -1]
    places = arrays.take(y, indices)
    gaps = arrays.safe_sqrt(ops.squared_distance(places[:, :, None], places[:, None]))
    chosen = jnp.where(is_unchanged, 0, gaps.sum(axis=2).argmin(axis=1))
    places = jnp.take_along_axis(places, chosen[:, None, None], axis=1)[:, 0]
    return places, jnp.where(is_unchanged, 1, _TRUST_IN_NEW_ROWS)

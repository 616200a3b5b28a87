"""Applying a fitted k-means model to new rows."""

from collections.abc import Sequence
from typing import Any

from jax import Array

from jaxdr._core import ArrayLike, Rows, arrays, checks, compiled, is_sparse, ops
from jaxdr.clustering.kmeans._costs import all_costs, as_clustered, cheapest_centers, own_costs
from jaxdr.clustering.kmeans._inputs import check_room_for, checked_rows
from jaxdr.clustering.kmeans._records import KMeans, Stream


@checks.layer
def predict(model: KMeans | Stream, x: ArrayLike) -> Array:
    """The nearest centre (m,) of each new row (m, D); -1 for all, if traced rows are invalid."""
    model = _as_model(model)
    inputs = checks.Inputs(model, KMeans)
    x = checked_rows(inputs, x, model._metric, n_columns=model._n_columns)
    return inputs.by_row(_labels, model, x, unused=["labels"])


def _as_model(model: KMeans | Stream) -> KMeans:
    """A stream as a model that has only what new rows need."""
    if not isinstance(model, Stream):
        return model
    unused: Any = None
    fields = unused, model.params, unused, unused, unused, model.status, model._metric
    return KMeans(*fields, feature_names=model.feature_names)


@compiled
def _labels(model: KMeans, x: Any) -> Array:
    check_room_for(x, len(model.centers))
    labels = cheapest_centers(model._metric, as_clustered(model._metric, x), model.centers)
    return ops.where_defined(labels, model._metric, x, model.centers)


@checks.public
def labels_and_distances(model: KMeans, x: ArrayLike) -> tuple[Array, Array]:
    """`predict`, and each row's distance from that centre."""
    inputs = checks.Inputs(model, KMeans)
    x = checked_rows(inputs, x, model._metric, n_columns=model._n_columns)
    return inputs.by_row(_labels_and_distances, model, x, unused=["labels"])


@compiled
def _labels_and_distances(model: KMeans, x: Any) -> tuple[Array, Array]:
    metric, labels = model._metric, _labels(model, x)
    unit = ops.common_unit(metric, model.centers, 20)
    costs = own_costs(metric, as_clustered(metric, x), model.centers, labels, unit)
    return labels, arrays.safe_sqrt(costs) * unit if metric.name == "euclidean" else costs


@checks.layer
def transform(model: KMeans | Stream, x: ArrayLike) -> Array:
    """The distances (m, k), never squared, from new rows (m, D) to the centres."""
    model = _as_model(model)
    inputs = checks.Inputs(model, KMeans)
    x = checked_rows(inputs, x, model._metric, n_columns=model._n_columns)
    n_bytes = len(x) * len(model.centers) * x.dtype.itemsize
    checks.check_room(n_bytes, "A distance from each row to each centre", "Use predict, or batches")
    return inputs.by_row(_distances, model, x, unused=["labels"])


def top_words(model: KMeans, vocabulary: Sequence[str], n_words: int = 10) -> list[list[str]]:
    """The top-weighted words of each centre, largest first. `vocabulary` names the columns.

    Examples:
        >>> from jaxdr import kmeans
        >>> model = kmeans.fit([[3, 1, 0], [0, 0, 2]], 2, init=[[1, 0, 0], [0, 0, 1]])
        >>> kmeans.top_words(model, ["sail", "sea", "tax"], 2)
        [['sail', 'sea'], ['tax']]
    """
    checks.check_class(model, "model", KMeans)
    if model._metric.name == "precomputed":
        raise ValueError("Clusters of precomputed distances have no words. Fit the counts.")
    return checks.heaviest_words(model.centers, vocabulary, n_words)


@compiled
def _distances(model: KMeans, x: Rows) -> Array:
    metric, centers, x = model._metric, model.centers, as_clustered(model._metric, x)
    if metric.name != "euclidean":
        return all_costs(metric, x, centers)
    if is_sparse(x):
        return arrays.safe_sqrt(all_costs(metric, x, centers))
    unit = ops.common_unit(metric, centers, 20)
    return ops.distance_table(metric, x / unit, centers / unit) * unit

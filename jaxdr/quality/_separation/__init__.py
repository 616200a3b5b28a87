"""Which clusters a real dip in density sets apart."""

from typing import Any, cast

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core import ArrayLike, MetricLike, Role, Status, Work, arrays, checks, compiled, record
from jaxdr.neighbors._lists import Neighbors
from jaxdr.neighbors._ready import fitted_neighbors, graph_inputs
from jaxdr.neighbors._search import neighbors_of
from jaxdr.quality._separation.contacts import contacts_of, without_noise
from jaxdr.quality._separation.lines import dips_on_lines
from jaxdr.quality._separation.points import Points, sampled_points

_N_NEIGHBORS = 15


@record(saved_as="quality.Separation")
class Separation:
    """The result of `separation`, in the order of the sorted labels.

    Attributes:
        scores: (clusters,): the evidence for a dip, in standard errors.
        is_separate: (clusters,): whether that is more than chance gives among so many clusters.
        status: What went wrong, if anything.
    """

    scores: Array
    is_separate: Array
    status: Status


@checks.public
@checks.no_derivative("quality.separation")
def separation(
    x: ArrayLike | None,
    labels: ArrayLike,
    *,
    metric: MetricLike = "euclidean",
    graph: Neighbors | None = None,
    where: ArrayLike | None = None,
) -> Separation:
    """Test, for each cluster, whether the density dips between it and its nearest cluster.

    The score is the strongest of three signs. Rows thin out along the line between the two
    clusters; next to no neighbours cross the cluster's border; or, for rows in up to three
    dimensions, the density on the border lies well below both peaks. A column of few values always
    dips, so its values are first spread over the gaps between them. Beyond 8,192 rows, it tests a
    sample. With under 200 rows, it finds only wide gaps.

    Args:
        x: (n, D) rows, dense or sparse. With `graph`, it may be None.
        labels: (n,) labels of any kind, or a model with them. Negative ones are noise, whose rows
            count towards the density. Traced labels are whole numbers under n, and give n entries.
        metric: As in `neighbors.search`. Precomputed distances have no line, and so show less.
        graph: Precomputed `Neighbors`. They serve where x is None or the metric is a function.
        where: (n,) booleans, which may be traced. The other rows are ignored.

    Examples:
        >>> import numpy as np
        >>> from jaxdr import quality
        >>> x, halves = np.linspace(0, 1, 100)[:, None], np.arange(100) // 50
        >>> quality.separation(x, halves).is_separate.tolist()
        [False, False]
        >>> quality.separation(x + halves[:, None], halves).is_separate.tolist()
        [True, True]
    """
    inputs = checks.Inputs(work=Work.NEIGHBORS, where=where)
    n_rows = [*np.shape(cast(Any, x)), 0][0] if graph is None else _N_NEIGHBORS + 1
    n_rows = len(inputs.mask.sources) if inputs.mask else n_rows
    k = max(min(_N_NEIGHBORS, n_rows - 1), 1)
    data = graph_inputs(inputs, x, n_neighbors=k, at_most=True, metric=metric, graph=graph)
    codes, n_clusters = _codes_of(
        inputs.kept(getattr(labels, "labels", labels), "labels"), len(data.x)
    )
    capacity = max(arrays.bucket(n_clusters + 1, 1), 64)

    points: Points | None = None
    if data.metric.name != "precomputed":
        rows, n = inputs.laid_out(data.x, data.metric)
        points = sampled_points(data.metric, rows, inputs.per_row(codes), n, capacity)
    if points is None or data.metric.name == "function":
        inputs.refuse_traced_mask("this metric")
        found = fitted_neighbors(checks.Inputs(), data, data.n_neighbors, for_clusters=True)[0]
        inputs.noted(found, found.status)
        result = _tested(found.indices, found.distances, codes, points, capacity)
    else:
        found = neighbors_of(points.rows, checks.EUCLIDEAN, data.n_neighbors, None, points.n)
        result = _tested(found.indices, found.distances, None, points, capacity)
    return inputs.fitted(result, scores=n_clusters, is_separate=n_clusters)


def _codes_of(labels: ArrayLike, n: int) -> tuple[Array, int]:
    """Labels as numbers from 0, or -1 for noise; and a bound on them."""
    if checks.is_concrete(labels):
        codes, classes = checks.as_clusters(labels, "labels", n)
        return arrays.to_device(codes), len(classes)
    labels = checks.with_shape(jnp.asarray(labels), "labels", (n,))
    return jnp.where(labels < n, labels.astype(jnp.int32), -1).clip(-1), n


@compiled(Role.SEQUENTIAL_STAGE)
def _tested(
    indices: Array, distances: Array, codes: Array | None, points: Points | None, capacity: int
) -> Separation:
    """The neighbours are those of all rows, which have these `codes`, or else of the `points`."""
    if codes is None:
        assert points is not None
        weights = points.weights
        codes = without_noise(points.codes, indices, weights > 0)
        points = points._replace(codes=codes)
    else:
        weights = jnp.ones(len(codes), distances.dtype)
        codes = without_noise(codes, indices, weights > 0)
    contacts = contacts_of(indices, distances, codes, weights, capacity)
    n_clusters = contacts.is_cluster.sum().astype(distances.dtype)
    threshold, scores = jnp.sqrt(7 + jnp.log(n_clusters)), contacts.scores
    if points is not None:
        is_open = contacts.is_cluster & (contacts.nearest >= 0)
        scores = jnp.maximum(scores, dips_on_lines(points, contacts.nearest, is_open))
    scores = jnp.where(contacts.is_cluster & (n_clusters > 1), jnp.maximum(scores, 0), 0)
    return Separation(scores, scores > jnp.maximum(threshold, 1), checks.all_clear())

"""Several clusterings of the same rows, side by side."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxdr import quality
from jaxdr._core.checks.frames import names_of
from jaxdr._core.checks.inputs import ArrayLike, as_matrix, with_shape
from jaxdr._core.checks.labels import as_clusters, as_labels, check_row_order
from jaxdr._core.checks.settings import as_count, as_key
from jaxdr._core.runtime.contexts import at_full_precision
from jaxdr._core.runtime.kinds import in_kind
from jaxdr._core.values.tracing import is_concrete
from jaxdr.compare._methods import CLUSTERINGS
from jaxdr.compare._report import Report
from jaxdr.compare._run import Methods, entries_for, results_for
from jaxdr.embedding import pca

_INNER = "n_clusters", "noise", "silhouette", "davies_bouldin", "calinski_harabasz"
_OUTER = "adjusted_rand_index", "normalized_mutual_info"


@in_kind
@at_full_precision
def clusterings(
    x: ArrayLike,
    methods: Methods,
    *,
    key: Array | None = None,
    labels: ArrayLike | None = None,
    n_clusters: int | None = None,
    embedding: ArrayLike | None = None,
    max_rows: int | None = None,
    stability: bool = False,
    warm_up: bool = False,
) -> Report:
    """Fit each clustering, time it and score it. If one fails, the report says why.

    Beyond the fits, each silhouette costs O(n²D) time. `plot.comparison` draws the report.

    Args:
        x: (n, D) rows.
        methods: A list of methods, or a dict from titles to methods. Each is the name of a
            clustering module, which runs with its defaults, or a function of `x` that returns (n,)
            labels or a model with `labels`. For other settings, pass a function such as
            `functools.partial(hdbscan.fit, min_samples=20)`.
        key: Every method that takes a key gets this one.
        labels: (n,) known classes, against which each clustering is scored.
        n_clusters: For the methods that take `n_clusters` or `n_components`; by default the number
            of classes in `labels`.
        embedding: (n, d) coordinates for plotting; by default `x`, or its first two
            principal components.
        max_rows: Estimate the silhouette from this many rows, in O(max_rows · nD) time.
        stability: Also refit each method on ten halves of the rows, by `quality.stability`. This
            needs a `key`.
        warm_up: Fit twice and time the second, so that the time excludes compilation.

    Examples:
        >>> import numpy as np
        >>> from jaxdr import compare
        >>> kinds = np.arange(60) % 3
        >>> x = np.random.default_rng(0).normal(size=(60, 5)) + 9 * np.eye(5)[kinds]
        >>> report = compare.clusterings(x, ["hierarchical", "hdbscan"], labels=kinds)
        >>> report["hdbscan"].n_clusters, round(report["hierarchical"].adjusted_rand_index, 3)
        (3, 1.0)
    """
    check_row_order(x, labels)
    if not is_concrete(x, key, labels):
        raise TypeError("compare.clusterings times its methods, so call it outside jit and vmap.")
    x, names = as_matrix(x, min_rows=3), names_of(x)
    key = None if key is None and not stability else as_key(key, "compare.clusterings")
    max_rows = None if max_rows is None else as_count(max_rows, "max_rows")
    known, classes = (None, ()) if labels is None else as_labels(labels, "labels", len(x))
    k = len(classes) or None if n_clusters is None else as_count(n_clusters, "n_clusters")
    entries = entries_for(methods, CLUSTERINGS, {"n_clusters": k, "n_components": k}, key)
    if embedding is None:
        embedding = x if x.shape[1] <= 2 else pca.fit(x).embedding
    coordinates = as_matrix(embedding, "embedding")
    coordinates = with_shape(coordinates, "embedding", (len(x), coordinates.shape[1]))

    def judge(model: Any, fit: Callable[[Array], object]) -> dict[str, Any]:
        found = as_clusters(model, "The result", len(x))[0]
        agreement = (
            {}
            if known is None
            else {name: float(getattr(quality, name)(known, found)) for name in _OUTER}
        )
        if stability and key is not None:
            refits = quality.stability(lambda rows, _: fit(rows), x, key=key, labels=found)
            agreement["stability"] = refits.score
        return (
            {"labels": jax.device_put(found), "embedding": coordinates}
            | _scores(x, found, max_rows)
            | agreement
        )

    results = results_for(entries, x, names, judge, warm_up)
    labels = None if known is None else np.asarray(classes)[np.asarray(known)]
    shown = _INNER + _OUTER * (known is not None) + ("stability",) * stability
    return Report(labels, None, results, tuple(entries), shown)


def _scores(x: Array, labels: np.ndarray, max_rows: int | None) -> dict[str, Any]:
    scores = {"n_clusters": int(labels.max() + 1), "noise": float((labels < 0).mean())}
    if scores["n_clusters"] < 2:
        return scores
    kept = np.asarray(x)[labels >= 0], labels[labels >= 0]
    return scores | {
        "silhouette": float(quality.silhouette(*kept, max_rows=max_rows)),
        "davies_bouldin": float(quality.davies_bouldin(*kept)),
        "calinski_harabasz": float(quality.calinski_harabasz(*kept)),
    }

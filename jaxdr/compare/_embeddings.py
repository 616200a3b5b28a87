"""Several embeddings of the same rows, side by side."""

import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from jax import Array

from jaxdr import quality
from jaxdr._core.checks.frames import names_of
from jaxdr._core.checks.inputs import ArrayLike, as_matrix, as_vector
from jaxdr._core.checks.labels import as_labels, check_row_order
from jaxdr._core.checks.settings import as_count, as_key
from jaxdr._core.runtime.contexts import at_full_precision
from jaxdr._core.runtime.kinds import in_kind
from jaxdr._core.values.tracing import is_concrete
from jaxdr.compare._methods import FITS
from jaxdr.compare._report import Report
from jaxdr.compare._run import Methods, entries_for, results_for

_Scorers: TypeAlias = dict[str, Callable[[Array], Array]]


@in_kind
@at_full_precision
def embeddings(
    x: ArrayLike,
    methods: Methods,
    n_components: int = 2,
    *,
    key: Array | None = None,
    labels: ArrayLike | None = None,
    target: ArrayLike | None = None,
    n_neighbors: int | None = None,
    max_rows: int | None = None,
    warm_up: bool = False,
) -> Report:
    """Fit each method, time it and score it. If one fails, the report says why.

    Beyond the fits, each method costs O(n²D) time for its scores, and the report keeps its model.

    Args:
        x: (n, D) rows.
        methods: A list of methods, or a dict from titles to methods. Each is the name of an
            embedding module, which runs with its defaults, or a function of `x` that returns (n, d)
            coordinates or a model with an `embedding`. A function also receives `n_components` and
            `key` if it takes them.
        n_components: The dimension of the embeddings, d.
        key: Every method that takes a key gets this one.
        labels: (n,) classes, for `quality.nearest_neighbor_error`.
        target: (n,) numbers, for `quality.target_r2`.
        n_neighbors: For trustworthiness and continuity; by default 12, or fewer for under 25 rows.
        max_rows: Estimate those two scores from this many rows, in O(max_rows · nD) time.
        warm_up: Fit twice and time the second, so that the time excludes compilation.

    Examples:
        >>> import numpy as np
        >>> from jaxdr import compare
        >>> x = np.random.default_rng(0).normal(size=(60, 5)) * [9, 9, 1, 1, 1]
        >>> report = compare.embeddings(x, {"PCA": "pca", "last two": lambda x: x[:, -2:]})
        >>> report["PCA"].trustworthiness > 0.95 > report["last two"].trustworthiness
        True
    """
    check_row_order(x, labels)
    check_row_order(x, target, name="target")
    if not is_concrete(x, key, labels, target):
        raise TypeError("compare.embeddings times its methods, so call it outside jit and vmap.")
    x, names = as_matrix(x, min_rows=3 if target is None else 5), names_of(x)
    n_components = as_count(n_components, "n_components")
    key = None if key is None else as_key(key, "compare.embeddings")
    entries = entries_for(methods, FITS, {"n_components": n_components}, key)
    scorers = _neighborhood_scorers(x, n_neighbors, max_rows)
    if labels is not None:
        codes, classes = as_labels(labels, "labels", len(x))
        labels = classes[np.asarray(codes)]
        scorers["nearest_neighbor_error"] = lambda y: quality.nearest_neighbor_error(y, codes)
    if target is not None:
        target = as_vector(target, "target", len(x))
        if np.ptp(np.asarray(target)) == 0:
            raise ValueError("target is constant, so it has no variance to explain. Leave it out.")
        scorers["target_r2"] = lambda y: quality.target_r2(y, target, min(15, 4 * len(x) // 5))

    def judge(model: Any, _: object) -> dict[str, Any]:
        y = _embedding_of(model, len(x), n_components)
        return {"embedding": y} | {name: float(score(y)) for name, score in scorers.items()}

    results = results_for(entries, x, names, judge, warm_up)
    return Report(labels, target, results, tuple(entries), tuple(scorers))


def _neighborhood_scorers(x: Array, n_neighbors: int | None, max_rows: int | None) -> _Scorers:
    most = (len(x) - 1) // 2
    k = min(12, most) if n_neighbors is None else n_neighbors
    k = as_count(k, "n_neighbors", 1, most, "under half the rows")
    max_rows = None if max_rows is None else as_count(max_rows, "max_rows")
    return {
        "trustworthiness": lambda y: quality.trustworthiness(x, y, k, max_rows=max_rows),
        "continuity": lambda y: quality.continuity(x, y, k, max_rows=max_rows),
    }


def _embedding_of(model: Any, n_rows: int, n_components: int) -> Array:
    is_model = hasattr(model, "embedding") and not hasattr(model, "columns")
    embedding = as_matrix(model.embedding if is_model else model, "embedding")
    if len(embedding) != n_rows:
        raise ValueError(f"The embedding has {len(embedding)} rows, but x has {n_rows}.")
    if embedding.shape[1] != n_components:
        message = f"The embedding has {embedding.shape[1]} columns, not {n_components}."
        warnings.warn(message, stacklevel=1)
    return embedding

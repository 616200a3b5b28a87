"""The main job, as a composition of the library's methods: encode, cluster, map and explain."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from jax import Array

from jaxdr import neighbors, quality
from jaxdr._core import checks, loop
from jaxdr._core.checks.inputs import ArrayLike, TableLike
from jaxdr._core.runtime.progress import showing
from jaxdr._core.values.printing import printable
from jaxdr._core.values.status import warn
from jaxdr.analysis._describing import described
from jaxdr.analysis._outcome import outcome_of
from jaxdr.analysis._records import Analysis, Prediction
from jaxdr.analysis._source import selected, source_of
from jaxdr.analysis._space import Placed, Space, fitted_space, placed, words_of
from jaxdr.clustering import auto_clustering, kmeans
from jaxdr.embedding import umap
from jaxdr.neighbors._search import default_recall

_FEWEST_ROWS = 10


@showing()
def fit(
    table: TableLike,
    *,
    key: Array | None = None,
    outcome: Hashable | ArrayLike = None,
    text: Hashable | ArrayLike = None,
    drop: Hashable | Iterable[Hashable] = (),
    n_clusters: int | None = None,
    like: Analysis | None = None,
    numbers: str = "auto",
    progress: bool | None = None,
) -> Analysis:
    """Find a table's clusters, name them, map the rows, and score how unusual each is.

    It runs `encode`, `pca` if there are over 50 columns, one neighbour search, `auto_clustering`,
    `umap` and `explain`. Time and memory are nearly linear in the rows.

    Args:
        table: A pandas or polars frame, records as dicts, or a dense or sparse matrix.
        key: The same key gives the same result.
        outcome: A column's name, or a value for each row. It never shapes the clusters, and each
            gets its rate or its mean.
        text: The name of a column of documents, which alone are then clustered. Or a document for
            each row, such as beside a matrix of embeddings: these only name the clusters.
        drop: The names of columns to leave out.
        n_clusters: By default it is found.
        like: An earlier analysis to refresh. Its encoding, its map, and the numbers and names of
            the clusters that persist all stay, and `changes` says what became of them.
        numbers: As in `encode.fit`. Pass `"centered"` if all columns share a unit, as pixels do.
        progress: Show a bar; by default on a terminal or in a notebook, after two seconds.

    Examples:
        >>> import jax
        >>> from jaxdr import analysis
        >>> table = {"age": [*range(20, 40), *range(60, 70)], "plan": ["basic"] * 20 + ["pro"] * 10}
        >>> analysis.fit(table, key=jax.random.key(0), n_clusters=2).names[1]
        'high age, plan = pro'
    """
    loop.show_progress(progress)
    key = checks.as_key(key, "analysis")
    if like is not None:
        checks.check_class(like, "like", Analysis)
        if n_clusters is not None:
            raise ValueError("A refit keeps the earlier level of detail. Leave out n_clusters=.")
        text = like._space.text_column if like._space.text_column is not None else text
        if outcome is None and like._outcome_column in (checks.names_of(table) or ()):
            outcome = like._outcome_column
    source = source_of(table, outcome, text, drop)
    if source.n_rows < _FEWEST_ROWS:
        raise ValueError(
            f"The table has {source.n_rows} rows. Clusters need at least {_FEWEST_ROWS}."
        )
    if n_clusters is not None:
        n_clusters = checks.as_count(n_clusters, "n_clusters", 1, source.n_rows, "the rows")
    target = None if source.outcome is None else outcome_of(source.outcome_name, source.outcome)

    loop.stage("Encoding")
    words = None if source.texts is None else words_of(source.texts)
    if like is None:
        space, rows = fitted_space(source, words, numbers)
    else:
        space, rows = like._space, placed(like._space, source)
        _warn_of(rows.drift)

    x, k = rows.rows, min(15, source.n_rows // 3)
    graph = neighbors.search(x, k, **_search_settings(x))
    clustering = auto_clustering.fit(
        x, key=key, n_neighbors=k, graph=graph, like=None if like is None else like._clustering
    )
    if n_clusters is not None:
        clustering = _with_n_clusters(clustering, x, n_clusters, key)
    picture = umap.fit(
        x, key=key, n_neighbors=k, graph=graph, like=None if like is None else like._map
    )

    loop.stage("Explaining")
    labels, evidence = np.asarray(clustering.labels), words or _used_columns(source.features, space)
    levels = np.array(list({len(np.unique(each)): each for each in clustering.levels}.values()))
    kept = (
        {}
        if like is None
        else {each: like.names[each] for each in (clustering.changes or {})["kept"]}
    )
    is_separate = np.asarray(clustering.is_separate)
    chosen = described(labels, x, evidence, target, is_separate, kept)
    clusters = tuple(
        chosen if np.array_equal(level, labels) else described(level, x, evidence, target, None, {})
        for level in levels
    )
    names = {cluster.number: cluster.name for cluster in chosen}
    distances = _distances(graph.distances, rows)
    usual = max(float(np.quantile(distances, 0.95)), 0.1 * float(x.var(axis=0).sum()) ** 0.5)
    recall = quality.neighbor_recall(None, picture.embedding, min(12, k), graph=graph, per_row=True)
    return Analysis(
        labels,
        np.asarray(picture.embedding),
        levels,
        tuple(names.get(number, "") for number in range(len(is_separate))),
        is_separate,
        _unusual(distances, usual),
        np.asarray(recall),
        clusters,
        space,
        clustering,
        picture,
        usual,
        outcome if isinstance(outcome, str | int) else None,
    )


@showing()
def predict(model: Analysis, table: TableLike) -> Prediction:
    """Label and place new rows, score how unusual each is, and check them for drift.

    Columns are matched by name, and further ones are ignored. If any has changed, it gives a
    `FitWarning`. Fresh rows from the same source do so in at most 1 batch of 20.
    """
    checks.check_class(model, "model", Analysis)
    rows = placed(model._space, source_of(table, text=model._space.text_column))
    _warn_of(rows.drift)
    x, known = rows.rows, model._clustering._rows
    near = neighbors.search(
        known, model._clustering._n_neighbors, queries=x, **_search_settings(known)
    )
    unusual = _unusual(_distances(near.distances, rows), model._usual_distance)
    labels = np.asarray(auto_clustering.predict(model._clustering, x))
    return Prediction(labels, np.asarray(umap.transform(model._map, x)), unusual, rows.drift)


def _search_settings(x: Any) -> dict[str, Any]:
    recall = default_recall(len(x))
    return {} if recall == 1 else {"exact": False, "recall": recall}


def _used_columns(features: Any, space: Space) -> Any:
    """Only what has shaped the clusters may name them."""
    if space.encoding is None:
        return features
    return selected(features, list(space.encoding.feature_names or ()))


def _with_n_clusters(
    model: auto_clustering.AutoClustering, x: np.ndarray, n_clusters: int, key: Array
) -> auto_clustering.AutoClustering:
    """A cut of the tree, or k-means' clusters where the tree has too few leaves."""
    if n_clusters <= model._finest:
        labels = auto_clustering.cut(model, n_clusters)
        levels: Any = np.array(sorted([*model.levels, labels], key=np.max))
    else:
        labels = kmeans.fit(x, n_clusters, key=key, n_init=4).labels
        labels = np.argsort(np.argsort(-np.bincount(labels), kind="stable")).astype(np.int32)[
            labels
        ]
        levels = labels[None]
    is_separate = quality.separation(x, labels).is_separate
    return replace(
        model,
        labels=labels,
        n_clusters=labels.max() + 1,
        levels=levels,
        is_separate=is_separate,
    )


def _distances(to_neighbors: Any, rows: Placed) -> np.ndarray:
    """Each row's root mean square distance to its neighbours, with what the rows do not show."""
    return np.sqrt(np.square(np.asarray(to_neighbors), dtype=float).mean(axis=1) + rows.strangeness)


def _unusual(distances: np.ndarray, usual: float) -> np.ndarray:
    return (1 - 1 / (1 + (distances / usual) ** 4)).astype(np.float32)


def _warn_of(drift: dict[Any, str]) -> None:
    if drift:
        changes = ". ".join(f"{printable(name)}: {how}" for name, how in list(drift.items())[:5])
        more = f" So have {len(drift) - 5} more columns." * (len(drift) > 5)
        warn(f"The rows have drifted from those of the fit. {changes}.{more} Check their source.")

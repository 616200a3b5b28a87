"""The dot plot of what marks each cluster."""

import numpy as np

from jaxdr.explain import Explanation
from jaxdr.plot._axes import Axes, axes, line_count, wrapped

_FULL_DOT = 220


def dots(
    explanation: Explanation, n: int = 3, *, only_high: bool = False, ax: Axes | None = None
) -> Axes:
    """Draw a dot plot of the n columns that best distinguish each cluster, across all clusters.

    A dot's colour is the AUC: red means higher values than in the other rows, and blue lower. Its
    area is the fraction of the cluster's values that are nonzero. For a category, that is the
    fraction of the cluster's rows that have it.
    """
    if not isinstance(explanation, Explanation):
        kind = type(explanation).__name__
        raise TypeError(f"This picture takes the result of explain.clusters, not {kind}.")
    columns = list(dict.fromkeys(each for row in explanation._top(n, only_high) for each in row))
    if not columns:
        raise ValueError("No column sets any cluster apart, so there is nothing to draw.")
    k = len(explanation.clusters)
    names = [wrapped(explanation.names[each], 40, 3) for each in columns]
    clusters = [wrapped(each, 30, 3) for each in explanation.clusters]
    width = 2.8 + 1.5 * (line_count(clusters) > 1) + (0.1 + 0.25 * line_count(names)) * len(columns)
    height = 2.6 + (line_count(names) > 1) + (0.15 + 0.17 * line_count(clusters)) * k
    ax = axes(ax, (min(width, 40), min(height, 40)))
    rows, places = np.indices((k, len(columns)))
    marks = ax.scatter(
        places,
        rows,
        4 + _FULL_DOT * np.nan_to_num(explanation.shares[:, columns]),
        explanation.scores[:, columns],
        cmap="RdBu_r",
        vmin=0,
        vmax=1,
        edgecolors="0.4",
        linewidths=0.5,
    )
    ax.set_xticks(places[0], names, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(rows[:, 0], clusters)
    ax.set(xlim=(-0.7, len(columns) - 0.3), ylim=(k - 0.3, -0.7), ylabel="cluster")
    ax.figure.colorbar(marks, ax=ax, label="AUC against the rest")
    return ax

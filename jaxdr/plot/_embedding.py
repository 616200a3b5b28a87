"""Rows as points, coloured by labels or values."""

from typing import Any

import numpy as np

from jaxdr._core.inputs import ArrayLike, as_labels, as_matrix, as_vector
from jaxdr.plot._axes import Axes, axes, literal, pyplot

_MOST_NAMED = 20
_NOISE_COLOR = 0.72, 0.72, 0.72, 1.0


def embedding(
    embedding: ArrayLike,
    labels: ArrayLike | None = None,
    *,
    values: ArrayLike | None = None,
    title: str | None = None,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw rows as points, sized so that the picture stays readable however many there are.

    Args:
        embedding: (n, d) rows, or a model that has an `embedding`. One column is spread at random
            across the second axis. Three or more are drawn as the first three in 3-D, or as the
            first two on flat axes passed as `ax`.
        labels: (n,) classes of any kind, with a legend if there are at most 20. Among whole
            numbers from -1 up, -1 is grey, as DBSCAN's noise.
        values: (n,) numbers, with a colour bar. Give `labels` or `values`, not both.
        title: Shown as it is.
        legend: Whether to add the legend or colour bar.
        ax: The axes to draw on; by default those of a new figure.
    """
    if labels is not None and values is not None:
        raise ValueError("Points take one colouring: pass labels or values, not both.")
    is_model = hasattr(embedding, "status") and not hasattr(embedding, "columns")
    points = np.asarray(as_matrix(embedding.embedding if is_model else embedding, "embedding"))
    n, d = points.shape
    ax = axes(ax, (7.6, 6.4), projection="3d" if d > 2 else None)
    # In a fixed random order, so that no class of sorted data hides the others.
    rng = np.random.default_rng(0)
    order, n_axes = rng.permutation(n), 3 if ax.name == "3d" else 2
    points = np.column_stack([points, rng.random((n, 2))])[order, :n_axes]
    share = ax.bbox.width * ax.bbox.height / ax.figure.dpi**2 / 36
    style: dict[str, Any] = {"s": np.clip(40_000 * share / n, 0.6, 30), "linewidths": 0}
    style["rasterized"] = n > 5000
    if values is not None:
        style["c"] = np.asarray(as_vector(values, "values", n))[order]
        drawn = ax.scatter(*points.T, **style)
        if legend:
            name = getattr(values, "name", None)
            ax.figure.colorbar(drawn, ax=ax, shrink=0.7, label=literal(name or ""))
    elif labels is not None:
        codes, classes = as_labels(labels, "labels", n)
        colors = _class_colors(classes)
        style["c"] = colors[np.asarray(codes)[order]]
        ax.scatter(*points.T, **style)
        if legend and len(classes) <= _MOST_NAMED:
            _add_legend(ax, classes, colors)
    else:
        ax.scatter(*points.T, **style)
    if d == 1:
        ax.set_yticks([])
    else:
        ax.set_aspect("equal", adjustable="datalim" if n_axes == 2 else "box")
    ax.set_title(literal(title or ""))
    return ax


def _class_colors(classes: np.ndarray) -> np.ndarray:
    has_noise = classes.dtype.kind == "i" and classes[0] == -1 and 1 not in classes[1:2]
    places = np.arange(len(classes) - has_noise)
    if len(places) <= _MOST_NAMED - 2 * has_noise:
        strong_then_pale = [*range(0, 20, 2), *range(1, 20, 2)]
        shades = [shade for shade in strong_then_pale if not has_noise or shade // 2 != 7]
        colors = pyplot.get_cmap("tab20")(np.array(shades)[places])
    else:
        colors = pyplot.get_cmap("turbo")(0.05 + 0.9 * (places * 0.618034 % 1))
    return np.vstack([_NOISE_COLOR, colors]) if has_noise else colors


def _add_legend(ax: Axes, classes: np.ndarray, colors: np.ndarray) -> None:
    marks = [pyplot.Line2D([], [], marker="o", linestyle="", color=color) for color in colors]
    legend = ax.legend(marks, ["-"] * len(marks), loc="center left", bbox_to_anchor=(1.02, 0.5))
    legend.set_frame_on(False)
    # Set afterwards, since `legend` would drop a name that starts with an underscore.
    for text, name in zip(legend.get_texts(), classes, strict=True):
        text.set_text(literal(name))

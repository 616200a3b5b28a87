"""Rows as points, coloured by labels or values."""

import dataclasses
import textwrap
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal, Protocol

import numpy as np
from matplotlib.colors import Colormap

from jaxdr._core.checks.frames import at_positions, columns_of, is_frame, names_of, refuse_container
from jaxdr._core.checks.inputs import ArrayLike, as_host_matrix
from jaxdr._core.checks.labels import check_row_order
from jaxdr._core.checks.sparse_input import as_scipy, is_sparse
from jaxdr._core.values.records import is_record
from jaxdr._core.values.status import listing
from jaxdr.compare import Report, Result
from jaxdr.embedding.som import SOM
from jaxdr.plot._axes import (
    BESIDE,
    Axes,
    add_legend,
    axes,
    line_count,
    literal_lines,
    panels_for,
    wrapped,
)
from jaxdr.plot._colors import Coloring, Entry, by_labels, by_values, marks_for
from jaxdr.plot._points import (
    MOST_NAMED,
    columns_for,
    draw,
    entries_on,
    explain,
    name_on_data,
)

_AXIS_NAMES = {
    "PCA": "PC",
    "ClassicalScaling": "MDS",
    "KernelPCA": "kernel PC",
    "DiffusionMap": "diffusion",
    "SpectralEmbedding": "spectral",
    "Autoencoder": "code",
    "Parametric": "map",
    "TSNE": "t-SNE",
}
"""By the model's class, where that is not the name."""
_WITHOUT_UNITS = "TSNE", "UMAP", "LLE", "SpectralEmbedding"
_MOST_PANELS = 36


class Embedded(Protocol):
    """Any model that has placed its rows."""

    @property
    def embedding(self) -> ArrayLike: ...


def embedding(
    embedding: ArrayLike | Embedded,
    labels: ArrayLike | None = None,
    *,
    values: ArrayLike | None = None,
    title: str | None = None,
    legend: bool | Literal["on data"] = True,
    size: ArrayLike | None = None,
    alpha: float | None = None,
    palette: Sequence[Any] | Mapping[Any, Any] | None = None,
    cmap: str | Colormap | None = None,
    vmin: float | None = None,
    vmax: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw rows as points, or past 150,000 of them as an image of their density.

    Args:
        embedding: (n, d) rows, or a model that has an `embedding`, which names the axes. One column
            is jittered randomly along the second axis. Three or more are drawn as the first three
            in 3-D, or as the first two if `ax` is a 2-D axes. A SOM's rows are jittered within
            their unit's cell.
        labels: (n,) classes of any kind, with a legend if there are at most 60. A pandas
            Categorical sets their order, and a class that is already on `ax` keeps its colour.
            Missing ones are grey, and so is the noise label -1 if no integer label is lower.
        values: (n,) numbers, with a colour bar. NaN is grey. Give `labels` or `values`, not both.
        title: The title, which is shown literally.
        legend: Whether to add the legend or colour bar. `"on data"` writes each name on its class,
            or beside it where names would overlap.
        size: A point's area in points², or one for each row. With it, all rows are drawn as points.
        alpha: The opacity, from 0 to 1.
        palette: For `labels`: a list of colours in their order, or a dict from label to colour.
        cmap: For `values`: a matplotlib colour map, or its name.
        vmin: The value at the colour bar's lower end; by default the smallest value.
        vmax: The value at its upper end.
        ax: The axes to draw on; by default those of a new figure.

    Examples:
        >>> from jaxdr import plot
        >>> ax = plot.embedding([[0, 0], [1, 2], [2, 1]], ["a", "b", "a"], legend="on data")
    """
    check_row_order(embedding, labels, "embedding")
    check_row_order(embedding, values, "embedding", "values")
    points = points_of(embedding)
    if isinstance(legend, str) and (legend != "on data" or labels is None):
        raise ValueError(f'legend must be True, False or, with labels, "on data", not {legend!r}.')
    if palette is not None and labels is None:
        raise ValueError("palette colours labels, but there are none. For values, pass cmap.")
    if values is None and any(each is not None for each in (cmap, vmin, vmax)):
        raise ValueError(
            "cmap, vmin and vmax colour values, but there are none. Labels take palette."
        )
    colors = _coloring(labels, values, len(points), palette, entries_on(ax), cmap, (vmin, vmax))
    if ax is None:
        width, height = _figure_size(
            points, colors if legend and legend != "on data" else Coloring()
        )
        zoom = _zoom_for_names(colors) if legend == "on data" else 1
        ax = axes(
            None, (zoom * width, zoom * height), projection="3d" if points.shape[1] > 2 else None
        )
        ax.set_anchor("W")  # 3-D axes are square, and leave the spare width to the legend
    draw(ax, points, colors, size=size, alpha=alpha, is_on_grid=isinstance(embedding, SOM))
    _name_axes(ax, embedding, points.shape[1])
    if legend == "on data":
        name_on_data(ax, points, colors)
    elif legend:
        explain(ax, colors)
    if title is not None:
        ax.set_title(literal_lines(title), wrap=True)
    return ax


def features(
    embedding: ArrayLike | Embedded,
    x: ArrayLike,
    columns: Sequence[Hashable] | None = None,
    *,
    names: Sequence[Hashable] | None = None,
    size: ArrayLike | None = None,
    alpha: float | None = None,
    cmap: str | Colormap | None = None,
    vmin: float | None = None,
    vmax: float | None = None,
    ax: Axes | Sequence[Axes] | np.ndarray | None = None,
) -> np.ndarray:
    """Draw the embedding once for each chosen column of `x`, coloured by it. Return the axes.

    The highest values lie on top, so that a rare gene or word shows.

    Args:
        embedding: As in `embedding`. Its first two columns are drawn.
        x: The (n, D) rows, dense or sparse. A frame's text column is coloured as labels.
        columns: The names or positions of those to draw, 36 at most; by default all.
        names: The names of all D columns; by default a frame's own.
        ax: One axes for each panel; by default those of a new figure.

    The other arguments are those of `embedding`.

    Examples:
        >>> from jaxdr import plot
        >>> rows = [[0, 0, 5], [1, 2, 6], [2, 1, 7]]
        >>> panels = plot.features([[0, 0], [1, 2], [2, 1]], rows, ["c", "a"], names="abc")
    """
    check_row_order(embedding, x, "embedding", "x")
    points, chosen = points_of(embedding)[:, :2], _chosen_columns(x, columns, names)
    colorings = [
        by_values(column, len(points), cmap, (vmin, vmax))
        if np.asarray(column).dtype.kind in "biuf" and not hasattr(column.dtype, "categories")
        else by_labels(column, len(points))
        for _, column in chosen
    ]
    width, height = _figure_size(points, Coloring())
    titles = [wrapped(name) for name, _ in chosen]
    beside, needed = np.max([_legend_size(each) for each in colorings], axis=0)
    panel_size = (
        0.6 * width + max(beside, 0.8),
        max(0.6 * height, needed) + 0.2 * line_count(titles),
    )
    panels = panels_for(ax, len(chosen), panel_size)
    for panel, title, colors in zip(panels, titles, colorings, strict=True):
        kinds = {"is_on_grid": isinstance(embedding, SOM), "highest_on_top": bool(colors.scale)}
        draw(panel, points, colors, size=size, alpha=alpha, **kinds)
        explain(panel, dataclasses.replace(colors, bar_name=""))
        _name_axes(panel, embedding, points.shape[1])
        panel.set_title(title)
    return panels


def comparison(
    report: Report,
    labels: ArrayLike | None = None,
    *,
    values: ArrayLike | None = None,
    legend: bool = True,
    ax: Axes | Sequence[Axes] | np.ndarray | None = None,
) -> np.ndarray:
    """Draw each embedding of a report in a panel, under its scores, and return the panels' axes.

    Args:
        report: From `compare.embeddings` or `compare.clusterings`. The panel of a method that
            failed says why. A clustering is drawn in the colours of its own labels.
        labels: (n,) classes, as in `embedding`. By default the report's labels, or else its target.
        values: (n,) numbers, as in `embedding`.
        legend: Whether to add one legend or colour bar for all panels.
        ax: One axes for each method; by default those of a new figure.

    Examples:
        >>> import numpy as np
        >>> from jaxdr import compare, plot
        >>> x = np.random.default_rng(0).normal(size=(60, 5))
        >>> panels = plot.comparison(compare.embeddings(x, ["pca"]), values=x[:, 0])
    """
    if not isinstance(report, Report):
        raise TypeError(f"comparison takes a report from compare, not {type(report)}.")
    by_clusters = labels is None and values is None and "n_clusters" in report._scores
    if labels is None and values is None and not by_clusters:
        labels, values = (None, report.target) if report.labels is None else (report.labels, None)
    shapes = [result.embedding.shape for result in report.values() if result.embedding is not None]
    colors = _coloring(labels, values, shapes[0][0]) if shapes else Coloring()
    is_solid = bool(shapes) and min(d for _, d in shapes) > 2
    panels = panels_for(ax, len(report), (4.0, 3.7), projection="3d" if is_solid else None)
    for panel, (title, result) in zip(panels, report.items(), strict=True):
        panel.set_title(f"{wrapped(title, 40)}\n{_caption(result)}", fontsize="medium")
        if result.embedding is None:
            _say_why(panel, str(result.error))
            continue
        is_on_grid = isinstance(result.model, SOM)
        own = by_labels(result.labels, len(result.embedding)) if by_clusters else colors
        draw(panel, np.asarray(result.embedding), own, is_on_grid=is_on_grid)
        # Each method has units of its own, so the numbers on the axes compare nothing.
        panel.tick_params(length=0, labelbottom=False, labelleft=False)
    if legend and colors.scale is not None:
        panels[0].figure.colorbar(colors.scale, ax=list(panels), shrink=0.7, label=colors.bar_name)
    elif legend and 0 < len(colors.entries) <= MOST_NAMED:
        owner, place = (
            (panels[0].figure, {"loc": "outside right center"})
            if ax is None
            else (panels[-1], BESIDE)
        )
        add_legend(owner, marks_for(colors.entries), **place | columns_for(colors.entries))
    return panels


def points_of(embedding: Any) -> np.ndarray:
    """The (n, d) rows, given as such or as a model."""
    is_model = hasattr(embedding, "status") and not hasattr(embedding, "columns")
    if is_model and not hasattr(embedding, "embedding"):
        raise TypeError(
            f"A {type(embedding).__name__} has no embedding. Pass rows, such as pca.fit(x), and "
            "colour them with labels=."
        )
    return as_host_matrix(embedding.embedding if is_model else embedding, "embedding")


def _coloring(
    labels: ArrayLike | None,
    values: ArrayLike | None,
    n: int,
    palette: Any = None,
    earlier: tuple[Entry, ...] = (),
    *scale: Any,
) -> Coloring:
    if labels is not None and values is not None:
        raise ValueError("Points can have only one colouring: pass labels or values, not both.")
    if values is not None:
        return by_values(values, n, *scale)
    return Coloring() if labels is None else by_labels(labels, n, palette, earlier)


def _figure_size(points: np.ndarray, beside: Coloring) -> tuple[float, float]:
    """Inches for a map of the rows' own proportions, and for what stands beside it."""
    spans = np.ptp(points, axis=0)
    spans = np.maximum(spans, spans.max() / 2.5) if spans.any() else spans + 1
    width, height = 5 * spans / np.sqrt(spans.prod()) if points.shape[1] == 2 else (5.8, 5)
    legend_width, legend_height = _legend_size(beside)
    return width + legend_width + 0.9 * bool(beside.scale) + 0.4, max(height, legend_height) + 0.4


def _legend_size(colors: Coloring) -> tuple[float, float]:
    """In inches."""
    entries = colors.entries * (len(colors.entries) <= MOST_NAMED)
    names = [wrapped(name) for name, _ in entries]
    letters = max((len(line) for name in names for line in name.split("\n")), default=0)
    width = columns_for(entries)["ncols"] * (0.5 + 0.08 * letters)
    return width, (0.04 + 0.17 * line_count(names)) * min(len(names), 20)


def _zoom_for_names(colors: Coloring) -> float:
    """How much wider a map must be, if the names are to leave most of it free."""
    letters = sum(len(wrapped(name, 20, 3)) for name, _ in colors.entries)
    return float(np.clip(np.sqrt(letters / 400), 1, 2.2))


def _name_axes(ax: Axes, source: Any, d: int) -> None:
    kind, names = type(source).__name__, [wrapped(each, 45) for each in names_of(source) or []]
    if is_record(source):
        names = [f"{_AXIS_NAMES.get(kind, kind)} {axis + 1}" for axis in range(d)]
    if kind == "PCA":
        shares = np.asarray(source.explained_variance_ratio)
        names = [f"{name} ({share:.0%})" for name, share in zip(names, shares, strict=False)]
    for letter, name in zip("xyz" if ax.name == "3d" else "xy", names, strict=False):
        ax.set(
            **{f"{letter}label": name} | ({f"{letter}ticks": []} if kind in _WITHOUT_UNITS else {})
        )


def _chosen_columns(x: Any, columns: Any, names: Any) -> list[tuple[Any, Any]]:
    """Each one's name and values. No other column is read."""
    refuse_container(x, "x")
    if not is_frame(x):
        x = as_scipy(x, "x").tocsc() if is_sparse(x) else as_host_matrix(x, allow_missing=True)
    names = list((names_of(x) or range(x.shape[1])) if names is None else names)
    if len(names) != x.shape[1]:
        raise ValueError(f"names must hold one for each of {x.shape[1]} columns, not {len(names)}.")
    wanted = names if columns is None else [columns] if isinstance(columns, str) else list(columns)
    if not 1 <= len(wanted) <= _MOST_PANELS:
        raise ValueError(f"Choose 1 to {_MOST_PANELS} panels with columns=, not {len(wanted)}.")
    if absent := [each for each in wanted if each not in names and each not in range(len(names))]:
        raise ValueError(f"x has no columns {listing(absent)}. It has {listing(names)}.")
    positions = [names.index(each) if each in names else int(each) for each in wanted]
    part = at_positions(x, positions)
    values = columns_of(part) if is_frame(x) else part.toarray().T if is_sparse(x) else part.T
    return [(names[place], column) for place, column in zip(positions, values, strict=True)]


def _caption(result: Result) -> str:
    if result.error is not None:
        return "failed"
    forms = {
        "trust {:.3f}": result.trustworthiness,
        "1-NN {:.1%}": result.nearest_neighbor_error,
        "R² {:.2f}": result.target_r2,
        "{} clusters": result.n_clusters,
        "silhouette {:.2f}": result.silhouette,
        "ARI {:.2f}": result.adjusted_rand_index,
    }
    scores = [form.format(score) for form, score in forms.items() if score is not None]
    return ", ".join(scores + ["warned"] * bool(result.warnings))


def _say_why(ax: Axes, reason: str) -> None:
    lines = literal_lines(textwrap.fill(reason, 40, max_lines=10))
    ax.annotate(lines, (0.5, 0.5), xycoords="axes fraction", ha="center", va="center", size=9)
    ax.set_axis_off()

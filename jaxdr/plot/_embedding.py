"""Rows as points, coloured by labels or values."""

import textwrap
from typing import Any

import numpy as np

from jaxdr._core.arguments.inputs import ArrayLike, as_matrix
from jaxdr.compare import Report, Result
from jaxdr.embedding.som import SOM
from jaxdr.plot._axes import BESIDE, Axes, add_legend, axes, literal, literal_lines, panels_for
from jaxdr.plot._colors import Coloring, coloring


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
            first two on flat axes passed as `ax`. A SOM's rows are spread over their unit's cell.
        labels: (n,) classes of any kind, with a legend if there are at most 20. Among whole
            numbers from -1 up, -1 is grey, as DBSCAN's noise.
        values: (n,) numbers, with a colour bar. Give `labels` or `values`, not both.
        title: Shown as it is.
        legend: Whether to add the legend or colour bar.
        ax: The axes to draw on; by default those of a new figure.

    Examples:
        >>> from jaxdr import plot
        >>> ax = plot.embedding([[0, 0], [1, 2], [2, 1]], ["a", "b", "a"])
    """
    points = points_of(embedding)
    colors = coloring(labels, values, len(points))
    ax = axes(ax, (7.6, 6.4), projection="3d" if points.shape[1] > 2 else None)
    drawn = _scatter(ax, points, colors, is_on_grid=isinstance(embedding, SOM))
    if legend:
        _explain(colors, drawn, ax)
    if title is not None:
        ax.set_title(literal_lines(title))
    return ax


def comparison(
    report: Report,
    labels: ArrayLike | None = None,
    *,
    values: ArrayLike | None = None,
    legend: bool = True,
    ax: Any = None,
) -> np.ndarray:
    """Draw each embedding of a report in a panel, under its scores, and return the panels' axes.

    Args:
        report: From `compare.embeddings`. The panel of a method that failed says why.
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
        raise TypeError(f"comparison takes the result of compare.embeddings, not {type(report)}.")
    if labels is None and values is None:
        labels, values = (None, report.target) if report.labels is None else (report.labels, None)
    shapes = [result.embedding.shape for result in report.values() if result.embedding is not None]
    colors = coloring(labels, values, shapes[0][0]) if shapes else Coloring()
    is_solid = bool(shapes) and min(d for _, d in shapes) > 2
    panels = panels_for(ax, len(report), (4.0, 3.7), projection="3d" if is_solid else None)
    drawn = None
    for panel, (title, result) in zip(panels, report.items(), strict=True):
        panel.set_title(f"{literal(title)}\n{_caption(result)}", fontsize="medium")
        if result.embedding is None:
            _say_why(panel, str(result.error))
            continue
        is_on_grid = isinstance(result.model, SOM)
        drawn = _scatter(panel, np.asarray(result.embedding), colors, is_on_grid=is_on_grid)
        # Each method has units of its own, so the numbers on the axes compare nothing.
        panel.tick_params(length=0, labelbottom=False, labelleft=False)
    if legend and colors.bar_name is not None:
        panels[0].figure.colorbar(drawn, ax=list(panels), shrink=0.7, label=colors.bar_name)
    elif legend and colors.entries and ax is None:
        add_legend(panels[0].figure, colors.entries, loc="outside right center")
    elif legend:
        _explain(colors, drawn, panels[-1])
    return panels


def points_of(embedding: ArrayLike) -> np.ndarray:
    """The (n, d) rows, given as such or as a model."""
    is_model = hasattr(embedding, "status") and not hasattr(embedding, "columns")
    if is_model and not hasattr(embedding, "embedding"):
        raise TypeError(
            f"A {type(embedding).__name__} has no embedding. Pass rows, such as pca.fit(x), and "
            "colour them with labels=."
        )
    return np.asarray(as_matrix(embedding.embedding if is_model else embedding, "embedding"))


def _scatter(ax: Axes, points: np.ndarray, colors: Coloring, *, is_on_grid: bool) -> Any:
    (n, d), n_axes = points.shape, 3 if ax.name == "3d" else 2
    rng = np.random.default_rng(0)
    order = rng.permutation(n)  # so that no class of sorted data hides the others
    if is_on_grid:
        points = points + rng.uniform(-0.4, 0.4, points.shape)
    points = np.column_stack([points, rng.random((n, 2))])[order, :n_axes]
    share = ax.bbox.width * ax.bbox.height / ax.figure.dpi**2 / 36
    style: dict[str, Any] = {"s": np.clip(40_000 * share / n, 0.6, 30), "linewidths": 0}
    style["rasterized"] = n > 5000
    if colors.of_rows is not None:
        style["c"] = colors.of_rows[order]
    elif n > 5000:
        style["alpha"] = 0.4  # with one colour, only transparency shows where rows pile up
    drawn = ax.scatter(*points.T, **style)
    if d == 1:
        ax.set_yticks([])
    else:
        ax.set_aspect("equal", adjustable="datalim")
    if n_axes == 3:
        ax.locator_params(nbins=5)
    return drawn


def _explain(colors: Coloring, drawn: Any, ax: Axes) -> None:
    room = 0.06 if ax.name == "3d" else 0  # for the numbers on the upright axis
    if colors.bar_name is not None:
        ax.figure.colorbar(drawn, ax=ax, shrink=0.7, pad=0.04 + room, label=colors.bar_name)
    elif colors.entries:
        add_legend(ax, colors.entries, **{**BESIDE, "bbox_to_anchor": (1.02 + room, 0.5)})


def _caption(result: Result) -> str:
    if result.error is not None:
        return "failed"
    forms = {
        "trust {:.3f}": result.trustworthiness,
        "1-NN {:.1%}": result.nearest_neighbor_error,
        "R² {:.2f}": result.target_r2,
    }
    scores = [form.format(score) for form, score in forms.items() if score is not None]
    return ", ".join(scores + ["warned"] * bool(result.warnings))


def _say_why(ax: Axes, reason: str) -> None:
    lines = literal_lines(textwrap.fill(reason, 40, max_lines=10))
    ax.annotate(lines, (0.5, 0.5), xycoords="axes fraction", ha="center", va="center", size=9)
    ax.set_axis_off()

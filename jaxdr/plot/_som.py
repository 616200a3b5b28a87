"""A self-organising map's grid, with one value in each cell."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from jax import Array

from jaxdr._core.checks.inputs import ArrayLike
from jaxdr._core.checks.settings import as_count
from jaxdr.embedding import som
from jaxdr.plot._axes import Axes, axes, column_names, line_count, panels_for, pyplot

_MOST_PLANES = 36


def u_matrix(model: som.SOM, *, ax: Axes | None = None) -> Axes:
    """Draw each unit's mean distance to its neighbours. Dark ridges separate the clusters.

    Cells sit at `model.positions`, so `model.embedding` can be drawn over them. A grid of three
    or more dimensions is drawn as slices, side by side.
    """
    ax = axes(ax)
    cells = _draw(ax, model, som.u_matrix(model), "bone_r")
    ax.figure.colorbar(cells, ax=ax, shrink=0.8, label="Distance to neighbours")
    return ax


def hits(model: som.SOM, x: ArrayLike | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw how many training rows, or rows of `x`, map to each unit. Empty units stay white."""
    labels = np.asarray(model.labels if x is None else som.predict(model, x))
    counts = np.bincount(labels, minlength=len(model.codebook))
    ax = axes(ax)
    cells = _draw(ax, model, np.where(counts > 0, counts, np.nan), "viridis")
    cells.set_clim(0, counts.max())
    ticks = pyplot.MaxNLocator(integer=True)
    ax.figure.colorbar(cells, ax=ax, shrink=0.8, label="Rows", ticks=ticks)
    return ax


def component_planes(
    model: som.SOM,
    columns: Sequence[int] | None = None,
    *,
    names: Sequence[Hashable] | None = None,
    ax: Axes | Sequence[Axes] | np.ndarray | None = None,
) -> np.ndarray:
    """Draw the codebook's columns over the grid, one in each panel, and return the panels' axes.

    Args:
        model: A SOM that was fitted on rows, not on precomputed distances.
        columns: The indices of those to draw, 36 at most; by default all.
        names: The names of all D columns; by default the model's `feature_names`.
        ax: One axes for each panel; by default those of a new figure.
    """
    if model._metric.name == "precomputed":
        raise ValueError("A map of precomputed distances has no columns to draw. Use u_matrix.")
    width = model.codebook.shape[1]
    chosen = range(width) if columns is None else columns
    chosen = [as_count(column, "each of columns", 0, width - 1) for column in chosen]
    if not 1 <= len(chosen) <= _MOST_PLANES:
        raise ValueError(f"Choose 1 to {_MOST_PLANES} planes with columns=, not {len(chosen)}.")
    titles = column_names(names, model, width)
    panels = panels_for(
        ax, len(chosen), (3.2, 2.4 + 0.2 * line_count([titles[each] for each in chosen]))
    )
    for panel, column in zip(panels, chosen, strict=True):
        cells = _draw(panel, model, np.asarray(model.codebook)[:, column], "viridis")
        panel.figure.colorbar(cells, ax=panel, shrink=0.8)
        panel.set_title(titles[column], fontsize="medium")
    return panels


def _draw(ax: Axes, model: som.SOM, values: Array | np.ndarray, colormap: str) -> Any:
    from matplotlib.collections import PolyCollection  # here, after `_axes` has named the extra

    units, positions = np.arange(len(model.positions)), np.asarray(model.positions, float)
    centers = np.column_stack([positions, np.zeros(len(units))])[:, :2]
    centers[:, 0] += units % math.prod(model.grid[2:]) * (model.grid[0] + 1)
    n_corners = 6 if model.topology == "hexagonal" else 4
    angles = (2 * np.arange(n_corners) + 1) * np.pi / n_corners
    corners = np.column_stack([np.cos(angles), np.sin(angles)]) / (2 * np.cos(angles[0]))
    cells = PolyCollection(list(centers[:, None] + corners), cmap=colormap, edgecolors="0.85")
    cells.set(array=np.ravel(values), linewidth=0.3)
    ax.add_collection(cells)
    ax.autoscale_view()
    ax.set_aspect("equal" if len(model.grid) > 1 else "auto")
    ax.set_axis_off()
    return cells

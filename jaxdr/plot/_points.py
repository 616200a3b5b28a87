"""Drawing rows: as points, or where they are very many, as an image of their density."""

import weakref
from typing import Any

import numpy as np

from jaxdr._core import ArrayLike
from jaxdr._core.checks.inputs import as_host_vector
from jaxdr.plot._axes import BESIDE, Axes, add_legend, wrapped
from jaxdr.plot._colors import GREY, Coloring, Entry, marks_for
from jaxdr.plot._names import write_names

MOST_NAMED = 60
_MOST_POINTS, _PIXELS, _NAMES_IN_A_COLUMN = 150_000, 600, 20

_ENTRIES: weakref.WeakKeyDictionary[object, tuple[Entry, ...]] = weakref.WeakKeyDictionary()
"""The classes that each artist shows."""


def entries_on(ax: Axes | None) -> tuple[Entry, ...]:
    """The classes that have been drawn on these axes, with their colours."""
    artists = [] if ax is None else ax.get_children()
    return tuple(dict.fromkeys(entry for each in artists for entry in _ENTRIES.get(each, ())))


def draw(
    ax: Axes,
    points: np.ndarray,
    colors: Coloring,
    *,
    size: Any = None,
    alpha: float | None = None,
    is_on_grid: bool = False,
    highest_on_top: bool = False,
) -> None:
    """Grey rows go underneath, and the others are shuffled, so that no class hides another."""
    (n, d), n_axes = points.shape, 3 if ax.name == "3d" else 2
    rng = np.random.default_rng(0)
    order = rng.permutation(n)
    if is_on_grid:
        points = points + rng.uniform(-0.4, 0.4, points.shape)
    points = np.column_stack([points, rng.random((n, 2))])[:, :n_axes]
    if n > _MOST_POINTS and n_axes == 2 and size is None:
        drawn = _density(ax, points, colors, 1 if alpha is None else alpha)
    else:
        order = order[: _MOST_POINTS if size is None else n]
        ranks = np.nan_to_num(np.asarray(colors.of_rows)) if highest_on_top else np.zeros(n)
        order = order[np.argsort(np.where(colors.is_grey, -np.inf, ranks)[order], kind="stable")]
        sizes = as_host_vector(size, "size", n)[order] if np.ndim(size) else size
        drawn = _scatter(ax, points[order], order, colors, sizes, alpha)
    _ENTRIES[drawn] = colors.entries
    if d == 1:
        ax.set_yticks([])
    else:
        ax.set_aspect("equal", adjustable="datalim")
    if n_axes == 3:
        ax.locator_params(nbins=5)


def _scatter(
    ax: Axes,
    points: np.ndarray,
    rows: np.ndarray,
    colors: Coloring,
    size: ArrayLike,
    alpha: float | None,
) -> Any:
    n, share = len(rows), ax.bbox.width * ax.bbox.height / ax.figure.dpi**2 / 36
    style: dict[str, Any] = {"s": np.clip(60_000 * share / n, 0.6, 30) if size is None else size}
    if colors.of_rows is not None:
        style["c"] = colors.of_rows[rows]
    elif n > 5000 and alpha is None:
        alpha = 0.4  # with one colour, only transparency shows where rows pile up
    if colors.scale is not None:
        style |= {"norm": colors.scale.norm, "cmap": colors.scale.cmap, "plotnonfinite": True}
    if ax.name == "3d":
        style["depthshade"] = False  # which would take the colours away from their legend's
    return ax.scatter(*points.T, alpha=alpha, linewidths=0, rasterized=n > 5000, **style)


def _density(ax: Axes, points: np.ndarray, colors: Coloring, alpha: float) -> Any:
    """A pixel has the mean colour or value of its rows, and their number sets its opacity."""
    low, spans = points.min(axis=0), np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
    shape = np.maximum(_PIXELS * spans / spans.max(), _PIXELS / 3).astype(int)
    column, line = np.minimum((points - low) / spans * shape, shape - 1).astype(int).T

    def total(weights: np.ndarray | float = 1) -> np.ndarray:
        return np.bincount(line * shape[0] + column, np.zeros(len(points)) + weights, shape.prod())

    counts, is_known = total(), ~np.broadcast_to(colors.is_grey, len(points))
    parts = (
        np.array([[0.12, 0.47, 0.71]])
        if colors.of_rows is None
        else colors.of_rows.reshape(len(points), -1)
    )
    n_known = np.ma.masked_equal(total(is_known), 0)
    means = np.ma.column_stack(
        [total(np.where(is_known, part, 0)) / n_known for part in parts.T[:3]]
    )
    rgb = (
        means.filled(GREY[0]) if colors.scale is None else colors.scale.to_rgba(means[:, 0])[:, :3]
    )
    depth = np.log1p(counts) / np.log1p(np.quantile(counts[counts > 0], 0.99))
    opacity = alpha * np.where(counts > 0, np.minimum(0.25 + 0.75 * depth, 1), 0)
    image = np.column_stack([rgb.clip(0, 1), opacity]).reshape(*shape[::-1], 4)
    ax.use_sticky_edges = False
    drawn = ax.imshow(
        image, origin="lower", extent=tuple(np.c_[low, low + spans].ravel()), aspect="auto"
    )
    ax.autoscale()
    return drawn


def explain(ax: Axes, colors: Coloring) -> None:
    """A colour bar, or a legend of all the classes on these axes."""
    room, entries = 0.1 * (ax.name == "3d"), entries_on(ax)  # for the upright axis's numbers
    if colors.scale is not None:
        ax.figure.colorbar(colors.scale, ax=ax, shrink=0.7, pad=0.03 + room, label=colors.bar_name)
    else:
        explain_classes(ax, entries, room)


def explain_classes(ax: Axes, entries: tuple[Entry, ...], room: float = 0) -> None:
    """A legend beside the axes, unless the classes are too many."""
    if 0 < len(entries) <= MOST_NAMED:
        place = BESIDE | {"bbox_to_anchor": (1 + room, 0.5)}
        add_legend(ax, marks_for(entries), **place | columns_for(entries))


def columns_for(entries: tuple[Entry, ...]) -> dict[str, Any]:
    """A legend's layout."""
    return {
        "ncols": -(-len(entries) // _NAMES_IN_A_COLUMN),
        "handletextpad": 0.2,
        "columnspacing": 1,
    }


def name_on_data(ax: Axes, points: np.ndarray, colors: Coloring) -> None:
    """Each name on its class, or as near as the other names allow."""
    from matplotlib.patheffects import withStroke

    n_axes = 3 if ax.name == "3d" else 2
    points = np.column_stack([points, np.full((len(points), 2), 0.5)])[:, :n_axes]
    style = {
        "weight": "bold",
        "size": 10 if len(colors.entries) <= 20 else 8,
        "path_effects": [withStroke(linewidth=2.5, foreground="white")],
    }
    codes = [code for code, (_, color) in enumerate(colors.entries) if color != GREY]
    names = [wrapped(colors.entries[code][0], 20, 3) for code in codes]
    write_names(ax, names, [points[colors.codes == code] for code in codes], [style] * len(codes))

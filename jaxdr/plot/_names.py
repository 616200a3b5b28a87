"""Names on a map, which textalloc moves apart."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from matplotlib.artist import Artist
from matplotlib.lines import Line2D

from jaxdr.plot._axes import Axes

_GAP = 2  # points
_LEADER: dict[str, Any] = {
    "color": "0.2",
    "linewidth": 0.6,
    "marker": ".",
    "markersize": 3,
    "markevery": [0],
}
_MOST_COVERED = 0.3
"""The share of its own cluster that a name may hide."""
_SEARCHES = (0.25, 900, 1.0), (0.25, 900, 0.4), (1.0, 4000, 0.0)
"""In turn: how far a name may move, as a share of the axes; how many places are tried; and how
much of each cluster's core it must keep off."""


def write_names(
    ax: Axes, names: Sequence[str], clusters: Sequence[np.ndarray], styles: Sequence[dict[str, Any]]
) -> None:
    """Write each `literal` name on its cluster's points, or else nearby, with a line to them."""
    try:
        import textalloc  # noqa: F401
    except ImportError as error:
        remedy = "Install the extra: jaxdr[plot]."
        raise ImportError(f"Names on a map need textalloc. {remedy}") from error

    layout = next((each for each in ax.artists if isinstance(each, _Layout)), None)
    if layout is None:
        ax.add_artist(layout := _Layout())
    for name, points, style in zip(names, clusters, styles, strict=True):
        middle = points[middle_row(points)]
        text = Axes.text(ax, middle[0], middle[1], name, ha="center", va="center", **style)
        text.set(zorder=10, in_layout=False)
        layout.names.append((text, np.vstack([middle, np.quantile(points, [0.05, 0.95], axis=0)])))


def middle_row(points: np.ndarray) -> int:
    """The row nearest to the median, which itself may lie in a gap."""
    return int(np.square(points - np.median(points, axis=0)).sum(axis=1).argmin())


class _Layout(Artist):
    """Places the names whenever the axes are drawn, since only then is their size known."""

    zorder = 9

    def __init__(self) -> None:
        super().__init__()
        self.set_in_layout(False)
        self.names: list[tuple[Any, np.ndarray]] = []
        """Each text, with its cluster's middle and two corners of its core."""

    def draw(self, renderer: Any) -> None:
        ax, texts, marks = cast(Axes, self.axes), [], []
        for text, cluster in self.names:
            flat = _flattened(ax, cluster)
            pixels = ax.transData.transform(flat)
            text.set(position=flat[0], visible=ax.bbox.contains(*pixels[0]))
            if text.axes is ax and text.get_visible():
                texts.append(text)
                marks.append(pixels)
        if not texts:
            return
        middles, lows, highs = np.swapaxes(marks, 0, 1)
        sizes = np.array([text.get_window_extent(renderer).size for text in texts])
        sizes += 2 * renderer.points_to_pixels(_GAP)
        # A scattered class has no core to keep clear, so its size is limited.
        cores = abs(highs - lows).clip(renderer.points_to_pixels(5), np.divide(ax.bbox.size, 3))
        centers = _free_centers(middles, sizes, cores, ax.bbox)
        for text, middle, size, center in zip(texts, middles, sizes, centers, strict=True):
            if np.isnan(center).any():
                text.set_visible(False)
            elif (center != middle).any():
                text.set_position(ax.transData.inverted().transform(center))
                end = middle.clip(center - 0.45 * size, center + 0.45 * size)
                Line2D(*np.transpose([middle, end]), figure=ax.figure, **_LEADER).draw(renderer)


def _flattened(ax: Any, points: np.ndarray) -> np.ndarray:
    """The points in the plane that `ax.transData` maps."""
    if ax.name != "3d":
        return points
    projected = np.column_stack([points, np.ones(len(points))]) @ ax.get_proj().T
    return projected[:, :2] / projected[:, 3:]


def _free_centers(
    middles: np.ndarray, sizes: np.ndarray, cores: np.ndarray, room: Any
) -> np.ndarray:
    """A name that meets no other and hides little stays. One that finds no room gets NaN."""
    from textalloc import non_overlapping_boxes

    is_met = (abs(middles[:, None] - middles) < (sizes[:, None] + sizes) / 2).all(axis=2)
    is_inside = ((middles - sizes / 2 >= room.min) & (middles + sizes / 2 <= room.max)).all(axis=1)
    is_brief = sizes[:, 0] < 1.5 * sizes[:, 1].min()  # a digit or two
    hides_little = is_brief | (sizes.prod(axis=1) < _MOST_COVERED * cores.prod(axis=1))
    stays = (is_met.sum(axis=1) == 1) & is_inside & hides_little
    centers = np.where(stays[:, None], middles, np.nan)
    allocate: Any = non_overlapping_boxes.get_non_overlapping_boxes  # its hints leave out None
    for reach, n_places, share in _SEARCHES:
        is_left = np.isnan(centers[:, 0])
        taken = _boxes(centers, sizes)[~is_left], _boxes(middles, share * cores)
        found, _ = allocate(
            [(*middle, *size, 0) for middle, size in np.stack([middles, sizes], 1)[is_left]],
            xlims=room.intervalx,
            ylims=room.intervaly,
            aspect_ratio=room.width / room.height,
            margin=0,
            min_distance=0.004,
            max_distance=reach,
            verbose=False,
            nbr_candidates=n_places,
            draw_all=False,
            scatter_xy=None,
            lines_xyxy=None,
            scatter_sizes=None,
            scatter_plot_bbs=np.vstack(taken),
            text_scatter_sizes=None,
            direction=None,
            draw_lines=False,
            avoid_label_lines_overlap=False,
            avoid_crossing_label_lines=False,
            priority_strategy=None,
        )
        for left, bottom, width, height, _, place in found:
            centers[np.flatnonzero(is_left)[place]] = left + width / 2, bottom + height / 2
    return centers


def _boxes(centers: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.hstack([centers - sizes / 2, centers + sizes / 2])

"""Names on a map, which textalloc moves apart."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from matplotlib.artist import Artist

from jaxdr.plot._axes import Axes

_GAP = 2  # points
_SEARCHES = (0.15, 600), (1.0, 4000)
"""How far a name may move, as a share of the axes, and how many places are tried."""


def write_names(
    ax: Axes, names: Sequence[str], middles: np.ndarray, styles: Sequence[dict[str, Any]]
) -> None:
    """Write each `literal` name at its middle, or if that is crowded, nearby with a line to it."""
    try:
        import textalloc  # noqa: F401
    except ImportError as error:
        remedy = "Install the extra: jaxdr[plot]."
        raise ImportError(f"Names on a map need textalloc. {remedy}") from error

    layout = next((each for each in ax.artists if isinstance(each, _Layout)), None)
    if layout is None:
        ax.add_artist(layout := _Layout())
    for name, middle, style in zip(names, middles, styles, strict=True):
        text = Axes.text(ax, middle[0], middle[1], name, ha="center", va="center", **style)
        text.set(zorder=10, in_layout=False)
        layout.names.append((text, middle))


class _Layout(Artist):
    """Places the names whenever the axes are drawn, since only then is their size known."""

    zorder = 9

    def __init__(self) -> None:
        super().__init__()
        self.set_in_layout(False)
        self.names: list[tuple[Any, np.ndarray]] = []

    def draw(self, renderer: Any) -> None:
        from matplotlib.collections import LineCollection

        ax = cast(Axes, self.axes)
        names = [(text, _flat(ax, middle)) for text, middle in self.names if text.axes is ax]
        for text, middle in names:
            text.set(position=middle, visible=ax.bbox.contains(*ax.transData.transform(middle)))
        texts = [text for text, _ in names if text.get_visible()]
        if not texts:
            return
        middles = ax.transData.transform([text.get_position() for text in texts])
        sizes = np.array([text.get_window_extent(renderer).size for text in texts])
        sizes += 2 * renderer.points_to_pixels(_GAP)
        lines, centers = [], _free_centers(middles, sizes, ax.bbox)
        for text, middle, size, center in zip(texts, middles, sizes, centers, strict=True):
            if np.isnan(center).any():
                text.set_visible(False)
            elif (center != middle).any():
                text.set_position(ax.transData.inverted().transform(center))
                lines.append([middle, middle.clip(center - 0.45 * size, center + 0.45 * size)])
        LineCollection(lines, colors="0.25", linewidths=0.6, figure=ax.figure).draw(renderer)


def _flat(ax: Any, point: np.ndarray) -> tuple[float, float]:
    """The point in the plane that `ax.transData` maps."""
    if ax.name != "3d":
        return tuple(point)
    from mpl_toolkits.mplot3d.proj3d import proj_transform

    return proj_transform(*point, ax.get_proj())[:2]


def _free_centers(middles: np.ndarray, sizes: np.ndarray, room: Any) -> np.ndarray:
    """A box that meets no other stays at its middle. One that finds no room gets NaN."""
    from textalloc.non_overlapping_boxes import get_non_overlapping_boxes

    is_met = (abs(middles[:, None] - middles) < (sizes[:, None] + sizes) / 2).all(axis=2)
    is_inside = (middles - sizes / 2 >= room.min) & (middles + sizes / 2 <= room.max)
    stays = (is_met.sum(axis=1) == 1) & is_inside.all(axis=1)
    centers = np.where(stays[:, None], middles, np.nan)
    for reach, n_places in _SEARCHES:
        is_left = np.isnan(centers[:, 0])
        taken = np.hstack([centers - sizes / 2, centers + sizes / 2])[~is_left]
        found, _ = get_non_overlapping_boxes(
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
            scatter_plot_bbs=np.vstack([taken, np.hstack([middles - 1, middles + 1])]),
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

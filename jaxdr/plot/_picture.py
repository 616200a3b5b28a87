"""The picture of a described map: the clusters' names on it, and their cards beside it."""

import math
from typing import Any, NamedTuple

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from jaxdr._core.checks.inputs import as_host_matrix
from jaxdr.plot._axes import Axes, wrapped
from jaxdr.plot._colors import GREY, Coloring, color_of_number
from jaxdr.plot._description import Card, Description, Level
from jaxdr.plot._names import write_names
from jaxdr.plot._points import draw

_MOST_CARDS = 40
_MARGIN, _COLUMN, _CARD_GAP = 0.25, 3.9, 0.13  # inches
_LINE_SPACING, _LETTER_WIDTH = 1.33, 0.55  # in units of the font's size


class _Paragraph(NamedTuple):
    text: str
    size: float
    style: dict[str, Any]

    @property
    def height(self) -> float:
        return len(self.text.splitlines()) * self.size * _LINE_SPACING / 72


def picture_of(description: Description) -> Figure:
    """The first level. The figure is not pyplot's, so it opens no window and needs no closing."""
    points = as_host_matrix(description.points, "embedding")[:, :2]
    levels = description.levels or [Level(np.zeros(len(points)), [])]
    level = levels[description.first_level]
    shown = level.largest(_MOST_CARDS)
    cards = [level.cards[place] for place in shown]
    side = 6.0 if len(cards) <= 8 else 7.5 if len(cards) <= 16 else 9.5
    columns = _in_columns([(each, _card_text(level, each, len(points))) for each in cards], side)
    side = max([side, *map(_height_of, columns)])
    width = side + len(columns) * _COLUMN + 2 * _MARGIN
    note = f" The {len(cards)} largest of {len(level.cards)} clusters are named."
    summary = description.summary + note * (len(cards) < len(level.cards))
    head = [
        _paragraph(description.title, 15, width - 2 * _MARGIN, 2, weight="bold"),
        _paragraph(summary, 10, min(width - 2 * _MARGIN, 13), 12),
    ]
    top = side + _MARGIN
    figure = Figure((width, top + sum(each.height for each in head) + 2 * _MARGIN), dpi=100)
    FigureCanvasAgg(figure)
    _write(figure, head, _MARGIN, figure.get_figheight() - _MARGIN)
    for place, column in enumerate(columns):
        _write_cards(figure, column, side + 2 * _MARGIN + place * _COLUMN, top)
    box = np.array([[_MARGIN, _MARGIN], [side, side]]) / figure.get_size_inches()
    _draw_map(figure.add_axes(tuple(box.ravel())), points, level, shown)
    return figure


def _draw_map(ax: Axes, points: np.ndarray, level: Level, shown: list[int]) -> None:
    places = level.places()
    colors = np.array([*(color_of_number(card.number) for card in level.cards), GREY])
    is_grey = places == len(level.cards)
    draw(ax, points, Coloring(colors[places], is_grey) if level.cards else Coloring())
    ax.set_axis_off()
    names = [wrapped(level.heading(level.cards[place]), 22, 3) for place in shown]
    plate = {"facecolor": (1, 1, 1, 0.85), "linewidth": 0.9, "pad": 1.4}
    size = 9.5 if len(shown) <= 16 else 8.5
    styles = [{"size": size, "bbox": plate | {"edgecolor": colors[place]}} for place in shown]
    write_names(ax, names, [points[places == place] for place in shown], styles)


_CardText = tuple[Card, list[_Paragraph]]


def _card_text(level: Level, card: Card, n_rows: int) -> list[_Paragraph]:
    width, size = _COLUMN - 0.35, 8.5
    chosen = card.markers[: 3 if len(level.cards) <= 16 else 2]
    markers = [
        _paragraph(each, size, width - 0.1, 4).text.replace("\n", "\n   ") for each in chosen
    ]
    return [
        _paragraph(level.heading(card), 9, width, 3, weight="bold"),
        _paragraph(card.facts(n_rows), size, width, 1, color="0.35"),
        _Paragraph("\n".join(f"• {each}" for each in markers), size, {}),
        _paragraph(card.outcome or "", size, width, 3, style="italic"),
    ]


def _paragraph(text: str, size: float, inches: float, max_lines: int, **style: Any) -> _Paragraph:
    letter = size / 72 * _LETTER_WIDTH * (1.14 if "weight" in style else 1)
    return _Paragraph(wrapped(text, int(inches / letter), max_lines), size, style)


def _height_of(cards: list[_CardText]) -> float:
    return sum(_CARD_GAP + sum(each.height for each in text) for _, text in cards)


def _in_columns(cards: list[_CardText], height: float) -> list[list[_CardText]]:
    """As few columns as have about this height."""
    n_columns = math.ceil(_height_of(cards) / (1.15 * height))
    columns: list[list[_CardText]] = [[] for _ in range(n_columns)]
    for place, card in enumerate(cards):
        middle = _height_of(cards[:place]) + _height_of([card]) / 2
        columns[int(n_columns * middle / _height_of(cards))].append(card)
    return columns


def _write_cards(figure: Figure, cards: list[_CardText], left: float, top: float) -> None:
    for card, text in cards:
        _write(figure, [_Paragraph("●", 10, {"color": color_of_number(card.number)})], left, top)
        top = _write(figure, text, left + 0.17, top) - _CARD_GAP


def _write(figure: Figure, paragraphs: list[_Paragraph], left: float, top: float) -> float:
    """Write downwards from this point, in inches, and return where the text ends."""
    for each in paragraphs:
        place: dict[str, Any] = {
            "transform": figure.dpi_scale_trans,
            "va": "top",
            "size": each.size,
        }
        figure.text(left, top, each.text, **place, **each.style)
        top -= each.height
    return top

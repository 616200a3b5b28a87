"""The page of any map, described from its labels."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from jaxdr._core.checks.frames import refuse_container
from jaxdr._core.checks.inputs import ArrayLike, TableLike
from jaxdr._core.checks.labels import check_row_order
from jaxdr._core.values.records import is_record
from jaxdr._core.values.status import refuse_failure
from jaxdr.analysis import Analysis
from jaxdr.plot._analysis import description_of
from jaxdr.plot._cells import as_column, cells_of, is_table
from jaxdr.plot._colors import distinct_colors, starts_with_noise
from jaxdr.plot._description import Card, Description, Level
from jaxdr.plot._embedding import Embedded, points_of
from jaxdr.plot._page import Page, page_of


class Labelled(Protocol):
    """Any model that has clustered its rows."""

    @property
    def labels(self) -> ArrayLike: ...


def interactive(
    model: ArrayLike | Embedded,
    labels: ArrayLike | Labelled | None = None,
    *,
    hover: TableLike | None = None,
    scores: Mapping[str, ArrayLike] | None = None,
    title: str = "Map",
    path: str | os.PathLike[str] | None = None,
) -> Page:
    """A map with pan, zoom, hover, search, a choice of colours, and a selection to save as CSV.

    The page holds the values of `hover`, so share it only as you would share that table. Past two
    million rows or about 100 MB, it holds a sample of the rows, and says so.

    Args:
        model: A model with an `embedding`, or (n, 2) coordinates. An `Analysis` brings its own
            clusters, names and scores.
        labels: (n,) classes or clusters to colour by at first, or a model that has `labels`. If the
            model has `levels` (levels x n), the page offers the choice among them.
        hover: A frame with a row for each point, a dict of columns, or (n,) texts. Each column
            shows on hover, is searched, and can colour the map.
        scores: Further (n,) numbers to colour by, by their names, such as the result of
            `quality.neighbor_recall(x, embedding, per_row=True)`. NaN is grey.
        title: The page's heading, which is shown literally.
        path: An HTML file to write.
    """
    if is_record(model) and hasattr(model, "status"):
        refuse_failure(model.status)
    points = points_of(model if is_table(model) else getattr(model, "embedding", model))
    if points.shape[1] < 2:
        raise ValueError(
            f"A page takes rows of two coordinates, not {points.shape}. Fit a map with "
            "n_components=2."
        )
    if not isinstance(scores, Mapping | None):
        raise TypeError(
            f"scores must be a dict, but is {type(scores).__name__}. Name the numbers, as in "
            'scores={"neighbours kept": values}.'
        )
    check_row_order(hover, labels, "hover")
    check_row_order(model, labels, "model")
    if hover is not None and not is_table(hover):
        refuse_container(hover, "hover")
        hover = {getattr(hover, "name", None) or "text": hover}
    if isinstance(model, Analysis) and labels is None:
        description = description_of(model, hover, title)
        description = dataclasses.replace(
            description, scores={**description.scores, **(scores or {})}
        )
    else:
        levels, first = ([], 0) if labels is None else _levels_of(labels, len(points))
        description = Description(title, "", points, levels, first, hover, scores or {})
    page = page_of(description)
    if path is not None:
        Path(path).write_text(page.html, "utf-8")
    return page


def _levels_of(labels: Any, n_rows: int) -> tuple[list[Level], int]:
    """From coarse to fine, and the position of the model's own choice."""
    if hasattr(labels, "dtype") or not (hasattr(labels, "labels") or hasattr(labels, "levels")):
        return [_level_of(labels, str(getattr(labels, "name", None) or "label"), n_rows)], 0
    if hasattr(labels, "status"):
        refuse_failure(labels.status)
    divisions = list(np.asarray(getattr(labels, "levels", ())))
    chosen = np.asarray(labels.labels) if hasattr(labels, "labels") else divisions[0]
    first = next((i for i, each in enumerate(divisions) if np.array_equal(each, chosen)), None)
    if first is None:
        first = sum(len(np.unique(each)) < len(np.unique(chosen)) for each in divisions)
        divisions.insert(first, chosen)
    return [_level_of(each, "cluster", n_rows) for each in divisions], first


def _level_of(labels: ArrayLike, name: str, n_rows: int) -> Level:
    """Small whole numbers choose their own colours, and other classes take them in order."""
    cells = cells_of(as_column(labels, "labels", n_rows))
    sizes = np.bincount(cells.codes, minlength=len(cells.values) + 1)
    codes = np.flatnonzero(sizes[:-1]).tolist()
    classes = cells.values.tolist() if cells.is_numeric else []
    if starts_with_noise(classes) and all(each % 1 == 0 for each in classes):
        codes, classes = codes[1:], classes[1:]
    is_numbered = cells.is_numeric and set(classes) <= set(range(len(distinct_colors())))
    numbers = np.full(len(sizes), -1)
    numbers[codes] = classes if is_numbered else codes
    cards = [Card(int(numbers[code]), cells.text(code), int(sizes[code])) for code in codes]
    return Level(numbers[cells.codes], cards, name, shows_numbers=is_numbered)

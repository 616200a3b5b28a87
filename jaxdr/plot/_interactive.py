"""A map to explore in a browser. plotly.js draws the points, and is never handed users' text."""

import base64
import contextlib
import dataclasses
import html
import json
import os
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from jaxdr._core.checks.cells import decimal_marks, form_of
from jaxdr._core.checks.columns import Column, raw_columns
from jaxdr._core.checks.inputs import ArrayLike, as_host_matrix
from jaxdr._core.values.status import refuse_failure
from jaxdr.plot._axes import pyplot
from jaxdr.plot._colors import by_labels, distinct_colors

_MOST_ROWS = 2_000_000


@dataclasses.dataclass(frozen=True)
class Page:
    """One HTML page that needs no network. A notebook shows it."""

    html: str = dataclasses.field(repr=False)

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 640px; border: 0"
        return f'<iframe srcdoc="{html.escape(self.html)}" style="{style}"></iframe>'


def interactive(
    model: Any,
    labels: ArrayLike | None = None,
    *,
    hover: Any = None,
    path: str | os.PathLike[str] | None = None,
) -> Page:
    """A map with pan, zoom, hover, search, a choice of colours, and a selection to save as CSV.

    The page holds every value of `hover`, so share it only as you would share that table.

    Args:
        model: A model with an `embedding`, or (n, 2) coordinates, for up to two million rows.
        labels: (n,) classes or clusters to colour by at first.
        hover: A frame with a row for each point, a dict of columns, or (n,) texts. Each column
            shows on hover, is searched, and can colour the map.
        path: An HTML file to write.
    """
    try:
        from plotly.offline import get_plotlyjs
    except ImportError as error:
        remedy = "Install the extra: jaxdr[interactive]."
        raise ImportError(f"plot.interactive needs plotly. {remedy}") from error

    if hasattr(model, "status"):
        refuse_failure(model.status)
    points = as_host_matrix(getattr(model, "embedding", model), "embedding")
    if points.shape[1] < 2 or len(points) > _MOST_ROWS:
        raise ValueError(
            f"A page takes up to {_MOST_ROWS:,} rows of two coordinates, not {points.shape}. "
            "Pass a sample of the rows of a two-dimensional map."
        )
    fields = [] if labels is None else [_of_labels(labels, len(points))]
    if hover is not None:
        is_table = isinstance(hover, dict) or hasattr(hover, "columns")
        columns = raw_columns(hover if is_table else {"text": list(hover)}, "hover")
        fields += [_of_column(name, each, len(points)) for name, each in columns.items()]
    data = {
        "x": _packed(points[:, 0], "<f4"),
        "y": _packed(points[:, 1], "<f4"),
        "fields": fields,
        "hasLabels": labels is not None,
        "palette": list(map(_css, distinct_colors())),
        "scale": list(map(_css, pyplot.get_cmap("viridis")(np.linspace(0, 1, 24)))),
    }
    template = resources.files("jaxdr.plot").joinpath("_page.html").read_text("utf-8")
    # Without a "<", no text can end the script that holds it.
    text = json.dumps(data).replace("<", "\\u003c")
    page = Page(Template(template).substitute(library=get_plotlyjs(), data=text))
    if path is not None:
        Path(path).write_text(page.html, "utf-8")
    return page


def _of_labels(labels: ArrayLike, n_rows: int) -> dict[str, Any]:
    """In the colours that `embedding` gives them."""
    coloring = by_labels(labels, n_rows)
    return {
        "name": str(getattr(labels, "name", None) or "label"),
        "texts": [str(name) for name, _ in coloring.entries],
        "codes": _packed(coloring.codes, "<i4"),
        "colors": [_css(color) for _, color in coloring.entries],
    }


def _of_column(name: object, column: Column, n_rows: int) -> dict[str, Any]:
    if len(column.values) != n_rows:
        raise ValueError(f"hover has {len(column.values)} rows, but the map has {n_rows}.")
    field: dict[str, Any] = {"name": str(name)}
    if not column.is_numeric:
        field |= {"texts": column.texts, "codes": _packed(column.values, "<i4")}
    if column.kind == "text":  # numbers in text show as they were written, and colour as numbers
        with contextlib.suppress(ValueError):
            form = form_of(column.texts, decimal_marks(column.texts), name)
            column = column.parsed(form, name) if form else column
    if column.is_numeric:
        field |= {"numbers": _packed(column.values, "<f8"), "isDate": column.kind == "date"}
    return field


def _packed(values: np.ndarray, dtype: str) -> str:
    return base64.b64encode(np.asarray(values, dtype).tobytes()).decode()


def _css(color: Any) -> str:
    return "#" + bytes(round(255 * part) for part in color[:3]).hex()

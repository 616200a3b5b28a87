"""A description as the JSON that the page's script reads."""

import base64
import json
from typing import Any

import numpy as np
from matplotlib.colors import to_hex

from jaxdr._core.checks.inputs import as_host_matrix, as_host_vector
from jaxdr.plot._cells import Cells, cells_of, named_columns
from jaxdr.plot._colors import color_of_number
from jaxdr.plot._description import Description, Level
from jaxdr.plot._names import middle_row
from jaxdr.plot._page.legends import MOST_GROUPS, Legend, legend_of, legend_of_score, of_chosen

MOST_BYTES, MOST_DRAWN = 100_000_000, 100_000
_MOST_ROWS, _PROBED_ROWS, _KEPT_OF_EACH = 2_000_000, 500, 20


def content_of(description: Description, max_bytes: int) -> str:
    """All rows, or as many as fit in about `max_bytes`."""
    points = as_host_matrix(description.points, "embedding")[:, :2].astype(float)
    n_rows = len(points)
    points -= points.min(axis=0) / 2 + points.max(axis=0) / 2  # float32 then keeps their detail
    points /= abs(points).max() or 1
    table = {} if description.table is None else description.table
    columns = named_columns(table, "hover", n_rows)
    scores = {
        str(name): as_host_vector(values, f"The score {name!r}", n_rows, allow_missing=True)
        for name, values in description.scores.items()
    }
    places = [level.places() for level in description.levels]

    def of_rows(rows: np.ndarray) -> dict[str, Any]:
        levels = zip(description.levels, places, strict=True)
        return {
            "rowNumbers": _packed(rows),
            "x": _packed(np.float32(points[rows, 0])),
            "y": _packed(np.float32(points[rows, 1])),
            "levels": [
                _of_level(level, each[rows], points[rows], n_rows) for level, each in levels
            ],
            "columns": [_of_column(name, column[rows]) for name, column in columns],
            "scores": [_of_score(name, values[rows]) for name, values in scores.items()],
        }

    # The rows are shuffled, so that no colour is drawn over another, and the first are a sample.
    order, n_held = np.random.default_rng(0).permutation(n_rows), min(n_rows, _MOST_ROWS)
    if n_rows > 2 * _PROBED_ROWS:
        # The difference leaves out what does not grow with the rows, such as the cards.
        few, more = (len(json.dumps(of_rows(order[: k * _PROBED_ROWS]))) for k in (1, 2))
        n_held = min(n_held, max(max_bytes * _PROBED_ROWS // max(more - few, 1), _PROBED_ROWS))
    if n_rows > min(n_held, MOST_DRAWN):
        order = _rare_rows_first(order, places, list(scores.values()))
    content = of_rows(order[:n_held]) | {
        "summary": description.summary,
        "firstLevel": int(description.first_level),
        "nRows": n_rows,
        "mostDrawn": MOST_DRAWN,
        "plainColor": to_hex(color_of_number(0)),
    }
    # Without a "<", no text can end the script that holds it.
    return json.dumps(content, separators=(",", ":")).replace("<", "\\u003c")


def _rare_rows_first(
    order: np.ndarray, places: list[np.ndarray], scores: list[np.ndarray]
) -> np.ndarray:
    """A sample then has a few rows of each cluster, and those with the most extreme scores."""
    is_kept = np.zeros(len(order), bool)
    for each in places:
        shuffled = each[order]
        for place in np.argsort(-np.bincount(shuffled))[:MOST_GROUPS]:
            is_kept[np.flatnonzero(shuffled == place)[:_KEPT_OF_EACH]] = True
    for values in scores:
        for sign in (1, -1):
            is_kept[np.argpartition(sign * values[order], _KEPT_OF_EACH)[:_KEPT_OF_EACH]] = True
    return np.append(order[is_kept], order[~is_kept])


def _of_level(level: Level, places: np.ndarray, points: np.ndarray, n_rows: int) -> dict[str, Any]:
    shown = level.largest(MOST_GROUPS)
    cards = {place: level.cards[place] for place in shown}
    members = {place: np.flatnonzero(places == place) for place in shown}
    middles = {
        place: int(rows[middle_row(points[rows])]) for place, rows in members.items() if len(rows)
    }
    groups = [
        {
            "name": level.heading(card),
            "color": to_hex(color_of_number(card.number)),
            "shortName": str(card.number) if level.shows_numbers else None,
            "facts": card.facts(n_rows),
            "markers": list(card.markers),
            "outcome": card.outcome,
            "middle": middles.get(place),
        }
        for place, card in cards.items()
    ]
    rest = "none" if len(shown) == len(level.cards) else "smaller ones, or none"
    cells = Cells([card.name for card in level.cards], places)
    field = _field(level.name, cells, of_chosen(groups, shown, len(level.cards), rest))
    is_named = level.shows_numbers and any(level.heading(each) != each.name for each in level.cards)
    return field | {"ids": [str(card.number) for card in level.cards] if is_named else None}


def _of_column(name: str, column: Any) -> dict[str, Any]:
    cells = cells_of(column)
    return _field(name, cells, legend_of(cells))


def _of_score(name: str, values: np.ndarray) -> dict[str, Any]:
    is_share = not (abs(values) > 1).any()
    cells = cells_of(np.round(values.astype(float), 4) if is_share else values)
    return _field(name, cells, legend_of_score(cells))


def _field(name: str, cells: Cells, legend: Legend) -> dict[str, Any]:
    return {
        "name": name,
        "codes": _packed(cells.codes),
        "groups": legend.groups,
        "groupOfCode": _packed(legend.group_of_code),
    } | ({"numbers": _packed(cells.values)} if cells.is_numeric else {"texts": cells.values})


def _packed(values: Any) -> dict[str, str]:
    """Floats, or integers from 0, as the name of a JavaScript array type and its bytes."""
    kind = values.dtype if values.dtype.kind == "f" else np.min_scalar_type(values.max())
    raw = values.astype(kind.newbyteorder("<")).tobytes()
    return {"type": f"{kind.name.capitalize()}Array", "bytes": base64.b64encode(raw).decode()}

"""The colours of rows, and the legend or colour bar that explains them."""

import dataclasses
import textwrap
from typing import Any

import numpy as np

from jaxdr._core.arguments.inputs import ArrayLike, as_vector
from jaxdr._core.arguments.labels import as_labels
from jaxdr._core.values.printing import printable
from jaxdr.plot._axes import literal, literal_lines, pyplot

_MOST_NAMED = 20
_NOISE_COLOR = 0.72, 0.72, 0.72, 1.0


@dataclasses.dataclass(frozen=True)
class Coloring:
    """Colours (n, 4) with their legend's entries, or numbers (n,) with their bar's name."""

    of_rows: np.ndarray | None = None
    entries: tuple[tuple[Any, str], ...] = ()
    bar_name: str | None = None


def coloring(labels: ArrayLike | None, values: ArrayLike | None, n_rows: int) -> Coloring:
    """By classes, by numbers, or plain."""
    if labels is not None and values is not None:
        raise ValueError("Points take one colouring: pass labels or values, not both.")
    if values is not None:
        name = getattr(values, "name", None)
        numbers = np.asarray(as_vector(values, "values", n_rows))
        return Coloring(numbers, bar_name="" if name is None else literal(name))
    if labels is None:
        return Coloring()
    codes, classes = as_labels(labels, "labels", n_rows)
    colors = _class_colors(classes)
    entries = tuple(map(_entry, classes, colors)) if len(classes) <= _MOST_NAMED else ()
    return Coloring(colors[np.asarray(codes)], entries)


def _class_colors(classes: np.ndarray) -> np.ndarray:
    has_noise = classes.dtype.kind == "i" and classes[0] == -1 and 1 not in classes[1:2]
    places = np.arange(len(classes) - has_noise)
    if len(places) <= _MOST_NAMED - 2 * has_noise:
        strong_then_pale = [*range(0, 20, 2), *range(1, 20, 2)]
        shades = [shade for shade in strong_then_pale if not has_noise or shade // 2 != 7]
        colors = pyplot.get_cmap("tab20")(np.array(shades)[places])
    else:
        colors = pyplot.get_cmap("turbo")(0.05 + 0.9 * (places * 0.618034 % 1))
    return np.vstack([_NOISE_COLOR, colors]) if has_noise else colors


def _entry(name: Any, color: np.ndarray) -> tuple[Any, str]:
    mark = pyplot.Line2D([], [], marker="o", linestyle="", color=tuple(color))
    return mark, literal_lines(textwrap.fill(printable(name), 30))

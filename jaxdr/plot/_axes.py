"""What every picture shares: axes to draw on, and users' text kept as text."""

import math
import textwrap
from collections.abc import Hashable, Sequence
from typing import Any, cast

import numpy as np

from jaxdr._core.values.printing import printable, shown_width
from jaxdr._core.values.status import refuse_failure

try:
    from matplotlib import pyplot
    from matplotlib.axes import Axes
except ImportError as error:
    raise ImportError("jaxdr.plot needs matplotlib. Install the extra: jaxdr[plot].") from error

__all__ = ["Axes", "pyplot"]

BESIDE = {"loc": "center left", "bbox_to_anchor": (1.02, 0.5)}


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.4), **options: Any) -> Axes:
    """The caller's axes, or those of a new figure."""
    if ax is not None:
        return ax
    return pyplot.figure(figsize=size, layout="constrained").add_subplot(**options)


def panels_for(ax: Any, count: int, size: tuple[float, float], **options: Any) -> np.ndarray:
    """The caller's axes, or a new figure's grid of panels of this size."""
    if ax is not None:
        panels = np.ravel(ax)
        if len(panels) != count:
            raise ValueError(f"ax must hold {count} axes, one for each panel, not {len(panels)}.")
        return panels
    across = count if count <= 3 else math.ceil(math.sqrt(count))
    down = math.ceil(count / across)
    figure = pyplot.figure(figsize=(size[0] * across, size[1] * down), layout="constrained")
    return np.array([figure.add_subplot(down, across, i + 1, **options) for i in range(count)])


def literal(text: object) -> str:
    """A name that matplotlib shows as it is: `$` would start a formula."""
    return printable(text).replace("$", r"\$")


def literal_lines(text: object) -> str:
    """`literal`, but a line break stays one."""
    return "\n".join(map(literal, str(text).split("\n")))


def wrapped(text: object, width: int = 30, max_lines: int = 5) -> str:
    """`literal` text in lines about as wide as that many ordinary letters.

    Past `max_lines` it loses its middle, since long names often differ only at their ends.
    """
    line = printable(text)
    needed = shown_width(line) + 0.2 * sum(map(str.isupper, line))
    if needed <= width:
        return literal(line)
    lines = textwrap.wrap(line, max(int(width * len(line) / needed), 4))
    if len(lines) > max_lines:
        end = textwrap.wrap(line[::-1], max(map(len, lines)) - 1)[0][::-1]
        lines = [*lines[: max_lines - 1], "…" + end]
    return "\n".join(map(literal, lines))


def line_count(names: Sequence[str]) -> int:
    """The lines of the tallest of these `wrapped` names."""
    return 1 + max((name.count("\n") for name in names), default=0)


def column_names(names: Sequence[Hashable] | None, model: Any, n_columns: int) -> list[str]:
    """The `wrapped` name of each column."""
    names = model.feature_names if names is None else names
    if names is None:
        return [f"column {index}" for index in range(n_columns)]
    if len(names) != n_columns:
        raise ValueError(f"names must hold one for each of {n_columns} columns, not {len(names)}.")
    return [wrapped(name) for name in names]


def add_legend(owner: Any, entries: Sequence[tuple[Any, str]], **options: Any) -> None:
    """A legend of (mark, `literal` name) pairs, on axes or on a figure."""
    marks, names = zip(*entries, strict=True)
    legend = owner.legend(marks, ["-"] * len(marks), frameon=False, **options)
    # Set afterwards, since `legend` would drop a name that starts with an underscore.
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)


def check_model(model: object, kind: type, module: str) -> None:
    """Refuse all but one sound model of this kind."""
    if not isinstance(model, kind):
        raise TypeError(
            f"This picture takes the result of {module}.fit, not {type(model).__name__}."
        )
    status = cast(Any, model).status
    if np.ndim(status.ok):
        raise ValueError("model is a batch of models. Pick one with jax.tree.map first.")
    refuse_failure(status)

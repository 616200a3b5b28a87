"""What every picture shares: axes to draw on, and users' text kept as text."""

from typing import Any

try:
    from matplotlib import pyplot
    from matplotlib.axes import Axes
except ImportError as error:
    raise ImportError("jaxdr.plot needs matplotlib. Install the extra: jaxdr[plot].") from error

__all__ = ["Axes", "axes", "literal", "pyplot"]


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.4), **options: Any) -> Axes:
    """The caller's axes, or those of a new figure."""
    if ax is not None:
        return ax
    return pyplot.figure(figsize=size, layout="constrained").add_subplot(**options)


def literal(text: Any) -> str:
    """A name that matplotlib shows as it is: `$` would start a formula."""
    return str(text).replace("$", r"\$")

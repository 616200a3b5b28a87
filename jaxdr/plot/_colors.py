"""The colours of rows, and the legend or colour bar that explains them."""

import dataclasses
import functools
import itertools
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from matplotlib.colors import Colormap

from jaxdr._core.checks.inputs import ArrayLike, as_host_vector
from jaxdr._core.checks.labels import as_labels
from jaxdr._core.values.status import listing
from jaxdr.plot._axes import pyplot, wrapped

GREY = 0.8, 0.8, 0.8, 1.0
MISSING = "missing"

Color = Any
Entry = tuple[Hashable, Color]


@dataclasses.dataclass(frozen=True)
class Coloring:
    """Colours (n, 4) with their legend's entries, or numbers (n,) with their scale."""

    of_rows: np.ndarray | None = None
    is_grey: bool | np.ndarray = False
    entries: tuple[Entry, ...] = ()
    codes: Any = None
    """Each row's entry."""
    scale: Any = None
    bar_name: str = ""


def by_values(
    values: ArrayLike,
    n_rows: int,
    cmap: str | Colormap | None = None,
    limits: tuple[float | None, float | None] = (None, None),
) -> Coloring:
    """NaN is grey."""
    from matplotlib.cm import ScalarMappable  # here, after `_axes` has named the extra

    numbers = as_host_vector(values, "values", n_rows, allow_missing=True)
    name, norm = getattr(values, "name", None), pyplot.Normalize(*limits)
    norm.autoscale_None(np.ma.masked_invalid(numbers) if np.isfinite(numbers).any() else [0, 1])
    if norm.vmin > norm.vmax:  # type: ignore[operator]
        raise ValueError(
            f"The colours would run backwards, from {norm.vmin} to {norm.vmax}. Set both limits."
        )
    scale = ScalarMappable(norm, pyplot.get_cmap(cmap).with_extremes(bad=GREY))
    return Coloring(
        numbers, np.isnan(numbers), scale=scale, bar_name="" if name is None else wrapped(name, 40)
    )


def by_labels(
    labels: Any, n_rows: int, palette: Any = None, earlier: tuple[Entry, ...] = ()
) -> Coloring:
    """Noise and missing labels are grey. A class that was drawn `earlier` keeps its colour."""
    if _loses_values_in_numpy(labels):
        labels = labels.to_list()
    numbered, found = as_labels(labels, "labels", n_rows, allow_missing=True)
    codes, classes, known = np.asarray(numbered), found.tolist(), dict(earlier)
    if found.dtype.kind in "Mm":  # whose `tolist` may give bare numbers
        classes = list(map(str, found))
    elif found.dtype == np.float32:  # as a Python float, 0.1 would print with 17 digits
        classes = list(found)
    declared = getattr(getattr(labels, "dtype", None), "categories", [])
    own = {name: name for name in classes}  # an equal category may print otherwise
    order = (
        [own.get(name, name) for name in declared]
        if hasattr(declared, "__len__") and set(classes) <= set(declared)
        else classes
    )
    if found.dtype.kind == "i" and starts_with_noise(classes):
        known.setdefault(-1, GREY)
    colors = _colors_of(order, classes, palette, known)
    present = set(classes)
    entries = [(name, colors[name]) for name in order if name in present]
    place_of = {name: place for place, (name, _) in enumerate(entries)}
    codes = np.array([*map(place_of.get, classes), len(entries)])[codes]
    entries += [(MISSING, GREY)] * int(codes.max() == len(entries))
    table = np.array([color for _, color in entries])
    return Coloring(table[codes], (table == GREY).all(axis=1)[codes], tuple(entries), codes)


def _loses_values_in_numpy(labels: Any) -> bool:
    """NumPy turns polars' local times into UTC, and integers beside a gap into floats."""
    dtype = getattr(labels, "dtype", None)
    is_nullable_integer = str(dtype).startswith(("Int", "UInt"))
    return is_nullable_integer or bool(getattr(dtype, "time_zone", None))


def starts_with_noise(classes: list[Any]) -> bool:
    """Whether the lowest of these rising integers is the noise label, and not the -1 of ±1."""
    return classes[:1] == [-1] and classes[1:2] != [1]


def color_of_number(number: int) -> Color:
    return distinct_colors()[number % len(distinct_colors())]


def _colors_of(
    order: list[Hashable], classes: list[Hashable], palette: Any, known: dict[Hashable, Color]
) -> Any:
    from matplotlib.colors import to_rgba

    if isinstance(palette, Mapping):
        known = known | {name: to_rgba(color) for name, color in palette.items()}
        if absent := [name for name in classes if name not in known]:
            raise ValueError(f"palette has no colour for {listing(absent)}. Add them.")
        return known
    if isinstance(palette, str):
        raise TypeError(
            f"palette must be a list of colours or a dict, not {palette!r}. For a named one, "
            "pass matplotlib.colormaps[name].colors."
        )
    new = [name for name in order if name not in known]
    if palette is not None and len(palette) < len(new):
        raise ValueError(f"palette has {len(palette)} colours for {len(new)} classes. Add more.")
    offered = distinct_colors() if palette is None else list(map(to_rgba, palette))
    unused = [color for color in offered if color not in set(known.values())] or offered
    return known | dict(zip(new, itertools.cycle(unused), strict=False))


@functools.cache
def distinct_colors() -> list[Color]:
    """Matplotlib's nine hues, then ever the colour that looks least like those so far."""
    first = np.delete(pyplot.get_cmap("tab10")(range(10))[:, :3], 7, axis=0)
    grid = np.array(list(itertools.product(np.linspace(0, 1, 12), repeat=3)))
    seen, chosen = _oklab(grid), list(first)
    is_fit = (abs(seen[:, 0] - 0.62) < 0.28) & (np.hypot(*seen[:, 1:].T) > 0.05)  # no grey
    gaps = (
        np.linalg.norm(seen[:, None] - _oklab(np.vstack([first, GREY[:3]])), axis=2).min(axis=1)
        * is_fit
    )
    while len(chosen) < 128:
        chosen.append(grid[farthest := gaps.argmax()])
        gaps = np.minimum(gaps, np.linalg.norm(seen - seen[farthest], axis=1))
    return [(*map(float, color), 1.0) for color in chosen]


def _oklab(rgb: np.ndarray) -> np.ndarray:
    """Coordinates in which distance is perceived difference (Ottosson 2020)."""
    to_cones = [[0.412, 0.536, 0.051], [0.212, 0.681, 0.107], [0.088, 0.282, 0.630]]
    to_lab = [[0.210, 0.794, -0.004], [1.978, -2.429, 0.451], [0.026, 0.783, -0.809]]
    return np.cbrt(rgb**2.2 @ np.transpose(to_cones)) @ np.transpose(to_lab)


def marks_for(entries: tuple[Entry, ...]) -> list[tuple[Any, str]]:
    """What `add_legend` takes."""
    return [
        (pyplot.Line2D([], [], marker="o", linestyle="", color=color), wrapped(name))
        for name, color in entries
    ]

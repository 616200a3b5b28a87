"""The one table of padded sizes. Nearby shapes round up to the same, and so share a program."""

import enum
from typing import NamedTuple

from jaxdr._core.values.tracing import bucket, ceil_div


class Work(enum.Enum):
    """What a call does with its rows."""

    ROWS = enum.auto()
    """It reads each row a few times."""
    COLUMNS = enum.auto()
    """It sums columns or their products, which on a small table is nearly all compiling."""
    CENTERS = enum.auto()
    """It measures each row against k centres."""
    COMPONENTS = enum.auto()
    """It scores each row under k components, one at a time."""
    PAIRS = enum.auto()
    """It measures all pairs of rows, or passes over a graph hundreds of times."""
    NEIGHBORS = enum.auto()
    """It searches tiles of rows, and skips those that are padding."""
    EDGES = enum.auto()
    """It samples or skips pairs of rows, and needs their own columns."""


class _Steps(NamedTuple):
    per_octave: int
    """The sizes between two powers of two: more where a spare row costs more."""
    is_coarse: bool
    """Whether a handful of sizes serve all small tables."""
    has_columns: bool
    """Whether a small table's columns round up too."""


_STEPS = {
    Work.ROWS: _Steps(8, False, False),
    Work.COLUMNS: _Steps(8, True, True),
    Work.CENTERS: _Steps(8, True, True),
    Work.COMPONENTS: _Steps(8, False, False),
    Work.PAIRS: _Steps(16, False, False),
    Work.NEIGHBORS: _Steps(16, True, True),
    Work.EDGES: _Steps(16, True, False),
}
_FEW_ROWS = 64, 128, 256, 512, 1024
_COARSE_ROWS = 64, 256, 1024, 4096, 8192, 16384
_COARSE_COLUMNS = 1, 2, 3, 32, 64, 128, 256
"""Maps and places keep their columns, since so few have kernels of their own."""
MOST_COARSE = 2**21
"""Entries. Past this, the arithmetic on the padding would show."""
_FEW_CENTERS = 256
_BY_PRODUCTS = "euclidean", "cosine"
"""The metrics under which padding costs little."""


def padded_shape(
    work: Work, n: int, width: int | None, metric: str = "euclidean", n_centers: int = 0
) -> tuple[int, int | None]:
    """The rows and the columns of a table. Sparse rows have no `width`."""
    sizes = _COARSE_ROWS if _is_coarse(work, metric, n_centers) else _FEW_ROWS
    fitting = (size for size in sizes if size >= n and size * (width or MOST_COARSE) <= MOST_COARSE)
    n_rows = next(fitting, bucket(64 * ceil_div(n, 64), _STEPS[work].per_octave))
    if width is None or not has_padded_columns(work, metric, n_centers):
        return n_rows, width
    return n_rows, padded_columns(n_rows, width)


def has_padded_columns(work: Work, metric: str, n_centers: int) -> bool:
    """Whether the columns of a small, dense table round up."""
    return _STEPS[work].has_columns and _is_coarse(work, metric, n_centers)


def _is_coarse(work: Work, metric: str, n_centers: int) -> bool:
    return _STEPS[work].is_coarse and metric in _BY_PRODUCTS and n_centers <= _FEW_CENTERS


def padded_columns(n_rows: int, width: int) -> int:
    """One of a few widths for a small table, and otherwise its own."""
    if not is_small_table(n_rows, width):
        return width
    return min(size for size in _COARSE_COLUMNS if size >= width)


def is_small_table(n_rows: int, width: int) -> bool:
    """Whether there are coarse sizes for both its sides."""
    fits = n_rows <= _COARSE_ROWS[-1] and width <= _COARSE_COLUMNS[-1]
    return fits and n_rows * width <= MOST_COARSE


def capacity(work: Work, k: int, n: int, shape: tuple[int, ...], metric: str = "euclidean") -> int:
    """The length of the arrays that hold k centres, components, axes or neighbours.

    The n rows have been padded to this `shape`.
    """
    is_small = metric in _BY_PRODUCTS and is_small_table(*shape)
    if work is Work.CENTERS and metric in _BY_PRODUCTS:
        return min(bucket(k if n > 2**15 else max(8 * ceil_div(k, 8), 24), 8), shape[0])
    if work is Work.COMPONENTS:
        return max(bucket(k, 1), 16)
    if work is Work.COLUMNS and is_small and shape[1] <= shape[0]:  # one solve gives them all
        return min(padded_columns(shape[0], max(k, 4)), shape[1])
    if work is Work.NEIGHBORS and is_small:  # at least 15, as UMAP asks for
        return min(max(bucket(k + 1, 1), 16), n) - 1
    return k

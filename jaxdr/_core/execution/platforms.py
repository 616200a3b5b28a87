"""The sizes that depend on the hardware. They change the speed, and results only by rounding."""

from typing import NamedTuple

import jax


class Tuning(NamedTuple):
    tile_elements: int
    """Entries in one block of pairwise work or of rows."""
    min_block_rows: int
    """Rows in a block, however wide they are: fewer would starve a matrix product."""
    gather_rows: int
    """Rows in one batch of scattered work."""
    search_tile: int
    """Rows in one tile of a neighbour search."""
    density_tile: int
    """Narrow rows in one tile of a radius search."""
    is_serial: bool
    """Whether scatters and long loops of small steps are cheap, and sorts dear."""


# A CPU wants blocks that stay in cache. An accelerator wants few, large ones; its row has been
# checked by lowering only.
_CPU = Tuning(
    tile_elements=2**19,
    min_block_rows=32,
    gather_rows=1024,
    search_tile=128,
    density_tile=32,
    is_serial=True,
)
_ACCELERATOR = Tuning(
    tile_elements=2**26,
    min_block_rows=256,
    gather_rows=2**16,
    search_tile=2048,
    density_tile=128,
    is_serial=False,
)
TABLE = {"cpu": _CPU, "gpu": _ACCELERATOR, "tpu": _ACCELERATOR}


def tuning() -> Tuning:
    """The default backend's row. `lax.platform_dependent` would trace every kernel once a row."""
    return TABLE.get(jax.default_backend(), _ACCELERATOR)

"""The sizes that depend on the hardware. They change the speed, and results only by rounding."""

import math
from typing import Any, NamedTuple, TypeAlias

import jax

from jaxdr._core.runtime.machine import multiplies_bfloat16

Device: TypeAlias = Any
"""`jax.Device`, which has no type that mypy can read."""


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
    is_cpu: bool
    """Whether scatters and long loops of small steps are cheap, and sorts dear."""
    has_exact_root: bool
    """Whether a square root is the nearest float to the true one."""
    bfloat16_columns: float
    """From this width on, a product is quicker with its factors in bfloat16."""
    plain_work: float
    """Up to this much arithmetic, every operation takes its plain form."""
    steps_per_test: int
    """The steps of a fit between two tests of whether to stop, at which the host has to wait."""


# A CPU wants blocks that stay in cache. An accelerator wants few, large ones; its row has been
# run on a CPU only.
CPU = Tuning(
    tile_elements=2**19,
    min_block_rows=32,
    gather_rows=1024,
    search_tile=128,
    density_tile=32,
    is_cpu=True,
    has_exact_root=True,
    bfloat16_columns=128 if multiplies_bfloat16() else math.inf,
    plain_work=0,
    steps_per_test=1,
)
ACCELERATOR = Tuning(
    tile_elements=2**26,
    min_block_rows=256,
    gather_rows=2**16,
    search_tile=2048,
    density_tile=128,
    is_cpu=False,
    has_exact_root=False,
    bfloat16_columns=16,
    plain_work=2e13,
    steps_per_test=10,
)

tuned_as = jax.make_user_context(default_value=None)
"""Another row than the device's own, so that a CPU can check an accelerator's kernels."""


def platform() -> str:
    """That of the default device."""
    chosen: Any = jax.default_device.value
    return getattr(chosen, "platform", chosen) or jax.default_backend()


def default_device() -> Device:
    """Where a program runs if none of its arguments is committed to a device."""
    chosen = jax.default_device.value
    return chosen if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)[0]


def tuning() -> Tuning:
    """The default device's row. `lax.platform_dependent` would trace every kernel once a row."""
    return tuned_as.value or (CPU if platform() == "cpu" else ACCELERATOR)


def takes_plain_form(work: float, least_for_fast: float, *, is_product: bool = False) -> bool:
    """Whether an operation with this much arithmetic does all of it, in dense blocks.

    On a CPU its fast form repays compiling from `least_for_fast` on. An accelerator keeps to the
    plain form until that would take many seconds, and does 16 times the work if it `is_product`.
    """
    return work <= max(least_for_fast, tuning().plain_work * (16 if is_product else 1))

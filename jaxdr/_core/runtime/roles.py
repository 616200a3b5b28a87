"""What a program is for. That alone decides how it is compiled."""

import enum
from collections.abc import Sequence

import jax
import jaxlib

from jaxdr._core.runtime.machine import n_threads
from jaxdr._core.runtime.platforms import platform

Options = tuple[tuple[str, object], ...]


class Role(enum.Enum):
    KERNEL = enum.auto()
    """Work in which a fit spends its time."""
    MINOR_KERNEL = enum.auto()
    """The same for a small table, but a minor part of a large fit."""
    STAGE = enum.auto()
    """Work that a fit does once, and that takes milliseconds on a small table."""
    MINOR_STAGE = enum.auto()
    """A stage that is a minor part of a large fit too."""
    FINE_GRAINED = enum.auto()
    """A kernel whose steps are so short that waking a second core would slow them."""
    SEQUENTIAL = enum.auto()
    """A kernel that is a loop of many small updates. It is neither batched nor split."""
    SEQUENTIAL_STAGE = enum.auto()
    """The same, for a stage."""
    TRAINING = enum.auto()
    """Thousands of steps on small arrays."""
    CONSTANT = enum.auto()
    """A stage on settings alone. If they are known, a trace gets its result as a constant."""


_STAGES = Role.STAGE, Role.MINOR_STAGE, Role.SEQUENTIAL_STAGE, Role.CONSTANT
_MINOR = Role.MINOR_KERNEL, Role.MINOR_STAGE
IN_TURN = Role.SEQUENTIAL, Role.SEQUENTIAL_STAGE

_SMALL_BYTES, _SMALL_ROWS = 2**20, 2**14
"""On less input than this, XLA's last optimisations take longer than they save."""
_FEW_ROWS = 2**10
"""Up to here a stage is not optimised at all, and so compiles two or three times as soon."""
_MINOR_BYTES = 2**27
"""Up to here minor work compiles in half the time, and runs up to a third longer."""


def options_for(role: Role, leaves: Sequence[jax.ShapeDtypeStruct]) -> Options:
    """The options of XLA's compiler for a program of this role, on these arguments."""
    if platform() != "cpu":
        return ()
    one_core = ("xla_disable_hlo_passes", "cpu-parallel-task-assigner")
    has_short_steps = role is Role.FINE_GRAINED or (role in IN_TURN and _has_few_rows(leaves))
    return _effort(role, leaves) + (one_core,) * has_short_steps


def _has_few_rows(leaves: Sequence[jax.ShapeDtypeStruct]) -> bool:
    tallest = max((leaf.shape[0] for leaf in leaves if leaf.ndim == 2), default=0)
    return tallest <= _FEW_ROWS and _longest(leaves) < 4 * _FEW_ROWS  # a graph is longer


def _longest(leaves: Sequence[jax.ShapeDtypeStruct]) -> int:
    return max((size for leaf in leaves for size in leaf.shape), default=0)


def _effort(role: Role, leaves: Sequence[jax.ShapeDtypeStruct]) -> Options:
    n_bytes = sum(each.size * each.dtype.itemsize for each in leaves)
    is_small = n_bytes <= _SMALL_BYTES and _longest(leaves) <= _SMALL_ROWS
    if not (is_small or (role in _MINOR and n_bytes <= _MINOR_BYTES)):
        return ()
    is_brief = role in _STAGES and is_small and _has_few_rows(leaves)
    level = 0 if is_brief or jax.config.read("jax_disable_most_optimizations") else 1
    # The older emitters compile sooner, and run slower. An unknown option is an error.
    takes_older = jaxlib.__version__.startswith("0.10.") and role is not Role.TRAINING
    n_parts = ("xla_cpu_parallel_codegen_split_count", min(n_threads(), 32))
    older = [("xla_cpu_use_fusion_emitters", False)] * takes_older
    return ("xla_backend_optimization_level", level), n_parts, *older

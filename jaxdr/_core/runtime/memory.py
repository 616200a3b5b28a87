"""Refusing a job that cannot fit, before it starts."""

import math
import os
import sys
from pathlib import Path

import jax

from jaxdr._core.runtime.devices import n_devices_of_call
from jaxdr._core.runtime.machine import memory_limits
from jaxdr._core.runtime.platforms import platform

DEFAULT_MAX_BYTES = 4 * 2**30
_TRIFLE = 2**20
"""A job of so few bytes is done before the system has said how much room there is."""


def check_memory(n_bytes: int, max_bytes: float, what: str, remedy: str) -> None:
    """Refuse a job that needs more than `max_bytes`, or than there is."""
    if n_bytes > max_bytes:
        raise ValueError(
            f"{what} needs about {n_bytes:,} bytes, more than max_bytes={int(max_bytes):,}. "
            f"{remedy}, or raise max_bytes."
        )
    check_room(n_bytes, what, remedy)


def check_room(n_bytes: int, what: str, remedy: str, *, on_host: bool = False) -> None:
    """Refuse a job that needs more memory than there is. `n_bytes` should err on the low side."""
    if n_bytes > (room := _room_on_host() if on_host else _room(asks_host=n_bytes > _TRIFLE)):
        raise ValueError(
            f"{what} needs about {n_bytes:,} bytes, but only {room:,} can be had here. {remedy}."
        )


def _room(*, asks_host: bool = True) -> float:
    """The memory of the devices that hold this call's rows, and of their hosts."""
    n_devices = n_devices_of_call.get()
    on_hosts = _room_on_host() * min(n_devices, jax.process_count()) if asks_host else math.inf
    stats = jax.local_devices(backend=platform())[0].memory_stats() or {}
    return min(stats.get("bytes_limit", math.inf) * n_devices, on_hosts)


def _room_on_host() -> float:
    """What this process may still take of the machine's memory."""
    if sys.platform == "win32":
        import psutil

        return psutil.virtual_memory().total - psutil.Process().memory_info().rss
    import resource

    mapped, resident, data = _in_use()
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    rooms = [limit - resident for limit in (installed, *memory_limits())]
    for kind, used in ((resource.RLIMIT_AS, mapped), (resource.RLIMIT_DATA, data)):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            rooms.append(limit - used)
    return max(min(rooms), 0)


def _in_use() -> tuple[int, int, int]:
    """This process's bytes of address space, of its own resident memory, and of data, on Linux."""
    if not (counts := Path("/proc/self/statm")).exists():
        return 0, 0, 0
    size = os.sysconf("SC_PAGE_SIZE")
    mapped, resident, shared, _, _, data, _ = (size * int(n) for n in counts.read_text().split())
    return mapped, resident - shared, data

"""The share of the machine that this process has: its cores, and the limits of its container."""

import contextlib
import functools
import itertools
import math
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path


def n_visible_cores() -> int:
    """The cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def n_threads() -> int:
    """How many threads can run at once. A container may see far more cores than it gets time on."""
    return min([n_visible_cores(), *map(math.ceil, cpu_quotas())])


@functools.cache
def processor() -> list[str]:
    """Its model and its instruction sets, since the unlike nodes of a cluster share a home."""
    if sys.platform == "darwin":
        command = "/usr/sbin/sysctl", "-i", "machdep.cpu.brand_string", "hw.optional"
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            return subprocess.check_output(command, text=True).splitlines()
    if sys.platform != "linux" or not (listing := Path("/proc/cpuinfo")).exists():
        return [platform.machine(), platform.processor()]
    with listing.open() as lines:
        first = itertools.takewhile(str.strip, lines)
        return [line for line in first if re.match("model|cpu family|flags|Features|CPU|isa", line)]


def multiplies_bfloat16() -> bool:
    """Whether the processor has the instructions for that which XLA uses."""
    return sys.platform == "linux" and any("avx512_bf16" in line for line in processor())


@functools.cache
def cpu_quotas(root: Path = Path("/")) -> list[float]:
    """Those of the process's control groups, in cores."""
    quotas = []
    for group, is_version_2 in _control_groups("cpu", root):
        names = ["cpu.max"] if is_version_2 else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        with contextlib.suppress(OSError, ValueError):  # no such group, or "max"
            quota, period = map(int, " ".join((group / name).read_text() for name in names).split())
            quotas += [quota / period] * (quota > 0)
    return quotas


@functools.cache
def memory_limits(root: Path = Path("/")) -> list[int]:
    """Those of the process's control groups, in bytes."""
    limits = []
    for group, is_version_2 in _control_groups("memory", root):
        name = "memory.max" if is_version_2 else "memory.limit_in_bytes"
        with contextlib.suppress(OSError, ValueError):  # no such group, or "max"
            limits.append(int((group / name).read_text()))
    return limits


def _control_groups(controller: str, root: Path) -> Iterator[tuple[Path, bool]]:
    """The folders of Linux's control groups, from the process's own upwards."""
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers == "" or controller in controllers.split(","):
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                yield root / "sys/fs/cgroup" / controllers / folder, controllers == ""

"""Refusing work that cannot fit in memory, before any of it is allocated."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

# Asking the system costs more than a small fit does.
ALWAYS_FITS = 2**26

_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUP_ROOT = Path("/sys/fs/cgroup")
# For each version of control groups: the limit, the use, and the prefix of the counts of cache.
_GROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}

Room = tuple[float, str]
"""The bytes that are left under a limit, and words that name the limit."""


def format_bytes(count: float) -> str:
    """Return a size for people to read.

    >>> format_bytes(3.2e9)
    '3.2 GB'
    """
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} PB"


def require_memory(needed: float, task: str, way_out: str) -> None:
    """Raise ``MemoryError`` if ``task`` needs more bytes than this process can still get."""
    if needed <= ALWAYS_FITS:
        return
    machine = psutil.virtual_memory().available, ""
    free, limit = min([machine, *_process_limits(), *_group_limits()])
    if needed > free:
        raise MemoryError(
            f"{task} needs about {format_bytes(needed)} of memory, "
            f"but {format_bytes(max(free, 0))} is free{limit}. {way_out}"
        )


def _process_limits() -> Iterator[Room]:
    process = psutil.Process()
    used = process.memory_info()
    if psutil.LINUX:  # Other systems do not enforce these.
        for kind, size, flag in (
            (psutil.RLIMIT_AS, used.vms, "v"),
            (psutil.RLIMIT_DATA, used.data, "d"),
        ):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield limit - size, f" under ulimit -{flag}"
    # Where SLURM uses no control group, it watches the job and kills it.
    if megabytes := _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE"):
        yield megabytes * 2**20 - used.rss, " under the SLURM job's limit"


def _slurm(name: str) -> int:
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _group_limits() -> Iterator[Room]:
    """Yield the room in this process's control group, and in each that holds that one."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller not in _GROUP_FILES:
            continue
        limit, use, prefix = _GROUP_FILES[controller]
        own = Path(path.lstrip("/"))
        for group in (_GROUP_ROOT / controller / each for each in (own, *own.parents)):
            with suppress(OSError, ValueError):  # Hidden by a container, or the limit is "max".
                room = int((group / limit).read_text()) - int((group / use).read_text())
                yield room + _file_cache(group, prefix), " under the container's or job's limit"


def _file_cache(group: Path, prefix: str) -> int:
    """Return what counts as used, but is given up when memory is asked for."""
    with suppress(OSError):
        counts = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        return sum(int(counts.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
    return 0

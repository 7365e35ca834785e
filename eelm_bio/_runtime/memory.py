"""Refuse a job that cannot fit, before the system kills it."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

from .messages import option

# Containers and cluster jobs are limited by their control groups, which psutil does not see.
_OWN_GROUPS, _ALL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By the controller's name, which version 2 leaves empty: the file with the limit, and the entries
# of memory.stat that the system cannot give back.
_ACCOUNTS = {
    "": ("memory.max", ("anon", "shmem")),
    "memory": ("memory.limit_in_bytes", ("total_rss", "total_shmem")),
}


def available_bytes() -> int:
    return max(0, min([int(psutil.virtual_memory().available), *_room_in_groups()]))


def _room_in_groups() -> Iterator[int]:
    """Each group above ours counts too: Slurm limits the job, and runs us in a step of it."""
    for line in _text(_OWN_GROUPS).splitlines():
        _, controller, path = line.split(":", 2)
        if controller in _ACCOUNTS:
            limit_file, in_use = _ACCOUNTS[controller]
            group = Path(path.lstrip("/"))
            for folder in (_ALL_GROUPS / controller / each for each in (group, *group.parents)):
                if (limit := _text(folder / limit_file).strip()).isdigit():
                    stats = dict(map(str.split, _text(folder / "memory.stat").splitlines()))
                    used = sum(int(stats.get(name, 0)) for name in in_use)
                    yield int(limit) - (used or int(psutil.Process().memory_info().rss))


def _text(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""


def readable(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"


def require_memory(needed: float, job: str, remedy: str) -> None:
    """Raise MemoryError if `needed` more bytes are not to be had."""
    if needed > 50e6 and needed > (available := available_bytes()):
        raise MemoryError(
            f"{job} needs about {readable(needed)} of memory, and {readable(available)} is free. "
            f"{remedy}"
        )


def as_bytes(size: int | float | str) -> float:
    """From a number of bytes, or text such as "2GB" or "500 MiB"."""
    found = re.fullmatch(r"\s*(\d+\.?\d*(?:e\+?\d+)?)\s*(?:([kmgt])(i?))?b?\s*", str(size).lower())
    if not found:
        raise ValueError(
            f"{option('max_memory', size)} is no size. Give bytes, or text such as '2GB'."
        )
    return float(found[1]) * (1024 if found[3] else 1000) ** " kmgt".index(found[2] or " ")


def keep_freed_memory() -> None:
    """glibc gives freed pages back to the system, until it has seen a block this large go.

    Without this, a tenth of a small job's time goes into fetching the same pages again.
    """
    np.empty(30_000_000, np.uint8)

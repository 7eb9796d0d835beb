"""Refusing settings that each keep to their limit, and together could never fit in this machine's memory."""

import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import jax

_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


@cache
def host_bytes() -> int:
    """The memory that this process may have: the machine's, or less in a container."""
    if sys.platform == "win32":
        return sys.maxsize
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for name in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(name).read_bytes()))
    return min(limits)


def require_room(least_bytes: float, what: str) -> None:
    """Refuse work that needs more than the memory of this machine and of its accelerators together.

    Args:
        least_bytes: A lower bound on what the work holds at once, so that nothing is refused which could run.
        what: The settings to blame, as the subject of a sentence.
    """
    if least_bytes <= host_bytes():
        return
    room = host_bytes() + sum((device.memory_stats() or {}).get("bytes_limit", 0) for device in jax.local_devices())
    if least_bytes > room:
        raise ValueError(f"{what} need at least {least_bytes / 1e9:,.0f} GB, and this machine has {room / 1e9:,.0f} GB")

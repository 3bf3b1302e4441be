"""Memory checks, which reject a job that does not fit before it allocates."""

import sys
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path

lazy import psutil

from gridmix.errors import LimitError

_MAX_UNCHECKED_BYTES = 2e8  # smaller allocations are assumed to fit, without querying the system

_CGROUP_MEMBERSHIP_FILE = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
# For cgroup v2 and v1, by controller name (which is also its directory): the limit file, the usage file, and
# the prefix of the hierarchical totals in memory.stat.
_CONTROLLERS = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def free_memory() -> float:
    """Return the bytes that this process can allocate within physical memory, RLIMIT_AS and its cgroups."""
    free_bytes = float(psutil.virtual_memory().available)
    if sys.platform == "linux":
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free_bytes = min(free_bytes, limit - process.memory_info().vms)
        free_bytes = min([free_bytes, *_read_cgroup_headroom()])
    return free_bytes


def _read_cgroup_headroom() -> Iterator[int]:
    """Yield the bytes left under the memory limit of this process's cgroup and of each ancestor."""
    if not _CGROUP_MEMBERSHIP_FILE.exists():
        return
    for line in _CGROUP_MEMBERSHIP_FILE.read_text().splitlines():
        _, controller, group_name = line.split(":", 2)
        if controller not in _CONTROLLERS:
            continue
        limit_file, usage_file, prefix = _CONTROLLERS[controller]
        group = Path(group_name.lstrip("/"))
        for directory in (_CGROUP_ROOT / controller / path for path in (group, *group.parents)):
            try:
                limit, usage = (int((directory / name).read_text()) for name in (limit_file, usage_file))
                stats = dict(map(str.split, (directory / "memory.stat").read_text().splitlines()))
            except OSError, ValueError:  # a container sees only its own cgroup; "max" means no limit
                continue
            # The page cache counts as usage, but the kernel reclaims it before it kills a process.
            cache = sum(int(stats.get(f"{prefix}{state}_file", 0)) for state in ("active", "inactive"))
            yield limit - usage + cache


def fits(byte_count: float) -> bool:
    """Return whether `byte_count` bytes can be allocated."""
    return byte_count <= _MAX_UNCHECKED_BYTES or byte_count <= free_memory()


def require_memory(byte_count: float, description: str, hint: str | Callable[[float], str]) -> None:
    """Raise `LimitError` unless `byte_count` bytes are free for the operation named by `description`.

    `hint` is the suggested fix. If it is a function, it is called with a byte count that would fit.
    """
    if fits(byte_count):
        return
    free_bytes = free_memory()
    if not isinstance(hint, str):
        hint = hint(0.8 * max(free_bytes, 0))
    required_gb = count(byte_count // 10**9) if byte_count > 10**11 else f"{byte_count / 1e9:.1f}"
    raise LimitError(
        f"{description} needs {required_gb} GB of memory and {free_bytes / 1e9:.1f} GB is free; {hint}"
    )


def count(number: float) -> str:
    """Format an integer with thousands separators, or in scientific notation from 1e15."""
    return f"{int(number):,}" if number < 10**15 else f"{Decimal(number):.2e}"

"""How many threads to use. A container sees all of its host's cores, whatever its quota."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from safechat.errors import InputError

_MOST_THREADS = 4  # these networks are too small to keep more busy


def threads() -> int:
    """For one model."""
    if chosen := os.environ.get("SAFECHAT_THREADS"):
        if not (chosen.isdecimal() and int(chosen)):
            raise InputError(f"SAFECHAT_THREADS must be a whole number from 1, not {chosen!r}.")
        return int(chosen)
    return min(usable_cores(), _MOST_THREADS)


def usable_cores(root: Path = Path("/")) -> int:
    """A quota is rounded down, since threads that overrun it are all paused together."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(min([cores or 1, *_quotas(root)])))


@cache
def _quotas(root: Path) -> list[float]:
    """In cores, for this process's control groups and those that hold them."""
    found = []
    for files in _quota_files(root):
        with suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = map(int, " ".join(path.read_text() for path in files).split())
            found += [quota / period] if quota > 0 else []
    return found


def _quota_files(root: Path) -> Iterator[list[Path]]:
    memberships = root / "proc/self/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        # Version 1 names its controllers, and version 2 does not.
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        own = PurePosixPath(group.lstrip("/"))
        for folder in (own, *own.parents):
            yield [root / "sys/fs/cgroup" / controllers / folder / name for name in names]

"""What this machine has."""

from contextlib import suppress
from pathlib import Path

import psutil


def host_memory() -> float:
    """Return the machine's memory, or the lower limit of a container or a scheduler."""
    limits, membership = [float(psutil.virtual_memory().total)], Path("/proc/self/cgroup")
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controller, group = line.split(":", 2)
        for folder in (Path(group), *Path(group).parents):
            for name in ("memory.max", "memory.limit_in_bytes"):
                # Most of these files are absent, or say "max".
                with suppress(OSError, ValueError):
                    limits.append(float(Path(f"/sys/fs/cgroup/{controller}{folder}", name).read_text()))
    return min(limits)

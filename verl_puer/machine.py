"""What this machine has."""

from pathlib import Path

import psutil


def host_memory() -> float:
    """Return the machine's memory, or the lower limit of a container or a scheduler."""
    limits, membership = [float(psutil.virtual_memory().total)], Path("/proc/self/cgroup")
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controller, group = line.split(":", 2)
        for folder in (Path(group), *Path(group).parents):
            for name in ("memory.max", "memory.limit_in_bytes"):
                file = Path(f"/sys/fs/cgroup/{controller}{folder}", name)
                if file.is_file() and (limit := file.read_text().strip()) != "max":
                    limits.append(float(limit))
    return min(limits)

"""What a command costs."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass

PUER = [sys.executable, "-m", "verl_puer"]


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    gb: float

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.cpu_seconds:.1f} CPU s, {self.gb:.2f} GB"


def cost_of(*command, output=subprocess.DEVNULL):
    """Run a command in a process of its own, so that its imports count."""
    started, child = time.monotonic(), subprocess.Popen(command, stdout=output, stderr=output)
    _, status, used = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"This failed: {' '.join(map(str, command))}")
    return Cost(time.monotonic() - started, used.ru_utime + used.ru_stime, used.ru_maxrss / 1e6)
